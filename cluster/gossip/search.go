package gossip

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// The pause between searches doubles from the first to the last, and starts over when a member goes.
const (
	firstSearchPause = 25 * time.Millisecond
	lastSearchPause  = 500 * time.Millisecond
)

// sought is the state of the search for one wanted address.
type sought struct {
	addrs   []string // the IP:port pairs that it last resolved to
	busy    bool
	failure string // logged once, until it changes
}

// search keeps contacting wanted addresses that have no member. memberlist
// gives up on a dead member after a while, so a long partition would never heal.
func (g *Gossip) search(ctx context.Context) {
	defer close(g.done)
	for pause := firstSearchPause; ; pause = min(2*pause, lastSearchPause) {
		select {
		case <-ctx.Done():
			return
		case <-g.left:
			pause = firstSearchPause
		case <-time.After(pause):
		}
		g.contactMissing(ctx)
	}
}

// contactMissing returns a channel that is closed when the contacts it began are over.
// Close does not wait for them: a join cannot be interrupted, and ends within exchangeTimeout.
func (g *Gossip) contactMissing(ctx context.Context) <-chan struct{} {
	wanted := g.config.Wanted()
	g.mu.Lock()
	defer g.mu.Unlock()
	maps.DeleteFunc(g.sought, func(addr string, _ *sought) bool { return !slices.Contains(wanted, addr) })
	var contacts sync.WaitGroup
	for _, addr := range wanted {
		if g.sought[addr] == nil {
			g.sought[addr] = &sought{}
		}
		if s := g.sought[addr]; !s.busy && (s.failure != "" || !g.found(s)) {
			s.busy = true
			contacts.Go(func() { g.contact(ctx, addr, s) })
		}
	}
	over := make(chan struct{})
	go func() {
		contacts.Wait()
		close(over)
	}()
	return over
}

// found reports whether the address has a member that answers and is not of another cluster.
func (g *Gossip) found(s *sought) bool {
	return slices.ContainsFunc(s.addrs, func(addr string) bool {
		member := g.newestAt(addr)
		return member != nil && (member.ClusterId == "" || g.clusterID == "" || member.ClusterId == g.clusterID) &&
			!g.config.Unresponsive(member.Process.Node)
	})
}

func (g *Gossip) contact(ctx context.Context, wanted string, s *sought) {
	addrs, err := resolve(ctx, wanted)
	if slices.ContainsFunc(addrs, g.config.loopsBack) {
		addrs = []string{g.config.Self.GossipAddr}
	}
	g.mu.Lock()
	moved := !slices.Equal(s.addrs, addrs)
	s.addrs = addrs
	g.mu.Unlock()
	if err == nil && !slices.Contains(addrs, g.config.Self.GossipAddr) {
		_, err = g.list.Join(addrs)
	}
	failure := describe(err)
	g.mu.Lock()
	news := failure != "" && failure != s.failure
	s.busy, s.failure = false, failure
	g.mu.Unlock()
	if news && ctx.Err() == nil {
		g.config.Logger.Info("cannot reach a peer yet", "peer", wanted, "cause", failure)
	}
	if moved || err == nil {
		g.config.Changed()
	}
}

// loopsBack reports whether an address leads to this process although it announces another.
// Debian, for one, resolves a machine's own name to 127.0.1.1.
func (c Config) loopsBack(addr string) bool {
	target, err := netip.ParseAddrPort(addr)
	return err == nil && target.Addr().IsLoopback() && c.Bind.Addr().IsUnspecified() && target.Port() == c.Bind.Port()
}

// resolve does what memberlist does badly: it uses the search domains and the hosts file.
func resolve(ctx context.Context, hostPort string) ([]string, error) {
	host, port, err := net.SplitHostPort(hostPort)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	slices.SortFunc(ips, netip.Addr.Compare)
	var addrs []string
	for _, ip := range ips {
		addrs = append(addrs, net.JoinHostPort(ip.Unmap().String(), port))
	}
	return slices.Compact(addrs), err
}

// describe names the cause of a failed contact in words that stay the same from
// one try to the next. memberlist hands over only the text of its errors.
func describe(err error) string {
	var lookup *net.DNSError
	switch {
	case err == nil:
		return ""
	case errors.As(err, &lookup):
		return "its name does not resolve"
	case strings.Contains(err.Error(), syscall.ECONNREFUSED.Error()):
		return "nothing listens there"
	case strings.Contains(err.Error(), "crypt"):
		return "it has a different cluster secret, or none"
	default:
		return "it does not answer as a gossip member"
	}
}
