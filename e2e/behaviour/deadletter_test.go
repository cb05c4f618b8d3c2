package behaviour

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
	"github.com/warrenmq/warren/e2e/scene"
)

func TestDeadLetterHeaders(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		origin, graveyard := s.Exchange("direct", nil), s.Exchange("direct", nil)
		queue, dead := s.Queue(amqp.Table{"x-dead-letter-exchange": graveyard}), s.Bound(graveyard, "copy")
		s.Done(s.Declarer.QueueBind(queue, "key", origin, false, nil))
		sent := everyProperty()
		sent.Headers["CC"] = []any{"copy"}
		s.Publisher.Send(origin, "key", sent)
		harness.Check(t, s.Consumer.Take(queue).Nack(false, false))

		letter := s.Consumer.Drain(dead, "body")[0]
		death := scene.DiedOnce(t, letter, queue, "rejected")
		harness.Equal(t, "route", []string{letter.Exchange, letter.RoutingKey}, []string{graveyard, "key"})
		harness.Equal(t, "exchange", death["exchange"], any(origin))
		harness.Equal(t, "routing-keys", death["routing-keys"], any([]any{"key", "copy"}))
		died, _ := death["time"].(time.Time)
		harness.Equal(t, "time is recent", time.Since(died).Abs() < time.Hour, true)
		for _, which := range []string{"x-first-death-", "x-last-death-"} {
			sent.Headers[which+"queue"], sent.Headers[which+"reason"], sent.Headers[which+"exchange"] = queue, "rejected", origin
		}
		delete(letter.Headers, "x-death")
		delete(letter.Headers, "x-delivery-count") // RabbitMQ carries it from one quorum queue to the next.
		sent.Expiration = ""
		harness.Equal(t, "message", published(letter), sent)
	})
}

func TestRetryLoopCountsDeaths(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		work := s.QueueName()
		wait := s.Queue(scene.DeadLetterTo(work, amqp.Table{"x-message-ttl": 10}))
		s.Consumer.DeclareQueue(work, s.Args(scene.DeadLetterTo(wait, nil)))
		s.Level()
		s.Publisher.Put(work, "a")
		for range 3 {
			harness.Check(t, s.Consumer.Take(work).Reject(false))
		}
		letter := s.Consumer.Drain(work, "a")[0]
		scene.Died(t, letter, scene.Death{Queue: wait, Reason: "expired", Count: 3}, scene.Death{Queue: work, Reason: "rejected", Count: 3})
		harness.Equal(t, "first death", letter.Headers["x-first-death-queue"], any(work))
		harness.Equal(t, "last death", letter.Headers["x-last-death-queue"], any(wait))
	})
}

func TestCycleWithoutRejectionIsCut(t *testing.T) {
	scene.Both(t, func(_ *testing.T, s *scene.Scene) {
		exchange := s.Exchange("fanout", nil)
		queue, observer := s.Queue(amqp.Table{"x-dead-letter-exchange": exchange, "x-max-length": 1}), s.Bound(exchange, "")
		s.Done(s.Declarer.QueueBind(queue, "", exchange, false, nil))
		s.Publisher.Put(queue, "a", "b")
		s.Consumer.Drain(observer, "a")
		s.Consumer.Drain(queue, "b")
	})
}

func TestMissingDeadLetterExchangeDrops(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		queue := s.Queue(amqp.Table{"x-dead-letter-exchange": harness.Name(t)})
		s.Publisher.Put(queue, "dropped", "next")
		harness.Check(t, s.Consumer.Take(queue).Reject(false))
		s.Consumer.Drain(queue, "next")
	})
}

func TestDeadLetterStrategies(t *testing.T) {
	scene.BothOnWarren(t, scene.Quorum, func(t *testing.T, s *scene.Scene) {
		for _, strategy := range []string{"at-most-once", "at-least-once"} {
			queue, dead := s.DeadLettering(amqp.Table{"x-dead-letter-strategy": strategy, "x-overflow": "reject-publish"})
			s.Publisher.Put(queue, strategy)
			harness.Check(t, s.Consumer.Take(queue).Reject(false))
			s.Consumer.Drain(dead, strategy)
		}
	})
}

// exhaust requeues one message until the queue gives up on it, which must be after the given deliveries.
func exhaust(t *testing.T, s *scene.Scene, args amqp.Table, deliveries int) {
	t.Helper()
	queue, dead := s.DeadLettering(args)
	s.Publisher.Put(queue, "poison")
	for range deliveries {
		harness.Check(t, s.Consumer.Take(queue).Reject(true))
	}
	scene.DiedOnce(t, s.Consumer.Drain(dead, "poison")[0], queue, "delivery_limit")
	s.Consumer.Drain(queue)
}

func TestDeliveryLimit(t *testing.T) {
	scene.BothOnWarren(t, scene.Quorum, func(t *testing.T, s *scene.Scene) { exhaust(t, s, amqp.Table{"x-delivery-limit": 2}, 3) })
}

func TestDefaultDeliveryLimit(t *testing.T) {
	scene.Only(t, scene.Quorum, func(t *testing.T, s *scene.Scene) { exhaust(t, s, nil, 21) })
}
