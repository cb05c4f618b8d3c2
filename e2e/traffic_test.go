package e2e

import (
	"encoding/binary"
	"fmt"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
)

// trafficWindow bounds both the unconfirmed publishes and the unacknowledged deliveries.
const trafficWindow = 200

// traffic publishes numbered messages without pause, and consumes them. It fails on a nack,
// a closed channel, and a message that is missing, repeated, out of order or marked redelivered.
type traffic struct {
	t         *testing.T
	stopping  atomic.Bool
	published atomic.Uint64
	consumed  atomic.Uint64
	confirmed chan struct{} // closed when the last publish has its confirm
	failures  chan error
	consumer  *harness.Client
	queue     string
}

func startTraffic(t *testing.T, queue string, publishTo, consumeFrom *harness.Node) *traffic {
	t.Helper()
	const goroutines = 3
	publisher := harness.Connect(t, publishTo.URL())
	tr := &traffic{
		t: t, queue: queue, consumer: harness.Connect(t, consumeFrom.URL()),
		confirmed: make(chan struct{}), failures: make(chan error, goroutines),
	}
	t.Cleanup(func() { tr.stopping.Store(true) })
	harness.Check(t, publisher.Confirm(false))
	harness.Check(t, tr.consumer.Qos(trafficWindow, 0, false))
	pending := make(chan *amqp.DeferredConfirmation, trafficWindow)
	go tr.consume(tr.consumer.Subscribe(queue, nil))
	go tr.publish(publisher, pending)
	go tr.awaitConfirms(pending)
	return tr
}

func (tr *traffic) publish(publisher *harness.Client, pending chan<- *amqp.DeferredConfirmation) {
	defer close(pending)
	for !tr.stopping.Load() {
		body := binary.BigEndian.AppendUint64(nil, tr.published.Add(1))
		confirmation, err := publisher.PublishWithDeferredConfirm("", tr.queue, false, false, harness.Text(string(body)))
		if err != nil {
			tr.failures <- fmt.Errorf("publish: %w", err)
			return
		}
		pending <- confirmation
	}
}

func (tr *traffic) awaitConfirms(pending <-chan *amqp.DeferredConfirmation) {
	for confirmation := range pending {
		if !confirmation.Wait() {
			tr.failures <- fmt.Errorf("publish %d was not confirmed", confirmation.DeliveryTag)
			return
		}
	}
	close(tr.confirmed)
}

func (tr *traffic) consume(deliveries <-chan amqp.Delivery) {
	for delivery := range deliveries {
		got, want := binary.BigEndian.Uint64(delivery.Body), tr.consumed.Load()+1
		if got != want || delivery.Redelivered {
			tr.failures <- fmt.Errorf("got message %d (redelivered: %t), want %d", got, delivery.Redelivered, want)
			return
		}
		if delivery.Ack(false) != nil {
			break
		}
		tr.consumed.Add(1)
	}
	tr.failures <- fmt.Errorf("the consumer was cut off after message %d", tr.consumed.Load())
}

// advance waits until well over a window of messages, published from now on, has been consumed.
func (tr *traffic) advance() {
	tr.t.Helper()
	tr.reach(tr.published.Load() + 5*trafficWindow)
}

func (tr *traffic) reach(message uint64) {
	tr.t.Helper()
	tr.await(fmt.Sprint("message ", message), func() bool { return tr.consumed.Load() >= message })
}

func (tr *traffic) await(what string, holds func() bool) {
	tr.t.Helper()
	harness.WaitFor(tr.t, what, func() bool {
		select {
		case err := <-tr.failures:
			tr.t.Fatal(err)
		default:
		}
		return holds()
	})
}

// finish stops publishing, and requires that every message is confirmed, consumed and gone.
func (tr *traffic) finish() {
	tr.t.Helper()
	tr.stopping.Store(true)
	tr.await("the last confirm", func() bool {
		select {
		case <-tr.confirmed:
			return true
		default:
			return false
		}
	})
	tr.reach(tr.published.Load())
	harness.Check(tr.t, tr.consumer.Close())
	harness.Open(tr.t, tr.consumer.Conn).Drain(tr.queue)
	harness.Equal(tr.t, "messages consumed", tr.consumed.Load(), tr.published.Load())
}
