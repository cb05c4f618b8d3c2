package queue

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
)

func (n *node) progress(after uint64, maxBytes int) Progress {
	progress, _ := n.r.m.Events(n.Node, n.Epoch, after, maxBytes, nil)
	return progress
}

func TestOnlyTheNextBatchIsApplied(t *testing.T) {
	r, n := start(t, &config{})
	var batches [][]byte
	for _, body := range []string{"a b", "c", "d"} {
		n.publish(body)
		batches = append(batches, n.seal())
	}
	for _, i := range []int{1, 0, 0, 2, 1, 0, 2} {
		r.apply(func(e *Entry) { e.AddBatch(batches[i]) })
	}
	r.wantReady(1, "a b c d")
	equal(t, "progress", n.progress(0, 0), Progress{Applied: 4})
}

func TestBatchHeader(t *testing.T) {
	var b Batch
	b.Purge(1)
	want := BatchHeader{Node: "node", Epoch: 2, FirstSeq: 300, Count: 1, EventsAcked: 4, MetaIndex: 5}
	sealed := b.Seal(want)
	got, err := ParseBatchHeader(sealed)
	equal(t, "error", err, nil)
	equal(t, "header", got, want)
	_, err = ParseBatchHeader(sealed[:7])
	equal(t, "error", err, ErrMalformed)
}

func TestProgressNeverPassesAnUnseenOutcome(t *testing.T) {
	_, n := start(t, &config{MaxLength: new(int64(1)), Overflow: rejectPublish})
	n.consume(Consume{Consumer: 1, Prefetch: 2})
	n.publish("a b c refused")
	n.Credit(1, 1)
	n.flush()
	equal(t, "first page", n.progress(0, 1), Progress{Applied: 4, Through: 1, More: true})
	equal(t, "second page", n.progress(1, EventOverhead+2), Progress{Applied: 4, Through: 3, More: true})
	equal(t, "last page", n.progress(3, 1), Progress{Applied: 6, Through: 4})
	equal(t, "ahead of this replica", n.progress(9, 1), Progress{Applied: 6, Through: 9})
	n.seen = 3
	n.flush()
	equal(t, "acknowledged", n.progress(0, 1), Progress{Applied: 6, Through: 4})
	n.want("rejected")
}

func TestAnEndedLinkReleasesWhatItHeld(t *testing.T) {
	for name, end := range map[string]func(*rig, *node){
		"expired":  func(r *rig, n *node) { r.apply(func(e *Entry) { e.AddExpire(n.Node, n.Epoch) }) },
		"replaced": func(r *rig, n *node) { r.node(n.Node, n.Epoch+1).flush() },
		"malformed": func(_ *rig, n *node) {
			n.add(0)
			n.flush()
		},
		"missing its chunks": func(_ *rig, n *node) {
			n.put(Publish{Upload: 99}, "tail")
			n.flush()
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, n := start(t, &config{Quorum: true})
			n.consume(Consume{Consumer: 1})
			n.consume(Consume{Consumer: 2})
			n.publish("a b")
			n.Chunk(1, []byte("part"))
			n.put(Publish{Stage: 2}, "staged")
			n.flush()
			other := r.node("b", 1)
			other.consume(Consume{Consumer: 1})
			other.want("ok")
			var moved []string
			r.m.Observe(func(c Changes) { moved = slices.Compact(slices.Sorted(slices.Values(c.Nodes))) })

			end(r, n)
			equal(t, "moved", moved, []string{"a", "b"})
			n.publish("late")
			n.flush()
			equal(t, "moved", moved, nil)
			other.want("1:a*1 1:b*1")
			equal(t, "expired", n.progress(0, 0).Expired, true)
			equal(t, "holders", r.m.Holders(), []LinkID{other.LinkID})
		})
	}
}

