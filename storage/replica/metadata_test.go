package replica

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/storage"
	"github.com/warrenmq/warren/storage/disk"
)

func TestDamageToBoltIsReportedOrHarmless(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "meta")
	s := create(t, dir, Metadata, Options{})
	for _, entry := range entries(1, 8, 1) {
		check(s.Log().StoreLog(entry))
	}
	check(s.Close())
	want := must(inspect(dir, Options{}))
	path := filepath.Join(dir, boltName)
	sound := must(os.ReadFile(path))
	restore := func(data []byte) { // as a new file, since a failed Open may still lock the old one
		check(errors.Join(os.Remove(path), os.WriteFile(path, data, 0o600)))
	}

	reports := 0
	page := os.Getpagesize()
	for start := 0; start < min(len(sound), 24*page); start += page {
		for _, offset := range []int{0, 8, 10, 14, 16, 21, 25, 30, 40, 66, 700} {
			restore(sound)
			flipBit(disk.OS{}, path, start+offset)
			if judge(t, dir, Options{}, want, path, "a flipped bit") {
				reports++
			}
		}
	}
	if reports == 0 {
		t.Error("no flip was reported")
	}
	for _, size := range []int{0, 100, page, 2 * page, 5 * page} {
		if restore(sound[:size]); !judge(t, dir, Options{}, want, path, "truncation") {
			t.Errorf("truncation to %d bytes was not reported", size)
		}
	}
	if check(os.Remove(path)); !judge(t, dir, Options{}, want, path, "removal") {
		t.Error("removal was not reported")
	}
}

func TestOpenClearsABoltLogThatASnapshotReplaced(t *testing.T) {
	for name, c := range map[string]struct{ index, term, wantLast uint64 }{
		"own snapshot":    {5, 1, 8},
		"beyond the log":  {20, 2, 0},
		"of another term": {5, 2, 0},
	} {
		dir := filepath.Join(t.TempDir(), "meta")
		s := create(t, dir, Metadata, Options{})
		check(errors.Join(s.Log().StoreLogs(entries(1, 8, 1)), writeSnapshot(s, c.index, c.term, nil, false), s.Close()))
		for range 2 {
			s = reopen(t, dir, Options{})
			if last := must(s.Log().LastIndex()); last != c.wantLast {
				t.Errorf("%s: the log ends at %d, want %d", name, last, c.wantLast)
			}
			check(s.Close())
		}
	}
}

func TestBothKindsKeepTheLogStoreContract(t *testing.T) {
	for _, kind := range []Kind{Metadata, Shard} {
		dir := filepath.Join(t.TempDir(), "replica")
		s := create(t, dir, kind, Options{})
		var got raft.Log
		if err := s.Log().GetLog(1, &got); err != raft.ErrLogNotFound { //nolint:errorlint // Raft compares with ==
			t.Errorf("%s: an empty log returned %v", kind, err)
		}
		special := &raft.Log{Index: 5, Term: 2, Type: raft.LogConfiguration, Data: []byte("data"), Extensions: []byte("more")}
		check(errors.Join(s.Log().DeleteRange(0, 0), s.Log().StoreLogs(entries(1, 8, 1)), s.Close()))
		s = reopen(t, dir, Options{})
		check(errors.Join(s.Log().DeleteRange(5, 8), s.Log().StoreLog(special), s.Close()))

		s = reopen(t, dir, Options{})
		check(s.Log().GetLog(5, &got))
		if got.Term != 2 || got.Type != special.Type || string(got.Data) != "data" || string(got.Extensions) != "more" {
			t.Errorf("%s: stored %+v, loaded %+v", kind, special, got)
		}
		for _, c := range []struct {
			index, term uint64
			want        error
		}{{5, 2, nil}, {4, 1, nil}, {5, 1, storage.ErrTruncated}, {6, 1, storage.ErrTruncated}} {
			if err := s.WaitDurable(context.Background(), c.index, c.term); !errors.Is(err, c.want) {
				t.Errorf("%s: WaitDurable(%d, %d) = %v", kind, c.index, c.term, err)
			}
		}
		check(s.Log().DeleteRange(1, 5))
		if first, last := must(s.Log().FirstIndex()), must(s.Log().LastIndex()); first != 0 || last != 0 {
			t.Errorf("%s: a cleared log has %d to %d", kind, first, last)
		}
		check(errors.Join(s.Log().StoreLogs(entries(1, 4, 3)), writeSnapshot(s, 4, 3, nil, true)))
		if writeSnapshot(s, 3, 3, nil, true) == nil {
			t.Errorf("%s: the snapshot went backwards", kind)
		}
	}
}
