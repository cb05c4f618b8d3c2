//go:build chaos

package failover

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
)

const (
	publishInterval = time.Millisecond
	declareInterval = 20 * time.Millisecond
	declarePatience = 15 * time.Second
	window          = 1000
	bodyBytes       = 1000
)

var quorum = amqp.Table{"x-queue-type": "quorum"}

// gauge finds the longest pause in a series of events.
type gauge struct {
	mu      sync.Mutex
	last    time.Time
	longest time.Duration
	events  int
}

func (g *gauge) note() {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	if g.events++; g.events > 1 {
		g.longest = max(g.longest, now.Sub(g.last))
	}
	g.last = now
}

func (g *gauge) read() (events int, longest time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.events, g.longest
}

func (g *gauge) forgetPauses() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.longest = 0
}

// traffic is a paced publisher, a consumer and a client that changes the topology.
type traffic struct {
	confirms, deliveries, declares gauge
	// upsets counts the nacks, redeliveries and failed declares.
	upsets atomic.Int64

	b       *testing.B
	clients []*harness.Client
	stop    context.CancelFunc
	tasks   sync.WaitGroup
}

func startTraffic(b *testing.B, queue, publishTo, consumeFrom string) *traffic {
	ctx, stop := context.WithCancel(b.Context())
	publisher, consumer := harness.Connect(b, publishTo), harness.Connect(b, consumeFrom)
	t := &traffic{b: b, stop: stop, clients: []*harness.Client{publisher, consumer}}
	harness.Check(b, publisher.Confirm(false))
	harness.Check(b, consumer.Qos(window, 0, false))
	pending, deliveries := make(chan *amqp.DeferredConfirmation, window), consumer.Subscribe(queue, nil)
	t.tasks.Go(func() { publish(ctx, publisher, queue, pending) })
	t.tasks.Go(func() { t.declare(ctx, publishTo, queue) })
	t.tasks.Go(func() {
		for confirmation := range pending {
			if confirmation.Wait() {
				t.confirms.note()
			} else {
				t.upsets.Add(1)
			}
		}
	})
	go func() {
		for delivery := range deliveries {
			if t.deliveries.note(); delivery.Redelivered {
				t.upsets.Add(1)
			}
			_ = delivery.Ack(false) // If it fails, the deliveries stop and advance says so.
		}
	}()
	t.advance()
	t.forgetPauses()
	return t
}

func (t *traffic) forgetPauses() {
	for _, g := range t.gauges() {
		g.forgetPauses()
	}
}

func publish(ctx context.Context, publisher *harness.Client, queue string, pending chan<- *amqp.DeferredConfirmation) {
	defer close(pending)
	message := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: make([]byte, bodyBytes)}
	for ticks := time.Tick(publishInterval); ctx.Err() == nil; <-ticks {
		confirmation, err := publisher.PublishWithDeferredConfirm("", queue, false, false, message)
		if err != nil {
			return
		}
		pending <- confirmation
	}
}

// declare makes and deletes an exchange. Its pauses include declareInterval.
func (t *traffic) declare(ctx context.Context, url, name string) {
	for ticks := time.Tick(declareInterval); ctx.Err() == nil; <-ticks {
		if t.declareUntilFailure(ctx, url, name, ticks) != nil {
			t.upsets.Add(1)
		}
	}
}

// declareUntilFailure uses one connection, which a broker may close or leave unanswered.
func (t *traffic) declareUntilFailure(ctx context.Context, url, name string, ticks <-chan time.Time) error {
	conn, err := amqp.Dial(url)
	if err != nil {
		return err
	}
	hangUp := func() { _ = conn.CloseDeadline(time.Now()) }
	defer hangUp()
	patience := time.AfterFunc(declarePatience, hangUp)
	defer patience.Stop()
	ch, err := conn.Channel()
	for ; err == nil && ctx.Err() == nil; <-ticks {
		patience.Reset(declarePatience)
		if err = ch.ExchangeDeclare(name, "direct", true, false, false, false, nil); err == nil {
			err = ch.ExchangeDelete(name, false, false)
		}
		if err == nil {
			t.declares.note()
		}
	}
	return err
}

func (t *traffic) gauges() map[string]*gauge {
	return map[string]*gauge{"confirm": &t.confirms, "delivery": &t.deliveries, "declare": &t.declares}
}

// advance waits for more than was in flight, which takes a little over a second without a fault.
func (t *traffic) advance() {
	await := func(what string, g *gauge, more int) {
		before, _ := g.read()
		awaitLong(t.b, what, func() bool { now, _ := g.read(); return now >= before+more })
	}
	await("confirms", &t.confirms, window+window/10)
	await("deliveries", &t.deliveries, window/10)
	await("declares", &t.declares, 2)
}

func (t *traffic) finish() {
	t.stop()
	t.tasks.Wait()
	for _, client := range t.clients {
		harness.Check(t.b, client.Conn.Close())
	}
}
