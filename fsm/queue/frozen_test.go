package queue

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/fsm"
	"github.com/warrenmq/warren/storage"
)

// cover holds extents by entry.
type cover map[uint64][]storage.Extent

func coverOf(snapshot fsm.Snapshot) cover {
	c := cover{}
	for x := range snapshot.Extents() {
		c[x.Index] = append(c[x.Index], x)
	}
	return c
}

func (c cover) has(x storage.Extent) bool {
	return slices.ContainsFunc(c[x.Index], func(y storage.Extent) bool {
		return y.Offset <= x.Offset && x.Offset+x.Length <= y.Offset+y.Length
	})
}

// merged returns the extents as the store would keep them.
func merged(extents []storage.Extent) (all spans) {
	slices.SortFunc(extents, func(a, b storage.Extent) int {
		return cmp.Or(cmp.Compare(a.Index, b.Index), cmp.Compare(a.Offset, b.Offset))
	})
	for _, x := range extents {
		all.add(x)
	}
	return all
}

// Later snapshots use the digests that earlier ones left, while the backlog moves on.
func TestSnapshotsOfABacklogCoverExactlyWhatWaits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	r := newRig(t, &config{Id: 1, MaxLength: new(int64(30_000))}, &config{Id: 2, MaxLength: new(int64(0))})
	r.twin = nil
	n := r.node("a", 1)
	for range 12 {
		for range 10 {
			for range random.IntN(1200) {
				n.publish(strings.Repeat("x", 1+random.IntN(3)))
				if random.IntN(300) == 0 {
					n.put(Publish{Queues: []uint64{2}}, strings.Repeat("y", 2*storage.MergeGapBytes))
				}
			}
			n.flush()
		}
		var waiting []storage.Extent
		for _, m := range r.m.Browse(1, 0, math.MaxInt) {
			waiting = append(waiting, m.Ref)
		}
		equal(t, "extents", merged(slices.Collect(r.m.Snapshot().Extents())), merged(waiting))
		saved := save(t, r.m)
		equal(t, "a copy with other blocks", save(t, restore(t, saved)), saved)
	}
}
