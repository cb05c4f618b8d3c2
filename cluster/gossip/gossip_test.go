package gossip

import (
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/proto/clusterpb"
)

// unresponsive is the name of a node that is always said not to answer.
const unresponsive = "unresponsive"

// reserve holds a loopback port for TCP and UDP until the returned function is called.
func reserve(t *testing.T) (netip.AddrPort, func()) {
	t.Helper()
	for {
		tcp, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		udp, err := net.ListenPacket("udp", tcp.Addr().String())
		if err == nil {
			return netip.MustParseAddrPort(tcp.Addr().String()), func() { tcp.Close(); udp.Close() }
		}
		tcp.Close()
	}
}

func start(t *testing.T, name, secret string, wanted ...string) *Gossip {
	t.Helper()
	addr, release := reserve(t)
	release()
	return startAt(t, addr, name, secret, wanted...)
}

func startAt(t *testing.T, addr netip.AddrPort, name, secret string, wanted ...string) *Gossip {
	t.Helper()
	g, err := Start(Config{
		Self: &clusterpb.Process{Node: name, Id: rand.Uint64(), StartedUnixNanos: time.Now().UnixNano(), GossipAddr: addr.String()},
		Bind: addr, Secret: []byte(secret), Wanted: func() []string { return wanted },
		Unresponsive: func(node string) bool { return node == unresponsive },
		Changed:      func() {}, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { g.Close() })
	return g
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); <-time.After(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("still waiting for ", what)
		}
	}
}

func (g *Gossip) sees(other *Gossip, clusterID string) bool {
	return slices.ContainsFunc(g.Members(), func(a *clusterpb.Announcement) bool {
		return a.Process.Id == other.config.Self.Id && a.ClusterId == clusterID
	})
}

func TestLatecomerIsFoundByName(t *testing.T) {
	addr, release := reserve(t)
	name := strings.Replace(addr.String(), "127.0.0.1", "localhost", 1)
	seeker := start(t, "seeker", "", name)
	release()
	late := startAt(t, addr, "late", "")
	await(t, "the two to meet", func() bool { return seeker.sees(late, "") && late.sees(seeker, "") })
	if found := seeker.At(name); len(found) != 1 || found[0].Process.Node != "late" {
		t.Errorf("at %s: %v", name, found)
	}
	late.SetClusterID("c1")
	await(t, "the cluster id to spread", func() bool { return seeker.sees(late, "c1") })
}

func TestRestartedNodeIsSeenAtItsNewAddress(t *testing.T) {
	seed := start(t, "seed", "")
	old := start(t, "mover", "", seed.config.Self.GossipAddr)
	await(t, "the first process", func() bool { return seed.sees(old, "") })
	old.Close()
	moved := start(t, "mover", "", seed.config.Self.GossipAddr)
	await(t, "the second process", func() bool { return seed.sees(moved, "") })
}

func TestAnUnresponsiveMembersAddressIsContactedAgain(t *testing.T) {
	member := start(t, unresponsive, "")
	addr := member.config.Self.GossipAddr
	seeker := start(t, "seeker", "", addr)
	await(t, "the member", func() bool { return seeker.sees(member, "") })
	member.Close()
	await(t, "a failed contact", func() bool {
		seeker.mu.Lock()
		defer seeker.mu.Unlock()
		return seeker.sought[addr].failure != ""
	})
	if !seeker.sees(member, "") {
		t.Error("the address was left alone until its member had been given up")
	}
}

func TestOnlyTheSameSecretGetsIn(t *testing.T) {
	seed := start(t, "seed", "one secret")
	addr := seed.config.Self.GossipAddr
	for _, secret := range []string{"another secret", ""} {
		stranger := start(t, "stranger", secret, addr)
		await(t, "a refusal that names the secret", func() bool {
			stranger.mu.Lock()
			defer stranger.mu.Unlock()
			return strings.Contains(stranger.sought[addr].failure, "secret")
		})
	}
	friend := start(t, "friend", "one secret", addr)
	await(t, "the friend", func() bool { return seed.sees(friend, "") })
	if members := seed.Members(); len(members) != 1 {
		t.Errorf("members: %v", members)
	}
}
