// Package gossip finds other nodes and their addresses. It decides nothing:
// failover and membership rest on Raft.
package gossip

import (
	"context"
	"crypto/hkdf"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/proto/clusterpb"
)

const (
	keyBytes = 32
	// exchangeTimeout bounds a state exchange with a peer that may not answer.
	exchangeTimeout  = 2 * time.Second
	firstContactWait = 250 * time.Millisecond
	// The library's defaults serve failure detection, which is not its job here. These wake an idle node less.
	gossipInterval = 500 * time.Millisecond
	probeInterval  = 2 * time.Second
)

// Config describes the local process.
type Config struct {
	// Self is announced to the others. Its GossipAddr must be an IP address and port.
	Self      *clusterpb.Process
	ClusterID string
	Bind      netip.AddrPort
	// Secret, if set, encrypts all gossip and shuts out those who lack it.
	Secret []byte
	// Wanted lists the HOST:PORT addresses at which members are expected.
	Wanted func() []string
	// Unresponsive reports that a node does not answer, and must not block. memberlist
	// takes many seconds to give a member up, and until then ignores its successor.
	Unresponsive func(node string) bool
	// Changed is called when the members change. It must not block.
	Changed func()
	Logger  *slog.Logger
}

// Gossip is this process's view of the others.
type Gossip struct {
	config Config
	list   *memberlist.Memberlist
	stop   context.CancelFunc
	done   chan struct{}
	left   chan struct{} // wakes the search

	mu        sync.Mutex
	clusterID string
	members   map[string]*clusterpb.Announcement // by gossip name
	sought    map[string]*sought                 // by wanted address
}

// Start listens for gossip and begins to look for the wanted members. Those
// that answer promptly are known when it returns.
func Start(config Config) (*Gossip, error) {
	g := &Gossip{
		config: config, clusterID: config.ClusterID,
		done: make(chan struct{}), left: make(chan struct{}, 1),
		members: map[string]*clusterpb.Announcement{}, sought: map[string]*sought{},
	}
	settings, err := g.settings()
	if err != nil {
		return nil, err
	}
	if g.list, err = memberlist.Create(settings); err != nil {
		return nil, fmt.Errorf("listen for gossip on %s: %w", config.Bind, err)
	}
	ctx, stop := context.WithCancel(context.Background())
	g.stop = stop
	select {
	case <-g.contactMissing(ctx):
	case <-time.After(firstContactWait):
	}
	go g.search(ctx)
	return g, nil
}

func (g *Gossip) settings() (*memberlist.Config, error) {
	advertised, err := netip.ParseAddrPort(g.config.Self.GossipAddr)
	if err != nil {
		return nil, fmt.Errorf("gossip address: %w", err)
	}
	settings := memberlist.DefaultLANConfig()
	// memberlist refuses a known name at a new address, so each process has its own.
	settings.Name = fmt.Sprintf("%s/%016x", g.config.Self.Node, g.config.Self.Id)
	settings.BindAddr, settings.BindPort = g.config.Bind.Addr().String(), int(g.config.Bind.Port())
	settings.AdvertiseAddr, settings.AdvertisePort = advertised.Addr().String(), int(advertised.Port())
	settings.TCPTimeout, settings.GossipInterval, settings.ProbeInterval = exchangeTimeout, gossipInterval, probeInterval
	settings.Delegate, settings.Events = delegate{g}, delegate{g}
	settings.Logger = libraryLogger(g.config.Logger)
	if len(g.config.Secret) > 0 {
		settings.SecretKey, err = hkdf.Key(sha256.New, g.config.Secret, nil, "warren gossip", keyBytes)
	}
	return settings, err
}

// Members returns the other processes that are thought to be alive, of any
// cluster. A node that has just restarted may appear twice.
func (g *Gossip) Members() []*clusterpb.Announcement {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(g.members)), func(a *clusterpb.Announcement) bool {
		return a.Process.Id == g.config.Self.Id
	})
}

// At returns the newest process, this one included, at each IP address that a
// wanted address last resolved to.
func (g *Gossip) At(wanted string) (found []*clusterpb.Announcement) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if s := g.sought[wanted]; s != nil {
		for _, addr := range s.addrs {
			if member := g.newestAt(addr); member != nil {
				found = append(found, member)
			}
		}
	}
	return found
}

func (g *Gossip) newestAt(addr string) (newest *clusterpb.Announcement) {
	for _, member := range g.members {
		if member.Process.GossipAddr == addr && member.Process.StartedUnixNanos >= newest.GetProcess().GetStartedUnixNanos() {
			newest = member
		}
	}
	return newest
}

// SetClusterID announces that this process now belongs to a cluster.
func (g *Gossip) SetClusterID(id string) {
	g.mu.Lock()
	g.clusterID = id
	g.mu.Unlock()
	// The only error is that the news has not gone out yet, and it still will.
	_ = g.list.UpdateNode(time.Nanosecond)
}

// Close stops gossiping. The others notice by themselves.
func (g *Gossip) Close() error {
	g.stop()
	<-g.done
	return g.list.Shutdown()
}

// delegate is what memberlist calls, with its own lock held.
type delegate struct{ *Gossip }

func (d delegate) NodeMeta(int) []byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	// Marshal fails only for a name that is not UTF-8, and then nobody heeds this process.
	meta, _ := proto.Marshal(&clusterpb.Announcement{Process: d.config.Self, ClusterId: d.clusterID})
	return meta
}

func (d delegate) NotifyJoin(node *memberlist.Node) { d.NotifyUpdate(node) }

func (d delegate) NotifyUpdate(node *memberlist.Node) {
	member := &clusterpb.Announcement{}
	if err := proto.Unmarshal(node.Meta, member); err != nil || member.Process == nil {
		d.config.Logger.Warn("ignoring a gossip member that is not a Warren node", "addr", node.Address())
		return
	}
	d.mu.Lock()
	d.members[node.Name] = member
	ours := d.clusterID
	d.mu.Unlock()
	if ours != "" && member.ClusterId != "" && member.ClusterId != ours {
		d.config.Logger.Warn("ignoring a node that belongs to another cluster",
			"node", member.Process.Node, "addr", node.Address(), "its_cluster", member.ClusterId, "this_cluster", ours)
	}
	d.config.Changed()
}

func (d delegate) NotifyLeave(node *memberlist.Node) {
	d.mu.Lock()
	delete(d.members, node.Name)
	d.mu.Unlock()
	select {
	case d.left <- struct{}{}:
	default:
	}
	d.config.Changed()
}

func (delegate) NotifyMsg([]byte)                {}
func (delegate) GetBroadcasts(int, int) [][]byte { return nil }
func (delegate) LocalState(bool) []byte          { return nil }
func (delegate) MergeRemoteState([]byte, bool)   {}
