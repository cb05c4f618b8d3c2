package behaviour

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
	"github.com/warrenmq/warren/e2e/scene"
)

func TestTransactionalPublish(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		first, second := s.Queue(nil), s.QueueElsewhere(nil)
		publish := func(queue, body string) {
			harness.Check(t, s.Publisher.Publish("", queue, true, false, harness.Text(body)))
		}
		harness.Check(t, s.Publisher.Tx())
		publish(first, "rolled back")
		harness.Check(t, s.Publisher.TxRollback())
		publish(first, "a")
		publish(second, "b")
		publish(harness.Name(t), "unroutable")
		publish(first, "c")
		harness.Equal(t, "messages before the commit", s.Publisher.Inspect(first).Messages, 0)
		harness.Equal(t, "returns before the commit", len(s.Publisher.Returns), 0)

		harness.Check(t, s.Publisher.TxCommit())
		harness.Equal(t, "returned", string(harness.Receive(t, s.Publisher.Returns).Body), "unroutable")
		publish(first, "never committed")
		harness.Check(t, s.Publisher.Close())
		s.Consumer.Drain(first, "a", "c")
		s.Consumer.Drain(second, "b")
	})
}

func TestTransactionalAck(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		queue := s.Queue(nil)
		s.Publisher.Put(queue, "committed", "uncommitted")
		c := s.Another()
		harness.Check(t, c.Tx())
		committed, uncommitted := c.Take(queue), c.Take(queue)
		harness.Check(t, committed.Ack(false))
		harness.Check(t, c.TxRollback())
		harness.Equal(t, "requeued by the rollback", c.Inspect(queue).Messages, 0)

		harness.Check(t, committed.Ack(false))
		harness.Check(t, c.TxCommit())
		harness.Check(t, uncommitted.Ack(false))
		c.Inspect(queue)
		harness.Check(t, c.Close())
		s.Consumer.Drain(queue, "uncommitted")
	})
}

func TestFullQueueFailsTheCommit(t *testing.T) {
	scene.BothOnWarren(t, scene.Classic, func(t *testing.T, s *scene.Scene) {
		queue := s.Queue(amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
		s.Publisher.Put(queue, "a")
		s.Refuses(amqp.PreconditionFailed, func(c *harness.Client) error {
			harness.Check(t, c.Tx())
			harness.Check(t, c.Publish("", queue, false, false, harness.Text("too many")))
			return c.TxCommit()
		})
		s.Consumer.Drain(queue, "a")
	})
}

func TestTransactionModeErrors(t *testing.T) {
	scene.Only(t, scene.Classic, func(t *testing.T, s *scene.Scene) {
		for _, attempt := range []func(*harness.Client) error{
			func(c *harness.Client) error { return c.TxCommit() },
			func(c *harness.Client) error { return c.TxRollback() },
			func(c *harness.Client) error { harness.Check(t, c.Tx()); return c.Confirm(false) },
			func(c *harness.Client) error { harness.Check(t, c.Confirm(false)); return c.Tx() },
		} {
			s.Refuses(amqp.PreconditionFailed, attempt)
		}
	})
}
