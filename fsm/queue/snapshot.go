package queue

import (
	"iter"
	"maps"
	"slices"

	"github.com/warrenmq/warren/fsm"
	"github.com/warrenmq/warren/storage"
)

// snapshot is a capture of a shard. It shares all that grows with the number of
// waiting messages, and copies the rest. It is in no fixed order; Write sorts.
type snapshot struct {
	shardState
	queues       []queueImage
	dormant      *dormantTree
	doomed       []uint64
	links        []linkImage
	unrouted     *letterTree
	lastTransfer map[uint64]uint64
	outgoing     map[uint64]*letterTree
}

type queueImage struct {
	queueState
	highStreak uint8
	sources    []source
	lanes      []frozenLane
}

type linkImage struct {
	linkState
	outbox    []Event
	consumers []consumerImage
	uploads   map[uint64][]storage.Extent
	stages    map[uint64][]staged
}

type consumerImage struct {
	consumerState
	queue   uint64
	active  bool
	unacked []delivery
}

// Snapshot captures the state, in a time that does not depend on how many
// messages are waiting, or on queues that have stayed idle since the last capture.
func (m *Machine) Snapshot() fsm.Snapshot {
	s := m.lock()
	defer m.mu.Unlock()
	s.generation++
	for _, slot := range slices.Clone(s.byAge) {
		s.restIfIdle(slot.item)
	}
	snap := &snapshot{
		shardState:   s.shardState,
		queues:       make([]queueImage, 0, len(s.awake)),
		dormant:      s.dormant.Clone(),
		doomed:       slices.Collect(maps.Keys(s.doomed)),
		unrouted:     s.unrouted.Clone(),
		lastTransfer: maps.Clone(s.lastTransfer),
		outgoing:     map[uint64]*letterTree{},
	}
	for _, slot := range s.byAge {
		q := slot.item
		snap.queues = append(snap.queues, queueImage{q.queueState, q.highStreak, slices.Clone(q.sources), q.freeze()})
	}
	for _, l := range s.links {
		snap.links = append(snap.links, l.capture())
	}
	for target, out := range s.outgoing {
		snap.outgoing[target] = out.letters.Clone()
	}
	return snap
}

// freeze returns the lanes in the order of their heaps. Adding them to empty
// heaps in that order gives the same layout, so the order is the same everywhere.
func (b *backlog) freeze() []frozenLane {
	var lanes []frozenLane
	for i := range b.lines {
		lanes = slices.Grow(lanes, len(b.lines[i]))
		for _, slot := range b.lines[i] {
			lanes = append(lanes, slot.item.freeze())
		}
	}
	return lanes
}

func (l *link) capture() linkImage {
	image := linkImage{
		linkState: l.linkState,
		outbox:    slices.Clone(l.outbox.items()),
		consumers: make([]consumerImage, 0, len(l.consumers)),
		uploads:   maps.Clone(l.uploads),
		stages:    maps.Clone(l.stages),
	}
	for _, c := range l.consumers {
		unacked := make([]delivery, 0, c.unacked.len())
		for d := range c.unacked.all() {
			unacked = append(unacked, *d)
		}
		image.consumers = append(image.consumers, consumerImage{c.consumerState, c.queue.id, c.queue.active == c, unacked})
	}
	return image
}

// Extents covers the parts of every record that the capture refers to.
func (s *snapshot) Extents(from uint64) iter.Seq[storage.Extent] {
	return func(yield func(storage.Extent) bool) {
		s.eachRecord(from, func(ref storage.Extent, chunks []storage.Extent) bool {
			for _, chunk := range chunks {
				if !yield(chunk) {
					return false
				}
			}
			return ref == storage.Extent{} || yield(ref)
		})
	}
}

// recordVisitor returns false to end the visit.
type recordVisitor func(ref storage.Extent, chunks []storage.Extent) bool

func (s *snapshot) eachRecord(from uint64, visit recordVisitor) {
	for i := range s.queues {
		for _, l := range s.queues[i].lanes {
			if !l.eachRecord(from, visit) {
				return
			}
		}
	}
	for i := range s.links {
		if !s.links[i].eachRecord(visit) {
			return
		}
	}
	more := true
	for _, tree := range append(slices.Collect(maps.Values(s.outgoing)), s.unrouted) {
		tree.Ascend(func(item numberedLetter) bool {
			more = more && visit(item.letter.Ref, item.letter.Chunks)
			return more
		})
	}
}

func (l *linkImage) eachRecord(visit recordVisitor) bool {
	more := true
	for _, event := range l.outbox {
		more = more && visit(event.Ref, event.Chunks)
	}
	for _, c := range l.consumers {
		for _, d := range c.unacked {
			more = more && visit(d.ref, d.chunks())
		}
	}
	for _, chunks := range l.uploads {
		more = more && visit(storage.Extent{}, chunks)
	}
	for _, steps := range l.stages {
		for _, step := range steps {
			more = more && (step.arrival == nil || visit(step.arrival.ref, step.arrival.chunks))
		}
	}
	return more
}
