package bench

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
	"github.com/warrenmq/warren/e2e/rig"
)

const (
	prefetch = 1000
	// builders is the most connections that set up a large topology.
	builders        = 64
	stepsPerBuilder = 64
)

var body = make([]byte, 200)

// site is one run's share of a broker. It publishes on the first node, which leads
// its queues, and consumes on the second.
type site struct {
	b *testing.B
	rig.Broker
	publisher, consumer *harness.Client
	queues, exchanges   []string
	// once marks a round that cannot be repeated.
	once bool
	// restore, if it is set, brings back a node that the round killed.
	restore func()
}

func newSite(b *testing.B, broker rig.Broker) *site {
	s := &site{b: b, Broker: broker, publisher: harness.Connect(b, broker.URL(0)), consumer: harness.Connect(b, broker.URL(1))}
	harness.Check(b, s.consumer.Qos(prefetch, 0, false))
	return s
}

// remove deletes what the site declared, since another broker outlives the benchmark.
func (s *site) remove() {
	if s.restore != nil {
		s.restore()
	}
	client := harness.Connect(s.b, s.URL(0))
	for _, name := range s.exchanges {
		harness.Check(s.b, client.ExchangeDelete(name, false, false))
	}
	s.spread(len(s.queues), func(ch *amqp.Channel, i int) error {
		_, err := ch.QueueDelete(s.queues[i], false, false, false)
		return err
	})
}

func quorum(more amqp.Table) amqp.Table {
	args := amqp.Table{"x-queue-type": "quorum"}
	maps.Copy(args, more)
	return args
}

func (s *site) queue(args amqp.Table) string {
	name := harness.Name(s.b)
	s.publisher.DeclareQueue(name, quorum(args))
	s.queues = append(s.queues, name)
	return name
}

// manyQueues declares queues through all the nodes.
func (s *site) manyQueues(count int) (names []string) {
	prefix := harness.Name(s.b)
	for i := range count {
		names = append(names, fmt.Sprint(prefix, "-", i))
	}
	s.spread(count, func(ch *amqp.Channel, i int) error {
		_, err := ch.QueueDeclare(names[i], true, false, false, false, quorum(nil))
		return err
	})
	s.queues = append(s.queues, names...)
	return names
}

func (s *site) exchange(kind string, args amqp.Table) string {
	name := harness.Name(s.b)
	s.publisher.DeclareExchange(name, kind, args)
	s.exchanges = append(s.exchanges, name)
	return name
}

func (s *site) parallel(workers int, work func(worker int) error) {
	var group sync.WaitGroup
	failures := make([]error, workers)
	for worker := range workers {
		group.Go(func() { failures[worker] = work(worker) })
	}
	group.Wait()
	harness.Check(s.b, errors.Join(failures...))
}

// spread shares numbered steps among connections to all the nodes.
func (s *site) spread(steps int, step func(ch *amqp.Channel, i int) error) {
	workers := min(builders, 1+steps/stepsPerBuilder)
	s.parallel(workers, func(worker int) error {
		conn, err := amqp.Dial(s.URL(worker % rig.Size))
		if err != nil {
			return err
		}
		defer conn.Close()
		ch, err := conn.Channel()
		for i := worker; i < steps && err == nil; i += workers {
			err = step(ch, i)
		}
		return err
	})
}

func persistent(body []byte) amqp.Publishing {
	return amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body}
}

// address gives message number i its routing key, and may change it.
type address func(i int, message *amqp.Publishing) (key string)

func to(queue string) address { return func(int, *amqp.Publishing) string { return queue } }

// publish sends messages and requires all their confirms.
func (s *site) publish(exchange string, count int, address address) {
	pending := make([]*amqp.DeferredConfirmation, count)
	for i := range pending {
		message := persistent(body)
		key := address(i, &message)
		pending[i] = s.publisher.Begin(exchange, key, message)
	}
	for _, confirmation := range pending {
		if !confirmation.Wait() {
			s.b.Fatalf("publish %d was not confirmed", confirmation.DeliveryTag)
		}
	}
}

// consume hands that many messages to settle, and requires that they were all.
func (s *site) consume(queue string, count int, settle func(amqp.Delivery) error) int {
	deliveries := s.consumer.Subscribe(queue, nil)
	for range count {
		if err := settle(harness.Receive(s.b, deliveries)); err != nil {
			s.b.Fatal(err)
		}
	}
	harness.Check(s.b, s.consumer.Cancel(queue, false))
	if _, more := <-deliveries; more {
		s.b.Fatalf("%s held more than %d messages", queue, count)
	}
	return count
}

func ack(delivery amqp.Delivery) error { return delivery.Ack(false) }

// multiplier repeats what is written to it, so that the library encodes one message for thousands.
type multiplier struct {
	net.Conn
	extra atomic.Int64
}

func (m *multiplier) Write(frames []byte) (int, error) {
	_, err := m.Conn.Write(bytes.Repeat(frames, 1+int(m.extra.Load())))
	return len(frames), err
}

// fill puts a backlog into an empty queue faster than the library alone could.
func (s *site) fill(queue string, count, size int) {
	const fillers, burst = 3, 4000
	var left atomic.Int64
	left.Store(int64(count - 1))
	s.parallel(fillers, func(int) error {
		var socket multiplier
		conn, err := amqp.DialConfig(s.URL(0), amqp.Config{Dial: func(network, addr string) (_ net.Conn, err error) {
			socket.Conn, err = net.Dial(network, addr)
			return &socket, err
		}})
		if err != nil {
			return err
		}
		defer conn.Close()
		ch, err := conn.Channel()
		for err == nil {
			copies := min(burst, left.Add(-burst)+burst)
			if copies <= 0 {
				break
			}
			socket.extra.Store(copies - 1)
			err = ch.Publish("", queue, false, false, persistent(make([]byte, size)))
			socket.extra.Store(0)
			if err == nil { // The answer follows the burst, which bounds what is in flight.
				_, err = ch.QueueDeclarePassive(queue, true, false, false, false, nil)
			}
		}
		return err
	})
	s.publisher.WaitMessages(queue, count-1)
	s.publisher.Send("", queue, persistent(make([]byte, size))) // Its confirm covers all before it.
}

// purge requires that the queue held that many messages.
func (s *site) purge(queue string, want int) int {
	purged, err := s.publisher.QueuePurge(queue, false)
	harness.Check(s.b, err)
	harness.Equal(s.b, "messages in "+queue, purged, want)
	return purged
}
