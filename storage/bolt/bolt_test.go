package bolt

import (
	"errors"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/raft"
)

// The page check reads bolt's own format, so it must accept whatever bolt writes.
func TestASoundFileIsNeverCalledDamaged(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log.db")
	if err := Create(path); err != nil {
		t.Fatal(err)
	}
	rng := rand.New(rand.NewPCG(1, 2))
	first, next := uint64(1), uint64(1)
	for round := range 12 {
		l, err := Open(path)
		if err != nil {
			t.Fatalf("round %d: %v", round, err)
		}
		var batch []*raft.Log
		for range 1 << rng.IntN(11) {
			batch = append(batch, &raft.Log{Index: next, Term: 1, Data: make([]byte, 1<<rng.IntN(14))})
			next++
		}
		keepFrom := first + rng.Uint64N(next-first+1)
		err = errors.Join(l.StoreLogs(batch), l.DeleteRange(0, keepFrom-1), l.Scrub(func(int) error { return nil }))
		if first = keepFrom; err == nil && first < next {
			if got, _ := l.FirstIndex(); got != first {
				t.Errorf("round %d: the log starts at %d, want %d", round, got, first)
			}
		}
		if err := errors.Join(err, l.Close()); err != nil {
			t.Fatalf("round %d: %v", round, err)
		}
	}
}

// A received snapshot empties the log, which then goes on at a later index.
func TestALogThatIsEmptiedUnderACheckIsNotCalledDamaged(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log.db")
	if err := Create(path); err != nil {
		t.Fatal(err)
	}
	l, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	var done atomic.Bool
	var checkers sync.WaitGroup
	for range 4 {
		checkers.Go(func() {
			for !done.Load() {
				if err := l.checkEntries(func(int) error { return nil }); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for index := uint64(1); index <= 50 && err == nil; index++ {
		err = errors.Join(l.StoreLog(&raft.Log{Index: index, Term: 1}), l.DeleteRange(index, index))
	}
	done.Store(true)
	checkers.Wait()
	if err != nil {
		t.Fatal(err)
	}
}
