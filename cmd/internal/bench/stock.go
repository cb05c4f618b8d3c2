package bench

import (
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// stock is a client on amqp091-go, used as an application would use it.
type stock struct {
	socket  net.Conn
	conn    *amqp.Connection
	channel *amqp.Channel
	closed  chan *amqp.Error

	exchange, key string
	confirms      chan amqp.Confirmation
	deliveries    <-chan amqp.Delivery
}

func openStock(socket net.Conn, uri amqp.URI) (*stock, error) {
	conn, err := amqp.Open(socket, amqp.Config{SASL: []amqp.Authentication{uri.PlainAuth()}, Vhost: uri.Vhost, Locale: "en_US"})
	if err != nil {
		return nil, err
	}
	channel, err := conn.Channel()
	if err != nil {
		return nil, err
	}
	return &stock{socket: socket, conn: conn, channel: channel, closed: channel.NotifyClose(make(chan *amqp.Error, 1))}, nil
}

// ended explains why the library closed one of its Go channels.
func (c *stock) ended() error {
	if !c.channel.IsClosed() {
		return errors.New("the broker cancelled the consumer")
	}
	if reason := <-c.closed; reason != nil {
		return fmt.Errorf("the channel was closed: %w", reason)
	}
	return amqp.ErrClosed
}

func (c *stock) startPublishing(exchange, key string, window int) error {
	c.exchange, c.key = exchange, key
	c.confirms = c.channel.NotifyPublish(make(chan amqp.Confirmation, window))
	return c.channel.Confirm(false)
}

func (c *stock) publish(body []byte) error {
	return c.channel.Publish(c.exchange, c.key, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body})
}

func (c *stock) awaitConfirm(deadline time.Time) (confirm, error) {
	var due <-chan time.Time
	if !deadline.IsZero() && len(c.confirms) == 0 {
		due = time.After(time.Until(deadline))
	}
	select {
	case <-due:
		return confirm{}, os.ErrDeadlineExceeded
	case got, ok := <-c.confirms:
		if !ok {
			return confirm{}, c.ended()
		}
		return confirm{tag: got.DeliveryTag, acked: got.Ack}, nil
	}
}

func (c *stock) startConsuming(queue string, prefetch int) (err error) {
	if err = c.channel.Qos(prefetch, 0, false); err == nil {
		c.deliveries, err = c.channel.Consume(queue, "", false, false, false, false, nil)
	}
	return err
}

func (c *stock) receive() (delivery, error) {
	got, ok := <-c.deliveries
	if !ok {
		return delivery{}, c.ended()
	}
	d := delivery{tag: got.DeliveryTag, size: len(got.Body)}
	copy(d.stamp[:], got.Body)
	return d, nil
}

func (c *stock) ack(tag uint64, multiple bool) error { return c.channel.Ack(tag, multiple) }

func (c *stock) close() {
	// The library's own deadline is renewed by whatever the broker still sends.
	defer time.AfterFunc(closeWait, func() { c.socket.Close() }).Stop()
	c.conn.Close()
}
