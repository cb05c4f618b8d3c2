package extensions

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
	"github.com/warrenmq/warren/e2e/scene"
)

const delayedExchange = "x-delayed-message"

func TestDelayedMessagesArriveByDueTime(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		const delay = 300 * time.Millisecond
		exchange := s.Exchange(delayedExchange, amqp.Table{"x-delayed-type": "direct"})
		queue := s.Bound(exchange, "key")
		s.Publisher.Send(exchange, "key", scene.Delayed("next year", 365*24*time.Hour))
		s.Publisher.Send(exchange, "key", scene.Delayed("past 32 bits", (1<<32+1)*time.Millisecond))
		s.Publisher.Send(exchange, "key", harness.Text("at once"))
		s.Publisher.Send(exchange, "key", scene.Delayed("overdue", -time.Hour))
		s.Consumer.Drain(queue, "at once", "overdue")

		start := time.Now()
		s.Publisher.Send(exchange, "key", scene.Delayed("soon", delay))
		delivery := s.Consumer.Drain(queue, "soon")[0]
		scene.NotBefore(t, start, delay)
		harness.Equal(t, "origin", []string{delivery.Exchange, delivery.RoutingKey}, []string{exchange, "key"})
		scene.Died(t, delivery)
	})
}

func TestDelayedMessagesRouteByTheDelayedType(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		exchange := s.Exchange(delayedExchange, amqp.Table{"x-delayed-type": "topic"})
		all, errors := s.Bound(exchange, "#"), s.Bound(exchange, "*.error")
		for _, key := range []string{"disk.info", "disk.error"} {
			message := scene.Delayed(key, 10*time.Millisecond)
			message.Expiration = "3600000"
			s.Publisher.Send(exchange, key, message)
		}
		s.Consumer.Drain(all, "disk.info", "disk.error")
		harness.Equal(t, "expiration", s.Consumer.Drain(errors, "disk.error")[0].Expiration, "3600000")
	})
}

func TestDelayedExchangeNeedsAKnownType(t *testing.T) {
	scene.Only(t, scene.Classic, func(t *testing.T, s *scene.Scene) {
		for _, args := range []amqp.Table{nil, {"x-delayed-type": "slow"}, {"x-delayed-type": delayedExchange}} {
			name := s.ExchangeName()
			harness.Contains(t, s.Refuses(amqp.PreconditionFailed, func(c *harness.Client) error {
				return c.ExchangeDeclare(name, delayedExchange, true, false, false, false, args)
			}), "x-delayed-type")
			harness.Equal(t, "exchange exists", s.Publisher.HasExchange(name), false)
		}
	})
}

func TestExpiryBehindTheHead(t *testing.T) {
	scene.Both(t, func(_ *testing.T, s *scene.Scene) {
		queue, dead := s.DeadLettering(nil)
		s.Publisher.Put(queue, "head")
		s.Publisher.Send("", queue, scene.Expiring("long", time.Hour))
		s.Publisher.Send("", queue, scene.Expiring("short", 50*time.Millisecond))
		s.Consumer.Drain(dead, "short")
		s.Consumer.Drain(queue, "head", "long")
	})
}

func TestRetryBacksOff(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		const step = 100 * time.Millisecond
		queue := s.Queue(amqp.Table{"x-delayed-retry-type": "all", "x-delayed-retry-min": 100, "x-delayed-retry-max": 200})
		deliveries := s.Consumer.Subscribe(queue, nil)
		s.Publisher.Put(queue, "a")
		delivery := harness.Expect(t, deliveries, "a")[0]
		for _, wait := range []time.Duration{step, 2 * step, 2 * step} {
			start := time.Now()
			harness.Check(t, delivery.Reject(true))
			delivery = harness.Expect(t, deliveries, "a")[0]
			scene.NotBefore(t, start, wait)
			harness.Equal(t, "redelivered", delivery.Redelivered, true)
		}
	})
}

func TestRetryTypeSelectsWhatWaits(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		for retryType, prompt := range map[string][]string{
			"disabled": {"rejected", "nacked", "other"},
			"failed":   {"nacked", "other"},
			"returned": {"rejected", "other"},
			"all":      {"other"},
		} {
			queue := s.Queue(amqp.Table{"x-delayed-retry-type": retryType, "x-delayed-retry-min": time.Hour.Milliseconds()})
			s.Publisher.Put(queue, "rejected", "nacked")
			rejected, nacked := s.Consumer.Take(queue), s.Consumer.Take(queue)
			harness.Check(t, rejected.Reject(true))
			harness.Check(t, nacked.Nack(false, true))
			s.Consumer.Put(queue, "other")
			s.Consumer.Drain(queue, prompt...)
		}
	})
}

func TestConsumerTimeout(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		const timeout = 200 * time.Millisecond
		args := amqp.Table{"x-consumer-timeout": timeout.Milliseconds()}
		queue := s.Queue(args)
		s.Publisher.Put(queue, "a")
		start := time.Now()
		harness.Contains(t, s.Refuses(amqp.PreconditionFailed, func(c *harness.Client) error {
			harness.Expect(t, c.Subscribe(queue, nil), "a")
			return nil
		}), "timed out")
		scene.NotBefore(t, start, timeout)
		harness.Equal(t, "redelivered", s.Declarer.Take(queue).Redelivered, true)
	})
}
