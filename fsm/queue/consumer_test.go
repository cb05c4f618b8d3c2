package queue

import (
	"math"
	"strings"
	"testing"

	"github.com/warrenmq/warren/proto/shardpb"
)

func TestConsumersTakeTurns(t *testing.T) {
	_, n := start(t, &config{})
	n.publish("a")
	n.consume(Consume{Consumer: 1})
	n.consume(Consume{Consumer: 2, Prefetch: 1})
	n.consume(Consume{Consumer: 3})
	n.want("ok 1:a ok ok")
	n.publish("b c d e f g")
	n.want("1:b 2:c 3:d 1:e 3:f 1:g")
	n.settle(2, Ack, 1)
	n.publish("h i j")
	n.want("3:h 1:i 2:j")
}

func TestAcksInAnyOrderFreePrefetch(t *testing.T) {
	r, n := start(t, &config{})
	n.publish("a b c d e f g")
	n.consume(Consume{Consumer: 1, Prefetch: 3})
	n.want("ok 1:a 1:b 1:c")
	n.settle(1, Ack, 2, 2, 0, 9)
	n.want("1:d")
	n.Settle(Settle{Consumer: 1, First: 2, Count: math.MaxUint64})
	n.want("1:e 1:f")
	equal(t, "counts", r.stats(1).Counts, Counts{
		Ready: 1, ReadyBytes: 1, Unacked: 3, UnackedBytes: 3, Consumers: 1, Published: 7, Delivered: 6, Acked: 3,
	})
}

func TestCreditPauseAndAdjust(t *testing.T) {
	r, n := start(t, &config{})
	n.publish("a b c d e")
	n.consume(Consume{Consumer: 1, NoAck: true, Prefetch: 1, CreditBytes: EventOverhead + 2})
	n.want("ok 1:a 1:b")
	n.Credit(1, EventOverhead)
	n.want("")
	n.Adjust(1, 0, true)
	n.Credit(1, 1)
	n.want("ok")
	n.Adjust(1, 0, false)
	n.Adjust(7, 0, false)
	n.want("ok 1:c not-found")
	n.Credit(1, math.MaxInt64)
	n.Credit(1, math.MaxInt64)
	n.want("1:d 1:e")
	equal(t, "unacked", r.stats(1).Unacked, 0)
}

func TestLowerPriorityConsumersTakeTheOverflow(t *testing.T) {
	_, n := start(t, &config{})
	n.consume(Consume{Consumer: 1, Priority: -1})
	n.consume(Consume{Consumer: 2, Priority: 5, Prefetch: 1})
	n.consume(Consume{Consumer: 3, Priority: 5, Prefetch: 2})
	n.publish("a b c d")
	n.want("ok ok ok 2:a 3:b 3:c 1:d")
	n.settle(2, Ack, 1)
	n.publish("e f")
	n.want("2:e 1:f")
}

func TestExclusiveConsumer(t *testing.T) {
	_, n := start(t, &config{})
	n.consume(Consume{Consumer: 1})
	n.consume(Consume{Consumer: 2, Exclusive: true})
	n.Cancel(1)
	n.consume(Consume{Consumer: 3, Exclusive: true})
	n.consume(Consume{Consumer: 4})
	n.Cancel(3)
	n.consume(Consume{Consumer: 5})
	n.consume(Consume{Consumer: 6, Queue: 9})
	n.want("ok in-use ok ok in-use ok ok not-found")
}

func TestStandbysTakeOverByPriorityThenArrival(t *testing.T) {
	r, n := start(t, &config{SingleActiveConsumer: true})
	n.consume(Consume{Consumer: 1, Prefetch: 1})
	n.consume(Consume{Consumer: 4})
	n.want("ok ok")
	n.consume(Consume{Consumer: 2, Priority: 9, Prefetch: 2})
	n.consume(Consume{Consumer: 3, Priority: 9})
	n.publish("a b c")
	n.want("ok ok 1:a")
	n.Release(1)
	n.want("2:a* 2:b ok")
	equal(t, "active", r.stats(1).Active, ConsumerID{n.LinkID, 2})
	n.Cancel(2)
	n.want("3:c ok")
}

func TestHigherPriorityTakesOverAQuorumQueueOnceSettled(t *testing.T) {
	_, n := start(t, &config{SingleActiveConsumer: true, Quorum: true})
	n.consume(Consume{Consumer: 1})
	n.publish("a")
	n.consume(Consume{Consumer: 2, Priority: 1})
	n.publish("b")
	n.want("ok 1:a ok")
	n.Cancel(2)
	n.want("1:b ok")
	n.consume(Consume{Consumer: 3, Priority: 1})
	n.publish("c")
	n.settle(1, Ack, 1)
	n.want("ok")
	n.settle(1, Ack, 2)
	n.want("3:c")
}

func TestCancelKeepsDeliveriesUntilSettled(t *testing.T) {
	r, n := start(t, &config{})
	n.publish("a b")
	n.consume(Consume{Consumer: 1})
	n.Cancel(1)
	n.Cancel(8)
	n.publish("c")
	n.want("ok 1:a 1:b ok ok")
	n.settle(1, Ack, 1)
	n.want("")
	equal(t, "holders", r.m.Holders(), []LinkID{n.LinkID})
	n.settle(1, Requeue, 2)
	n.want("")
	r.wantReady(1, "b c")
	equal(t, "holders", r.m.Holders(), nil)
}

