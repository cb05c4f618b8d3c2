package replica

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/storage/disk"
)

// promises drives a store, and records what it must still hold after a crash.
type promises struct {
	disk *disk.Fake
	*Store

	id            string
	term          uint64
	last          uint64
	live          []message
	snapshotIndex uint64
	synced        map[uint64]uint64 // terms by index
	deletedTerms  map[uint64]uint64 // what must not come back, by index
}

type step func(*promises) error

func createStore(p *promises) (err error) {
	if p.Store, err = Create(testDir, Shard, "node", testOptions(p.disk)); err == nil {
		p.id = p.ID()
	}
	return err
}

func restart(p *promises) (err error) {
	if err = p.Close(); err == nil {
		p.Store, err = Open(testDir, testOptions(p.disk))
	}
	return err
}

func elect(p *promises) error {
	err := vote(p.Store, p.term+1, fmt.Sprint("candidate-", p.term+1))
	if err == nil {
		p.term++
	}
	return err
}

// appendEntries stores n entries in batches of three. One in keepEvery has a message that stays live.
func appendEntries(n, keepEvery uint64, overlap bool) step {
	return func(p *promises) error {
		p.SetOverlap(overlap)
		for batch := range slices.Chunk(entries(p.last+1, p.last+n, p.term), 3) {
			if err := p.Log().StoreLogs(batch); err != nil {
				return err
			}
			if p.last += uint64(len(batch)); overlap {
				if err := p.WaitDurable(context.Background(), p.last, p.term); err != nil {
					return err
				}
			}
			for _, entry := range batch {
				if p.synced[entry.Index] = entry.Term; entry.Index%keepEvery == 0 {
					p.live = append(p.live, messageIn(entry))
				}
			}
		}
		return nil
	}
}

func deleteSuffix(n uint64) step {
	return func(p *promises) error {
		from, deleted := p.last-n+1, map[uint64]uint64{}
		for index := from; index <= p.last; index++ {
			deleted[index] = p.synced[index]
			delete(p.synced, index)
		}
		if err := p.Log().DeleteRange(from, p.last); err != nil {
			return err
		}
		p.last, p.deletedTerms = from-1, deleted
		p.live = slices.DeleteFunc(p.live, func(m message) bool { return m.Index >= from })
		return nil
	}
}

func takeSnapshot(p *promises) error {
	err := writeSnapshot(p.Store, p.last, p.term, p.live, true)
	if err == nil {
		p.snapshotIndex = p.last
	}
	return err
}

// snapshotAndCollect also waits for the old files to be freed or compacted.
func snapshotAndCollect(p *promises) error {
	before := must(p.Log().FirstIndex())
	if err := takeSnapshot(p); err != nil {
		return err
	}
	for deadline := time.Now().Add(time.Minute); must(p.Log().FirstIndex()) == before; time.Sleep(100 * time.Microsecond) {
		if p.disk.Failed() {
			return disk.ErrPowerCut
		}
		if time.Now().After(deadline) {
			return errors.New("nothing was freed")
		}
	}
	return nil
}

func consumeHalf(p *promises) error {
	p.live = p.live[len(p.live)/2:]
	return nil
}

// install receives the snapshot of a leader with a different, longer log.
func install(t *testing.T) step {
	leader := &promises{disk: disk.NewFake(), synced: map[uint64]uint64{}, term: 9}
	for _, s := range []step{createStore, appendEntries(45, 3, false), snapshotAndCollect} {
		check(s(leader))
	}
	t.Cleanup(func() { leader.Close() })
	bodies := export(leader.Store, leader.last)
	return func(p *promises) error {
		if err := p.Import(leader.last, bytes.NewReader(bodies)); err != nil {
			return err
		}
		if err := writeSnapshot(p.Store, leader.last, leader.term, leader.live, false); err != nil {
			return err
		}
		p.last, p.snapshotIndex, p.live = leader.last, leader.last, slices.Clone(leader.live)
		return nil
	}
}

func (p *promises) verify(fsys *disk.Fake) error {
	s, err := Open(testDir, testOptions(fsys))
	if p.id == "" && errors.Is(err, fs.ErrNotExist) {
		s, err = Create(testDir, Shard, "node", testOptions(fsys))
	}
	if err != nil {
		return err
	}
	defer s.Close()
	snapshotIndex, terms, err := readAll(s)
	if err != nil {
		return err
	}
	voted := s.state.get()
	switch {
	case p.id != "" && s.ID() != p.id:
		return fmt.Errorf("the id changed from %s to %s", p.id, s.ID())
	case voted.Term < p.term || voted.VoteTerm < p.term:
		return fmt.Errorf("the vote of term %d is lost: %+v", p.term, voted)
	case voted.VoteTerm != 0 && voted.Vote != fmt.Sprint("candidate-", voted.VoteTerm):
		return fmt.Errorf("the vote is mixed up: %+v", voted)
	case snapshotIndex < p.snapshotIndex:
		return fmt.Errorf("the snapshot went back from %d to %d", p.snapshotIndex, snapshotIndex)
	}
	for index, term := range p.synced {
		if index > snapshotIndex && terms[index] != term {
			return fmt.Errorf("entry %d was synced with term %d and now has %d", index, term, terms[index])
		}
	}
	for index, term := range p.deletedTerms {
		if terms[index] == term {
			return fmt.Errorf("deleted entry %d came back", index)
		}
	}
	return s.Log().StoreLogs([]*raft.Log{entryAt(max(snapshotIndex, must(s.Log().LastIndex()))+1, 99)})
}

