package queue

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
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
	for x := range snapshot.Extents(0) {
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

// partKeeper holds a snapshot, and takes its parts from the previous one where it can.
type partKeeper struct {
	bytes.Buffer
	parts, previous map[uint64][]byte
	reused          int
}

func (k *partKeeper) WritePart(id uint64, write func(io.Writer) error) (err error) {
	part := bytes.NewBuffer(k.previous[id])
	if part.Len() == 0 {
		err = write(part)
	} else {
		k.reused++
	}
	k.parts[id] = part.Bytes()
	k.Write(part.Bytes())
	return err
}

// Later snapshots use the digests and parts that earlier ones left, while the backlog moves on.
func TestSnapshotsOfAMovingBacklog(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	r := newRig(t, &config{Id: 1, MaxLength: new(int64(3 * longLaneMessages)), Deduplicate: true}, &config{Id: 2, MaxLength: new(int64(0))})
	r.twin = nil
	n, kept := r.node("a", 1), &partKeeper{}
	for round := range 8 {
		// In some rounds the messages lie too far apart for a digest to keep their spans.
		apart := []int{300, 300, 2}[round%3]
		for range 60 {
			for range random.IntN(1400) {
				var p Publish
				if round == 3 && random.IntN(1000) == 0 {
					p.DedupKey = fmt.Append(nil, random.Uint64())
				}
				n.put(p, strings.Repeat("x", 1+random.IntN(3)))
				if random.IntN(apart) == 0 {
					n.put(Publish{Queues: []uint64{2}}, strings.Repeat("y", storage.MergeGapBytes))
				}
			}
			n.flush()
		}
		var waiting []storage.Extent
		for _, m := range r.m.Browse(1, 0, math.MaxInt) {
			waiting = append(waiting, m.Ref)
		}
		snapshot := r.m.Snapshot()
		for _, from := range []uint64{random.Uint64N(uint64(len(r.log))), 0} {
			since := func(extents []storage.Extent) spans {
				return merged(slices.DeleteFunc(extents, func(x storage.Extent) bool { return x.Index < from }))
			}
			equal(t, "the extents are those that wait", slices.Equal(since(slices.Collect(snapshot.Extents(from))), since(slices.Clone(waiting))), true)
		}
		kept = &partKeeper{parts: map[uint64][]byte{}, previous: kept.parts, reused: kept.reused}
		equal(t, "error", snapshot.Write(kept), nil)
		equal(t, "a copy has the same state", bytes.Equal(save(t, restore(t, kept.Bytes())), save(t, r.m)), true)
	}
	equal(t, "parts were reused", kept.reused > 3, true)
}
