package group

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/cluster/transport"
	"github.com/warrenmq/warren/proto/raftpb"
)

// Host runs a node's replicas, and knows the leader of every group in the cluster.
type Host struct {
	patience
	transport *transport.Transport
	node      string
	logger    *slog.Logger
	ticker    *time.Ticker
	leaders   leaderBoard

	ctx    context.Context
	cancel context.CancelCauseFunc
	tasks  sync.WaitGroup

	mu      sync.RWMutex
	groups  map[uint64]*Group // A nil group is starting.
	peers   []string
	pulsers map[string]*pulser
}

// NewHost registers the Raft service, so it must be called before the transport serves.
func NewHost(t *transport.Transport, logger *slog.Logger) *Host {
	h := &Host{
		transport: t,
		node:      t.Node(),
		logger:    cmp.Or(logger, slog.Default()),
		patience:  defaultPatience,
		ticker:    time.NewTicker(pulseInterval),
		leaders:   leaderBoard{entries: map[uint64]leaderEntry{}},
		groups:    map[uint64]*Group{},
		pulsers:   map[string]*pulser{},
	}
	h.ctx, h.cancel = context.WithCancelCause(context.Background())
	raftpb.RegisterRaftServer(t, service{host: h})
	h.tasks.Go(h.run)
	return h
}

// Start runs a replica. Its machine has been restored from the last snapshot when
// Start returns, and gets the later entries once a leader has committed them.
func (h *Host) Start(config Config) (*Group, error) {
	h.mu.Lock()
	if _, taken := h.groups[config.ID]; taken {
		h.mu.Unlock()
		return nil, fmt.Errorf("group %d is already running", config.ID)
	}
	if h.ctx.Err() != nil {
		h.mu.Unlock()
		return nil, ErrStopped
	}
	h.groups[config.ID] = nil
	h.tasks.Add(1) // Ended by remove.
	h.mu.Unlock()

	g, err := startGroup(h, config)
	if err != nil {
		h.remove(config.ID)
		return nil, err
	}
	h.mu.Lock()
	h.groups[config.ID] = g
	h.mu.Unlock()
	go g.run()
	h.pulseAll() // It may lead already.
	return g, nil
}

func (h *Host) remove(id uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.groups, id)
	h.tasks.Done()
}

// Stop ends a replica, if it runs, and waits for it and for its Lead functions.
func (h *Host) Stop(id uint64) {
	if g := h.group(id); g != nil {
		g.cancel(ErrStopped)
		<-g.done
	}
}

// Close stops every replica. The transport stays open.
func (h *Host) Close() {
	h.mu.Lock()
	h.cancel(ErrStopped)
	h.mu.Unlock()
	h.tasks.Wait()
}

// Leader returns the node that serves a group, or "" while none is known, and the
// latest term heard of. It also knows the groups of which this node has no replica.
func (h *Host) Leader(id uint64) (node string, term uint64) { return h.leaders.get(id) }

// Changed returns a channel that is closed when next the Leader of any group changes.
func (h *Host) Changed() <-chan struct{} { return h.leaders.changed.Wait() }

// SetPeers names the nodes that are told which groups this node leads. Nodes that
// hold a replica of such a group are told in any case.
func (h *Host) SetPeers(nodes []string) {
	h.mu.Lock()
	same := slices.Equal(h.peers, nodes)
	h.peers = slices.Clone(nodes)
	h.mu.Unlock()
	if !same {
		h.pulseAll()
	}
}

func (h *Host) group(id uint64) *Group {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.groups[id]
}

func (h *Host) running() []*Group {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(h.groups)), func(g *Group) bool { return g == nil })
}

func (h *Host) client(node string, lane transport.Lane) raftpb.RaftClient {
	return raftpb.NewRaftClient(h.transport.Conn(node, lane))
}

// run is the one timer that all groups share.
func (h *Host) run() {
	defer h.ticker.Stop()
	changed := h.transport.Changed()
	for {
		select {
		case <-h.ticker.C:
			for _, g := range h.running() {
				g.tick()
			}
		case <-changed:
			changed = h.transport.Changed()
			for _, g := range h.running() {
				wake(g.instance.Load().doubt)
			}
		case <-h.ctx.Done():
			return
		}
		now := h.transport.Awake()
		h.leaders.vacate(func(_ uint64, e leaderEntry) bool {
			return e.node != h.node && (now-e.claimedAt > leaderExpiry || h.transport.Gone(e.node))
		})
		h.pulseAll()
	}
}
