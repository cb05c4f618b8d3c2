package replica

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/storage/disk"
)

func TestCreateMakesPrivateFilesAndANewID(t *testing.T) {
	root := filepath.Join(t.TempDir(), "data")
	ids := map[string]bool{}
	for _, kind := range []Kind{Metadata, Shard} {
		dir := filepath.Join(root, string(kind))
		if _, err := Open(dir, Options{}); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("Open of nothing returned %v", err)
		}
		s := create(t, dir, kind, Options{})
		check(errors.Join(s.Log().StoreLog(entryAt(1, 1)), writeSnapshot(s, 1, 1, nil, true)))
		if _, err := Create(dir, kind, "node", Options{}); !errors.Is(err, fs.ErrExist) {
			t.Errorf("Create over a replica returned %v", err)
		}
		if !strings.HasPrefix(s.ID(), "node#") || ids[s.ID()] {
			t.Errorf("bad id %q", s.ID())
		}
		ids[s.ID()] = true
	}
	check(filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if mode := must(entry.Info()).Mode(); mode.Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, mode)
		}
		return err
	}))
}

func TestAnElectionCostsOneSync(t *testing.T) {
	spy := &spyFS{FS: disk.NewFake()}
	s := create(t, testDir, Shard, testOptions(spy))
	before := spy.syncs.Load()
	check(vote(s, 1, "a"))
	if syncs := spy.syncs.Load() - before; syncs != 1 {
		t.Errorf("a term and a vote took %d syncs", syncs)
	}
}

func TestATermIsSavedBeforeTheLogOrSnapshotChanges(t *testing.T) {
	for name, change := range map[string]func(*Store) error{
		"append":   func(s *Store) error { return s.Log().StoreLog(entryAt(3, 7)) },
		"truncate": func(s *Store) error { return s.Log().DeleteRange(2, 2) },
		"snapshot": func(s *Store) error { return writeSnapshot(s, 2, 1, nil, true) },
	} {
		fsys := disk.NewFake()
		s := create(t, testDir, Shard, testOptions(fsys))
		check(errors.Join(s.Log().StoreLogs(entries(1, 2, 1)), s.Stable().SetUint64([]byte(keyTerm), 7), change(s)))
		after := reopen(t, testDir, testOptions(fsys.PowerCut(nil)))
		if term := must(after.Stable().GetUint64([]byte(keyTerm))); term != 7 {
			t.Errorf("after a %s the term is %d", name, term)
		}
	}
}

func TestAnOverlappedAppendIsNotDurableWhileItsSyncHangs(t *testing.T) {
	spy := &spyFS{FS: disk.NewFake()}
	s := create(t, testDir, Shard, Options{FS: spy})
	s.SetOverlap(true)
	check(s.Log().StoreLog(&raft.Log{Index: 1, Term: 1, Type: raft.LogNoop}))
	cancelled, cancel := context.WithCancel(context.Background())
	cancel()
	if err := s.WaitDurable(cancelled, 1, 1); err != nil {
		t.Errorf("an entry that is no command was not synced at once: %v", err)
	}

	spy.syncGate.Lock()
	check(s.Log().StoreLog(entryAt(2, 1)))
	eventually(t, "the watchdog sees the sync", func() bool { return s.Stalled() > 5*time.Millisecond })
	if err := s.WaitDurable(cancelled, 2, 1); !errors.Is(err, context.Canceled) {
		t.Errorf("WaitDurable returned %v before the sync", err)
	}
	spy.syncGate.Unlock()
	check(s.WaitDurable(context.Background(), 2, 1))
	eventually(t, "nothing is pending", func() bool { return s.Stalled() == 0 })
}

func TestAFailedWriteOrSyncIsFatal(t *testing.T) {
	for name, change := range map[string]func(*Store) error{
		"append": func(s *Store) error { return s.Log().StoreLog(entryAt(1, 1)) },
		"vote":   func(s *Store) error { return vote(s, 1, "a") },
	} {
		for budget := 0; ; budget++ {
			fsys, failures := disk.NewFake(), make(chan error, 2)
			s := create(t, testDir, Shard, Options{FS: fsys, OnFailure: func(err error) { failures <- err }})
			fsys.FailAfter(budget)
			if change(s) == nil {
				fsys.FailAfter(-1)
				break
			}
			if change(s) == nil || len(failures) != 1 {
				t.Errorf("%s failing after %d changes: OnFailure was called %d times", name, budget, len(failures))
			}
		}
	}
}

func TestSyncDelaySlowsSyncs(t *testing.T) {
	const delay = 3 * time.Millisecond
	s := create(t, testDir, Shard, Options{FS: disk.NewFake(), SyncDelay: delay})
	start := time.Now()
	check(vote(s, 1, "a"))
	if took := time.Since(start); took < delay {
		t.Errorf("a sync took %v", took)
	}
}
