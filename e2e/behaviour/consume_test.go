package behaviour

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
	"github.com/warrenmq/warren/e2e/scene"
)

func TestRoundRobin(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		queue := s.Queue(nil)
		first, second := s.Consumer.Subscribe(queue, nil), s.Declarer.Subscribe(queue, nil)
		s.Publisher.Put(queue, scene.Numbers(6)...)
		harness.Expect(t, first, "0", "2", "4")
		harness.Expect(t, second, "1", "3", "5")
	})
}

func TestPrefetch(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		queue := s.Queue(nil)
		s.Publisher.Put(queue, scene.Numbers(7)...)
		harness.Check(t, s.Consumer.Qos(2, 0, false))
		deliveries := s.Consumer.Subscribe(queue, nil)
		held := harness.Expect(t, deliveries, "0", "1")
		harness.Check(t, s.Consumer.Qos(10, 0, false)) // Only for later consumers.
		harness.Equal(t, "a get ignores prefetch", string(s.Consumer.Take(queue).Body), "2")

		harness.Check(t, held[1].Ack(true))
		harness.Expect(t, deliveries, "3", "4")
		s.Declarer.Drain(queue, "5", "6")
	})
}

func TestNoAckConsumer(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		queue, c := s.Queue(nil), s.Another()
		s.Publisher.Put(queue, "a", "b", "c")
		harness.Check(t, c.Qos(1, 0, false))
		deliveries, err := c.Consume(queue, "", true, false, false, false, nil)
		harness.Check(t, err)
		harness.Equal(t, "last tag", harness.Expect(t, deliveries, "a", "b", "c")[2].DeliveryTag, 3)
		c.Inspect(queue)
		harness.Check(t, c.Close())
		s.Consumer.WaitConsumers(queue, 0)
		s.Consumer.Drain(queue)
	})
}

func TestGlobalPrefetch(t *testing.T) {
	scene.BothOnWarren(t, scene.Classic, func(t *testing.T, s *scene.Scene) {
		first, second := s.Queue(nil), s.QueueElsewhere(nil)
		harness.Check(t, s.Consumer.Qos(2, 0, true))
		fromFirst, fromSecond := s.Consumer.Subscribe(first, nil), s.Consumer.Subscribe(second, nil)
		s.Publisher.Put(first, "a", "b")
		held := harness.Expect(t, fromFirst, "a", "b")
		s.Publisher.Put(second, "c", "d", "e")
		s.Consumer.Inspect(second)
		harness.Equal(t, "deliveries over the limit", pending(fromSecond), false)

		harness.Check(t, held[0].Ack(false))
		harness.Expect(t, fromSecond, "c")
		s.Consumer.Inspect(second)
		harness.Equal(t, "deliveries over the limit", pending(fromSecond), false)
		harness.Check(t, s.Consumer.Qos(4, 0, true))
		harness.Expect(t, fromSecond, "d", "e")
	})
}

func TestPerConsumerPrefetchLiftsTheGlobalOne(t *testing.T) {
	scene.BothOnWarren(t, scene.Classic, func(t *testing.T, s *scene.Scene) {
		queue := s.Queue(nil)
		s.Publisher.Put(queue, "a", "b", "c")
		harness.Check(t, s.Consumer.Qos(1, 0, true))
		deliveries := s.Consumer.Subscribe(queue, nil)
		harness.Expect(t, deliveries, "a")
		harness.Check(t, s.Consumer.Qos(0, 0, false))
		harness.Expect(t, deliveries, "b", "c")
	})
}

func pending(deliveries <-chan amqp.Delivery) bool {
	select {
	case <-deliveries:
		return true
	default:
		return false
	}
}

func TestGet(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		queue := s.Queue(nil)
		s.Publisher.Put(queue, "a", "b", "c")
		got, _, err := s.Consumer.Get(queue, true)
		harness.Check(t, err)
		harness.Equal(t, "body", string(got.Body), "a")
		harness.Equal(t, "remaining", got.MessageCount, 2)
		harness.Equal(t, "the next tag", s.Consumer.Take(queue).DeliveryTag, 2)
		harness.Check(t, s.Consumer.Close())
		s.Declarer.WaitMessages(queue, 2)
		s.Declarer.Drain(queue, "b", "c")
	})
}

func TestRedeliveryWhenAConsumerGoes(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		queue := s.Queue(nil)
		s.Publisher.Put(queue, "acked", "a", "b")
		held := harness.Expect(t, s.Consumer.Subscribe(queue, nil), "acked", "a", "b")
		harness.Equal(t, "redelivered at first", held[1].Redelivered, false)
		harness.Check(t, held[0].Ack(false))
		s.Consumer.Inspect(queue)
		heir := s.Declarer.Subscribe(queue, nil)
		harness.Check(t, s.Consumer.Conn.Close())
		for _, delivery := range harness.Expect(t, heir, "a", "b") {
			harness.Equal(t, "redelivered", delivery.Redelivered, true)
		}
	})
}

