// Package cluster is the way into the replicated system. It founds or joins a
// cluster, keeps this node's Raft groups in step with the metadata, and says
// when the node may serve clients.
package cluster

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/cluster/forward"
	"github.com/warrenmq/warren/cluster/gossip"
	"github.com/warrenmq/warren/cluster/group"
	"github.com/warrenmq/warren/cluster/transport"
	"github.com/warrenmq/warren/fsm/meta"
	"github.com/warrenmq/warren/proto/clusterpb"
	"github.com/warrenmq/warren/storage/disk"
)

// FormatLevel is the newest format of commands and files that this program
// supports. A newer format may be written only once the roster's level allows it.
const FormatLevel = 1

// metadataGroup is the group id of the metadata. Shards count from 1.
const metadataGroup = 0

var (
	// ErrUnavailable means that no majority answered in time. The operation may still take effect.
	ErrUnavailable = errors.New("a majority of the cluster is not available")
	// ErrFenced means that this node has been out of touch with the majority for too long to serve.
	ErrFenced = errors.New("this node cannot reach a majority of the cluster")
	// ErrSessionLost means that the cluster gave this node up for dead, and released what its clients held.
	ErrSessionLost = errors.New("this node lost touch with the cluster")
	// ErrRemoved means that an administrator took this node out of the cluster.
	ErrRemoved = errors.New("this node was removed from the cluster")
	// ErrClosed means that this node is shutting down.
	ErrClosed = errors.New("this node is shutting down")
	// ErrRestart asks the caller to close the Cluster and start another on the same folder.
	ErrRestart = errors.New("the node must start over to rebuild its metadata")
)

// Config describes one node.
type Config struct {
	Name    string
	DataDir string
	Zone    string
	// HomeShards is how many shards this node leads.
	HomeShards int

	// ClusterBind and GossipBind are listened on. Others reach them at the advertised addresses.
	ClusterBind, ClusterAdvertise netip.AddrPort
	GossipBind, GossipAdvertise   netip.AddrPort
	// Peers holds the founders' gossip addresses as HOST:PORT. Without any, the node founds a cluster alone.
	Peers []string
	// Secret, if set, authenticates and encrypts all traffic between nodes.
	Secret []byte

	// DiskFreeLimit is the free space in bytes below which publishers are blocked. 0 derives it from the disk's size.
	DiskFreeLimit uint64
	// ScrubInterval is the pause between checks of all stored checksums.
	ScrubInterval time.Duration
	// FS is the file layer under the replicas. nil means the operating system's.
	FS disk.FS
	// SyncDelay imitates a slower disk, for benchmarks.
	SyncDelay time.Duration
	// Abort is called when a write to the disk has failed. It must end the process at once.
	Abort  func(error)
	Logger *slog.Logger
}

// Cluster is this node's part in a cluster.
type Cluster struct {
	config Config
	logger *slog.Logger
	self   *clusterpb.Process

	folder    *folder
	machine   *meta.Machine
	transport *transport.Transport
	host      *group.Host
	links     *forward.Links
	gossip    atomic.Pointer[gossip.Gossip] // nil until it listens

	// changed fires when the roster, a leader, a peer or this node's own standing changes.
	changed transport.Signal

	replicas replicaSet
	standing standing
	requests requestNumbers
	handlers sync.Map // of Handler, by name

	steward  atomic.Pointer[steward] // set while this node leads the metadata
	founders atomic.Uint32           // set if this process founded the cluster
	caughtUp atomic.Bool
	draining atomic.Bool
	diskFull atomic.Bool
	removed  atomic.Bool

	diskFree, diskLimit atomic.Uint64

	// ctx ends with the reason why the node stops.
	ctx   context.Context
	stop  context.CancelCauseFunc
	tasks sync.WaitGroup
}

// Start opens the data folder and the node's ports. It returns without waiting
// for other nodes; Serving does that.
func Start(config Config) (*Cluster, error) {
	folder, err := openFolder(config.DataDir, config.Name)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", config.ClusterBind.String())
	if err != nil {
		return nil, errors.Join(err, folder.close())
	}
	c := assemble(config, folder, listener)
	if err := c.open(); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	for _, task := range []func(context.Context){c.watch, c.followPeers, c.takePart, c.keepReplicas, c.keepReadiness, c.watchDisk, c.keepCondition, c.scrub} {
		c.tasks.Go(func() { task(c.ctx) })
	}
	return c, nil
}

