package queue

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/warrenmq/warren/fsm"
	"github.com/warrenmq/warren/proto/shardpb"
)

var seeds = flag.Uint64("seeds", 25, "how many seeds each property test runs")

func eachSeed(t *testing.T, test func(t *testing.T, seed uint64)) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { test(t, seed) })
	}
}

func TestRandomCommandsKeepTheInvariants(t *testing.T) {
	eachSeed(t, func(t *testing.T, seed uint64) {
		s := newSimulation(newRig(t), seed)
		for range 300 {
			s.step()
			s.checkShard()
		}
		if totals := s.m.Totals(); totals.Published == 0 {
			t.Fatalf("the run did nothing: %+v", totals)
		}
	})
}

func (s *simulation) checkShard() {
	shard := s.m.shard
	var sum Counts
	var liveBytes int64
	for _, q := range shard.awake {
		liveBytes += s.checkQueue(q)
		sum.Ready, sum.Delayed, sum.Unacked = sum.Ready+q.counts.Ready, sum.Delayed+q.counts.Delayed, sum.Unacked+q.counts.Unacked
	}
	for _, l := range shard.links {
		liveBytes += l.unfinishedBytes()
	}
	totals := s.m.Totals()
	equal(s.t, "totals", []int64{totals.Ready, totals.Delayed, totals.Unacked}, []int64{sum.Ready, sum.Delayed, sum.Unacked})
	equal(s.t, "totals after a restore", s.twin.Totals(), totals)
	equal(s.t, "live bytes after a restore", s.twin.LiveBytes(), s.m.LiveBytes())
	equal(s.t, "due time after a restore", s.twin.shard.nextDue(), shard.nextDue())
	if totals.DeadLetters == 0 {
		equal(s.t, "live bytes", s.m.LiveBytes(), liveBytes)
	}
}

// checkQueue returns the size of the queue's records.
func (s *simulation) checkQueue(q *queue) (recordBytes int64) {
	require := func(ok bool, claim string) {
		if !ok {
			s.t.Fatalf("entry %d, queue %d: not true that %s\n%+v", len(s.log)-1, q.id, claim, q.queueState)
		}
	}
	present, keys := map[copyID]bool{}, map[string]bool{}
	find := func(m *message) copyID {
		id := copyID{q.id, s.read(m.ref, m.chunks())}
		require(!present[id] && !s.finished[id], "a message is in exactly one state")
		present[id] = true
		if key := m.dedupKey(); key != "" {
			_, known := q.dedupKeys[key]
			require(known && !keys[key], "keys are known and unique")
			keys[key] = true
		}
		recordBytes += m.size()
		return id
	}
	var waiting Counts
	var fresh, freshBytes, unacked int64
	for _, l := range q.freeze() {
		for m, more := &l.head, true; more; more = l.advance() {
			waiting.addWaiting(m, 1)
			require(m.due() > s.now, "nothing that waits is overdue")
			if !s.seen[find(m)] {
				fresh, freshBytes = fresh+1, freshBytes+m.bodySize
			}
		}
	}
	for _, slot := range q.consumers {
		c := slot.item
		for d := range c.unacked.all() {
			find(&d.message)
			unacked++
		}
		require(c.canTake() == (c.next != nil), "the rings hold those who can take a message")
		require(c.role != leaving || c.unacked != nil, "a cancelled consumer goes when it holds nothing")
	}
	c := q.counts
	require(waiting == Counts{Ready: c.Ready, ReadyBytes: c.ReadyBytes, Delayed: c.Delayed, DelayedBytes: c.DelayedBytes} &&
		unacked == c.Unacked && len(keys) == len(q.dedupKeys), "the counts are right")
	require(c.Ready == 0 || len(q.rings) == 0, "no message waits beside an idle consumer")
	require(!q.singleActive || (q.active != nil) == (c.Consumers > 0), "one consumer is active")
	require(q.overflow != shardpb.Overflow_OVERFLOW_DROP_HEAD || !q.exceeds(0, 0), "drop-head keeps the limits")
	require(fresh <= q.maxLength && freshBytes <= q.maxLengthBytes, "only returned messages pass a limit")

	entered, left := c.Published+c.Dropped[DropDuplicate], c.Acked+s.autoAcked[q.id]+c.DeadLettered
	if q.overflow == rejectPublishDLX && q.deadLetter {
		entered += c.Refused
	}
	for _, dropped := range c.Dropped {
		left += dropped
	}
	require(entered == left+uint64(len(present)), "every message is accounted for")
	return recordBytes
}

