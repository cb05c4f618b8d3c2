package harness

import (
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// noticeBuffer is how many returns and cancels a Client holds before its connection stalls.
const noticeBuffer = 1024

// Client is a channel whose added methods end the test on an error.
type Client struct {
	*amqp.Channel
	Conn    *amqp.Connection
	Returns <-chan amqp.Return
	Cancels <-chan string

	t          testing.TB
	closed     <-chan *amqp.Error
	confirming bool
}

// Name returns a queue or exchange name that no other test or run uses.
func Name(t testing.TB) string {
	return strings.ReplaceAll(t.Name(), "/", "-") + "-" + rand.Text()[:8]
}

// Dial opens a connection, which is closed when the test ends.
func Dial(t testing.TB, url string) *amqp.Connection {
	t.Helper()
	conn, err := amqp.Dial(url)
	Check(t, err)
	t.Cleanup(func() { _ = conn.CloseDeadline(time.Now().Add(time.Second)) }) // Its node may be dead or frozen.
	return conn
}

// Connect opens a connection with one channel.
func Connect(t testing.TB, url string) *Client {
	t.Helper()
	return Open(t, Dial(t, url))
}

// Open opens a channel.
func Open(t testing.TB, conn *amqp.Connection) *Client {
	t.Helper()
	channel, err := conn.Channel()
	Check(t, err)
	return &Client{
		Channel: channel,
		Conn:    conn,
		Returns: channel.NotifyReturn(make(chan amqp.Return, noticeBuffer)),
		Cancels: channel.NotifyCancel(make(chan string, noticeBuffer)),
		t:       t,
		closed:  channel.NotifyClose(make(chan *amqp.Error, 1)),
	}
}

// DeclareQueue declares a durable queue.
func (c *Client) DeclareQueue(name string, args amqp.Table) {
	c.t.Helper()
	_, err := c.QueueDeclare(name, true, false, false, false, args)
	Check(c.t, err)
}

// DeclareExchange declares a durable exchange.
func (c *Client) DeclareExchange(name, kind string, args amqp.Table) {
	c.t.Helper()
	Check(c.t, c.ExchangeDeclare(name, kind, true, false, false, false, args))
}

// Bind binds a queue to an exchange.
func (c *Client) Bind(queue, exchange, key string) {
	c.t.Helper()
	Check(c.t, c.QueueBind(queue, key, exchange, false, nil))
}

// Offer publishes a mandatory message and reports whether it was confirmed rather than refused.
func (c *Client) Offer(exchange, key string, message amqp.Publishing) bool {
	c.t.Helper()
	return c.Confirmed(c.Begin(exchange, key, message))
}

// Begin is Offer without the wait.
func (c *Client) Begin(exchange, key string, message amqp.Publishing) *amqp.DeferredConfirmation {
	c.t.Helper()
	if !c.confirming {
		Check(c.t, c.Confirm(false))
		c.confirming = true
	}
	confirmation, err := c.PublishWithDeferredConfirm(exchange, key, true, false, message)
	Check(c.t, err)
	return confirmation
}

// Confirmed waits for the outcome of a publish.
func (c *Client) Confirmed(confirmation *amqp.DeferredConfirmation) bool {
	c.t.Helper()
	select {
	case <-confirmation.Done():
	case <-time.After(Patience):
		c.t.Fatalf("publish %d got no answer within %v", confirmation.DeliveryTag, Patience)
	}
	if !confirmation.Acked() && c.IsClosed() {
		c.t.Fatalf("the channel closed before publish %d was confirmed: %v", confirmation.DeliveryTag, c.Closed())
	}
	return confirmation.Acked()
}

// Send publishes a message and requires its confirm.
func (c *Client) Send(exchange, key string, message amqp.Publishing) {
	c.t.Helper()
	if !c.Offer(exchange, key, message) {
		c.t.Fatalf("a publish to %q with key %q was refused", exchange, key)
	}
}

// Put sends each body straight to a queue, as a persistent message.
func (c *Client) Put(queue string, bodies ...string) {
	c.t.Helper()
	for _, body := range bodies {
		c.Send("", queue, Text(body))
	}
}

// Text returns a persistent message.
func Text(body string) amqp.Publishing {
	return amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(body)}
}

