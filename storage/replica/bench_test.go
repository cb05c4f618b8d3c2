package replica

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/storage"
)

func cpuNanoseconds() int64 {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return usage.Utime.Nano() + usage.Stime.Nano()
}

// BenchmarkAppend syncs each entry, and takes snapshots as a shard does whose consumers keep up.
func BenchmarkAppend(b *testing.B) {
	for _, size := range []int{1 << 10, 32 << 10, 256 << 10} {
		b.Run(fmt.Sprintf("%dKiB", size>>10), func(b *testing.B) {
			s := create(b, filepath.Join(b.TempDir(), "shard"), Shard, Options{})
			batch := []*raft.Log{{Term: 1, Data: make([]byte, size)}}
			must(rand.NewChaCha8([32]byte{}).Read(batch[0].Data))
			b.SetBytes(int64(size))
			b.ReportAllocs()
			start := cpuNanoseconds()
			for b.Loop() {
				batch[0].Index++
				if check(s.Log().StoreLogs(batch)); s.SnapshotDue(0) {
					check(writeSnapshot(s, batch[0].Index, 1, nil, true))
				}
			}
			b.ReportMetric(float64(cpuNanoseconds()-start)/float64(b.N), "cpu-ns/op")
		})
	}
}

// BenchmarkBacklog reads 1 kB messages from 1 GiB of entries of 256 KiB.
func BenchmarkBacklog(b *testing.B) {
	const count, perEntry, messageBytes = 4096, 256, 1024
	dir := filepath.Join(b.TempDir(), "shard")
	s := create(b, dir, Shard, Options{})
	data := make([]byte, perEntry*messageBytes)
	for index := uint64(1); index <= count; index++ {
		check(s.Log().StoreLog(&raft.Log{Index: index, Term: 1, Data: data}))
	}
	extent := func(n int) storage.Extent {
		return storage.Extent{Index: uint64(1 + n/perEntry%count), Offset: uint32(n % perEntry * messageBytes), Length: messageBytes}
	}
	sink := must(s.Snapshots().Create(1, count, 1, raft.Configuration{}, 0, nil))
	var extents []storage.Extent
	for n := range count * perEntry {
		extents = append(extents, extent(n))
	}
	s.Keep(sink, listed(extents))
	check(sink.Close())

	reads := func(pick func(n int) int, cache bool) func(*testing.B) {
		return func(b *testing.B) {
			b.ReportAllocs()
			for n := 0; b.Loop(); n++ {
				must(s.Read(extent(pick(n)), cache))
			}
		}
	}
	b.Run("tail", reads(func(n int) int { return (count-1)*perEntry + n%perEntry }, true))
	b.Run("drain", reads(func(n int) int { return n }, true))
	b.Run("drain uncached", reads(func(n int) int { return n }, false))
	b.Run("random", reads(func(int) int { return rand.IntN(count * perEntry) }, true))
	check(s.Close())
	b.Run("open", func(b *testing.B) {
		for b.Loop() {
			check(must(Open(dir, Options{})).Close())
		}
	})
}

func BenchmarkCreate(b *testing.B) {
	for _, kind := range []Kind{Metadata, Shard} {
		b.Run(string(kind), func(b *testing.B) {
			root := b.TempDir()
			for n := 0; b.Loop(); n++ {
				check(must(Create(filepath.Join(root, fmt.Sprint(n)), kind, "node", Options{})).Close())
			}
		})
	}
}
