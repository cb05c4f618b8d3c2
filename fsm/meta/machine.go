// Package meta is the metadata machine: the cluster's members, vhosts, users and
// topology. Any goroutine may read it. The records that it returns are shared
// and must not be changed.
package meta

import (
	"fmt"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/fsm"
	"github.com/warrenmq/warren/proto/metapb"
)

// format is the version of commands and snapshots.
const format = 1

// Machine holds the metadata.
type Machine struct {
	// mu guards everything but the atomics, which are stored while it is held.
	mu sync.RWMutex
	*state
	membership Membership
	changed    chan struct{}

	applied       atomic.Uint64
	accessApplied atomic.Uint64
}

var _ fsm.Machine = (*Machine)(nil)

// state is what a snapshot holds, apart from the membership.
type state struct {
	vhosts     map[string]*vhost
	users      map[string]*metapb.User
	parameters map[string]*metapb.Parameter
	seeded     bool

	queuesByID  map[uint64]*queue
	lastQueueID uint64
	shards      map[uint64]*shard
	owned       map[owner]map[*queue]struct{}
	// recentArguments is a cache, by encoding.
	recentArguments map[string]*metapb.Table

	requests map[uint64]*metapb.Requests

	// index is that of the entry being applied, or of the last one.
	index uint64
	// accessChanged is the index of the last change to who may do what.
	accessChanged uint64
	// policiesChanged is no lower than the index of the last change to any policy.
	policiesChanged uint64
	// undo reverses the steps of the running batch. It is nil outside one.
	undo []func()
}

func newState() *state {
	return &state{
		vhosts:     map[string]*vhost{},
		users:      map[string]*metapb.User{},
		parameters: map[string]*metapb.Parameter{},
		queuesByID: map[uint64]*queue{},
		shards:     map[uint64]*shard{},
		owned:      map[owner]map[*queue]struct{}{},
		requests:   map[uint64]*metapb.Requests{},
	}
}

// New returns an empty machine.
func New() *Machine {
	return &Machine{state: newState(), changed: make(chan struct{})}
}

// Encode stamps a command with the format version and returns its log entry.
func Encode(command *metapb.Command) ([]byte, error) {
	command.Format = format
	return proto.Marshal(command)
}

// Apply runs an encoded metapb.Command and returns an encoded metapb.Result.
func (m *Machine) Apply(index uint64, data []byte) ([]byte, error) {
	var command metapb.Command
	if proto.Unmarshal(data, &command) != nil {
		command.Change, command.Request = nil, nil
	}
	if command.Format > format {
		return nil, fmt.Errorf("metadata entry %d has format %d, and this program reads up to format %d", index, command.Format, format)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.index = index
	defer m.announce()
	return m.runOnce(&command), nil
}

func (m *Machine) announce() {
	m.accessApplied.Store(m.accessChanged)
	m.applied.Store(m.index)
	close(m.changed)
	m.changed = make(chan struct{})
}

// LiveBytes is zero: the metadata never refers to its log.
func (m *Machine) LiveBytes() int64 { return 0 }

// Roster returns the current nodes and shards.
func (m *Machine) Roster() *Roster { return m.membership.Roster() }

// Index returns the index of the last command applied. What was read after a
// call to Index is current for as long as Index returns the same number.
func (m *Machine) Index() uint64 { return m.applied.Load() }

// AccessIndex is like Index, but moves only when vhosts, users or permissions change.
func (m *Machine) AccessIndex() uint64 { return m.accessApplied.Load() }

// Changed returns a channel that is closed when Index next moves.
func (m *Machine) Changed() <-chan struct{} {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.changed
}
