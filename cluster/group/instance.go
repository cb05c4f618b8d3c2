package group

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

const (
	// maxAppendEntries bounds one append, and also the proposals that Raft holds at a time.
	maxAppendEntries = 16
	// trailingEntries is how much log outlives a snapshot where the store has no rule of its own.
	trailingEntries = 1024
)

// instance is one life of the Raft library on a replica's store. Installing a
// snapshot ends it, and the group then starts another.
type instance struct {
	g       *Group
	raft    *raft.Raft
	started chan struct{} // Closed once raft is set.
	ctx     context.Context
	cancel  context.CancelFunc
	tasks   sync.WaitGroup

	rpcs chan raft.RPC
	// admission is held for writing by an install, after which nothing may reach this Raft.
	admission sync.RWMutex
	// standing orders votes with the decision to stand.
	standing    sync.Mutex
	hastenAfter atomic.Int64

	// Each wakes one of the tasks.
	roleChanged, heartbeat, doubt, snapshotDue chan struct{}
}

func (g *Group) raftConfig(ctx context.Context) *raft.Config {
	return &raft.Config{
		ProtocolVersion:    raft.ProtocolVersionMax,
		LocalID:            raft.ServerID(g.id),
		HeartbeatTimeout:   g.host.raftTimeout,
		ElectionTimeout:    g.host.raftTimeout,
		LeaderLeaseTimeout: g.host.raftTimeout,
		CommitTimeout:      idleAppendInterval,
		MaxAppendEntries:   maxAppendEntries,
		BatchApplyCh:       true,
		TrailingLogs:       trailingEntries,
		// The store says when a snapshot is due.
		SnapshotInterval:  24 * time.Hour,
		SnapshotThreshold: math.MaxUint64,
		NoLegacyTelemetry: true,
		Logger:            newRaftLogger(ctx, g.logger),
	}
}

func configurationOf(voters []string) raft.Configuration {
	var configuration raft.Configuration
	for _, id := range slices.Sorted(slices.Values(voters)) {
		configuration.Servers = append(configuration.Servers, raft.Server{ID: raft.ServerID(id), Address: raft.ServerAddress(id)})
	}
	return configuration
}

func (g *Group) bootstrap() error {
	if len(g.config.Bootstrap) == 0 {
		return nil
	}
	store := g.config.Store
	err := raft.BootstrapCluster(g.raftConfig(g.ctx), store.Log(), termless{store.Stable()},
		store.Snapshots(), wire{}, configurationOf(g.config.Bootstrap))
	if errors.Is(err, raft.ErrCantBootstrap) {
		return nil
	}
	return err
}

// termless lets a replica with a term but no log be bootstrapped, and keep that
// term. A crash between the two writes of an earlier bootstrap leaves such a replica.
type termless struct{ raft.StableStore }

func (termless) GetUint64([]byte) (uint64, error) { return 0, nil }

func (s termless) SetUint64(key []byte, value uint64) error {
	stored, err := s.StableStore.GetUint64(key)
	if err != nil {
		return err
	}
	return s.StableStore.SetUint64(key, max(stored, value))
}

func (g *Group) startInstance() error {
	in := &instance{
		g:           g,
		started:     make(chan struct{}),
		rpcs:        make(chan raft.RPC),
		roleChanged: make(chan struct{}, 1),
		heartbeat:   make(chan struct{}, 1),
		doubt:       make(chan struct{}, 1),
		snapshotDue: make(chan struct{}, 1),
	}
	in.ctx, in.cancel = context.WithCancel(g.ctx)
	store := g.config.Store
	err := errors.New("the log cannot be read")
	var starting sync.WaitGroup
	starting.Go(func() { // On a goroutine of its own, which an unreadable entry ends.
		in.raft, err = raft.NewRaft(g.raftConfig(in.ctx), &machine{g: g, in: in},
			logStore{LogStore: store.Log(), in: in}, store.Stable(), snapshotStore{SnapshotStore: store.Snapshots(), g: g}, wire{in})
	})
	starting.Wait()
	if err != nil {
		in.cancel()
		return err
	}
	in.raft.RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
		if _, ok := o.Data.(raft.RaftState); ok {
			wake(in.roleChanged)
		}
		return false
	}))
	g.instance.Store(in)
	close(in.started)
	in.tasks.Go(in.watchRole)
	in.tasks.Go(in.watchLeader)
	in.tasks.Go(in.feedHeartbeats)
	in.tasks.Go(in.takeSnapshots)
	return nil
}

// awaitShutdown waits until the instance has been cancelled and has come to rest.
// Cancelling comes first because Raft waits for its calls to other nodes.
func (in *instance) awaitShutdown() {
	<-in.ctx.Done()
	_ = in.raft.Shutdown().Error() // It is always nil.
	in.tasks.Wait()
}

func (in *instance) await(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	case <-in.ctx.Done():
		return false
	}
}

// call hands a request to Raft's main loop and returns its response.
func (in *instance) call(request raft.WithRPCHeader) (raft.WithRPCHeader, error) {
	return in.deliver(request, make(chan raft.RPCResponse, 1))
}

// deliver is call with a channel of capacity one, which may be reused until it fails.
func (in *instance) deliver(request raft.WithRPCHeader, answers chan raft.RPCResponse) (raft.WithRPCHeader, error) {
	in.admission.RLock()
	defer in.admission.RUnlock()
	return in.exchange(raft.RPC{Command: request, RespChan: answers}, answers)
}

func (in *instance) exchange(rpc raft.RPC, answers <-chan raft.RPCResponse) (raft.WithRPCHeader, error) {
	if in.ctx.Err() != nil {
		return nil, errNoReplica
	}
	select {
	case in.rpcs <- rpc:
	case <-in.ctx.Done():
		return nil, errNoReplica
	}
	select {
	case answer := <-answers:
		if in.ctx.Err() != nil {
			return nil, errNoReplica
		}
		response, _ := answer.Response.(raft.WithRPCHeader)
		return response, answer.Error
	case <-in.ctx.Done():
		return nil, errNoReplica
	}
}

// servers returns the latest configuration, which must not be changed.
func (in *instance) servers() []raft.Server {
	return in.raft.GetConfiguration().Configuration().Servers
}

func (in *instance) server(id string) (raft.Server, bool) {
	for _, server := range in.servers() {
		if string(server.ID) == id {
			return server, true
		}
	}
	return raft.Server{}, false
}

func (in *instance) voters() []string {
	servers := in.servers()
	voters := make([]string, 0, len(servers))
	for _, server := range servers {
		if server.Suffrage == raft.Voter {
			voters = append(voters, string(server.ID))
		}
	}
	return voters
}

// lastEntry tells where the log ends, or gives zeros if that cannot be read just now.
func (in *instance) lastEntry() (index, term uint64) {
	store := in.g.config.Store
	index = in.raft.LastIndex()
	var entry raft.Log
	if store.Log().GetLog(index, &entry) == nil {
		return index, entry.Term
	}
	if snapshots, err := store.Snapshots().List(); err == nil && len(snapshots) > 0 && snapshots[0].Index == index {
		return index, snapshots[0].Term
	}
	return 0, 0
}