// Subscribe starts a consumer that must acknowledge, with the queue's name as its tag.
func (c *Client) Subscribe(queue string, args amqp.Table) <-chan amqp.Delivery {
	c.t.Helper()
	deliveries, err := c.Consume(queue, queue, false, false, false, false, args)
	Check(c.t, err)
	return deliveries
}

// Take waits until basic.get finds a message, and leaves it unacknowledged.
func (c *Client) Take(queue string) (delivery amqp.Delivery) {
	c.t.Helper()
	WaitFor(c.t, "a message in "+queue, func() (found bool) {
		var err error
		delivery, found, err = c.Get(queue, false)
		Check(c.t, err)
		return found
	})
	return delivery
}

// Drain takes and acknowledges the given bodies in order, and then requires an empty queue.
func (c *Client) Drain(queue string, bodies ...string) []amqp.Delivery {
	c.t.Helper()
	var deliveries []amqp.Delivery
	for range bodies {
		delivery := c.Take(queue)
		Check(c.t, delivery.Ack(false))
		deliveries = append(deliveries, delivery)
	}
	requireBodies(c.t, deliveries, bodies)
	extra, found, err := c.Get(queue, false)
	Check(c.t, err)
	if found {
		c.t.Fatalf("%s holds %q after %q", queue, extra.Body, bodies)
	}
	return deliveries
}

// Expect receives the given bodies in order, and leaves them unacknowledged.
func Expect(t testing.TB, from <-chan amqp.Delivery, bodies ...string) []amqp.Delivery {
	t.Helper()
	var deliveries []amqp.Delivery
	for range bodies {
		deliveries = append(deliveries, Receive(t, from))
	}
	requireBodies(t, deliveries, bodies)
	return deliveries
}

func requireBodies(t testing.TB, deliveries []amqp.Delivery, want []string) {
	t.Helper()
	var got []string
	for _, delivery := range deliveries {
		got = append(got, string(delivery.Body))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got messages %.60q, want %.60q", got, want)
	}
}

// Inspect returns a queue's counts from a passive declare.
func (c *Client) Inspect(queue string) amqp.Queue {
	c.t.Helper()
	counts, err := c.QueueDeclarePassive(queue, false, false, false, false, nil)
	Check(c.t, err)
	return counts
}

// WaitMessages waits until a queue has that many ready messages.
func (c *Client) WaitMessages(queue string, want int) {
	c.t.Helper()
	Eventually(c.t, func() error { return differs("ready messages in "+queue, c.Inspect(queue).Messages, want) })
}

// WaitConsumers waits until a queue has that many consumers.
func (c *Client) WaitConsumers(queue string, want int) {
	c.t.Helper()
	Eventually(c.t, func() error { return differs("consumers of "+queue, c.Inspect(queue).Consumers, want) })
}

// HasQueue reports whether a queue exists. The question renews x-expires.
func (c *Client) HasQueue(name string) bool {
	c.t.Helper()
	return c.exists(func(probe *Client) error {
		_, err := probe.QueueDeclarePassive(name, false, false, false, false, nil)
		return err
	})
}

// HasExchange reports whether an exchange exists.
func (c *Client) HasExchange(name string) bool {
	c.t.Helper()
	return c.exists(func(probe *Client) error {
		return probe.ExchangeDeclarePassive(name, "", false, false, false, false, nil)
	})
}

func (c *Client) exists(declare func(*Client) error) bool {
	c.t.Helper()
	probe := Open(c.t, c.Conn)
	defer probe.Close()
	err := declare(probe)
	if err == nil {
		return true
	}
	return Refused(c.t, err, amqp.NotFound, amqp.ResourceLocked).Code == amqp.ResourceLocked
}

// Closed waits for the error that closes the channel or its connection.
func (c *Client) Closed() error {
	c.t.Helper()
	return Receive(c.t, c.closed)
}

// Refused requires that err is the broker's refusal with one of the reply codes.
func Refused(t testing.TB, err error, codes ...int) amqp.Error {
	t.Helper()
	refusal, ok := errors.AsType[*amqp.Error](err)
	if !ok || !refusal.Server || !slices.Contains(codes, refusal.Code) {
		t.Fatalf("got %v, want reply code %v", err, codes)
	}
	return *refusal
}
