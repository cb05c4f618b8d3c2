package replica

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/storage"
	"github.com/warrenmq/warren/storage/disk"
)

func liveBytes(live []message) (total int64) {
	for _, m := range live {
		total += int64(m.Length)
	}
	return total
}

// flow appends n entries and takes snapshots when the store asks for them.
func flow(p *promises, n, keepEvery uint64) {
	for range n / 3 {
		check(appendEntries(3, keepEvery, false)(p))
		snapshotIfDue(p)
	}
}

func snapshotIfDue(p *promises) {
	if p.SnapshotDue(liveBytes(p.live)) {
		check(takeSnapshot(p))
	}
}

func bytesOnDisk(fsys *disk.Fake) (total int) {
	for _, path := range filesUnder(fsys, testDir) {
		total += len(readFile(fsys, path))
	}
	return total
}

func TestAFewOldMessagesPinLittle(t *testing.T) {
	t.Parallel()
	p := must(run([]step{createStore, elect}, -1))
	defer p.stop()
	flow(p, 1500, 10) // 8 MB, with a message in every segment
	eventually(t, "the disk use is small", func() bool {
		snapshotIfDue(p)
		return p.DiskBytes() < 6*testSegmentBytes
	})
	check(errors.Join(checkBodies(p.Store, p.live), restart(p), checkBodies(p.Store, p.live)))
	if used := bytesOnDisk(p.disk); used > 7*testSegmentBytes {
		t.Errorf("%d bytes remain in %v", used, filesUnder(p.disk, testDir))
	}
	// The live messages fill six packs of the smallest size that is left alone. Unmerged, there would be one for each snapshot.
	logFiles := slices.DeleteFunc(filesUnder(p.disk, testDir), func(path string) bool { return !strings.HasSuffix(path, ".seg") })
	if len(logFiles) > 16 {
		t.Errorf("small packs were not merged: %v", logFiles)
	}
	if _, err := p.Read(messageIn(entryAt(11, 1)).Extent, true); !errors.Is(err, storage.ErrFreed) {
		t.Errorf("a consumed message reads as %v", err)
	}
}

func TestADrainedBacklogIsFreedAndThenNothingIsDue(t *testing.T) {
	t.Parallel()
	for _, restarted := range []bool{false, true} {
		s := create(t, testDir, Shard, testOptions(disk.NewFake()))
		var extents []storage.Extent
		var live int64
		for _, entry := range entries(1, 300, 1) {
			check(s.Log().StoreLog(entry))
			extents, live = append(extents, storage.Extent{Index: entry.Index, Length: uint32(len(entry.Data))}), live+int64(len(entry.Data))
		}
		snapshot := func(extents []storage.Extent) {
			sink := must(s.Snapshots().Create(1, 300, 1, raft.Configuration{}, 0, nil))
			s.Keep(sink, listed(extents))
			check(sink.Close())
		}
		if !s.SnapshotDue(live) {
			t.Fatal("no snapshot is due after many segments")
		}
		if snapshot(extents); restarted {
			check(s.Close())
			s = reopen(t, testDir, s.opts)
		}
		if s.SnapshotDue(live) || s.DiskBytes() < live {
			t.Fatal("a live backlog must stay, and needs no second snapshot")
		}
		if !restarted {
			eventually(t, "a partial drain makes a snapshot due", func() bool { return s.SnapshotDue(live * 3 / 4) })
		}
		eventually(t, "the drain makes a snapshot due", func() bool { return s.SnapshotDue(0) })
		snapshot(nil)
		eventually(t, "the backlog is freed", func() bool { return s.DiskBytes() < 4*testSegmentBytes })
		if s.SnapshotDue(0) {
			t.Error("an idle, drained shard wants more snapshots")
		}
	}
}

func TestTheLogIsRetainedForAFollowerWithinALimit(t *testing.T) {
	p := must(run([]step{createStore, elect, appendEntries(60, 1000, false)}, -1))
	defer p.stop()
	p.Retain(40)
	check(errors.Join(appendEntries(60, 1000, false)(p), snapshotAndCollect(p)))
	if first := must(p.Log().FirstIndex()); first > 40 {
		t.Fatalf("the log starts at %d", first)
	}
	check(errors.Join(appendEntries(300, 1000, false)(p), snapshotAndCollect(p)))
	eventually(t, "a follower too far behind is given up", func() bool { return must(p.Log().FirstIndex()) > 300 })
}

