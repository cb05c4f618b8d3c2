package queue

import (
	"strings"
	"testing"

	"github.com/warrenmq/warren/fsm"
	"github.com/warrenmq/warren/proto/shardpb"
)

const (
	rejectPublish    = shardpb.Overflow_OVERFLOW_REJECT_PUBLISH
	rejectPublishDLX = shardpb.Overflow_OVERFLOW_REJECT_PUBLISH_DLX
)

func TestOverflow(t *testing.T) {
	for overflow, want := range map[shardpb.Overflow]struct{ events, ready, dead string }{
		shardpb.Overflow_OVERFLOW_DROP_HEAD: {"ok 1:held", "c d", "a/maxlen b/maxlen"},
		rejectPublish:                       {"ok 1:held rejected rejected", "a b", ""},
		rejectPublishDLX:                    {"ok 1:held rejected rejected", "a b", "c/maxlen d/maxlen"},
	} {
		r, n := start(t, &config{MaxLength: new(int64(2)), Overflow: overflow, DeadLetter: true})
		n.consume(Consume{Consumer: 1, Prefetch: 1})
		n.publish("held a b c d")
		n.want(want.events)
		r.wantReady(1, want.ready)
		r.wantDead(want.dead)
	}
}

func TestByteLimitCountsBodiesOnly(t *testing.T) {
	r, n := start(t, &config{MaxLengthBytes: new(int64(4))})
	n.put(Publish{Head: []byte("head-")}, "aa bb c")
	n.flush()
	r.wantReady(1, "head-bb head-c")
	n.publish("oversized")
	n.flush()
	r.wantReady(1, "")
	equal(t, "dropped", r.stats(1).Dropped[DropMaxLength], 4)
}

func TestOneRefusalLeavesTheOtherCopies(t *testing.T) {
	r := newRig(t, &config{Id: 1, MaxLength: new(int64(0)), Overflow: rejectPublish}, &config{Id: 2})
	n := r.node("a", 1)
	n.put(Publish{Queues: []uint64{1, 2}}, "a")
	n.put(Publish{Queues: []uint64{2, 9}}, "b")
	n.want("rejected")
	r.wantReady(2, "a b")
	equal(t, "refused", r.stats(1).Refused, 1)
	equal(t, "dropped", r.m.Totals().Dropped[DropQueueDeleted], 1)
}

func TestALowerLimitTrimsOverSeveralEntries(t *testing.T) {
	r, n := start(t, &config{})
	n.publish(strings.Repeat("x ", sweepBudget+10) + "last")
	n.flush()
	r.configure(&config{Id: 1, MaxLength: new(int64(1))})
	equal(t, "ready", r.stats(1).Ready, 11)
	r.wantDue(0)
	r.pass(0)
	r.wantReady(1, "last")
	r.wantDue(-1)
}

func TestABurstOfAnySizeKeepsTheLimit(t *testing.T) {
	r, n := start(t, &config{MaxLength: new(int64(1))})
	n.publish(strings.Repeat("x ", 2*sweepBudget) + "last")
	n.flush()
	r.wantReady(1, "last")
}

func TestDeduplicationLastsWhileTheMessageIsInTheQueue(t *testing.T) {
	r, n := start(t, &config{Deduplicate: true})
	key := Publish{DedupKey: []byte("k")}
	n.put(key, "a duplicate")
	n.Get(1, 1, false)
	n.put(key, "unacked")
	n.put(Publish{DedupKey: []byte("other")}, "purged")
	n.Purge(1)
	n.put(key, "still-unacked")
	n.put(Publish{DedupKey: []byte("other")}, "b")
	n.settle(1, Ack, 1)
	n.put(key, "c")
	n.publish("d d")
	n.want("got(1:a,0) ok(1,0)")
	r.wantReady(1, "b c d d")
	equal(t, "duplicates", r.stats(1).Dropped[DropDuplicate], 3)
}

func TestPurgeSparesDeliveriesAndDeadLettersNothing(t *testing.T) {
	r, n := start(t, &config{DeadLetter: true})
	n.put(ttl(10), "a b c")
	n.Get(1, 1, false)
	n.Purge(1)
	n.want("got(1:a,2) ok(2,0)")
	r.wantDue(-1)
	n.Release(1)
	n.flush()
	r.wantReady(1, "a")
	r.wantDead("")
}

func TestDelete(t *testing.T) {
	r, n := start(t, &config{})
	n.publish("a b")
	n.consume(Consume{Consumer: 1, Prefetch: 1})
	n.Delete(1, true, false)
	n.Delete(1, false, true)
	n.Delete(1, false, false)
	n.settle(1, Ack, 1)
	n.Inspect(1, true)
	n.want("ok 1:a in-use not-empty cancelled(1) ok(1,0) not-found")
	equal(t, "live bytes while the outbox has the delivery", r.m.LiveBytes(), 1)
	n.flush()
	equal(t, "live bytes", r.m.LiveBytes(), 0)

	r.configure(&config{Id: 1})
	equal(t, "queues after a stale declaration", r.m.Totals().Queues, 0)
	equal(t, "doomed", r.m.Doomed(), []uint64{1})
	r.sync(&shardpb.Sync{Deleted: []uint64{1}})
	equal(t, "doomed", r.m.Doomed(), nil)
}

func TestAutoDeleteFollowsTheLastConsumer(t *testing.T) {
	r, n := start(t, &config{AutoDelete: true})
	var doomed bool
	r.m.Observe(func(c Changes) { doomed = c.Doomed })
	n.consume(Consume{Consumer: 1})
	n.consume(Consume{Consumer: 2})
	n.publish("a b")
	n.Cancel(1)
	n.Cancel(2)
	n.want("ok ok 1:a 2:b ok deleted")
	equal(t, "observed", doomed, true)
}

