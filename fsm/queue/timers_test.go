package queue

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/warrenmq/warren/proto/shardpb"
)

func TestMessagesExpireOnTimeAnywhereInTheQueue(t *testing.T) {
	r, n := start(t, &config{MessageTtlMs: new(int64(100)), DeadLetter: true})
	n.publish("a")
	n.put(ttl(10), "b")
	n.put(ttl(500), "c")
	n.put(ttl(50), "d")
	n.flush()
	r.wantDue(10)
	r.pass(9)
	r.wantReady(1, "a b c d")
	r.pass(1)
	r.wantDead("b/expired")
	r.wantDue(40)
	r.pass(90)
	r.wantDead("b/expired d/expired a/expired c/expired")
	r.wantDue(-1)
}

func TestZeroTTLReachesOnlyAWaitingConsumer(t *testing.T) {
	r, n := start(t, &config{MessageTtlMs: new(int64(0))})
	n.consume(Consume{Consumer: 1, Prefetch: 1})
	n.publish("a b")
	n.settle(1, Requeue, 1)
	n.want("ok 1:a")
	equal(t, "expired", r.stats(1).Dropped[DropExpired], 2)
}

func TestRequeueKeepsTheDeadline(t *testing.T) {
	r, n := start(t, &config{})
	n.put(ttl(100), "a")
	n.Get(1, 1, false)
	n.flush()
	r.wantDue(-1)
	r.pass(60)
	n.Release(1)
	n.flush()
	r.wantDue(40)
}

func TestHugeDurationsDoNotWrap(t *testing.T) {
	r, n := start(t, &config{ExpiresMs: new(int64(math.MaxInt64 - 1)), Retry: shardpb.Retry_RETRY_ALL, RetryMinMs: math.MaxInt64})
	n.put(ttl(math.MaxInt64-1), "a b")
	n.Get(1, 1, false)
	n.Release(1)
	n.flush()
	r.wantDue(-1)
	r.now = math.MaxInt64
	r.pass(0)
	r.wantReady(1, "b")
}

func TestTheClockNeverGoesBack(t *testing.T) {
	r, n := start(t, &config{})
	r.now -= 1000
	n.put(ttl(10), "a")
	n.flush()
	r.wantDue(1010)
}

func TestMassExpiryIsSpreadOverEntriesAndNeverDelivered(t *testing.T) {
	r, n := start(t, &config{})
	const total = 3*sweepBudget + 5
	n.put(ttl(10), strings.Repeat("x ", total))
	n.publish("alive")
	n.flush()
	var due bool
	r.m.Observe(func(c Changes) { due = c.Due })
	r.now += 10
	n.consume(Consume{Consumer: 1})
	n.want("ok")
	equal(t, "expired", r.stats(1).Dropped[DropExpired], 2*sweepBudget)
	r.wantReady(1, "alive")
	r.wantDue(0)
	equal(t, "asks for a tick", due, true)
	r.pass(0)
	n.want("1:alive")
	equal(t, "expired", r.stats(1).Dropped[DropExpired], total)
}

func TestUnusedQueueExpires(t *testing.T) {
	r, n := start(t, &config{ExpiresMs: new(int64(100)), DeadLetter: true})
	for _, step := range []struct {
		do   func()
		left int64
	}{
		{func() { n.publish("a b") }, 90},
		{func() { n.Inspect(1, false) }, 80},
		{func() { n.Inspect(1, true) }, 100},
		{func() { n.Get(1, 1, false) }, 100},
		{func() { n.consume(Consume{Consumer: 2, Paused: true}) }, -1},
		{func() { n.Cancel(2) }, 100},
	} {
		r.now += 10
		step.do()
		n.flush()
		r.wantDue(step.left)
	}
	r.pass(100)
	equal(t, "doomed", r.m.Doomed(), []uint64{1})
	equal(t, "dropped", r.m.Totals().Dropped[DropQueueDeleted], 2)
	r.wantDead("")
}

func TestDelayedRetryBacksOff(t *testing.T) {
	r, n := start(t, &config{Retry: shardpb.Retry_RETRY_ALL, RetryMinMs: 100, RetryMaxMs: 250})
	n.publish("a")
	n.consume(Consume{Consumer: 1})
	n.want("ok 1:a")
	for i, delay := range []int64{100, 200, 250, 250} {
		n.settle(1, Requeue, uint64(i+1))
		n.want("")
		equal(t, "delayed", r.stats(1).Delayed, 1)
		r.wantDue(delay)
		r.pass(delay)
		n.want("1:a*")
	}
}

func TestRetryTypeSelectsWhatIsDelayed(t *testing.T) {
	for retry, ready := range map[shardpb.Retry]string{
		shardpb.Retry_RETRY_DISABLED: "nacked rejected abandoned",
		shardpb.Retry_RETRY_ALL:      "",
		shardpb.Retry_RETRY_FAILED:   "nacked",
		shardpb.Retry_RETRY_RETURNED: "rejected abandoned",
	} {
		r, n := start(t, &config{Retry: retry, RetryMinMs: 100})
		n.publish("nacked rejected abandoned")
		n.consume(Consume{Consumer: 1})
		n.Cancel(1)
		n.settle(1, Requeue, 1)
		n.settle(1, RequeueFailed, 2)
		n.Release(1)
		n.flush()
		r.wantReady(1, ready)
		r.pass(100)
		r.wantReady(1, "nacked rejected abandoned")
	}
}

func TestDelayedMessageExpiresAndCountsTowardsTheLimit(t *testing.T) {
	r, n := start(t, &config{Retry: shardpb.Retry_RETRY_ALL, RetryMinMs: 100, DeadLetter: true, MaxLength: new(int64(2))})
	n.publish("a")
	n.put(ttl(30), "b")
	n.consume(Consume{Consumer: 1})
	n.Release(1)
	n.publish("c")
	n.flush()
	r.wantDue(30)
	r.pass(30)
	r.wantDead("a/maxlen b/expired")
}

// Each message has a lane of its own here, which is the worst case.
func TestEverShorterTTLsKeepBothOrders(t *testing.T) {
	r, n := start(t, &config{DeadLetter: true})
	const total = 2 * shortSlice
	for i := range total {
		n.put(ttl(int64(total-i)), fmt.Sprint(i))
	}
	n.Get(1, 1, true)
	n.Get(1, 1, true)
	n.want("got(1:0,1023) got(1:1,1022)")
	r.pass(2)
	r.wantDead("1023/expired 1022/expired")
}

func TestMassExpiryWaitsForItsDeadLettersToBeRouted(t *testing.T) {
	r, n := start(t, &config{DeadLetter: true, MessageTtlMs: new(int64(1))})
	r.twin = nil
	const ticks = manyUnrouted/sweepBudget + 3
	n.publish(strings.Repeat("x ", (ticks+2)*sweepBudget))
	n.flush()
	for range ticks {
		r.pass(1)
	}
	pending := r.m.Totals().DeadLetters
	if pending <= manyUnrouted || pending > manyUnrouted+4*slowExpiries {
		t.Fatalf("%d dead letters are pending, want just over %d", pending, manyUnrouted)
	}
	for number := range uint64(pending) {
		n.Route(Route{Number: number + 1})
	}
	n.flush()
	r.pass(1)
	equal(t, "pending at full speed", r.m.Totals().DeadLetters, sweepBudget+slowExpiries)
}
