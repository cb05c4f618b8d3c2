package extensions

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
	"github.com/warrenmq/warren/e2e/scene"
)

func TestFullTargetHoldsDeadLettersBack(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		exchange, bodies := s.Exchange("fanout", nil), scene.Numbers(5)
		full, roomy := s.QueueElsewhere(amqp.Table{"x-max-length": 2, "x-overflow": "reject-publish"}), s.Bound(exchange, "")
		s.Consumer.Bind(full, exchange, "")
		s.Publisher.Put(s.Queue(amqp.Table{"x-dead-letter-exchange": exchange, "x-max-length": 0}), bodies...)

		s.Consumer.Drain(roomy, bodies...)
		s.Consumer.WaitMessages(full, 2)
		s.Consumer.Drain(full, bodies...)
	})
}

func TestNoDefaultDeliveryLimitWithoutDeadLettering(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		queue := s.Queue(nil)
		s.Publisher.Put(queue, "a")
		deliveries := s.Consumer.Subscribe(queue, nil)
		for range 30 {
			harness.Check(t, harness.Expect(t, deliveries, "a")[0].Reject(true))
		}
	})
}

func TestDeduplication(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		queue, plain := s.Queue(amqp.Table{"x-message-deduplication": true}), s.Queue(nil)
		for _, to := range []string{queue, plain} {
			s.Publisher.Send("", to, scene.Keyed("first", "a"))
			s.Declarer.Send("", to, scene.Keyed("duplicate", "a"))
			s.Publisher.Send("", to, scene.Keyed("other", "b"))
			s.Publisher.Put(to, "keyless", "keyless")
		}
		s.Consumer.Drain(plain, "first", "duplicate", "other", "keyless", "keyless")

		held := s.Consumer.Take(queue)
		s.Publisher.Send("", queue, scene.Keyed("duplicate of an unacked one", "a"))
		harness.Check(t, held.Ack(false))
		s.Consumer.Drain(queue, "other", "keyless", "keyless")
		s.Publisher.Send("", queue, scene.Keyed("the key is free again", "a"))
		s.Consumer.Drain(queue, "the key is free again")
	})
}

func TestPrioritiesAreStrictUpTo255(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		queue := s.Queue(amqp.Table{"x-max-priority": 255})
		var last *amqp.DeferredConfirmation
		for i := range 256 {
			const stride = 37 // Odd, so it visits every priority once.
			last = s.Publisher.Begin("", queue, scene.Ranked("", uint8(i*stride)))
		}
		harness.Equal(t, "confirmed", s.Publisher.Confirmed(last), true)
		deliveries := s.Consumer.Subscribe(queue, nil)
		for i := range 256 {
			harness.Equal(t, "priority", harness.Receive(t, deliveries).Priority, uint8(255-i))
		}
	})
}

func TestRoutingFollowsEachChangeOnEveryNode(t *testing.T) {
	scene.Both(t, func(_ *testing.T, s *scene.Scene) {
		exchange := s.Exchange("direct", nil)
		queue, keys := s.Bound(exchange), scene.Numbers(25)
		for _, key := range keys {
			s.Returned(exchange, key, harness.Text("before the bind"))
			s.Declarer.Bind(queue, exchange, key)
			s.Publisher.Send(exchange, key, harness.Text(key))
			s.Done(s.Consumer.QueueUnbind(queue, key, exchange, nil))
			s.Returned(exchange, key, harness.Text("after the unbind"))
		}
		s.Consumer.Drain(queue, keys...)
	})
}

func TestCloseDoesNotUndoAnAck(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		queue, bodies := s.Queue(nil), scene.Numbers(20)
		s.Publisher.Put(queue, bodies...)
		for _, body := range bodies {
			c := harness.Open(t, s.Consumer.Conn)
			delivery := c.Take(queue)
			harness.Equal(t, "body", string(delivery.Body), body)
			harness.Check(t, delivery.Ack(false))
			harness.Check(t, c.Close())
		}
		s.Declarer.Drain(queue)
	})
}

func TestRefusalsSayWhatIsAccepted(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		for _, bad := range []struct {
			name     string
			value    any
			accepted string
		}{
			{"x-queue-type", "stream", "quorum"},
			{"x-overflow", "drop-tail", "reject-publish-dlx"},
			{"x-max-priority", 256, "255"},
			{"x-queue-master-locator", "nearest", "min-masters"},
			{"x-delayed-retry-type", "sometimes", "failed"},
			{"x-delayed-retry-min", "1s", "milliseconds"},
			{"x-consumer-timeout", -1, "milliseconds"},
			{"x-message-deduplication", "yes", "boolean"},
		} {
			queue := s.QueueName()
			harness.Contains(t, s.RefusesQueue(amqp.PreconditionFailed, queue, amqp.Table{bad.name: bad.value}), bad.name, bad.accepted)
			harness.Equal(t, "a queue exists after a bad "+bad.name, s.Publisher.HasQueue(queue), false)
		}
	})
}

func TestRefusedTransactionKeepsItsInput(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		input, full := s.Queue(nil), s.QueueElsewhere(amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
		s.Publisher.Put(input, "job")
		s.Refuses(amqp.PreconditionFailed, func(c *harness.Client) error {
			harness.Check(t, c.Tx())
			harness.Check(t, c.Take(input).Ack(false))
			harness.Check(t, c.Publish("", full, false, false, harness.Text("result")))
			return c.TxCommit()
		})
		s.Consumer.Drain(input, "job")
	})
}

func TestDeadLetterStartsAfresh(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		queue, dead := s.DeadLettering(amqp.Table{"x-delivery-limit": 0})
		s.Publisher.Put(queue, "a")
		harness.Check(t, s.Consumer.Take(queue).Reject(true))
		letter := s.Consumer.Take(dead)
		harness.Equal(t, "redelivered", letter.Redelivered, false)
		harness.Equal(t, "x-delivery-count", letter.Headers["x-delivery-count"], nil)
	})
}

func TestConsumerCountAndGetBesideASingleActiveConsumer(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		queue := s.Queue(amqp.Table{"x-single-active-consumer": true})
		harness.Check(t, s.Consumer.Qos(1, 0, false))
		active := s.Consumer.Subscribe(queue, nil)
		s.Declarer.Subscribe(queue, nil)
		s.Publisher.Put(queue, "a", "b")
		harness.Expect(t, active, "a")
		s.Publisher.Drain(queue, "b")
		harness.Equal(t, "consumers", s.Publisher.Inspect(queue).Consumers, 2)
		harness.Check(t, s.Consumer.Cancel(queue, false))
		harness.Equal(t, "consumers after a cancel", s.Publisher.Inspect(queue).Consumers, 1)
	})
}
