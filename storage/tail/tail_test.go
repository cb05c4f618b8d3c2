package tail

import (
	"slices"
	"testing"

	"github.com/hashicorp/raft"
)

func TestTheCacheHoldsAnUnbrokenEndWithinItsLimit(t *testing.T) {
	const size = 1000
	c := Cache{LimitBytes: 3 * (size + entryBytes)}
	add := func(size int, indexes ...uint64) {
		for _, index := range indexes {
			c.Add(&raft.Log{Index: index, Data: make([]byte, size)})
		}
	}
	require := func(after string, want ...uint64) {
		t.Helper()
		var held []uint64
		for index := range uint64(20) {
			if entry := c.Get(index); entry != nil && entry.Index != index {
				t.Fatalf("after %s: asked for %d, got %d", after, index, entry.Index)
			} else if entry != nil {
				held = append(held, index)
			}
		}
		if !slices.Equal(held, want) {
			t.Fatalf("after %s: holds %v, want %v", after, held, want)
		}
	}
	add(size, 1, 2, 3, 4, 5)
	require("appends", 3, 4, 5)
	c.Truncate(4)
	require("a truncation", 3, 4)
	add(size, 10, 11)
	require("a gap", 10, 11)
	add(10*size, 12)
	require("an entry above the limit", 12)
	add(size, 13, 14, 15)
	require("more appends", 13, 14, 15)
}
