package queue

import "slices"

// rank orders a heap, by its first field that differs. No two items of a heap
// share a rank, so the order in which they leave never depends on its layout.
type rank struct {
	first, second, third int64
}

func (a rank) before(b rank) bool {
	if a.first != b.first {
		return a.first < b.first
	}
	if a.second != b.second {
		return a.second < b.second
	}
	return a.third < b.third
}

// place is kept by an item of a heap: its position plus one, or 0 when outside.
type place int32

type slot[T any] struct {
	rank  rank
	item  T
	place *place
}

// heap has its least item first. Unlike container/heap, it keeps the ranks
// beside the items, so that comparing them calls nothing and follows no pointer.
type heap[T any] []slot[T]

// set adds an item or changes its rank.
func (h *heap[T]) set(item T, at *place, r rank) {
	if *at == 0 {
		*h = append(*h, slot[T]{item: item, place: at})
		*at = place(len(*h))
	}
	(*h)[*at-1].rank = r
	if len(*h) > 1 {
		h.sift(int(*at - 1))
	}
}

// remove takes an item out, if it is in.
func (h *heap[T]) remove(at *place) {
	if *at == 0 {
		return
	}
	i, last := int(*at-1), len(*h)-1
	h.swap(i, last)
	(*h)[last] = slot[T]{}
	*h, *at = shrunk((*h)[:last]), 0
	if i < last {
		h.sift(i)
	}
}

func (h heap[T]) swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	*h[i].place, *h[j].place = place(i+1), place(j+1)
}

func (h heap[T]) sift(i int) {
	for parent := (i - 1) / 2; i > 0 && h[i].rank.before(h[parent].rank); parent = (i - 1) / 2 {
		h.swap(i, parent)
		i = parent
	}
	for child := 2*i + 1; child < len(h); child = 2*i + 1 {
		if child+1 < len(h) && h[child+1].rank.before(h[child].rank) {
			child++
		}
		if !h[child].rank.before(h[i].rank) {
			return
		}
		h.swap(i, child)
		i = child
	}
}

// due returns the least time in a heap of timers.
func (h heap[T]) due() int64 {
	if len(h) == 0 {
		return never
	}
	return h[0].rank.first
}

// shortSlice is a length up to which a slice is cheap to keep and to move.
const shortSlice = 512

// shrunk gives back the memory of a slice that was once far longer.
func shrunk[S ~[]E, E any](s S) S {
	if cap(s) > shortSlice && len(s) < cap(s)/8 {
		return append(S(nil), s...)
	}
	return s
}

// without removes one item of a sorted slice. A long slice loses its first item
// without moving the rest; a short one keeps its capacity instead.
func without[E any](s []*E, i int) []*E {
	if i == 0 && len(s) > shortSlice {
		s[0] = nil
		return s[1:]
	}
	return shrunk(slices.Delete(s, i, i+1))
}
