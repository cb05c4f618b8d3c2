package segment

import (
	"context"
	"iter"
	"slices"
	"sort"

	"github.com/warrenmq/warren/storage"
)

const (
	// maxTalliedRanges bounds the memory of a tally, at 16 bytes a range.
	maxTalliedRanges = 1 << 19
	// minRangesToSort keeps short lists from being sorted over and over.
	minRangesToSort = 256
	// extentsPerCheck is how often a tally looks whether the log is closing.
	extentsPerCheck = 1 << 16
)

// liveSet is what a snapshot needs of one file. Later snapshots never need more.
type liveSet struct {
	// whole means that the file is too full to be worth compacting; ranges is then nil.
	whole  bool
	ranges []storage.Extent // sorted and disjoint
	bytes  int64            // what ranges would take in a pack
}

func (s *liveSet) dead() bool { return !s.whole && len(s.ranges) == 0 }

// fileTally builds the liveSet of one file.
type fileTally struct {
	liveSet
	first, last uint64
	wholeAbove  int64 // bytes
	sortAt      int   // ranges
}

// normalize sorts and merges the ranges, and gives up on a file that is dense.
func (t *fileTally) normalize() {
	slices.SortFunc(t.ranges, func(a, b storage.Extent) int {
		return key{a.Index, a.Offset}.compare(key{b.Index, b.Offset})
	})
	merged := t.ranges[:0]
	for _, e := range t.ranges {
		if len(merged) == 0 || !merged[len(merged)-1].Absorb(e) {
			merged = append(merged, e)
		}
	}
	t.ranges, t.bytes, t.sortAt = merged, 0, 2*len(merged)
	for _, r := range merged {
		t.bytes += int64(prefixBytes(r.Length)) + int64(r.Length)
	}
	if t.bytes > t.wholeAbove {
		t.liveSet = liveSet{whole: true}
	}
}

// tally sorts a snapshot's extents into files. Extents come in any order and may
// repeat, and there may be far more of them than fit in memory.
type tally struct {
	files     []*fileTally // in index order
	maxRanges int
	held      int
	seen      int64 // extents
}

func (t *tally) run(ctx context.Context, extents iter.Seq[storage.Extent]) error {
	current := &fileTally{first: 1}
	for e := range extents {
		if t.seen++; t.seen%extentsPerCheck == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		if e.Index < current.first || e.Index > current.last {
			i := sort.Search(len(t.files), func(i int) bool { return t.files[i].last >= e.Index })
			if i == len(t.files) || t.files[i].first > e.Index {
				continue
			}
			current = t.files[i]
		}
		if !current.whole && e.Length > 0 {
			t.add(current, e)
		}
	}
	for _, f := range t.files {
		f.normalize()
	}
	return nil
}

func (t *tally) add(f *fileTally, e storage.Extent) {
	if n := len(f.ranges); n > 0 && f.ranges[n-1].Absorb(e) {
		return
	}
	f.ranges = append(f.ranges, e)
	t.held++
	if before := len(f.ranges); before >= max(f.sortAt, minRangesToSort) {
		f.normalize()
		t.held -= before - len(f.ranges)
	}
	if t.held > t.maxRanges {
		t.shed()
	}
}

// shed gives up on the files with the most ranges. They have the least to gain
// from compaction, and a later snapshot gets to them.
func (t *tally) shed() {
	byRanges := slices.SortedFunc(slices.Values(t.files), func(a, b *fileTally) int { return len(b.ranges) - len(a.ranges) })
	for _, f := range byRanges {
		if t.held <= t.maxRanges*3/4 {
			return
		}
		t.held -= len(f.ranges)
		f.liveSet = liveSet{whole: true}
	}
}
