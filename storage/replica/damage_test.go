package replica

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/storage"
	"github.com/warrenmq/warren/storage/disk"
	"github.com/warrenmq/warren/storage/envelope"
)

// stoppedShard returns the disk of a replica with a snapshot, packs, and sealed and open segments.
func stoppedShard() *disk.Fake {
	p := must(run([]step{createStore, elect, elect, appendEntries(36, 2, false), snapshotAndCollect, appendEntries(18, 2, false)}, -1))
	// Syncing the folder keeps removed files from coming back in a clone.
	check(errors.Join(p.Close(), p.disk.SyncDir(filepath.Join(testDir, logName(0)))))
	return p.disk
}

type contents struct {
	state state
	terms map[uint64]uint64
}

func inspect(dir string, opts Options) (c contents, err error) {
	s, err := Open(dir, opts)
	if err != nil {
		return c, err
	}
	defer s.Close()
	c.state = s.state.get()
	_, c.terms, err = readAll(s)
	return c, err
}

// judge fails unless the harm to path is either reported or changes nothing. It returns which.
func judge(t *testing.T, dir string, opts Options, want contents, path, harm string) (reported bool) {
	t.Helper()
	got, err := inspect(dir, opts)
	if err != nil && (!errors.Is(err, storage.ErrDamaged) || !strings.Contains(err.Error(), path)) {
		t.Fatalf("%s in %s: want damage that names the file, got %v", harm, path, err)
	}
	if err == nil && (got.state != want.state || !maps.Equal(got.terms, want.terms)) {
		t.Fatalf("%s in %s went unnoticed: %+v became %+v", harm, path, want, got)
	}
	return err != nil
}

func TestAFlippedBitIsReportedOrHarmless(t *testing.T) {
	t.Parallel()
	sound := stoppedShard()
	want := must(inspect(testDir, testOptions(sound.Clone())))
	reports := map[string]int{}
	for _, path := range filesUnder(sound.Clone(), testDir) {
		size := len(readFile(sound.Clone(), path))
		for pos := 0; pos < size; pos += 1 + min(pos/4, size/60) {
			fsys := sound.Clone()
			flipBit(fsys, path, pos)
			if judge(t, testDir, testOptions(fsys), want, path, "a flipped bit") {
				reports[path]++
			}
		}
		if twin := filepath.Base(path) == stateName; twin != (reports[path] == 0) {
			t.Errorf("%s: %d flips were reported", path, reports[path])
		}
	}
}

func TestMissingAndTruncatedFilesAreDamage(t *testing.T) {
	sound := stoppedShard()
	for _, path := range filesUnder(sound.Clone(), testDir) {
		data := readFile(sound.Clone(), path)
		for harm, apply := range map[string]func(disk.FS) error{
			"removal":  func(d disk.FS) error { return d.Remove(path) },
			"emptying": func(d disk.FS) error { return disk.Replace(d, path, nil) },
			"halving":  func(d disk.FS) error { return disk.Replace(d, path, data[:len(data)/2]) },
		} {
			fsys := sound.Clone()
			check(apply(fsys))
			before := filesUnder(fsys, testDir)
			if _, err := Open(testDir, testOptions(fsys)); !errors.Is(err, storage.ErrDamaged) || !strings.Contains(err.Error(), path) {
				t.Errorf("%s of %s: Open returned %v", harm, path, err)
			}
			if after := filesUnder(fsys, testDir); !slices.Equal(before, after) {
				t.Errorf("%s of %s: Open changed the files from %v to %v", harm, path, before, after)
			}
		}
	}
}

func TestANewerFormatIsRefusedByName(t *testing.T) {
	sound := stoppedShard()
	for _, path := range filesUnder(sound.Clone(), testDir) {
		fsys := sound.Clone()
		data := readFile(fsys, path)
		binary.LittleEndian.PutUint32(data[4:], envelope.Version+1)
		payload := data[envelope.Overhead:][:binary.LittleEndian.Uint32(data[8:])]
		binary.LittleEndian.PutUint32(data[12:], envelope.Checksum(envelope.Checksum(0, data[:12]), payload))
		check(disk.Replace(fsys, path, data))
		if _, err := Open(testDir, testOptions(fsys)); !errors.Is(err, storage.ErrNewerFormat) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: Open returned %v", path, err)
		}
	}
}

