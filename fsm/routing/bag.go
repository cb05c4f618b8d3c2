package routing

import "slices"

// maxScanned is the size up to which a bag is searched rather than indexed.
// Most hold a single item, and a map for each would dwarf them.
const maxScanned = 8

// bag lists each of its items once, until it is removed as often as it was
// added: bindings that differ only in their arguments share a key and target.
type bag[T comparable] struct {
	items  []T
	counts []int32
	index  map[T]int
}

func (b *bag[T]) all() []T {
	if b == nil {
		return nil
	}
	return b.items
}

func (b *bag[T]) find(item T) (int, bool) {
	if b.index != nil {
		i, ok := b.index[item]
		return i, ok
	}
	i := slices.Index(b.items, item)
	return i, i >= 0
}

func (b *bag[T]) add(item T) {
	if i, ok := b.find(item); ok {
		b.counts[i]++
		return
	}
	b.items, b.counts = append(b.items, item), append(b.counts, 1)
	if b.index == nil && len(b.items) > maxScanned {
		b.index = map[T]int{}
	}
	for i := len(b.index); b.index != nil && i < len(b.items); i++ {
		b.index[b.items[i]] = i
	}
}

func (b *bag[T]) remove(item T) {
	i, ok := b.find(item)
	if !ok {
		return
	}
	if b.counts[i]--; b.counts[i] > 0 {
		return
	}
	last := len(b.items) - 1
	if last == 0 {
		*b = bag[T]{}
		return
	}
	b.items[i], b.counts[i] = b.items[last], b.counts[last]
	if b.index != nil {
		b.index[b.items[i]] = i
		delete(b.index, item)
	}
	b.items, b.counts = slices.Delete(b.items, last, last+1), b.counts[:last]
}

// buckets holds a bag for each key that has any items.
type buckets[K, T comparable] map[K]*bag[T]

func (m buckets[K, T]) add(key K, item T) {
	if m[key] == nil {
		m[key] = new(bag[T])
	}
	m[key].add(item)
}

func (m buckets[K, T]) remove(key K, item T) {
	if b := m[key]; b != nil {
		if b.remove(item); len(b.items) == 0 {
			delete(m, key)
		}
	}
}
