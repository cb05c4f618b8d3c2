package behaviour

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
	"github.com/warrenmq/warren/e2e/scene"
)

func TestExclusiveQueue(t *testing.T) {
	scene.BothOnWarren(t, scene.Classic, func(t *testing.T, s *scene.Scene) {
		queue, owner := s.QueueName(), s.Another()
		s.Done(scene.Err(owner.QueueDeclare(queue, true, false, true, false, s.Args(nil))))
		for _, attempt := range []func(*harness.Client) error{
			func(c *harness.Client) error {
				return scene.Err(c.QueueDeclare(queue, true, false, true, false, s.Args(nil)))
			},
			func(c *harness.Client) error {
				return scene.Err(c.QueueDeclarePassive(queue, false, false, false, false, nil))
			},
			func(c *harness.Client) error { return scene.Err(c.Consume(queue, "", false, false, false, false, nil)) },
			func(c *harness.Client) error { return c.QueueBind(queue, "key", "amq.direct", false, nil) },
			func(c *harness.Client) error { return scene.Err(c.QueuePurge(queue, false)) },
			func(c *harness.Client) error { return scene.Err(c.QueueDelete(queue, false, false, false)) },
		} {
			s.Refuses(amqp.ResourceLocked, attempt)
		}
		harness.Check(t, owner.Close())
		s.Publisher.Put(queue, "from anyone")
		harness.Open(t, owner.Conn).Drain(queue, "from anyone")

		harness.Check(t, owner.Conn.Close())
		harness.WaitFor(t, "the queue to go", func() bool { return !s.Publisher.HasQueue(queue) })
	})
}

func TestAutoDeleteQueue(t *testing.T) {
	scene.BothOnWarren(t, scene.Classic, func(t *testing.T, s *scene.Scene) {
		queue, second := s.QueueName(), s.Another()
		s.Done(scene.Err(s.Declarer.QueueDeclare(queue, true, true, false, false, s.Args(nil))))
		s.Publisher.Put(queue, "a")
		getter := s.Another()
		getter.Drain(queue, "a")
		harness.Check(t, getter.Conn.Close())

		s.Consumer.Subscribe(queue, nil)
		second.Subscribe(queue, nil)
		harness.Check(t, s.Consumer.Cancel(queue, false))
		s.Publisher.WaitConsumers(queue, 1)
		harness.Check(t, second.Conn.Close())
		harness.WaitFor(t, "the queue to go", func() bool { return !s.Publisher.HasQueue(queue) })
	})
}

func TestAutoDeleteExchange(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		outer, inner := s.ExchangeName(), s.ExchangeName()
		s.Done(s.Declarer.ExchangeDeclare(outer, "direct", true, true, false, false, nil))
		s.Done(s.Declarer.ExchangeDeclare(inner, "direct", true, true, false, false, nil))
		s.Done(s.Declarer.ExchangeBind(inner, "a", outer, false, nil))
		queue := s.Bound(inner, "a", "b")

		s.Done(s.Declarer.QueueUnbind(queue, "a", inner, nil))
		harness.Equal(t, "exists with one binding left", s.Consumer.HasExchange(inner), true)
		s.Done(scene.Err(s.Declarer.QueueDelete(queue, false, false, false)))
		harness.Equal(t, "exists without bindings", s.Consumer.HasExchange(inner), false)
		harness.Equal(t, "its source exists", s.Consumer.HasExchange(outer), false)
	})
}

func TestUnusedQueueExpires(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		const expires = 300 * time.Millisecond
		start := time.Now()
		s.WaitGone(s.Queue(amqp.Table{"x-expires": expires.Milliseconds()}))
		scene.NotBefore(t, start, expires)
	})
}

func TestConsumerHoldsOffExpiry(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		args := amqp.Table{"x-expires": 1500}
		queue := s.QueueName()
		s.Consumer.DeclareQueue(queue, s.Args(args))
		deliveries := s.Consumer.Subscribe(queue, nil)
		s.WaitGone(s.Queue(args)) // A younger twin without a consumer is the clock.
		s.Publisher.Put(queue, "still here")
		harness.Check(t, harness.Expect(t, deliveries, "still here")[0].Ack(false))
		harness.Check(t, s.Consumer.Cancel(queue, false))
		s.WaitGone(queue)
	})
}

func TestDeleteQueue(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		exchange := s.Exchange("direct", nil)
		queue := s.Bound(exchange, "key")
		s.Publisher.Put(queue, "a", "b")
		s.Declarer.WaitMessages(queue, 2)
		deleted, err := s.Declarer.QueueDelete(queue, false, false, false)
		s.Done(err)
		harness.Equal(t, "deleted messages", deleted, 2)

		s.Declarer.DeclareQueue(queue, s.Args(nil))
		s.Level()
		s.Returned(exchange, "key", harness.Text("the binding went too"))
		s.Consumer.Drain(queue)
	})
}

func TestConditionalQueueDelete(t *testing.T) {
	scene.BothOnWarren(t, scene.Classic, func(t *testing.T, s *scene.Scene) {
		queue := s.Queue(nil)
		s.Publisher.Put(queue, "a")
		s.Refuses(amqp.PreconditionFailed, func(c *harness.Client) error {
			return scene.Err(c.QueueDelete(queue, false, true, false))
		})
		harness.Check(t, harness.Expect(t, s.Consumer.Subscribe(queue, nil), "a")[0].Ack(false))
		s.Refuses(amqp.PreconditionFailed, func(c *harness.Client) error {
			return scene.Err(c.QueueDelete(queue, true, false, false))
		})
		harness.Check(t, s.Consumer.Cancel(queue, false))
		s.Done(scene.Err(s.Declarer.QueueDelete(queue, true, true, false)))
		harness.Equal(t, "queue exists", s.Publisher.HasQueue(queue), false)
	})
}

func TestConditionalExchangeDelete(t *testing.T) {
	scene.Only(t, scene.Classic, func(t *testing.T, s *scene.Scene) {
		source, exchange := s.Exchange("direct", nil), s.Exchange("direct", nil)
		s.Done(s.Declarer.ExchangeBind(exchange, "key", source, false, nil))
		s.Refuses(amqp.PreconditionFailed, func(c *harness.Client) error { return c.ExchangeDelete(source, true, false) })
		s.Done(s.Declarer.ExchangeDelete(exchange, true, false))
		s.Done(s.Declarer.ExchangeDelete(source, true, false))
		harness.Equal(t, "exchange exists", s.Publisher.HasExchange(source), false)
	})
}

func TestPurgeSparesUnackedAndDeadLettersNothing(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		queue, dead := s.DeadLettering(nil)
		s.Publisher.Put(queue, "held", "purged", "purged")
		held := s.Consumer.Take(queue)
		purged, err := s.Declarer.QueuePurge(queue, false)
		harness.Check(t, err)
		harness.Equal(t, "purged messages", purged, 2)
		harness.Check(t, held.Reject(false))
		s.Consumer.Drain(dead, "held")
		s.Consumer.Drain(queue)
	})
}
