package behaviour

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
	"github.com/warrenmq/warren/e2e/scene"
)

func TestQueueRedeclare(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		args := amqp.Table{"x-max-length": int32(10)}
		queue := s.Queue(args)
		s.Consumer.DeclareQueue(queue, s.Args(amqp.Table{"x-max-length": int64(10)}))
		s.Consumer.DeclareQueue(queue, s.Args(amqp.Table{"x-max-length": int16(10), "x-unknown": "ignored"}))

		reason := s.RefusesQueue(amqp.PreconditionFailed, queue, amqp.Table{"x-max-length": 11})
		harness.Contains(t, reason, "PRECONDITION_FAILED - ", "x-max-length")
		s.RefusesQueue(amqp.PreconditionFailed, queue, nil)
		s.RefusesQueue(amqp.PreconditionFailed, queue, amqp.Table{"x-max-length": 10, "x-message-ttl": 1000})
		s.Refuses(amqp.PreconditionFailed, func(c *harness.Client) error {
			return scene.Err(c.QueueDeclare(queue, false, false, false, false, s.Args(args)))
		})
		s.Refuses(amqp.PreconditionFailed, func(c *harness.Client) error {
			return scene.Err(c.QueueDeclare(queue, true, true, false, false, s.Args(args)))
		})
		s.Refuses(amqp.ResourceLocked, func(c *harness.Client) error {
			return scene.Err(c.QueueDeclare(queue, true, false, true, false, s.Args(args)))
		})
	})
}

func TestOmittedQueueTypeMeansClassic(t *testing.T) {
	scene.Only(t, scene.Classic, func(t *testing.T, s *scene.Scene) {
		classic, quorum := s.Queue(nil), s.Queue(amqp.Table{"x-queue-type": scene.Quorum})
		s.Consumer.DeclareQueue(classic, nil)
		s.RefusesQueue(amqp.PreconditionFailed, classic, amqp.Table{"x-queue-type": scene.Quorum})
		s.Refuses(amqp.PreconditionFailed, func(c *harness.Client) error {
			return scene.Err(c.QueueDeclare(quorum, true, false, false, false, nil))
		})
	})
}

func TestDeclareReportsCounts(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		queue := s.Queue(nil)
		s.Publisher.Put(queue, "held", "ready", "ready")
		harness.Check(t, s.Consumer.Qos(1, 0, false))
		harness.Expect(t, s.Consumer.Subscribe(queue, nil), "held")
		s.Declarer.WaitMessages(queue, 2)
		counts, err := s.Publisher.QueueDeclare(queue, true, false, false, false, s.Args(nil))
		harness.Check(t, err)
		harness.Equal(t, "declare-ok", counts, amqp.Queue{Name: queue, Messages: 2, Consumers: 1})
	})
}

func TestInvalidQueueArguments(t *testing.T) {
	scene.BothOnWarren(t, scene.Classic, func(t *testing.T, s *scene.Scene) {
		for _, bad := range []struct {
			name  string
			value any
		}{
			{"x-expires", 0},
			{"x-message-ttl", -1},
			{"x-message-ttl", "1000"},
			{"x-max-length", -1},
			{"x-max-length", 1.5},
			{"x-max-length-bytes", -1},
			{"x-max-priority", 256},
			{"x-overflow", "drop-tail"},
			{"x-queue-mode", "idle"},
			{"x-queue-version", 3},
			{"x-queue-leader-locator", "nearest"},
			{"x-dead-letter-exchange", 1},
			{"x-dead-letter-routing-key", "without-an-exchange"},
			{"x-dead-letter-strategy", "sometimes"},
			{"x-single-active-consumer", "yes"},
			{"x-delivery-limit", "5"},
			{"x-quorum-initial-group-size", 0},
		} {
			queue := s.QueueName()
			harness.Contains(t, s.RefusesQueue(amqp.PreconditionFailed, queue, amqp.Table{bad.name: bad.value}), bad.name)
			harness.Equal(t, "a queue exists after a bad "+bad.name, s.Consumer.HasQueue(queue), false)
		}
	})
}