func TestNackAndReject(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		queue := s.Queue(nil)
		s.Publisher.Put(queue, "a", "b", "dropped", "acked")
		deliveries := s.Consumer.Subscribe(queue, nil)
		held := harness.Expect(t, deliveries, "a", "b", "dropped", "acked")
		harness.Check(t, held[2].Reject(false))
		harness.Check(t, held[1].Nack(true, true))
		harness.Equal(t, "redelivered", harness.Expect(t, deliveries, "a", "b")[0].Redelivered, true)
		harness.Check(t, s.Consumer.Ack(0, true))
		s.Consumer.Inspect(queue)
		harness.Check(t, s.Consumer.Close())
		s.Declarer.WaitConsumers(queue, 0)
		s.Declarer.Drain(queue)
	})
}

func TestRequeueOrder(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		queue, _ := s.DeadLettering(nil)
		s.Publisher.Put(queue, "a", "b", "c")
		a, b := s.Consumer.Take(queue), s.Consumer.Take(queue)
		harness.Check(t, b.Reject(true))
		s.Consumer.WaitMessages(queue, 2)
		harness.Check(t, a.Reject(true))
		s.Consumer.WaitMessages(queue, 3)
		s.Declarer.Drain(queue, map[string][]string{scene.Classic: {"a", "b", "c"}, scene.Quorum: {"b", "a", "c"}}[s.Type]...)
	})
}

func TestUnknownDeliveryTags(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		queue := s.Queue(nil)
		s.Publisher.Put(queue, "a")
		s.Refuses(amqp.PreconditionFailed, func(c *harness.Client) error { return c.Ack(1, true) })
		s.Refuses(amqp.PreconditionFailed, func(c *harness.Client) error { return c.Reject(1, true) })
		reason := s.Refuses(amqp.PreconditionFailed, func(c *harness.Client) error {
			delivery := c.Take(queue)
			harness.Check(t, delivery.Ack(false))
			return delivery.Ack(false)
		})
		harness.Contains(t, reason, "unknown delivery tag 1")
	})
}

func TestCancelKeepsDeliveries(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		queue := s.Queue(nil)
		s.Publisher.Put(queue, "acked", "requeued")
		held := harness.Expect(t, s.Consumer.Subscribe(queue, nil), "acked", "requeued")
		harness.Check(t, s.Consumer.Cancel(queue, false))
		s.Publisher.Put(queue, "later")
		s.Declarer.Drain(queue, "later")
		harness.Check(t, held[0].Ack(false))
		harness.Check(t, held[1].Reject(true))
		s.Declarer.Drain(queue, "requeued")
		s.Declarer.WaitConsumers(queue, 0)
	})
}

func TestRecover(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		queue := s.Queue(nil)
		s.Publisher.Put(queue, "a", "b")
		deliveries := s.Consumer.Subscribe(queue, nil)
		old := harness.Expect(t, deliveries, "a", "b")
		harness.Check(t, s.Consumer.Recover(true)) //nolint:staticcheck // Deprecated by the client, but still part of AMQP.
		again := harness.Expect(t, deliveries, "a", "b")[0]
		harness.Equal(t, "tag", again.DeliveryTag, 3)
		harness.Equal(t, "redelivered", again.Redelivered, true)
		harness.Check(t, old[0].Ack(false))
		harness.Refused(t, s.Consumer.Closed(), amqp.PreconditionFailed)
	})
}

func TestCancelNotification(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		queue := s.Queue(nil)
		s.Publisher.Put(queue, "a")
		held := harness.Expect(t, s.Consumer.Subscribe(queue, nil), "a")[0]
		s.Done(scene.Err(s.Declarer.QueueDelete(queue, false, false, false)))
		harness.Equal(t, "cancelled tag", harness.Receive(t, s.Consumer.Cancels), queue)
		harness.Check(t, held.Ack(false))
		harness.Check(t, s.Consumer.Qos(1, 0, false))
	})
}

func TestConsumerTagReuse(t *testing.T) {
	scene.Both(t, func(_ *testing.T, s *scene.Scene) {
		queue := s.Queue(nil)
		s.Refuses(amqp.NotAllowed, func(c *harness.Client) error {
			c.Subscribe(queue, nil)
			return scene.Err(c.Consume(queue, queue, false, false, false, false, nil))
		})
	})
}

func TestExclusiveConsumer(t *testing.T) {
	scene.BothOnWarren(t, scene.Classic, func(t *testing.T, s *scene.Scene) {
		queue := s.Queue(nil)
		consume := func(exclusive bool) func(*harness.Client) error {
			return func(c *harness.Client) error {
				return scene.Err(c.Consume(queue, "tag", false, exclusive, false, false, nil))
			}
		}
		harness.Check(t, consume(true)(s.Declarer))
		harness.Contains(t, s.Refuses(amqp.AccessRefused, consume(false)), "exclusive")
		harness.Check(t, s.Declarer.Cancel("tag", false))
		harness.Check(t, consume(false)(s.Consumer))
		harness.Contains(t, s.Refuses(amqp.AccessRefused, consume(true)), "exclusive")
	})
}

