package queue

import (
	"cmp"
	"maps"
	"slices"

	"github.com/warrenmq/warren/storage"
)

// linkState is the part of a link that a snapshot copies as it is.
type linkState struct {
	LinkID
	applied uint64
	// eventsAcked numbers the last event that has left the outbox.
	eventsAcked uint64
	expired     bool
}

// link is a node's latest link. An expired one stays, so that its epoch is refused.
type link struct {
	linkState
	outbox fifo[Event]
	// outcomes has the numbers of the Outcomes in the outbox.
	outcomes  fifo[uint64]
	consumers map[uint64]*consumer
	// The slices in uploads and stages only grow, so snapshots share them.
	uploads map[uint64][]storage.Extent
	stages  map[uint64][]staged
	// moved says that the link is in the shard's changes.
	moved bool
}

// staged is a step of a transaction: a message if there is one, or else a settlement.
type staged struct {
	arrival *arrival
	settle  Settle
}

func stagedBytes(steps []staged) (size int64) {
	for _, step := range steps {
		if a := step.arrival; a != nil {
			size += recordSize(a.ref, a.chunks)
		}
	}
	return size
}

func eventBytes(events []Event) (size int64) {
	for i := range events {
		size += recordSize(events[i].Ref, events[i].Chunks)
	}
	return size
}

// unfinishedBytes is the size of the link's outbox, uploads and stages. They count
// as live, or nothing would free the log that a snapshot had kept for them.
func (l *link) unfinishedBytes() int64 {
	size := eventBytes(l.outbox.items())
	for _, chunks := range l.uploads {
		size += recordSize(storage.Extent{}, chunks)
	}
	for _, steps := range l.stages {
		size += stagedBytes(steps)
	}
	return size
}

func (s *shard) takeUpload(l *link, id uint64) []storage.Extent {
	chunks := l.uploads[id]
	delete(l.uploads, id)
	s.liveBytes -= recordSize(storage.Extent{}, chunks)
	return chunks
}

func (s *shard) takeStage(l *link, id uint64) []staged {
	steps := l.stages[id]
	delete(l.stages, id)
	s.liveBytes -= stagedBytes(steps)
	return steps
}

func (s *shard) addLink(state linkState) *link {
	l := &link{
		linkState: state,
		consumers: map[uint64]*consumer{},
		uploads:   map[uint64][]storage.Extent{},
		stages:    map[uint64][]staged{},
	}
	s.links[state.Node] = l
	s.touch(l)
	return l
}

// linkFor returns the link that a batch belongs to, or nil if it is to be ignored.
func (s *shard) linkFor(node []byte, h *BatchHeader) *link {
	l := s.links[string(node)]
	switch {
	case l != nil && l.Epoch == h.Epoch && !l.expired:
		return l
	case l != nil && l.Epoch >= h.Epoch, h.FirstSeq != 1:
		return nil
	}
	return s.replaceLink(linkState{LinkID: LinkID{string(node), h.Epoch}})
}

func (s *shard) expire(id LinkID) {
	if l := s.links[id.Node]; l == nil || l.Epoch <= id.Epoch {
		s.replaceLink(linkState{LinkID: id, expired: true})
	}
}

func (s *shard) replaceLink(state linkState) *link {
	if old := s.links[state.Node]; old != nil {
		s.liveBytes -= old.unfinishedBytes()
		s.cancel(true, slices.SortedFunc(maps.Values(old.consumers), func(a, b *consumer) int {
			return cmp.Compare(a.since, b.since)
		})...)
	}
	return s.addLink(state)
}

func (s *shard) touch(l *link) {
	if !l.moved {
		l.moved = true
		s.changes.Nodes = append(s.changes.Nodes, l.Node)
	}
}

// newEvent adds a blank event to a link's outbox, to be filled in at once.
func (s *shard) newEvent(l *link) *Event {
	s.touch(l)
	return l.outbox.add()
}

func (s *shard) emit(l *link, event Event) {
	*s.newEvent(l) = event
	if event.Kind == Outcome {
		*l.outcomes.add() = l.eventsAcked + uint64(len(l.outbox.items()))
	}
}

func (s *shard) answer(l *link, seq uint64, outcome Event) {
	outcome.Kind, outcome.Seq = Outcome, seq
	s.emit(l, outcome)
}

func (s *shard) acknowledge(l *link, through uint64) {
	if through <= l.eventsAcked {
		return
	}
	n := min(through-l.eventsAcked, uint64(len(l.outbox.items())))
	s.liveBytes -= eventBytes(l.outbox.items()[:n])
	l.outbox.drop(int(n))
	l.eventsAcked += n
	l.outcomes.drop(l.outcomesThrough(l.eventsAcked))
}

// outcomesThrough counts the Outcomes in the outbox up to an event's number.
func (l *link) outcomesThrough(number uint64) int {
	n, found := slices.BinarySearch(l.outcomes.items(), number)
	return n + int(bit(found))
}

func (l *link) events(after uint64, maxBytes int, buf []Event) (Progress, []Event) {
	progress := Progress{Applied: l.applied, Through: max(after, l.eventsAcked)}
	all := l.outbox.items()
	rest := all[min(progress.Through-l.eventsAcked, uint64(len(all))):]
	n := 0
	for cost := 0; n < len(rest) && (n == 0 || cost < maxBytes); n++ {
		cost += rest[n].Cost()
	}
	progress.Through += uint64(n)
	progress.More = n < len(rest)
	if later := l.outcomes.items()[l.outcomesThrough(progress.Through):]; len(later) > 0 {
		progress.Applied = all[later[0]-l.eventsAcked-1].Seq - 1
	}
	return progress, append(buf, rest[:n]...)
}

// fifo is a queue in one slice, whose memory is used again as it drains.
type fifo[T any] struct {
	buf  []T
	head int
}

func (f *fifo[T]) items() []T { return f.buf[f.head:] }

func (f *fifo[T]) add() *T {
	if len(f.buf) == cap(f.buf) && f.head >= len(f.buf)/2 {
		f.buf, f.head = f.buf[:copy(f.buf, f.items())], 0
	}
	var zero T
	f.buf = append(f.buf, zero)
	return &f.buf[len(f.buf)-1]
}

func (f *fifo[T]) drop(n int) {
	if f.head += n; f.head < len(f.buf) {
		return
	}
	f.buf, f.head = f.buf[:0], 0
	if cap(f.buf) > maxSpareItems {
		f.buf = nil
	}
}
