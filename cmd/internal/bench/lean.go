package bench

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp/wire"
)

const (
	leanChannel = 1
	// flushBytes is how much output may gather before it is written.
	flushBytes = 128 << 10
)

var persistent = wire.Properties{}.WithNumber(wire.DeliveryMode, uint64(amqp.Persistent))

// lean is a client on Warren's own codec. It runs on its caller's goroutine,
// writes only when it is about to wait, and allocates nothing for a message.
type lean struct {
	conn     net.Conn
	frames   *wire.Reader
	frameMax int
	out      []byte

	deadline, armed time.Time // wanted, and set on conn
	publishFrame    []byte
	deliver         wire.BasicDeliver
}

func openLean(conn net.Conn, uri amqp.URI) (client, error) {
	c := &lean{conn: conn, out: []byte(wire.Greeting)}
	c.frames = wire.NewReader(conn, c.beforeRead)
	if _, err := c.expect(wire.IDConnectionStart); err != nil {
		return nil, err
	}
	capabilities := wire.Table{}.
		Append("authentication_failure_close", wire.BoolValue(true)).
		Append("consumer_cancel_notify", wire.BoolValue(true))
	c.send(&wire.ConnectionStartOk{
		ClientProperties: wire.Table{}.Append("product", wire.TextValue("warren bench")).Append("capabilities", wire.TableValue(capabilities)),
		Mechanism:        "PLAIN",
		Response:         uri.PlainAuth().Response(),
		Locale:           "en_US",
	})
	payload, err := c.expect(wire.IDConnectionTune)
	if err != nil {
		return nil, err
	}
	tune, err := wire.ParseMethod(payload)
	if err != nil {
		return nil, err
	}
	offered := int(tune.(*wire.ConnectionTune).FrameMax)
	c.frameMax = max(wire.MinFrameMax, min(cmp.Or(offered, wire.DefaultFrameMax), wire.DefaultFrameMax))
	// No heartbeats: a run notices a silent broker by its lack of progress.
	c.send(&wire.ConnectionTuneOk{Tuning: wire.Tuning{ChannelMax: leanChannel, FrameMax: uint32(c.frameMax)}})
	if err := c.call(&wire.ConnectionOpen{VirtualHost: uri.Vhost}, wire.IDConnectionOpenOk); err != nil {
		return nil, err
	}
	return c, c.call(&wire.ChannelOpen{}, wire.IDChannelOpenOk)
}

func (c *lean) beforeRead() {
	c.flush()
	if !c.deadline.Equal(c.armed) {
		c.armed = c.deadline
		_ = c.conn.SetReadDeadline(c.deadline) // fails only if closed, as will the read
	}
}

func (c *lean) flush() {
	if len(c.out) > 0 {
		// If this fails so will the next read, which can give the broker's reason.
		_, _ = c.conn.Write(c.out)
	}
	c.out = c.out[:0]
}

func (c *lean) send(m wire.Method) {
	channel := uint16(leanChannel)
	if m.ID().OfConnection() {
		channel = 0
	}
	c.out = wire.AppendMethod(c.out, channel, m)
}

func (c *lean) call(m wire.Method, answer wire.MethodID) error {
	c.send(m)
	_, err := c.expect(answer)
	return err
}

// next returns the payload of the next frame, which must be of the given kind.
func (c *lean) next(kind wire.FrameType) ([]byte, error) {
	for {
		frame, err := c.frames.Next()
		switch {
		case err != nil:
			return nil, err
		case frame.Type == kind:
			return frame.Payload, nil
		case frame.Type == wire.FrameMethod:
			return nil, unexpected(frame.Payload)
		case frame.Type != wire.FrameHeartbeat:
			return nil, errors.New("the broker sent content out of order")
		}
	}
}

func (c *lean) expect(id wire.MethodID) ([]byte, error) {
	payload, err := c.next(wire.FrameMethod)
	if err == nil && wire.PeekMethod(payload) != id {
		err = unexpected(payload)
	}
	return payload, err
}

// unexpected explains a method that the client was not waiting for.
func unexpected(payload []byte) error {
	m, err := wire.ParseMethod(payload)
	switch m := m.(type) {
	case nil:
		return err
	case *wire.ConnectionClose:
		return fmt.Errorf("the broker closed the connection: %s", m.Text)
	case *wire.ChannelClose:
		return fmt.Errorf("the broker closed the channel: %s", m.Text)
	default:
		return fmt.Errorf("the broker sent an unexpected %s", m.ID())
	}
}

func (c *lean) startPublishing(exchange, key string, _ int) error {
	c.publishFrame = (&wire.BasicPublish{Exchange: []byte(exchange), RoutingKey: []byte(key)}).AppendFrame(nil, leanChannel)
	return c.call(&wire.ConfirmSelect{}, wire.IDConfirmSelectOk)
}

func (c *lean) publish(body []byte) error {
	c.out = wire.AppendContent(append(c.out, c.publishFrame...), leanChannel, persistent, body, c.frameMax)
	if len(c.out) >= flushBytes {
		c.flush()
	}
	return nil
}

func (c *lean) awaitConfirm(deadline time.Time) (confirm, error) {
	c.deadline = deadline
	payload, err := c.next(wire.FrameMethod)
	if err != nil {
		return confirm{}, err
	}
	switch wire.PeekMethod(payload) {
	case wire.IDBasicAck:
		var ack wire.BasicAck
		err = ack.Decode(payload)
		return confirm{tag: ack.DeliveryTag, multiple: ack.Multiple, acked: true}, err
	case wire.IDBasicNack:
		var nack wire.BasicNack
		err = nack.Decode(payload)
		return confirm{tag: nack.DeliveryTag, multiple: nack.Multiple}, err
	}
	return confirm{}, unexpected(payload)
}

func (c *lean) startConsuming(queue string, prefetch int) error {
	if err := c.call(&wire.BasicQos{PrefetchCount: uint16(prefetch)}, wire.IDBasicQosOk); err != nil {
		return err
	}
	return c.call(&wire.BasicConsume{Queue: queue}, wire.IDBasicConsumeOk)
}

func (c *lean) receive() (delivery, error) {
	payload, err := c.expect(wire.IDBasicDeliver)
	if err != nil {
		return delivery{}, err
	}
	if err := c.deliver.Decode(payload); err != nil {
		return delivery{}, err
	}
	if payload, err = c.next(wire.FrameHeader); err != nil {
		return delivery{}, err
	}
	size, _, err := wire.ParseContentHeader(payload)
	d := delivery{tag: c.deliver.DeliveryTag}
	for err == nil && uint64(d.size) < size {
		payload, err = c.next(wire.FrameBody)
		copy(d.stamp[min(d.size, stampBytes):], payload)
		d.size += len(payload)
	}
	return d, err
}

func (c *lean) ack(tag uint64, multiple bool) error {
	c.out = (&wire.BasicAck{DeliveryTag: tag, Multiple: multiple}).AppendFrame(c.out, leanChannel)
	return nil
}

func (c *lean) close() {
	defer c.conn.Close()
	// The goodbye only spares the broker a warning, so it may fail.
	_ = c.conn.SetWriteDeadline(time.Now().Add(closeWait))
	_, _ = c.conn.Write(wire.AppendMethod(nil, 0, &wire.ConnectionClose{CloseReason: wire.CloseReason{Code: wire.ReplySuccess}}))
}
