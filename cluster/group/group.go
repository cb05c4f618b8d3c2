// Package group runs state machines under hashicorp/raft: one Host for each
// node, and one Group for each replica on it.
package group

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/cluster/transport"
	"github.com/warrenmq/warren/fsm"
	"github.com/warrenmq/warren/storage"
	"github.com/warrenmq/warren/storage/replica"
)

var (
	// ErrNotLeader means that nothing was done, because this replica does not lead.
	ErrNotLeader = errors.New("this replica is not the leader")
	// ErrLeadershipLost means that the outcome is unknown: the next leader may still commit the entry.
	ErrLeadershipLost = errors.New("leadership ended before the entry was committed")
	// ErrStopped is why a group ended if Host.Stop or Host.Close ended it.
	ErrStopped = errors.New("the replica has stopped")
)

// Config describes one replica of a group.
type Config struct {
	ID uint64
	// Store stays the caller's, who closes it once the group is Done.
	Store *replica.Store
	// Machine must be new: the group fills it from the store.
	Machine fsm.Machine
	// Bootstrap lists the replica ids of the first voters. Any of them may pass it,
	// but all that do must pass the same list. It is ignored if the store is not blank.
	Bootstrap []string
	// Preferred, if set, names the node that wins an election between equal logs. It must not block.
	Preferred func() (node string)
	// DiskLow, if set, reports that the disk cannot spare the log which absent followers need.
	DiskLow func() bool
	// CheckRoom, if set, is called while a snapshot's messages are received, and its error ends the transfer.
	CheckRoom func() error
	// OnFailure, if set, is called once the replica has stopped for any reason but
	// Host.Stop or Host.Close. After storage.ErrDamaged it has to be rebuilt.
	OnFailure func(error)
}

// Group is this node's replica of one group.
type Group struct {
	host   *Host
	config Config
	id     string // The replica's Raft id, which is also its Raft address.
	logger *slog.Logger

	ctx    context.Context
	cancel context.CancelCauseFunc
	done   chan struct{}

	instance   atomic.Pointer[instance]
	leadership atomic.Pointer[leadership] // The latest one, which may have ended.

	applied  atomic.Uint64
	advanced transport.Signal
	contact  contact
	installs installSlot
	// changing admits one transfer or change of members at a time.
	changing chan struct{}

	mu      sync.Mutex // Orders the beginning and end of leaderships with Lead.
	duties  []*duty
	working sync.WaitGroup // Running duties.
}

// NodeOf returns the name of the node that holds the replica with the given id.
func NodeOf(replicaID string) string {
	if i := strings.LastIndexByte(replicaID, '#'); i >= 0 {
		return replicaID[:i]
	}
	return replicaID
}

func startGroup(host *Host, config Config) (*Group, error) {
	g := &Group{
		host:     host,
		config:   config,
		id:       config.Store.ID(),
		logger:   host.logger.With("group", config.ID),
		done:     make(chan struct{}),
		changing: make(chan struct{}, 1),
	}
	g.contact.lost = true
	g.ctx, g.cancel = context.WithCancelCause(host.ctx)
	err := g.bootstrap()
	if err == nil {
		err = g.startInstance()
	}
	if err != nil {
		g.cancel(err)
		return nil, fmt.Errorf("starting group %d: %w", config.ID, g.Err())
	}
	return g, nil
}

// run replaces each Raft instance that ends, until the group itself does.
func (g *Group) run() {
	for g.ctx.Err() == nil {
		g.instance.Load().awaitShutdown()
		if g.ctx.Err() == nil {
			if err := g.startInstance(); err != nil {
				g.Fail(err)
			}
		}
	}
	g.instance.Load().awaitShutdown()
	g.installs.awaitIdle()
	g.working.Wait()
	g.host.remove(g.config.ID)
	close(g.done)
	if err := g.Err(); !errors.Is(err, ErrStopped) {
		g.logger.Error("replica stopped", "error", err)
		if g.config.OnFailure != nil {
			g.config.OnFailure(err)
		}
	}
}

// Fail stops the replica without waiting: from now on it neither serves nor votes.
// The group does this itself when it meets damage. Call it from the store's
// OnDamage to cover what other readers find.
func (g *Group) Fail(err error) { g.cancel(err) }

// failIfUnreadable stops the replica if err says that its files cannot be trusted.
func (g *Group) failIfUnreadable(err error) {
	if errors.Is(err, storage.ErrDamaged) || errors.Is(err, storage.ErrNewerFormat) {
		g.Fail(err)
	}
}

// Done is closed once the replica has stopped and uses neither store nor machine.
func (g *Group) Done() <-chan struct{} { return g.done }

// Err tells why the replica stopped, and is nil while it runs.
func (g *Group) Err() error { return context.Cause(g.ctx) }

// ID returns the group's number.
func (g *Group) ID() uint64 { return g.config.ID }

// Applied returns the index of the last entry that the machine has been brought up to.
func (g *Group) Applied() uint64 { return g.applied.Load() }

// WaitApplied waits until Applied reaches index, which must come from a proposal
// or from Applied on some replica.
func (g *Group) WaitApplied(ctx context.Context, index uint64) error {
	for g.Applied() < index {
		advanced := g.advanced.Wait()
		if g.Applied() >= index {
			break
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return ctx.Err()
		case <-g.ctx.Done():
			return g.Err()
		}
	}
	return nil
}

// tick does what is due at each pulse.
func (g *Group) tick() {
	in := g.instance.Load()
	if in.ctx.Err() != nil {
		return
	}
	in.checkSnapshot()
	if l := g.leading(); l != nil {
		l.tick()
	} else if g.leaderSilence() > g.host.suspectAfter-pulseInterval {
		wake(in.doubt)
	}
}

// wake signals a channel of capacity one without blocking.
func wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