func TestConsumerPriority(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		queue := s.Queue(nil)
		low := s.Declarer.Subscribe(queue, amqp.Table{"x-priority": -1})
		harness.Check(t, s.Consumer.Qos(2, 0, false))
		high := s.Consumer.Subscribe(queue, amqp.Table{"x-priority": 5})
		s.Publisher.Put(queue, "a", "b", "c")
		harness.Expect(t, high, "a", "b")
		harness.Expect(t, low, "c")
	})
}

func TestSingleActiveConsumer(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		queue, quitter := s.Queue(amqp.Table{"x-single-active-consumer": true}), s.Another()
		harness.Check(t, s.Consumer.Qos(1, 0, false))
		active := s.Consumer.Subscribe(queue, nil)
		quitter.Subscribe(queue, nil)
		next, last := s.Declarer.Subscribe(queue, nil), s.Publisher.Subscribe(queue, nil)
		s.Publisher.Put(queue, "a", "b", "c")
		harness.Check(t, harness.Expect(t, active, "a")[0].Ack(false))
		harness.Expect(t, active, "b")

		harness.Check(t, quitter.Close())
		harness.Check(t, s.Consumer.Close())
		harness.Expect(t, next, "b", "c")
		harness.Check(t, s.Declarer.Close())
		harness.Expect(t, last, "b", "c")
	})
}

func TestTheStandbyOfHighestPriorityIsNext(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		queue := s.Queue(amqp.Table{"x-single-active-consumer": true})
		s.Consumer.Subscribe(queue, amqp.Table{"x-priority": 5})
		s.Another().Subscribe(queue, amqp.Table{"x-priority": 1})
		next := s.Declarer.Subscribe(queue, amqp.Table{"x-priority": 3})
		harness.Check(t, s.Consumer.Close())
		s.Publisher.Put(queue, "a")
		harness.Expect(t, next, "a")
	})
}

func TestExclusiveSingleActiveConsumerMayHaveAStandby(t *testing.T) {
	scene.BothOnWarren(t, scene.Quorum, func(t *testing.T, s *scene.Scene) {
		queue := s.Queue(amqp.Table{"x-single-active-consumer": true})
		harness.Check(t, scene.Err(s.Consumer.Consume(queue, "active", false, true, false, false, nil)))
		standby, err := s.Declarer.Consume(queue, "standby", false, true, false, false, nil)
		harness.Check(t, err)
		s.Publisher.Put(queue, "a")
		harness.Check(t, s.Consumer.Close())
		harness.Expect(t, standby, "a")
	})
}

func TestDeliveryCount(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		queue := s.Queue(nil)
		s.Publisher.Put(queue, "a")
		counts := map[string][]any{scene.Classic: {nil, nil, nil}, scene.Quorum: {nil, int64(1), int64(2)}}[s.Type]
		first := s.Consumer.Take(queue)
		harness.Check(t, first.Reject(true))
		second := s.Consumer.Take(queue)
		harness.Check(t, s.Consumer.Close())
		for i, delivery := range []amqp.Delivery{first, second, s.Declarer.Take(queue)} {
			harness.Equal(t, "x-delivery-count", delivery.Headers["x-delivery-count"], counts[i])
		}
	})
}

func TestHigherPriorityTakesOverFromTheSingleActiveConsumer(t *testing.T) {
	scene.Only(t, scene.Quorum, func(t *testing.T, s *scene.Scene) {
		queue := s.Queue(amqp.Table{"x-single-active-consumer": true})
		s.Publisher.Put(queue, "a")
		held := harness.Expect(t, s.Consumer.Subscribe(queue, nil), "a")[0]
		higher := s.Declarer.Subscribe(queue, amqp.Table{"x-priority": 1})
		s.Publisher.Put(queue, "b")
		harness.Equal(t, "waiting for the ack", s.Publisher.Inspect(queue).Messages, 1)
		harness.Check(t, held.Ack(false))
		harness.Expect(t, higher, "b")
	})
}

func TestWithoutADeliveryLimitRequeueGoesToTheBack(t *testing.T) {
	scene.Only(t, scene.Quorum, func(t *testing.T, s *scene.Scene) {
		queue := s.Queue(amqp.Table{"x-delivery-limit": -1})
		s.Publisher.Put(queue, "a", "b")
		harness.Check(t, s.Consumer.Take(queue).Reject(true))
		s.Consumer.WaitMessages(queue, 2)
		s.Consumer.Drain(queue, "b", "a")
	})
}
