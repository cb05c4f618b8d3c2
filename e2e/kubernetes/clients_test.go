//go:build deploy

package kubernetes

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
)

const (
	maxPods         = 5
	batchMessages   = 10
	messageBytes    = 1024
	clientPace      = 50 * time.Millisecond
	clientHeartbeat = time.Second
)

// clients are applications that reconnect through the client service.
type clients struct {
	set      *statefulSet
	password string
	lanes    []*lane
	ctx      context.Context
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// lane sends numbered messages, each once, to two queues on one pod's shard. It consumes
// one as it goes. The other keeps every message until the end of the test.
type lane struct {
	home                 int
	exchange, live, kept string
	declared             bool
	published            uint64

	mu                  sync.Mutex
	confirmed, received map[uint64]bool
	lastError           string
}

func startClients(s *statefulSet, homes ...int) *clients {
	c := &clients{set: s, password: string(s.secrets[release]["password"])}
	c.ctx, c.stop = context.WithCancel(s.t.Context())
	s.t.Cleanup(c.running.Wait)
	c.add(homes...)
	return c
}

func (c *clients) url(p *pod) string { return "amqp://admin:" + c.password + "@" + p.port("amqp") }

func (c *clients) add(homes ...int) {
	for _, home := range homes {
		name := fmt.Sprint("lane-", len(c.lanes))
		l := &lane{home: home, exchange: name, live: name + ".live", kept: name + ".kept", confirmed: map[uint64]bool{}, received: map[uint64]bool{}}
		c.lanes = append(c.lanes, l)
		c.running.Go(func() { c.keepConnected(l) })
	}
}

func (c *clients) keepConnected(l *lane) {
	for ordinal := l.home; c.pause(); {
		if p := c.set.readyPod(ordinal); p != nil {
			err := c.work(l, c.url(p))
			l.mu.Lock()
			l.lastError = fmt.Sprint(p.hostname, ": ", err)
			l.mu.Unlock()
		}
		if l.declared { // A queue is made on the pod that is asked for it.
			ordinal = (ordinal + 1) % maxPods
		}
	}
}

// pause reports whether the clients should go on.
func (c *clients) pause() bool {
	select {
	case <-c.ctx.Done():
		return false
	case <-time.After(clientPace):
		return true
	}
}

func (c *clients) work(l *lane, url string) error {
	conn, err := amqp.DialConfig(url, amqp.Config{Heartbeat: clientHeartbeat, Dial: amqp.DefaultDial(3 * clientHeartbeat)})
	if err != nil {
		return err
	}
	var consuming sync.WaitGroup
	defer consuming.Wait()
	defer func() { _ = conn.CloseDeadline(time.Now().Add(clientHeartbeat)) }() // Its pod may be gone.
	channel, err := conn.Channel()
	if err == nil {
		err = l.prepare(channel)
	}
	if err != nil {
		return err
	}
	deliveries, err := channel.Consume(l.live, "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	consuming.Go(func() {
		for delivery := range deliveries {
			l.note(l.received, binary.BigEndian.Uint64(delivery.Body))
			_ = delivery.Ack(false) // If it fails, the message comes again.
		}
		// The broker cancels the consumers of a queue that has lost its majority, so start over.
		_ = conn.CloseDeadline(time.Now().Add(clientHeartbeat))
	})
	for err == nil && c.pause() {
		err = l.publishBatch(c.ctx, channel)
	}
	return err
}

func (l *lane) prepare(channel *amqp.Channel) error {
	if l.declared {
		return channel.Confirm(false)
	}
	if err := channel.ExchangeDeclare(l.exchange, amqp.ExchangeFanout, true, false, false, false, nil); err != nil {
		return err
	}
	for _, queue := range []string{l.live, l.kept} {
		if _, err := channel.QueueDeclare(queue, true, false, false, false, nil); err != nil {
			return err
		}
		if err := channel.QueueBind(queue, "", l.exchange, false, nil); err != nil {
			return err
		}
	}
	l.declared = true
	return channel.Confirm(false)
}

func (l *lane) publishBatch(ctx context.Context, channel *amqp.Channel) error {
	pending := map[uint64]*amqp.DeferredConfirmation{}
	for range batchMessages {
		l.published++
		body := make([]byte, messageBytes)
		binary.BigEndian.PutUint64(body, l.published)
		confirmation, err := channel.PublishWithDeferredConfirm(l.exchange, "", false, false, amqp.Publishing{Body: body})
		if err != nil {
			return err
		}
		pending[l.published] = confirmation
	}
	for number, confirmation := range pending {
		if acked, _ := confirmation.WaitContext(ctx); acked { // The only error is the end of the test.
			l.note(l.confirmed, number)
		}
	}
	return nil
}

func (l *lane) note(set map[uint64]bool, number uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	set[number] = true
}

func (l *lane) progress() (confirmed, received int, lastError string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.confirmed), len(l.received), l.lastError
}

// advance waits until every lane has had a few more batches confirmed and delivered.
func (c *clients) advance() {
	c.set.t.Helper()
	const more = 3 * batchMessages
	for _, l := range c.lanes {
		wasConfirmed, wasReceived, _ := l.progress()
		harness.Eventually(c.set.t, func() error {
			if confirmed, received, cause := l.progress(); confirmed < wasConfirmed+more || received < wasReceived+more {
				return fmt.Errorf("%s is stuck at %d confirmed and %d received, after %q", l.exchange, confirmed, received, cause)
			}
			return nil
		})
	}
}

// finish requires that every confirmed message reached both of its queues.
func (c *clients) finish() {
	t := c.set.t
	t.Helper()
	c.advance()
	c.stop()
	c.running.Wait()
	client := harness.Connect(t, c.url(c.set.pods[0]))
	for _, l := range c.lanes {
		unreceived := maps.Clone(l.confirmed)
		maps.DeleteFunc(unreceived, func(number uint64, _ bool) bool { return l.received[number] })
		for queue, missing := range map[string]map[uint64]bool{l.live: unreceived, l.kept: maps.Clone(l.confirmed)} {
			for deliveries := client.Subscribe(queue, nil); len(missing) > 0; {
				select {
				case delivery, open := <-deliveries:
					harness.Equal(t, "the consumer is open", open, true)
					delete(missing, binary.BigEndian.Uint64(delivery.Body))
					harness.Check(t, delivery.Ack(false))
				case <-time.After(harness.Patience):
					t.Fatalf("%s has lost %d of %d confirmed messages", queue, len(missing), len(l.confirmed))
				}
			}
		}
	}
}