func TestSync(t *testing.T) {
	r := newRig(t, &config{Id: 1}, &config{Id: 2}, &config{Id: 3})
	queues := func() (ids []uint64) {
		r.m.EachStats(func(s Stats) { ids = append(ids, s.Queue) })
		return ids
	}
	r.sync(&shardpb.Sync{Version: 7, Partial: true, Queues: []*config{{Id: 4}}})
	equal(t, "version", r.m.Version(), 1)
	r.sync(&shardpb.Sync{Version: 7, Complete: true, Keep: []uint64{4, 2}, Queues: []*config{{Id: 3}}})
	equal(t, "version", r.m.Version(), 7)
	r.sync(&shardpb.Sync{Version: 7, Queues: []*config{{Id: 1}}, Deleted: []uint64{2}})
	equal(t, "queues", queues(), []uint64{2, 3, 4})
}

func TestDeadLettersStayUntilTransferred(t *testing.T) {
	r, n := start(t, &config{DeadLetter: true})
	n.publish("a b c")
	n.consume(Consume{Consumer: 1})
	n.Settle(Settle{Consumer: 1, Kind: Reject, First: 1, Count: 3})
	n.flush()
	r.wantDead("a/rejected b/rejected c/rejected")
	equal(t, "page", r.m.Unrouted(1, 1)[0].Number, 2)

	n.Route(Route{Number: 1, Targets: []uint64{7}})
	n.Route(Route{Number: 2, Targets: []uint64{7, 8}, Via: []byte("via")})
	n.Route(Route{Number: 2, Targets: []uint64{9}})
	n.Route(Route{Number: 3, DropReason: DropCycle})
	n.Transferred(7, 1)
	n.Transferred(7, 1)
	n.flush()
	r.wantDead("")
	equal(t, "targets", r.m.TransferTargets(), []uint64{7, 8})
	transfers := r.m.Transfers(7, 0, 9)
	letter := DeadLetter{Number: 2, Queue: 1, Reason: DropRejected, Time: r.now, Ref: transfers[0].Letter.Ref}
	equal(t, "transfers", transfers, []Transfer{{Target: 7, Number: 2, Letter: letter, Via: []byte("via")}})
	equal(t, "record", r.read(letter.Ref, nil), "b")

	n.Transferred(7, 2)
	n.DropTarget(8)
	n.flush()
	equal(t, "targets", r.m.TransferTargets(), nil)
	equal(t, "idle targets", r.m.IdleTargets(), []uint64{7})
	equal(t, "drops", r.m.Totals().Dropped, [DropReasons]uint64{DropCycle: 1, DropQueueDeleted: 1})
	n.events()
	n.flush()
	equal(t, "live bytes", r.m.LiveBytes(), 0)
}

func TestTransfersEnterOnceAndInOrder(t *testing.T) {
	r, n := start(t, &config{MaxLength: new(int64(3)), Overflow: rejectPublishDLX, DeadLetter: true})
	transfer := func(shard, number uint64, body string) {
		n.put(Publish{FromShard: shard, TransferNumber: number}, body)
	}
	transfer(2, 1, "a repeated")
	transfer(2, 3, "early")
	transfer(1, 1, "b")
	transfer(2, 2, "c")
	transfer(2, 3, "d")
	n.Get(1, 1, true)
	transfer(2, 3, "d")
	n.want("rejected rejected got(1:a,2)")
	r.wantReady(1, "b c d")
	r.wantDead("")
}

func TestADeadLetterKeepsItsRouteWhenItsQueueGoes(t *testing.T) {
	routed := func(exchange string) *config {
		return &config{Id: 1, DeadLetter: true, MaxLength: new(int64(0)), DeadLetterRoute: &shardpb.DeadLetterRoute{Exchange: []byte(exchange)}}
	}
	r, n := start(t, routed("old"))
	n.publish("a")
	n.flush()
	r.configure(routed("new"))
	n.publish("b")
	n.Delete(1, false, false)
	n.Route(Route{Number: 1, Targets: []uint64{7}})
	n.flush()
	equal(t, "transfer", string(r.twin.Transfers(7, 0, 1)[0].Letter.Route.Exchange), "old")
	equal(t, "unrouted", string(r.twin.Unrouted(0, 1)[0].Route.Exchange), "new")
}

func TestDeadLettersFlowAfterEitherEndIsRecoveredEmpty(t *testing.T) {
	shard := func(version uint64) (*rig, *node) {
		r, n := start(t, &config{DeadLetter: true})
		r.sync(&shardpb.Sync{Version: version})
		return r, n
	}
	send := func(from, to *node, body, wantReady string) {
		from.put(ttl(0), body)
		from.flush()
		from.Route(Route{Number: from.r.m.Unrouted(0, 1)[0].Number, Targets: []uint64{1}})
		from.flush()
		number := from.r.m.Transfers(1, 0, 1)[0].Number
		to.put(Publish{FromShard: 7, TransferNumber: number, OldestTransfer: true}, body)
		to.want("")
		to.r.wantReady(1, wantReady)
		from.Transferred(1, number)
	}
	_, source := shard(2)
	_, target := shard(2)
	send(source, target, "a", "a")
	_, source = shard(2 + fsm.RecoveryLeap)
	send(source, target, "b", "a b")
	_, target = shard(2 + 2*fsm.RecoveryLeap)
	send(source, target, "c", "c")
}