func TestStorageAndPlacementArguments(t *testing.T) {
	for name, c := range map[string]struct {
		rabbitType string
		args       amqp.Table
	}{
		"lazy":           {scene.Classic, amqp.Table{"x-queue-mode": "lazy"}},
		"default mode":   {scene.Classic, amqp.Table{"x-queue-mode": "default"}},
		"version":        {scene.Classic, amqp.Table{"x-queue-version": 2}},
		"master locator": {scene.Classic, amqp.Table{"x-queue-master-locator": "min-masters"}},
		"least leaders":  {scene.Quorum, amqp.Table{"x-queue-leader-locator": "least-leaders"}},
		"leader locator": {scene.Quorum, amqp.Table{"x-queue-leader-locator": "balanced"}},
		"group size":     {scene.Quorum, amqp.Table{"x-quorum-initial-group-size": 5}},
		"unknown":        {scene.Quorum, amqp.Table{"x-max-lenght": 1}}, //nolint:misspell // A user's slip.
		"64-bit":         {scene.Quorum, amqp.Table{"x-message-ttl": int64(1)<<32 + 1, "x-expires": int64(1)<<32 + 1}},
	} {
		t.Run(name, func(t *testing.T) {
			scene.BothOnWarren(t, c.rabbitType, func(_ *testing.T, s *scene.Scene) {
				queue := s.Queue(c.args)
				s.Publisher.Put(queue, "a", "b")
				s.Consumer.Drain(queue, "a", "b")
			})
		})
	}
}

func TestExchangeRedeclare(t *testing.T) {
	scene.Only(t, scene.Classic, func(t *testing.T, s *scene.Scene) {
		exchange := s.Exchange("topic", nil)
		s.Consumer.DeclareExchange(exchange, "topic", nil)
		s.Consumer.DeclareExchange("amq.direct", "direct", nil)
		harness.Check(t, s.Consumer.ExchangeDeclarePassive(exchange, "fanout", false, true, true, false, nil))
		for _, other := range []struct {
			kind                          string
			durable, autoDelete, internal bool
			args                          amqp.Table
		}{
			{kind: "direct", durable: true},
			{kind: "topic"},
			{kind: "topic", durable: true, autoDelete: true},
			{kind: "topic", durable: true, internal: true},
			{kind: "topic", durable: true, args: amqp.Table{"alternate-exchange": "amq.fanout"}},
		} {
			s.Refuses(amqp.PreconditionFailed, func(c *harness.Client) error {
				return c.ExchangeDeclare(exchange, other.kind, other.durable, other.autoDelete, other.internal, false, other.args)
			})
		}
		s.Refuses(amqp.PreconditionFailed, func(c *harness.Client) error {
			return c.ExchangeDeclare(s.ExchangeName(), "x-no-such-type", true, false, false, false, nil)
		})
	})
}

func TestReservedNames(t *testing.T) {
	scene.Only(t, scene.Classic, func(_ *testing.T, s *scene.Scene) {
		queue := s.Queue(nil)
		s.RefusesQueue(amqp.AccessRefused, "amq.mine", nil)
		for _, attempt := range []func(*harness.Client) error{
			func(c *harness.Client) error {
				return c.ExchangeDeclare("amq.mine", "direct", true, false, false, false, nil)
			},
			func(c *harness.Client) error { return c.ExchangeDeclare("", "direct", true, false, false, false, nil) },
			func(c *harness.Client) error { return c.ExchangeDelete("amq.direct", false, false) },
			func(c *harness.Client) error { return c.ExchangeDelete("amq.absent", false, false) },
			func(c *harness.Client) error { return c.ExchangeDelete("", false, false) },
			func(c *harness.Client) error { return c.QueueBind(queue, "key", "", false, nil) },
			func(c *harness.Client) error { return c.QueueUnbind(queue, queue, "", nil) },
			func(c *harness.Client) error { return c.ExchangeBind("", "key", "amq.direct", false, nil) },
		} {
			s.Refuses(amqp.AccessRefused, attempt)
		}
	})
}