func TestALateExpireSparesTheNewLink(t *testing.T) {
	r := newRig(t, &config{Id: 1})
	n := r.node("a", 2)
	n.consume(Consume{Consumer: 1})
	n.want("ok")
	r.apply(func(e *Entry) { e.AddExpire("a", 1) })
	n.publish("a")
	n.want("1:a")
}

func TestTransactions(t *testing.T) {
	r, n := start(t, &config{MaxLength: new(int64(2)), Overflow: rejectPublish})
	n.publish("a")
	n.Get(1, 1, false)
	n.put(Publish{Stage: 1}, "discarded")
	n.Settle(Settle{Consumer: 1, Kind: Requeue, First: 1, Count: 1, Stage: 1})
	n.put(Publish{Stage: 2, HasTTL: true, TTL: 10}, "b")
	n.Settle(Settle{Consumer: 1, First: 1, Count: 1, Stage: 2})
	n.Discard(1)
	n.Commit(1)
	n.want("got(1:a,0) ok")
	r.wantReady(1, "")
	equal(t, "unacked", r.stats(1).Unacked, 1)

	r.pass(50)
	n.Commit(2)
	n.want("ok")
	r.wantDue(10)
	equal(t, "unacked", r.stats(1).Unacked, 0)
	n.Get(1, 1, false)
	n.put(Publish{Stage: 3}, "c d e")
	n.Settle(Settle{Consumer: 1, First: 2, Count: 1, Stage: 3})
	n.Commit(3)
	n.want("got(1:b,0) rejected")
	r.wantReady(1, "")
	equal(t, "unacked", r.stats(1).Unacked, 1)

	n.Settle(Settle{Consumer: 1, Kind: Requeue, First: 2, Count: 1, Stage: 4})
	n.put(Publish{Stage: 4}, "c d")
	n.Commit(4)
	n.want("ok")
	r.wantReady(1, "b c d")
}

func TestChunkedRecord(t *testing.T) {
	r := newRig(t, &config{Id: 1, Lazy: true}, &config{Id: 2, DeadLetter: true, MessageTtlMs: new(int64(5))})
	n := r.node("a", 1)
	n.Chunk(1, []byte("one-"))
	n.publish("small")
	n.flush()
	kept := map[string]bool{}
	for x := range r.m.Snapshot().Extents(0) {
		kept[r.read(x, nil)] = true
	}
	equal(t, "extents during the upload", kept, map[string]bool{"one-": true, "small": true})
	n.Chunk(1, []byte("two-"))
	n.put(Publish{Upload: 1, Stage: 2, Queues: []uint64{1, 2}}, "three")
	n.flush()
	n.Commit(2)
	n.flush()
	r.pass(5)
	r.wantDead("one-two-three/expired")
	n.consume(Consume{Consumer: 1})
	n.flush()
	last := n.events()[3]
	equal(t, "delivery", r.describe(last), "1:one-two-three")
	equal(t, "cost", last.Cost(), len("one-two-three")+EventOverhead)
	equal(t, "lazy", last.Lazy, true)
}

func TestNewerFormatsAreRefused(t *testing.T) {
	newer := []byte{formatVersion + 1, 0}
	_, applyErr := New().Apply(1, newer)
	for _, err := range []error{applyErr, New().Restore(1, bytes.NewReader(newer))} {
		if err == nil || !strings.Contains(err.Error(), "version 2") {
			t.Errorf("got %v, want an error that names the version", err)
		}
	}
}

func TestATruncatedSnapshotLeavesTheStateAlone(t *testing.T) {
	r, n := start(t, &config{})
	n.publish("a b")
	n.Get(1, 1, false)
	n.flush()
	saved := save(t, r.m)
	for size := 1; size < len(saved); size++ {
		if err := r.m.Restore(1, bytes.NewReader(saved[:size])); !errors.Is(err, ErrMalformed) {
			t.Fatalf("%d of %d bytes: got %v", size, len(saved), err)
		}
	}
	r.wantReady(1, "b")
}