func TestGet(t *testing.T) {
	r, n := start(t, &config{AutoDelete: true})
	n.Get(1, 1, false)
	n.publish("a b")
	n.Get(1, 1, false)
	n.Get(1, 1, true)
	n.Get(2, 9, true)
	n.Inspect(1, false)
	n.want("empty got(1:a,1) got(1:b,0) not-found ok")
	n.Release(1)
	n.Get(3, 1, true)
	n.want("ok got(3:a*,0)")
	equal(t, "doomed", r.m.Doomed(), nil)
}

func TestTake(t *testing.T) {
	r, n := start(t, &config{})
	n.publish("a b c")
	n.Take(1, 1, 2)
	n.Take(1, 1, 2)
	n.Take(2, 9, 2)
	n.want("1:a 1:b ok(1,0) 1:c ok not-found")
	n.Release(1)
	n.flush()
	r.wantReady(1, "a b c")

	for size, want := range map[int]int{1: maxTakeMessages, fullTakeBytes / 2: 2} {
		r, n := start(t, &config{})
		n.publish(strings.Repeat(strings.Repeat("x", size)+" ", want+1))
		n.Take(1, 1, math.MaxUint64)
		n.flush()
		equal(t, "taken", r.stats(1).Unacked, int64(want))
	}
}

func TestRequeueOrder(t *testing.T) {
	for name, c := range map[string]struct {
		config *config
		want   string
	}{
		"classic keeps the original order":    {&config{}, "ok 2:a* 2:b* 2:c* 2:d"},
		"quorum keeps the order of returning": {&config{Quorum: true}, "ok 2:c*1 2:a*1 2:b*1 2:d"},
		"quorum without a limit goes to back": {&config{Quorum: true, DeliveryLimit: new(int64(-1))}, "ok 2:d 2:c*1 2:a*1 2:b*1"},
	} {
		t.Run(name, func(t *testing.T) {
			_, n := start(t, c.config)
			n.publish("a b c d")
			n.consume(Consume{Consumer: 1, Prefetch: 3})
			n.Cancel(1)
			n.want("ok 1:a 1:b 1:c ok")
			n.settle(1, Requeue, 3, 1, 2)
			n.consume(Consume{Consumer: 2})
			n.want(c.want)
		})
	}
}

func TestUnsentIsNoRedelivery(t *testing.T) {
	_, n := start(t, &config{Quorum: true, DeliveryLimit: new(int64(0)), Retry: shardpb.Retry_RETRY_ALL, RetryMinMs: 5})
	n.publish("a b c")
	n.consume(Consume{Consumer: 1, Prefetch: 2})
	n.Cancel(1)
	n.settle(1, Unsent, 2, 1)
	n.consume(Consume{Consumer: 2})
	n.want("ok 1:a 1:b ok ok 2:a 2:b 2:c")
}

func TestDeliveryLimitCountsEveryReturn(t *testing.T) {
	r, n := start(t, &config{Quorum: true, DeliveryLimit: new(int64(2)), DeadLetter: true})
	n.publish("a")
	n.consume(Consume{Consumer: 1})
	n.settle(1, Requeue, 1)
	n.Release(1)
	n.consume(Consume{Consumer: 2})
	n.want("ok 1:a 1:a*1 ok ok 2:a*2")
	n.settle(2, RequeueFailed, 1)
	n.want("")
	r.wantDead("a/delivery_limit")
}

func TestStrictPriorities(t *testing.T) {
	for _, quorum := range []bool{false, true} {
		r, n := start(t, &config{MaxPriority: 200, Quorum: quorum})
		n.publish("none")
		n.put(Publish{Priority: 200}, "top")
		n.put(Publish{Priority: 7}, "x y")
		n.put(Publish{Priority: 255}, "above")
		n.Get(1, 1, false)
		n.Get(1, 1, false)
		n.Get(1, 1, false)
		n.settle(1, Requeue, 3, 1)
		n.want("got(1:top,4) got(1:above,3) got(1:x,2)")
		r.wantReady(1, "top x y none")
	}
}

func TestClassicQueueIgnoresPrioritiesUnlessAsked(t *testing.T) {
	r, n := start(t, &config{})
	n.publish("a")
	n.put(Publish{Priority: 9}, "b")
	n.flush()
	r.wantReady(1, "a b")
}

// Capitals have the high priority. The orders are those of RabbitMQ 4.2.
func TestQuorumQueueServesTwoHighForOneNormal(t *testing.T) {
	for published, served := range map[string]string{
		"a b c A B C D E":     "A B a C D b E c",
		"A B C D E a b c":     "A B C D E a b c",
		"A a B b C c D E F G": "A B a C D b E F c G",
	} {
		r, n := start(t, &config{Quorum: true})
		for body := range strings.FieldsSeq(published) {
			n.put(Publish{Priority: uint8(4 + bit(body < "a"))}, body)
		}
		n.flush()
		r.wantReady(1, served)
		n.consume(Consume{Consumer: 1})
		n.want("ok 1:" + strings.ReplaceAll(served, " ", " 1:"))
	}
}

func TestBrowsePagesWithoutConsuming(t *testing.T) {
	r, n := start(t, &config{Quorum: true})
	n.publish("a b c d")
	n.Get(1, 1, false)
	n.Release(1)
	n.flush()
	page := r.m.Browse(1, 1, 2)
	equal(t, "page", []string{r.read(page[0].Ref, nil), r.read(page[1].Ref, nil)}, []string{"b", "c"})
	equal(t, "length", len(page), 2)
	equal(t, "count", r.m.Browse(1, 0, 1)[0].DeliveryCount, 1)
	r.wantReady(1, "a b c d")
}
