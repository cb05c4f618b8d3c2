// Package queue is the shard machine: the replicated state of many queues, their
// consumers and the links that command them. It holds references into the log,
// never message bodies.
package queue

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/google/btree"

	"github.com/warrenmq/warren/fsm"
)

// Machine is one replica of a shard. Any goroutine may call its readers.
type Machine struct {
	liveBytes atomic.Int64

	// mu guards the rest. Apply holds it for a whole entry.
	mu       sync.Mutex
	shard    *shard
	observer func(Changes)
}

var _ fsm.Machine = (*Machine)(nil)

// shardState is the part of a shard that a snapshot copies as it is.
type shardState struct {
	// now is the latest time of any entry, in Unix milliseconds.
	now int64
	// version is the metadata index that the queues are in step with.
	version uint64
	// steps orders what consumers do within a millisecond.
	steps      int64
	lastLetter uint64
	counts     Counts
}

type shard struct {
	shardState
	// Each queue is in one of these two.
	awake   map[uint64]*queue
	dormant *dormantTree
	doomed  map[uint64]struct{}
	links   map[string]*link

	unrouted *letterTree
	// lastTransfer numbers the transfers to each target. Outgoing has only the
	// targets that some are waiting for.
	lastTransfer map[uint64]uint64
	outgoing     map[uint64]*outgoing

	// These follow from the fields above.
	// byAge has the awake queues roughly as they lie in memory. Walking many in that
	// order is several times faster than in the map's.
	byAge       heap[*queue]
	laneTimers  heap[*lane]
	queueTimers heap[*queue]
	letters     int
	liveBytes   int64

	// These last for one entry, or differ between replicas.
	budget  int
	changes Changes
	// generation rises whenever lanes are frozen.
	generation uint64
	queueIDs   []uint64
	scratch    []byte
	waker      waker
	spareNodes *btree.FreeListG[numberedLetter]
}

// New returns the machine of a shard without queues.
func New() *Machine { return &Machine{shard: newShard()} }

func newShard() *shard {
	s := &shard{
		awake:        map[uint64]*queue{},
		dormant:      newDormantTree(),
		doomed:       map[uint64]struct{}{},
		links:        map[string]*link{},
		lastTransfer: map[uint64]uint64{},
		outgoing:     map[uint64]*outgoing{},
		spareNodes:   btree.NewFreeListG[numberedLetter](btree.DefaultFreeListSize),
	}
	s.unrouted = s.newLetterTree()
	return s
}

// Observe sets the one function that is called after each Apply and Restore, on
// their goroutine and outside the lock. Nil removes it.
func (m *Machine) Observe(observer func(Changes)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.observer = observer
}

// Apply runs an entry that an Entry built. It keeps no part of data, and has no
// answer for the proposer: links learn their outcomes from Events.
func (m *Machine) Apply(index uint64, data []byte) ([]byte, error) {
	d := decoder{data: data}
	if err := checkVersion(d.uint()); err != nil {
		return nil, fmt.Errorf("shard entry %d: %w", index, err)
	}
	m.mu.Lock()
	s := m.shard
	s.changes = Changes{Nodes: s.changes.Nodes[:0]}
	due := s.nextDue()
	s.applyEntry(index, &d)
	// Work that was cut short needs another tick, though its time is the same.
	s.changes.Due = s.nextDue() != due || due <= s.now
	m.unlockAndNotify()
	return nil, nil
}

func checkVersion(version uint64) error {
	if version > formatVersion {
		return fmt.Errorf("format version %d is newer than this build's %d", version, formatVersion)
	}
	return nil
}

func (m *Machine) unlockAndNotify() {
	s, observer := m.shard, m.observer
	for _, node := range s.changes.Nodes {
		s.links[node].moved = false
	}
	m.liveBytes.Store(s.liveBytes)
	m.mu.Unlock()
	if observer != nil {
		observer(s.changes)
	}
}

// LiveBytes returns the size of the records in queues, dead letters, outboxes, uploads and stages.
// A record counts once for each place that has it.
func (m *Machine) LiveBytes() int64 { return m.liveBytes.Load() }