// run performs steps on a disk that fails after budget changes.
func run(steps []step, budget int) (*promises, error) {
	p := &promises{disk: disk.NewFake(), synced: map[uint64]uint64{}}
	p.disk.FailAfter(budget)
	var err error
	for _, s := range steps {
		if err = s(p); err != nil {
			break
		}
	}
	return p, err
}

func (p *promises) stop() {
	if p.Store != nil {
		p.Close()
	}
}

func TestCrashAtEveryWrite(t *testing.T) {
	start := []step{createStore, elect}
	for name, steps := range map[string][]step{
		"log":        {appendEntries(18, 5, false), deleteSuffix(2), elect, appendEntries(18, 5, true), deleteSuffix(20), elect, appendEntries(6, 5, true), restart, appendEntries(3, 5, false)},
		"freeing":    {appendEntries(36, 1000, false), snapshotAndCollect, appendEntries(36, 1000, true), snapshotAndCollect},
		"compaction": {appendEntries(36, 2, true), snapshotAndCollect, consumeHalf, appendEntries(27, 3, false), snapshotAndCollect},
		"parts":      {appendEntries(18, 1, true), takeSnapshot, appendEntries(9, 1, true), takeSnapshot, consumeHalf, takeSnapshot, restart, takeSnapshot},
		"import":     {appendEntries(12, 2, false), install(t), elect, appendEntries(6, 2, true), restart},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for budget, finished := 0, false; !finished; budget++ {
				p, err := run(append(slices.Clone(start), steps...), budget)
				if finished = !p.disk.Failed(); finished && err != nil {
					t.Fatalf("without a crash: %v", err)
				}
				rng := rand.New(rand.NewPCG(uint64(budget), 1))
				outcomes := map[string]*disk.Fake{"unsynced data lost": p.disk.PowerCut(nil), "unsynced data torn": p.disk.PowerCut(rng)}
				p.stop()
				outcomes["killed, then a power cut in recovery"] = crashDuringRecovery(p.disk.Revive(), rng)
				for outcome, fsys := range outcomes {
					if err := p.verify(fsys); err != nil {
						t.Fatalf("crash after %d changes, %s: %v", budget, outcome, err)
					}
				}
				if finished {
					t.Logf("%d crash points", budget)
				}
			}
		})
	}
}

func crashDuringRecovery(fsys *disk.Fake, rng *rand.Rand) *disk.Fake {
	fsys.FailAfter(rng.IntN(16))
	if s, err := Open(testDir, testOptions(fsys)); err == nil {
		defer s.Close()
	}
	return fsys.PowerCut(rng)
}

// skipSync is a disk whose file syncs do nothing.
type skipSync struct{ disk.FS }

type unsyncedFile struct{ disk.File }

func (unsyncedFile) Sync() error { return nil }

func (d skipSync) Create(path string) (disk.File, error) {
	file, err := d.FS.Create(path)
	if filepath.Ext(path) == ".seg" {
		file = unsyncedFile{file}
	}
	return file, err
}

func TestCrashCheckCatchesSkippedSyncs(t *testing.T) {
	p := &promises{disk: disk.NewFake(), synced: map[uint64]uint64{}}
	p.Store = create(t, testDir, Shard, testOptions(skipSync{p.disk}))
	p.id = p.ID()
	check(errors.Join(elect(p), appendEntries(3, 1, false)(p)))
	if p.verify(p.disk.PowerCut(nil)) == nil {
		t.Fatal("entries that were never synced passed the check")
	}
}

func TestEntriesFoundAfterAKillSurviveAPowerCut(t *testing.T) {
	for budget, finished := 0, false; !finished; budget++ {
		p, _ := run([]step{createStore, elect, appendEntries(6, 1, true)}, budget)
		finished = !p.disk.Failed()
		revived := p.disk.Revive()
		p.stop()
		s, err := Open(testDir, testOptions(revived))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		check(err)
		// Raft now acknowledges whatever it finds.
		p.id, p.term = s.ID(), s.state.get().VoteTerm
		_, p.synced, err = readAll(s)
		after := revived.PowerCut(nil)
		s.Close()
		if err = errors.Join(err, p.verify(after)); err != nil {
			t.Fatalf("kill after %d changes: %v", budget, err)
		}
	}
}