func TestMissingResources(t *testing.T) {
	scene.Only(t, scene.Classic, func(t *testing.T, s *scene.Scene) {
		queue, missing := s.Queue(nil), harness.Name(t)
		harness.Check(t, scene.Err(s.Declarer.QueueDelete(missing, false, false, false)))
		harness.Check(t, s.Declarer.ExchangeDelete(missing, false, false))
		harness.Check(t, s.Declarer.QueueUnbind(queue, "key", "amq.direct", nil))
		harness.Check(t, s.Declarer.QueueUnbind(missing, "key", missing, nil))
		harness.Check(t, s.Declarer.Cancel(missing, false))
		for _, attempt := range []func(*harness.Client) error{
			func(c *harness.Client) error { return c.QueueBind(missing, "key", "amq.direct", false, nil) },
			func(c *harness.Client) error { return c.QueueBind(queue, "key", missing, false, nil) },
			func(c *harness.Client) error { return c.ExchangeBind(missing, "key", "amq.direct", false, nil) },
			func(c *harness.Client) error { return c.Publish(missing, "key", false, false, harness.Text("lost")) },
			func(c *harness.Client) error { return scene.Err(c.QueuePurge(missing, false)) },
			func(c *harness.Client) error {
				return scene.Err(c.Consume(missing, "", false, false, false, false, nil))
			},
			func(c *harness.Client) error { _, _, err := c.Get(missing, false); return err },
		} {
			harness.Contains(t, s.Refuses(amqp.NotFound, attempt), "NOT_FOUND - ", missing)
		}
	})
}

func TestEmptyNameMeansTheLastQueue(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		exchange, queue := s.Exchange("direct", nil), s.Queue(nil)
		s.Done(s.Declarer.QueueBind("", "", exchange, false, nil))
		s.Publisher.Send(exchange, queue, harness.Text("a"))
		s.Declarer.Drain("", "a")
		s.Refuses(amqp.NotFound, func(c *harness.Client) error { return scene.Err(c.QueuePurge("", false)) })
	})
}

func TestLineBreaksAreStrippedFromQueueNames(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		name := s.QueueName()
		declared, err := s.Declarer.QueueDeclare(name+"\r\n", true, false, false, false, s.Args(nil))
		harness.Check(t, err)
		harness.Equal(t, "name", declared.Name, name)
	})
}

func TestNoWait(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		c, outer, inner, queue := s.Declarer, s.ExchangeName(), s.ExchangeName(), s.QueueName()
		// A reply to a no-wait method would be taken for this one's, and fail it.
		barrier := func() { s.Done(c.Qos(0, 0, false)) }
		harness.Check(t, c.ExchangeDeclare(outer, "fanout", true, false, false, true, nil))
		harness.Check(t, c.ExchangeDeclare(inner, "fanout", true, false, false, true, nil))
		harness.Check(t, c.ExchangeBind(inner, "", outer, true, nil))
		harness.Check(t, scene.Err(c.QueueDeclare(queue, true, false, false, true, s.Args(nil))))
		harness.Check(t, c.QueueBind(queue, "", inner, true, nil))
		barrier()
		s.Publisher.Send(outer, "", harness.Text("purged"))
		harness.Check(t, scene.Err(c.QueuePurge(queue, true)))
		deliveries, err := c.Consume(queue, "tag", true, false, false, true, nil)
		harness.Check(t, err)
		barrier()
		s.Publisher.Send(outer, "", harness.Text("delivered"))
		harness.Expect(t, deliveries, "delivered")

		harness.Check(t, c.Cancel("tag", true))
		harness.Check(t, c.ExchangeUnbind(inner, "", outer, true, nil))
		barrier()
		s.Consumer.WaitConsumers(queue, 0)
		s.Returned(outer, "", harness.Text("unbound"))

		harness.Check(t, scene.Err(c.QueueDelete(queue, false, false, true)))
		harness.Check(t, c.ExchangeDelete(outer, false, true))
		barrier()
		harness.Equal(t, "queue exists", s.Consumer.HasQueue(queue), false)
		harness.Equal(t, "exchange exists", s.Consumer.HasExchange(outer), false)
		s.Refuses(amqp.NotFound, func(c *harness.Client) error { return c.QueueBind(queue, "", inner, true, nil) })
	})
}

func TestServerNamedQueue(t *testing.T) {
	scene.BothOnWarren(t, scene.Classic, func(t *testing.T, s *scene.Scene) {
		names := map[string]bool{}
		for range 2 {
			queue, err := s.Consumer.QueueDeclare("", false, false, true, false, s.Args(nil))
			s.Done(err)
			harness.Equal(t, queue.Name+" is a generated name", strings.HasPrefix(queue.Name, "amq.gen-"), true)
			names[queue.Name] = true
			s.Publisher.Put(queue.Name, "a")
			s.Consumer.Drain(queue.Name, "a")
		}
		harness.Equal(t, "distinct names", len(names), 2)
	})
}