func flipWithin(fsys disk.FS, body []byte) (flipped string) {
	for _, path := range filesUnder(fsys, testDir) {
		if pos := bytes.Index(readFile(fsys, path), body); pos >= 0 {
			flipBit(fsys, path, pos)
			flipped = path
		}
	}
	return flipped
}

func TestDamageBelowTheMarkIsNotATornTail(t *testing.T) {
	t.Parallel()
	fsys := disk.NewFake()
	s := create(t, testDir, Shard, testOptions(fsys))
	check(s.Log().StoreLog(entryAt(1, 1)))
	// Without another write or a Close, the mark must still catch up.
	eventually(t, "a flip in the last entry counts as damage", func() bool {
		after := fsys.Clone()
		flipWithin(after, entryAt(1, 1).Data)
		_, err := inspect(testDir, testOptions(after))
		return errors.Is(err, storage.ErrDamaged)
	})
}

func TestRotInARunningReplicaIsReportedOnce(t *testing.T) {
	for name, find := range map[string]func(*Store, message) error{
		"scrub": func(s *Store, _ message) error { return s.Scrub(context.Background()) },
		"read":  func(s *Store, m message) error { _, err := s.Read(m.Extent, false); return err },
		"export": func(s *Store, _ message) error {
			e := must(s.Export(36))
			defer e.Close()
			_, err := e.WriteTo(new(bytes.Buffer))
			return err
		},
	} {
		fsys, reports := stoppedShard(), 0
		opts := testOptions(fsys)
		opts.OnDamage = func(error) { reports++ }
		s := reopen(t, testDir, opts)
		m := messageIn(entryAt(2, 2))
		path := flipWithin(fsys, m.Body)
		for range 2 {
			if err := find(s, m); !errors.Is(err, storage.ErrDamaged) || !strings.Contains(err.Error(), path) {
				t.Errorf("%s returned %v", name, err)
			}
		}
		if reports != 1 {
			t.Errorf("%s: OnDamage was called %d times", name, reports)
		}
	}
}

func TestScrubNoticesFilesRemovedUnderARunningReplica(t *testing.T) {
	sound := stoppedShard()
	check(reopen(t, testDir, testOptions(sound)).Close())
	for _, path := range filesUnder(sound.Clone(), testDir) {
		fsys := sound.Clone()
		s := reopen(t, testDir, testOptions(fsys))
		check(fsys.Remove(path))
		if err := s.Scrub(context.Background()); !errors.Is(err, storage.ErrDamaged) {
			t.Errorf("without %s, Scrub returned %v", path, err)
		}
	}
}

func TestABadTransferLeavesTheReceiverAsItWas(t *testing.T) {
	bodies := export(reopen(t, testDir, testOptions(stoppedShard())), 36)
	flipped := slices.Clone(bodies)
	flipped[len(flipped)/2] ^= 1
	fsys := disk.NewFake()
	s := create(t, testDir, Shard, testOptions(fsys))
	before := filesUnder(fsys, testDir)
	for name, err := range map[string]error{
		"cut short":      s.Import(36, bytes.NewReader(bodies[:len(bodies)-1])),
		"flipped":        s.Import(36, bytes.NewReader(flipped)),
		"of another":     s.Import(37, bytes.NewReader(bodies)),
		"with no bodies": writeSnapshot(s, 36, 2, nil, false),
	} {
		if err == nil || errors.Is(err, storage.ErrDamaged) {
			t.Errorf("a transfer %s returned %v", name, err)
		}
	}
	stream := bytes.NewReader(append(bodies, "next"...))
	check(s.Import(36, stream))
	if stream.Len() != len("next") {
		t.Errorf("Import left %d bytes of the stream", stream.Len())
	}
	s.DiscardImport()
	if after := filesUnder(fsys, testDir); !slices.Equal(before, after) {
		t.Errorf("the files changed from %v to %v", before, after)
	}
}