// A snapshot is written while entries go on, as Raft does it. The machine takes
// no other snapshots, so it reuses its blocks as it would in service.
func TestSnapshotPlusReplayEqualsAStraightRun(t *testing.T) {
	eachSeed(t, func(t *testing.T, seed uint64) {
		r := newRig(t)
		r.twin = nil
		s := newSimulation(r, seed)
		type capture struct {
			fsm.Snapshot
			index int
			saved bytes.Buffer
		}
		var captures []*capture
		var writers sync.WaitGroup
		for range 8 {
			c := &capture{Snapshot: r.m.Snapshot(), index: len(r.log) - 1}
			captures = append(captures, c)
			writers.Go(func() {
				if err := c.Write(&c.saved); err != nil {
					t.Error(err)
				}
			})
			for range 60 {
				s.step()
			}
		}
		writers.Wait()
		for _, c := range captures {
			var late bytes.Buffer
			equal(t, "error", c.Write(&late), nil)
			equal(t, "a capture written later", late.Bytes(), c.saved.Bytes())
			m := restore(t, c.saved.Bytes())
			for index := c.index + 1; index < len(r.log); index++ {
				mustApply(t, m, uint64(index), r.log[index])
			}
			equal(t, "state after replay", save(t, m), save(t, r.m))

			kept := coverOf(c)
			for x, lastUse := range s.used {
				if x.Index <= uint64(c.index) && c.index <= lastUse && !kept.has(x) {
					t.Fatalf("%+v was used at entry %d, but is no extent of the snapshot at %d", x, lastUse, c.index)
				}
			}
		}
	})
}

// Deep queues span many lanes, blocks and snapshot frames, and must still behave
// like one sorted list.
func TestDeepQueueAgreesWithASortedList(t *testing.T) {
	type listed struct {
		body     string
		priority uint8
		order    int
		deadline int64
	}
	eachSeed(t, func(t *testing.T, seed uint64) {
		random := rand.New(rand.NewPCG(seed, 1))
		r, n := start(t, &config{MaxPriority: 2, Deduplicate: true})
		r.twin = nil
		var ready []listed
		held := map[uint64]listed{}
		var published int
		var delivered uint64
		for round := range 8 {
			r.now += random.Int64N(300)
			for range random.IntN(3000) {
				published++
				m := listed{fmt.Sprint(published), uint8(random.IntN(3)), published, never}
				p := Publish{Priority: m.priority, Head: make([]byte, random.IntN(3))}
				if random.Uint64N(4) < seed%4 {
					p.HasTTL, p.TTL = true, 1+random.Int64N(2000)
					m.deadline = r.now + p.TTL
				}
				if random.IntN(9) == 0 {
					p.DedupKey = []byte(m.body)
				}
				n.put(p, m.body)
				m.body = string(p.Head) + m.body
				ready = append(ready, m)
			}
			for _, i := range random.Perm(int(delivered)) {
				if m, ok := held[uint64(i+1)]; ok && random.IntN(4) > 0 {
					kind := []SettleKind{Ack, Requeue}[random.IntN(2)]
					n.settle(1, kind, uint64(i+1))
					delete(held, uint64(i+1))
					if kind == Requeue {
						ready = append(ready, m)
					}
				}
			}
			ready = slices.DeleteFunc(ready, func(m listed) bool { return m.deadline <= r.now })
			slices.SortFunc(ready, func(a, b listed) int { return cmp.Or(cmp.Compare(b.priority, a.priority), a.order-b.order) })
			for range random.IntN(len(ready)/2 + 1) {
				n.Get(1, 1, false)
			}
			before := r.m.Snapshot()
			saved := save(t, r.m)
			n.flush()
			for _, e := range n.events() {
				if got := r.read(e.Ref, nil); got != ready[0].body {
					t.Fatalf("got %q, want %q", got, ready[0].body)
				}
				delivered++
				held[delivered], ready = ready[0], ready[1:]
			}
			equal(t, "ready", r.stats(1).Ready, int64(len(ready)))
			var late bytes.Buffer
			equal(t, "error", before.Write(&late), nil)
			equal(t, "a capture is unchanged", bytes.Equal(inOneFrame(late.Bytes()), saved), true)
			if round%3 == 2 {
				r.m = restore(t, save(t, r.m))
			}
		}
	})
}

func TestOneOldDeliveryKeepsNoOthersInMemory(t *testing.T) {
	r, n := start(t, &config{})
	n.consume(Consume{Consumer: 1})
	n.publish("old")
	for number := range uint64(10_000) {
		n.publish("x")
		n.settle(1, Ack, number+2)
	}
	n.flush()
	if kept := len(r.m.shard.links["a"].consumers[1].unacked.items); kept > 2+spareGaps {
		t.Fatalf("%d deliveries are kept for one", kept)
	}
}
