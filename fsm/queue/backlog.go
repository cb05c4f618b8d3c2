package queue

import (
	"math"
	"slices"
	"sort"
)

// backlog holds a queue's waiting messages, in lanes.
type backlog struct {
	lineup[*lane]
	// open lists the lanes that take messages at the back, by group and then by
	// falling due time of their last message. A message joins the first lane of
	// its group that it keeps in order of time, as in patience sorting. That
	// needs no more lanes than there are different TTLs, and only about 2√n for
	// n messages with random ones.
	open []*lane
	// returning is the lane that last took a message out of turn. Messages tend
	// to come back in order, so the next often fits behind it.
	returning *lane
	// recordBytes is the size of the waiting messages' records.
	recordBytes int64
}

// group tells which messages can share a lane.
func (m *message) group() int {
	if m.delayed() {
		return math.MaxUint8 + 1
	}
	return int(m.level)
}

// findOpen returns where m belongs in the open list, and whether the lane there can take it.
func (b *backlog) findOpen(m *message) (int, bool) {
	group, due := m.group(), m.due()
	i := sort.Search(len(b.open), func(i int) bool {
		last := &b.open[i].last
		return last.group() > group || last.group() == group && last.due() <= due
	})
	return i, i < len(b.open) && b.open[i].last.group() == group
}

// pushBack stores a message that is delayed, or that has the queue's highest order.
func (s *shard) pushBack(q *queue, m *message) {
	i, fits := q.findOpen(m)
	if fits {
		s.extend(q.open[i], m)
		return
	}
	l := s.startLane(q, m)
	l.open = true
	q.open = slices.Insert(q.open, i, l)
}

// insert stores a ready message of any order.
func (s *shard) insert(q *queue, m *message) {
	if l := q.returning; l != nil && l.last.level == m.level && l.last.order < m.order && l.last.deadline <= m.deadline {
		s.extend(l, m)
		return
	}
	q.returning = s.startLane(q, m)
}

func (s *shard) startLane(q *queue, m *message) *lane {
	l := newLane(q, m)
	s.rankLane(l)
	s.countWaiting(q, m, 1)
	return l
}

func (s *shard) extend(l *lane, m *message) {
	l.push(m, s.generation)
	s.countWaiting(l.queue, m, 1)
}

// rankLane puts a lane where its head belongs, in its queue and among the timers.
func (s *shard) rankLane(l *lane) {
	l.queue.set(l, &l.linePlace, &l.head)
	if due := l.head.due(); due != never {
		s.laneTimers.set(l, &l.timerPlace, rank{due, int64(l.queue.id), l.head.order})
	} else if l.timerPlace != 0 {
		s.laneTimers.remove(&l.timerPlace)
	}
}

// pop moves the head of a lane into m. The lane must not be used afterwards.
func (s *shard) pop(l *lane, m *message) {
	q := l.queue
	*m = l.head
	s.countWaiting(q, m, -1)
	if l.advance(s.generation) {
		s.rankLane(l)
		return
	}
	q.lineOf(m).remove(&l.linePlace)
	s.laneTimers.remove(&l.timerPlace)
	if l.open {
		i, _ := q.findOpen(&l.last)
		q.open = without(q.open, i)
	} else if q.returning == l {
		q.returning = nil
	}
	l.recycle()
}

// countWaiting adds (1) or subtracts (-1) a waiting message.
func (s *shard) countWaiting(q *queue, m *message, sign int64) {
	q.counts.addWaiting(m, sign)
	s.counts.addWaiting(m, sign)
	size := sign * m.size()
	q.recordBytes += size
	s.liveBytes += size
}

func (c *Counts) addWaiting(m *message, sign int64) {
	if m.delayed() {
		c.Delayed += sign
		c.DelayedBytes += sign * m.bodySize
	} else {
		c.Ready += sign
		c.ReadyBytes += sign * m.bodySize
	}
}

// clearBacklog drops all waiting messages, lane by lane, and returns their number.
func (s *shard) clearBacklog(q *queue, reason DropReason) uint64 {
	for _, line := range q.lines {
		for _, slot := range line {
			s.laneTimers.remove(&slot.item.timerPlace)
		}
	}
	dropped := uint64(q.waiting())
	s.countDrops(q, reason, dropped)
	s.liveBytes -= q.recordBytes
	for _, c := range [...]*Counts{&s.counts, &q.counts} {
		c.Ready -= q.counts.Ready
		c.ReadyBytes -= q.counts.ReadyBytes
		c.Delayed -= q.counts.Delayed
		c.DelayedBytes -= q.counts.DelayedBytes
	}
	q.backlog = backlog{lineup: lineup[*lane]{twoLevels: q.twoLevels}}
	return dropped
}