func assemble(config Config, folder *folder, listener net.Listener) *Cluster {
	c := &Cluster{
		config: config, logger: config.Logger, folder: folder, machine: meta.New(),
		replicas: replicaSet{hosted: map[uint64]*hosted{}, losses: map[uint64]*loss{}},
		self: &clusterpb.Process{
			Node: config.Name, Id: rand.Uint64(), StartedUnixNanos: max(time.Now().UnixNano(), folder.identity().StartedUnixNanos+1),
			ClusterAddr: config.ClusterAdvertise.String(), GossipAddr: config.GossipAdvertise.String(),
		},
	}
	c.ctx, c.stop = context.WithCancelCause(context.Background())
	c.standing.epoch = time.Now()
	c.transport = transport.New(transport.Config{
		Node: config.Name, Listener: listener, Secret: config.Secret, Resolve: c.resolve, Logger: c.logger,
	})
	c.transport.SetClusterID(c.ID())
	c.host = group.NewHost(c.transport, c.logger)
	c.links = forward.New(forward.Config{
		Node: config.Name, Transport: c.transport, Host: c.host, Catalog: catalog{c.machine, c}, Logger: c.logger,
	})
	clusterpb.RegisterControlServer(c.transport, service{c: c})
	return c
}

// open looks at the peers before the replicas, so that a foreign folder stays untouched.
func (c *Cluster) open() error {
	go func() { // Closing the transport ends it.
		if err := c.transport.Serve(); err != nil {
			c.stop(err)
		}
	}()
	members, err := gossip.Start(gossip.Config{
		Self: c.self, ClusterID: c.ID(), Bind: c.config.GossipBind, Secret: c.config.Secret,
		Wanted: c.wantedPeers, Unresponsive: c.unresponsive, Changed: c.changed.Notify, Logger: c.logger,
	})
	if err != nil {
		return err
	}
	c.gossip.Store(members)
	if err := c.checkNotForeign(); err != nil {
		return err
	}
	c.host.SetPeers(c.peerNames())
	return c.openReplicas()
}

// watch turns the changes below into one signal.
func (c *Cluster) watch(ctx context.Context) {
	roster := c.machine.Roster()
	applied, leaders, peers := c.machine.Changed(), c.host.Changed(), c.transport.Changed()
	for c.changed.Notify(); ; {
		select {
		case <-ctx.Done():
			return
		case <-leaders:
			leaders = c.host.Changed()
		case <-peers:
			peers = c.transport.Changed()
		case <-applied:
			if applied = c.machine.Changed(); roster == c.machine.Roster() {
				continue
			}
			roster = c.machine.Roster()
		}
		c.changed.Notify()
	}
}

// Name returns this node's name.
func (c *Cluster) Name() string { return c.config.Name }

// ID returns the cluster's id, which is empty until this node has founded or joined one.
func (c *Cluster) ID() string { return c.folder.identity().ClusterId }

// Meta returns this node's copy of the metadata. It is current while the lease is held.
func (c *Cluster) Meta() *meta.Machine { return c.machine }

// Links returns this node's links to the shards.
func (c *Cluster) Links() *forward.Links { return c.links }

// Failed is closed when the node cannot go on. Err says why.
func (c *Cluster) Failed() <-chan struct{} { return c.ctx.Done() }

// Err returns the reason why the node has stopped, or nil.
func (c *Cluster) Err() error { return context.Cause(c.ctx) }

// Close gives up the node's session, stops its replicas and releases its folder and ports.
func (c *Cluster) Close() error {
	c.resign()
	c.stop(ErrClosed)
	c.tasks.Wait()
	c.links.Close()
	err := c.closeReplicas()
	c.host.Close()
	c.transport.Close()
	if members := c.gossip.Load(); members != nil {
		err = errors.Join(err, members.Close())
	}
	return errors.Join(err, c.folder.close())
}
