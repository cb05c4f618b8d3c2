package node

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/hashicorp/go-sockaddr"
)

// nodeAddress is a port for other nodes: where it is bound, and where they reach it.
type nodeAddress struct{ bind, advertised netip.AddrPort }

// resolveNodeAddress reads --FLAG-addr and --FLAG-advertise-addr. Unless the
// traffic is secured, it stays on this machine.
func resolveNodeAddress(flag, bind, advertise string, secured bool) (a nodeAddress, err error) {
	if a.bind, err = resolve(bind); err != nil {
		return a, fmt.Errorf("--%s-addr: %w", flag, err)
	}
	if !secured && !a.bind.Addr().IsLoopback() {
		return a, fmt.Errorf("--%s-addr %s is open to the network, so it needs --cluster-secret-file: "+
			"make one with `head -c 32 /dev/urandom | base64 > secret` and give the same file to every node", flag, bind)
	}
	if advertise == "" && a.bind.Addr().IsUnspecified() {
		if advertise, err = sockaddr.GetPrivateIP(); advertise == "" {
			return a, errors.Join(fmt.Errorf("--%s-advertise-addr is needed: this machine has no private address for other nodes to use", flag), err)
		}
	}
	if advertise == "" {
		return nodeAddress{a.bind, a.bind}, nil
	}
	if _, _, err := net.SplitHostPort(advertise); err != nil {
		advertise = net.JoinHostPort(strings.Trim(advertise, "[]"), strconv.Itoa(int(a.bind.Port())))
	}
	if a.advertised, err = resolve(advertise); err == nil && a.advertised.Addr().IsUnspecified() {
		err = errors.New("other nodes cannot connect to a wildcard address")
	}
	if err != nil {
		return a, fmt.Errorf("--%s-advertise-addr: %w", flag, err)
	}
	return a, nil
}

func resolve(hostPort string) (netip.AddrPort, error) {
	addr, err := net.ResolveTCPAddr("tcp", hostPort)
	if err != nil {
		return netip.AddrPort{}, err
	}
	if addr.Port == 0 {
		return netip.AddrPort{}, fmt.Errorf("%q needs a fixed port", hostPort)
	}
	ip := addr.AddrPort().Addr().Unmap()
	if !ip.IsValid() {
		ip = netip.IPv4Unspecified()
	}
	return netip.AddrPortFrom(ip, uint16(addr.Port)), nil
}

// cleanPeers forgives spaces and a trailing comma. Names are resolved later, and again and again.
func cleanPeers(peers []string) (clean []string, err error) {
	for _, peer := range peers {
		if peer = strings.TrimSpace(peer); peer == "" {
			continue
		}
		host, portText, _ := net.SplitHostPort(peer) // After an error both are empty.
		port, err := strconv.ParseUint(portText, 10, 16)
		if err != nil || host == "" || port == 0 {
			return nil, fmt.Errorf("--peers: %q is not HOST:PORT", peer)
		}
		clean = append(clean, net.JoinHostPort(host, strconv.FormatUint(port, 10)))
	}
	return clean, nil
}