func TestAFollowerThatWasGivenUpKeepsNoLogAfterAnothersExport(t *testing.T) {
	p := must(run([]step{createStore, elect, appendEntries(60, 1000, false), snapshotAndCollect}, -1))
	defer p.stop()
	check(must(p.Export(60)).Close())
	p.Retain(1)
	check(errors.Join(appendEntries(60, 1000, false)(p), takeSnapshot(p)))
	eventually(t, "the log after the export is freed", func() bool { return must(p.Log().FirstIndex()) > 61 })
}

func TestAnExportOutlivesLaterSnapshots(t *testing.T) {
	p := must(run([]step{createStore, elect, appendEntries(60, 2, false), snapshotAndCollect}, -1))
	defer p.stop()
	live, pinned := p.live, must(p.Export(60))
	defer pinned.Close()
	p.live = nil
	check(errors.Join(appendEntries(120, 1000, false)(p), writeSnapshot(p.Store, p.last, p.term, nil, true)))
	eventually(t, "the old bodies leave the log", func() bool { return errors.Is(checkBodies(p.Store, live), storage.ErrFreed) })
	check(appendEntries(120, 1000, false)(p)) // would overwrite recycled files
	if first := must(p.Log().FirstIndex()); first > 61 {
		t.Errorf("the log after the export was not retained: it starts at %d", first)
	}
	if _, err := p.Export(60); err == nil {
		t.Error("a replaced snapshot could be exported")
	}

	var stream bytes.Buffer
	must(pinned.WriteTo(&stream))
	follower := create(t, testDir, Shard, testOptions(disk.NewFake()))
	check(errors.Join(follower.Import(60, &stream), writeSnapshot(follower, 60, 1, live, false), checkBodies(follower, live)))
}

