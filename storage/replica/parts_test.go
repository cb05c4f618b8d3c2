package replica

import (
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/storage"
	"github.com/warrenmq/warren/storage/disk"
)

func partFiles(fsys disk.FS) []string {
	return slices.DeleteFunc(must(fsys.List(testDir)), func(name string) bool { return !strings.HasPrefix(name, partPrefix) })
}

func requireParts(t *testing.T, p *promises, when string, want ...string) {
	t.Helper()
	if got := partFiles(p.disk); !slices.Equal(got, want) {
		t.Fatalf("%s: the parts are %v, not %v", when, got, want)
	}
}

func TestAPartIsWrittenOnceAndGoesWithItsLastUser(t *testing.T) {
	p := must(run([]step{createStore, elect, appendEntries(18, 1, false), takeSnapshot, appendEntries(9, 1, false), takeSnapshot}, -1))
	defer p.stop()
	requireParts(t, p, "after two snapshots", "part-1-0", "part-1-1", "part-2-2")

	cancelled := must(p.Snapshots().Create(1, p.last, p.term, raft.Configuration{}, 0, nil))
	for _, id := range []uint64{1<<32 | 8, 99} {
		check(cancelled.(partWriter).WritePart(id, func(io.Writer) error { return nil }))
	}
	check(cancelled.Cancel())
	requireParts(t, p, "after a cancelled one", "part-1-0", "part-1-1", "part-2-2")

	meta, reader, err := p.Snapshots().Open(must(p.Snapshots().List())[0].ID)
	p.live = p.live[16:]
	check(errors.Join(err, takeSnapshot(p)))
	if state := must(io.ReadAll(reader)); int64(len(state)) != meta.Size {
		t.Fatalf("a replaced snapshot gave %d of %d bytes", len(state), meta.Size)
	}
	reader.Close()
	reader.Close()
	requireParts(t, p, "after the last reader", "part-2-2")

	check(errors.Join(disk.Replace(p.disk, filepath.Join(testDir, "part-7-0"), nil), restart(p)))
	requireParts(t, p, "after a restart", "part-2-2")
	check(takeSnapshot(p))
	requireParts(t, p, "after the next snapshot", "part-5-0")
}

func TestSwappedPartsAreDamage(t *testing.T) {
	p := must(run([]step{createStore, elect, appendEntries(18, 1, false), takeSnapshot}, -1))
	p.stop()
	check(disk.Replace(p.disk, filepath.Join(testDir, "part-1-0"), readFile(p.disk, filepath.Join(testDir, "part-1-1"))))
	if _, err := Open(testDir, testOptions(p.disk)); !errors.Is(err, storage.ErrDamaged) {
		t.Fatalf("Open returned %v", err)
	}
}

func TestTrafficBesideABacklogIsFreedAsItPasses(t *testing.T) {
	t.Parallel()
	p := must(run([]step{createStore, elect, appendEntries(480, 1, false), takeSnapshot}, -1))
	defer p.stop()
	const backlogBytes = 1 << 30 // Going by its size alone, the next snapshot is far off.
	settles := func(liveBytes, belowBytes int64) func() bool {
		return func() bool {
			if p.SnapshotDue(liveBytes) {
				check(takeSnapshot(p))
			}
			return p.DiskBytes() < belowBytes
		}
	}
	eventually(t, "the backlog is compacted", settles(backlogBytes, 8*testSegmentBytes))
	for range 10 {
		check(appendEntries(60, 1<<40, false)(p))
		eventually(t, "the traffic is freed", settles(backlogBytes, 12*testSegmentBytes))
	}
	check(checkBodies(p.Store, p.live))
	backlog := p.live
	p.live = nil
	eventually(t, "the drained backlog is freed", func() bool {
		settles(0, 0)()
		_, err := p.Read(backlog[0].Extent, false)
		return errors.Is(err, storage.ErrFreed)
	})
	requireParts(t, p, "after the drain")
}
