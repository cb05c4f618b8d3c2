package segment

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/warrenmq/warren/storage"
)

func newTally(files, entriesPerFile uint64, wholeAbove int64, maxRanges int) *tally {
	t := &tally{maxRanges: maxRanges}
	for i := range files {
		t.files = append(t.files, &fileTally{first: i*entriesPerFile + 1, last: (i + 1) * entriesPerFile, wholeAbove: wholeAbove})
	}
	return t
}

func TestATallyCoversEveryExtentWithinItsBound(t *testing.T) {
	const files, entriesPerFile, maxRanges = 20, 50, 1000
	for seed := range uint64(30) {
		rng := rand.New(rand.NewPCG(seed, 0))
		extents := make([]storage.Extent, 1<<rng.IntN(14))
		for i := range extents {
			extents[i] = storage.Extent{Index: 1 + rng.Uint64N(1+rng.Uint64N(files*entriesPerFile)), Offset: rng.Uint32N(8000), Length: 1 + rng.Uint32N(300)}
		}
		tally := newTally(files, entriesPerFile, 100_000, maxRanges)
		if err := tally.run(context.Background(), slices.Values(extents)); err != nil {
			t.Fatal(err)
		}
		held := 0
		for _, f := range tally.files {
			held += len(f.ranges)
		}
		if held > maxRanges || tally.files[files-1].whole {
			t.Fatalf("seed %d: %d ranges held; the sparsest file is whole: %t", seed, held, tally.files[files-1].whole)
		}
		for _, e := range extents {
			f := tally.files[(e.Index-1)/entriesPerFile]
			if !f.whole && !slices.ContainsFunc(f.ranges, func(r storage.Extent) bool {
				return r.Index == e.Index && r.Offset <= e.Offset && e.Offset+e.Length <= r.Offset+r.Length
			}) {
				t.Fatalf("seed %d: %+v would be lost", seed, e)
			}
		}
	}
}

func TestFanOutCountsOnce(t *testing.T) {
	tally := newTally(1, 100, 100_000, 1000)
	var extents []storage.Extent
	for index := range uint64(100) {
		extents = append(extents, storage.Extent{Index: index + 1, Offset: 500, Length: 100})
	}
	if err := tally.run(context.Background(), slices.Values(slices.Repeat(extents, 500))); err != nil {
		t.Fatal(err)
	}
	if got := tally.files[0].ranges; !slices.Equal(got, extents) {
		t.Errorf("500 queues with the same messages keep %v", got)
	}
}

// BenchmarkTally walks 50M messages of 100 bytes, which were published to the queues in turn.
func BenchmarkTally(b *testing.B) {
	const messages, perEntry, perFile = 50_000_000, 2500, 64
	for name, queues := range map[string]int{"one queue": 1, "1000 queues": 1000} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				err := newTally(messages/perEntry/perFile, perFile, DefaultSegmentBytes/2, maxTalliedRanges).run(b.Context(), func(yield func(storage.Extent) bool) {
					for queue := range queues {
						for i := queue; i < messages; i += queues {
							if !yield(storage.Extent{Index: uint64(1 + i/perEntry), Offset: uint32(i % perEntry * 104), Length: 100}) {
								return
							}
						}
					}
				})
				if err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