// TestRandomWorkUnderConcurrentReaders runs appends, truncation, snapshots and
// transfers while others read, scrub and export, and then cuts the power.
func TestRandomWorkUnderConcurrentReaders(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		rng := rand.New(rand.NewPCG(seed, 0))
		p := must(run([]step{createStore, elect, appendEntries(30, 5, false)}, -1))
		oldest := slices.Clone(p.live)
		ctx, stop := context.WithCancel(context.Background())
		var readers sync.WaitGroup
		for _, read := range []func() error{
			func() error { return checkBodies(p.Store, oldest) },
			func() error { return p.Scrub(ctx) },
			func() error {
				var entry raft.Log
				err := p.Log().GetLog(must(p.Log().FirstIndex()), &entry)
				if err == nil && !bytes.Equal(entry.Data, entryAt(entry.Index, entry.Term).Data) {
					return errors.New("the first entry reads as other bytes")
				}
				if errors.Is(err, raft.ErrLogNotFound) {
					return nil
				}
				return err
			},
		} {
			readers.Go(func() {
				for ; ctx.Err() == nil; time.Sleep(200 * time.Microsecond) {
					if err := read(); err != nil && ctx.Err() == nil {
						t.Errorf("seed %d: %v", seed, err)
						return
					}
				}
			})
		}
		for range 120 {
			check(appendEntries(1+rng.Uint64N(15), 1+rng.Uint64N(4), rng.IntN(2) == 0)(p))
			switch rng.IntN(6) {
			case 0:
				check(errors.Join(deleteSuffix(1+rng.Uint64N(p.last-max(p.snapshotIndex, 30)))(p), elect(p), appendEntries(1, 1, false)(p)))
			case 1, 2:
				p.live = slices.DeleteFunc(p.live, func(m message) bool { return m.Index > 30 && rng.IntN(3) == 0 })
				check(writeSnapshot(p.Store, p.last, p.term, p.live, true))
				p.snapshotIndex = p.last
			case 3:
				if index, live, _ := readSnapshot(p.Store); index > 0 {
					follower := create(t, testDir, Shard, testOptions(disk.NewFake()))
					check(follower.Import(index, bytes.NewReader(export(p.Store, index))))
					check(errors.Join(writeSnapshot(follower, index, p.term, live, false), checkBodies(follower, live), follower.Close()))
				}
			}
		}
		stop()
		readers.Wait()
		err := errors.Join(checkBodies(p.Store, p.live), p.verify(p.disk.PowerCut(rng)))
		if p.stop(); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func TestABusyLogReusesItsSegments(t *testing.T) {
	p := &promises{disk: disk.NewFake(), synced: map[uint64]uint64{}}
	spy := &spyFS{FS: p.disk}
	p.Store = create(t, testDir, Shard, testOptions(spy))
	check(elect(p))
	for range 25 { // 100 segments
		check(errors.Join(appendEntries(48, 1<<20, false)(p), snapshotAndCollect(p)))
	}
	if created := spy.created.Load(); created > 40 {
		t.Errorf("%d files were created", created)
	}
	check(p.verify(p.disk.PowerCut(nil)))
}

func TestColdReadsAndOpenReadLittle(t *testing.T) {
	const entryBytes, messageBytes, count = 256 << 10, 200, 64
	spy := &spyFS{FS: disk.NewFake()}
	opts := Options{FS: spy, SegmentBytes: 1 << 20}
	s := create(t, testDir, Shard, opts)
	data := make([]byte, entryBytes)
	must(rand.NewChaCha8([32]byte{}).Read(data))
	var extents []storage.Extent
	for index := uint64(1); index <= count; index++ {
		check(s.Log().StoreLog(&raft.Log{Index: index, Term: 1, Data: data}))
		extents = append(extents, storage.Extent{Index: index, Length: entryBytes})
	}
	sink := must(s.Snapshots().Create(1, count, 1, raft.Configuration{}, 0, nil))
	s.Keep(sink, listed(extents))
	check(errors.Join(sink.Close(), s.Close()))

	expect := func(what string, atMost int64, work func()) {
		before := spy.bytesRead.Load()
		if work(); spy.bytesRead.Load()-before > atMost {
			t.Errorf("%s read %d bytes, want at most %d", what, spy.bytesRead.Load()-before, atMost)
		}
	}
	read := func(index uint64, offset uint32) {
		got := must(s.Read(storage.Extent{Index: index, Offset: offset, Length: messageBytes}, true))
		if !bytes.Equal(got, data[offset:][:messageBytes]) {
			t.Fatalf("wrong bytes at %d in entry %d", offset, index)
		}
	}
	expect("opening 16 MiB", 3<<20, func() { s = reopen(t, testDir, opts) })
	expect("one message", 10<<10, func() { read(7, 4000) })
	expect("the last message of an entry", 10<<10, func() { read(8, entryBytes-messageBytes) })
	s.Close()
	opts.SegmentBytes = 0 // for a read cache that holds an entry
	s = reopen(t, testDir, opts)
	expect("a drain of one entry", entryBytes*11/10, func() {
		for offset := uint32(0); offset+messageBytes <= entryBytes; offset += messageBytes {
			read(20, offset)
		}
	})
}

func TestABacklogIsNotWalkedForEveryFewSegments(t *testing.T) {
	s := create(t, testDir, Shard, testOptions(disk.NewFake()))
	var last uint64
	grow := func(bytes int64) {
		for bytes > 0 {
			last++
			check(s.Log().StoreLog(&raft.Log{Index: last, Term: 1, Data: make([]byte, testSegmentBytes/8)}))
			bytes -= testSegmentBytes / 8
		}
	}
	const live = 32 * testSegmentBytes
	grow(live)
	sink := must(s.Snapshots().Create(1, last, 1, raft.Configuration{}, 0, nil))
	s.Keep(sink, listed(nil))
	must(sink.Write(make([]byte, live/16)))
	check(sink.Close())
	if grow(live / 2); s.SnapshotDue(live) {
		t.Error("a snapshot is due while the log is much smaller than the backlog")
	}
	if grow(live / 2); !s.SnapshotDue(live) {
		t.Error("no snapshot is due although the log is as large as the backlog")
	}
}
