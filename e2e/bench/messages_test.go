package bench

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
	"github.com/warrenmq/warren/e2e/rig"
)

// routedBatch is the messages in a round whose size counts something else.
const routedBatch = 1000

func plain(s *site, count int) round {
	queue := s.queue(nil)
	return func() int {
		s.publish("", count, to(queue))
		return s.consume(queue, count, ack)
	}
}

func priorities(s *site, count int) round {
	const high = 9
	var args amqp.Table // RabbitMQ's quorum queues have two levels, and refuse the argument.
	if _, ours := s.Broker.(rig.Warren); ours {
		args = amqp.Table{"x-max-priority": high}
	}
	queue := s.queue(args)
	return func() int {
		s.publish("", count, func(i int, m *amqp.Publishing) string {
			m.Priority = uint8(i * (high + 1) / count)
			return queue
		})
		seen, overtook := 0, false
		s.consume(queue, count, func(d amqp.Delivery) error {
			seen++
			overtook = overtook || d.Priority > high/2 && seen < count/4
			return ack(d)
		})
		harness.Equal(s.b, "late messages of high priority came early", overtook, true)
		return count
	}
}

func expiry(s *site, count int) round {
	queue := s.queue(nil)
	return func() int {
		s.publish("", count, func(i int, m *amqp.Publishing) string {
			m.Expiration = strconv.Itoa(1 + i%3)
			return queue
		})
		// harness.WaitFor would add its own pauses to the figure.
		for began := time.Now(); s.publisher.Inspect(queue).Messages > 0; time.Sleep(time.Millisecond) {
			harness.Equal(s.b, "the messages expired in time", time.Since(began) < harness.Patience, true)
		}
		return count
	}
}

// deadLetters asks RabbitMQ for the guarantee that Warren always gives.
func deadLetters(s *site, count int) round {
	target := s.queue(nil)
	source := s.queue(amqp.Table{
		"x-dead-letter-exchange": "", "x-dead-letter-routing-key": target,
		"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish",
	})
	return func() int {
		s.publish("", count, to(source))
		s.consume(source, count, func(d amqp.Delivery) error { return d.Reject(false) })
		return s.consume(target, count, func(d amqp.Delivery) error {
			if d.Headers["x-death"] == nil {
				return errors.New("a dead letter has no x-death")
			}
			return ack(d)
		})
	}
}

func delays(s *site, count int) round {
	queue, exchange := s.queue(nil), s.exchange("x-delayed-message", amqp.Table{"x-delayed-type": "fanout"})
	s.publisher.Bind(queue, exchange, "")
	return func() int {
		s.publish(exchange, count, func(i int, m *amqp.Publishing) string {
			m.Headers = amqp.Table{"x-delay": 1 + i%3}
			return ""
		})
		return s.consume(queue, count, ack)
	}
}

func deduplication(s *site, count int) round {
	queue := s.queue(amqp.Table{"x-message-deduplication": true})
	return func() int {
		prefix := harness.Name(s.b)
		var last *amqp.DeferredConfirmation
		for i := range count {
			message := persistent(body)
			message.Headers = amqp.Table{"x-deduplication-header": fmt.Sprint(prefix, i/2)}
			last = s.publisher.Begin("", queue, message)
		}
		s.publisher.Confirmed(last)
		return 2 * s.consume(queue, count/2, ack)
	}
}

func transactions(s *site, count int) round {
	queue, commits := s.queue(nil), max(1, 50/count)
	harness.Check(s.b, s.publisher.Tx())
	return func() int {
		for range commits {
			for range count {
				harness.Check(s.b, s.publisher.Publish("", queue, false, false, persistent(body)))
			}
			harness.Check(s.b, s.publisher.TxCommit())
		}
		return s.purge(queue, commits*count)
	}
}

func get(s *site, backlog int) round {
	const batch = 100
	queue := s.queue(nil)
	s.publish("", backlog, to(queue))
	return func() int {
		s.publish("", batch, to(queue))
		for range batch {
			harness.Check(s.b, ack(s.consumer.Take(queue)))
		}
		return batch
	}
}

func prefetchOne(s *site, consumers int) round {
	const batch = 300
	queue, acked := s.queue(nil), make(chan error, batch)
	for range consumers {
		client := harness.Connect(s.b, s.URL(1))
		harness.Check(s.b, client.Qos(1, 0, false))
		deliveries := client.Subscribe(queue, nil)
		go func() {
			for delivery := range deliveries {
				acked <- ack(delivery)
			}
		}()
	}
	return func() int {
		s.publish("", batch, to(queue))
		for range batch {
			harness.Check(s.b, harness.Receive(s.b, acked))
		}
		return batch
	}
}

func headers(s *site, bindings int) round {
	queue, exchange := s.queue(nil), s.exchange("headers", nil)
	order := func(i int) amqp.Table { return amqp.Table{"kind": "order", "customer": strconv.Itoa(i % bindings)} }
	s.spread(bindings, func(ch *amqp.Channel, i int) error { return ch.QueueBind(queue, "", exchange, false, order(i)) })
	return func() int {
		s.publish(exchange, routedBatch, func(i int, m *amqp.Publishing) string {
			m.Headers = order(i)
			return ""
		})
		return s.purge(queue, routedBatch)
	}
}

func consistentHash(s *site, count int) round {
	const batch = 5 * routedBatch // large enough to outweigh a purge of each queue
	queues, exchange := s.manyQueues(count), s.exchange("x-consistent-hash", nil)
	s.spread(count, func(ch *amqp.Channel, i int) error { return ch.QueueBind(queues[i], "1", exchange, false, nil) })
	return func() (routed int) {
		s.publish(exchange, batch, func(int, *amqp.Publishing) string { return strconv.Itoa(rand.Int()) })
		for _, queue := range queues {
			purged, err := s.publisher.QueuePurge(queue, false)
			harness.Check(s.b, err)
			harness.Equal(s.b, "one queue got everything", purged == batch, false)
			routed += purged
		}
		harness.Equal(s.b, "routed messages", routed, batch)
		return routed
	}
}

func largeBodies(s *site, mebibytes int) round {
	queue, large := s.queue(nil), bytes.Repeat([]byte("sixteen bytes..."), mebibytes<<16)
	deliveries := s.consumer.Subscribe(queue, nil)
	return func() int {
		s.publisher.Send("", queue, persistent(large))
		delivery := harness.Receive(s.b, deliveries)
		harness.Equal(s.b, "the body is whole", bytes.Equal(delivery.Body, large), true)
		harness.Check(s.b, ack(delivery))
		return 1
	}
}
