package queue

import (
	"iter"
	"sort"
	"sync"
)

const (
	// maxSpareItems bounds the buffer that an empty window or outbox keeps.
	maxSpareItems = 1 << 16
	// spareGaps spares a small window from being rearranged all the time.
	spareGaps = 64
)

// delivery is a message that a consumer has yet to settle.
type delivery struct {
	message
	number  uint64
	settled bool
}

// window holds a consumer's deliveries by rising number. Settled ones stay as
// gaps until they are half of it, so any order of settling is cheap, and one old
// delivery keeps no others in memory. A consumer without deliveries has no window.
type window struct {
	items []delivery
	live  int
}

var spareWindows = sync.Pool{New: func() any { return new(window) }}

func (w *window) len() int {
	if w == nil {
		return 0
	}
	return w.live
}

func (w *window) all() iter.Seq[*delivery] {
	return func(yield func(*delivery) bool) {
		for i := 0; w != nil && i < len(w.items); i++ {
			if !w.items[i].settled && !yield(&w.items[i]) {
				return
			}
		}
	}
}

func (w *window) add(number uint64, m *message) {
	w.items = append(w.items, delivery{message: *m, number: number})
	w.live++
}

func (w *window) closeGaps() {
	kept := 0
	for i := range w.items {
		if !w.items[i].settled {
			w.items[kept] = w.items[i]
			kept++
		}
	}
	w.items = w.items[:kept]
}

// find returns the position of the first delivery from number on. Recent numbers
// are consecutive, so counting back from the last usually finds it.
func (w *window) find(number uint64) int {
	last := len(w.items) - 1
	if back := w.items[last].number - number; back <= uint64(last) && w.items[last-int(back)].number == number {
		return last - int(back)
	}
	return sort.Search(len(w.items), func(i int) bool { return w.items[i].number >= number })
}

func (s *shard) addUnacked(c *consumer, number uint64, m *message) {
	if c.unacked == nil {
		c.unacked = spareWindows.Get().(*window)
	}
	c.unacked.add(number, m)
	s.countUnacked(c.queue, m, 1)
}

// takeUnacked yields and removes a consumer's deliveries from first to last.
func (s *shard) takeUnacked(c *consumer, first, last uint64) iter.Seq[*message] {
	return func(yield func(*message) bool) {
		w := c.unacked
		if w == nil {
			return
		}
		for i := w.find(first); i < len(w.items) && w.items[i].number <= last; i++ {
			if d := &w.items[i]; !d.settled {
				d.settled = true
				w.live--
				s.countUnacked(c.queue, &d.message, -1)
				if !yield(&d.message) {
					break
				}
			}
		}
		c.tidyWindow()
	}
}

func (c *consumer) tidyWindow() {
	w := c.unacked
	if w.live == 0 {
		w.items = w.items[:0]
	} else if len(w.items) > 2*w.live+spareGaps {
		w.closeGaps()
	}
	if cap(w.items) > maxSpareItems {
		w.items = shrunk(w.items)
	}
	if w.live == 0 {
		c.unacked = nil
		spareWindows.Put(w)
	}
}

// countUnacked adds (1) or subtracts (-1) an unacknowledged message.
func (s *shard) countUnacked(q *queue, m *message, sign int64) {
	q.counts.Unacked += sign
	s.counts.Unacked += sign
	q.counts.UnackedBytes += sign * m.bodySize
	s.counts.UnackedBytes += sign * m.bodySize
	s.liveBytes += sign * m.size()
}
