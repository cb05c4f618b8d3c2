package queue

import (
	"bytes"
	"math"
	"testing"
)

// busyRuns returns short simulated runs, as seeds that reach every feature.
func busyRuns(f *testing.F) []*rig {
	var runs []*rig
	for seed := range uint64(4) {
		r := newRig(f)
		r.twin = nil
		s := newSimulation(r, seed)
		for range 50 {
			s.step()
		}
		runs = append(runs, r)
	}
	return runs
}

// FuzzApply puts arbitrary bytes in place of one entry of a run. The machine must
// neither panic nor reach a state that it cannot save and restore.
func FuzzApply(f *testing.F) {
	runs := busyRuns(f)
	for i, r := range runs {
		for index := 1; index < len(r.log); index += 4 {
			f.Add(uint8(i), uint8(index), r.log[index])
		}
	}
	f.Fuzz(func(t *testing.T, run, replaced uint8, data []byte) {
		m := New()
		for index, entry := range runs[int(run)%len(runs)].log {
			if index != int(replaced) {
				mustApply(t, m, uint64(index), entry)
			} else if _, err := m.Apply(uint64(index), data); err != nil && data[0] <= formatVersion {
				t.Fatal(err)
			}
		}
		saved := save(t, m)
		equal(t, "restored state", save(t, restore(t, saved)), saved)
	})
}

// FuzzRestore requires that whatever is accepted as a snapshot can be worked with.
func FuzzRestore(f *testing.F) {
	for _, r := range busyRuns(f) {
		f.Add(save(f, r.m))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		r := &rig{t: t, m: New()}
		if r.m.Restore(1, bytes.NewReader(data)) != nil {
			return
		}
		for range r.m.Snapshot().Extents(0) {
		}
		n := r.node("fuzz", math.MaxUint64)
		r.m.EachStats(func(s Stats) {
			r.m.Browse(s.Queue, 0, 100)
			n.put(Publish{Queues: []uint64{s.Queue}}, "a")
			n.Consume(Consume{Consumer: s.Queue, Queue: s.Queue, Prefetch: 50, CreditBytes: plentyOfCredit})
			n.Settle(Settle{Consumer: s.Queue, Kind: Requeue, Count: math.MaxUint64})
		})
		n.flush()
		r.pass(1 << 50)
		for _, id := range r.m.Holders() {
			r.m.Events(id.Node, id.Epoch, 0, 1, nil)
			r.apply(func(e *Entry) { e.AddExpire(id.Node, id.Epoch) })
		}
		save(t, r.m)
	})
}
