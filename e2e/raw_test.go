package e2e

import (
	"errors"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/e2e/harness"
)

// rawClient sends whatever bytes a test likes.
type rawClient struct {
	t      *testing.T
	socket net.Conn
	reader *wire.Reader
}

var guestLogin = &wire.ConnectionStartOk{Mechanism: "PLAIN", Response: "\x00guest\x00guest"}

func dialRaw(t *testing.T, addr string) *rawClient {
	t.Helper()
	socket, err := net.Dial("tcp", addr)
	harness.Check(t, err)
	t.Cleanup(func() { socket.Close() })
	return &rawClient{t, socket, wire.NewReader(socket, func() { _ = socket.SetReadDeadline(time.Now().Add(harness.Patience)) })}
}

// openRaw logs in and opens channel 1.
func openRaw(t *testing.T, addr string, tuning wire.Tuning) *rawClient {
	t.Helper()
	c := dialRaw(t, addr)
	c.write(handshake(guestLogin, tuning, "/"), methods(1, &wire.ChannelOpen{}))
	awaitMethod[*wire.ChannelOpenOk](c)
	return c
}

func handshake(login *wire.ConnectionStartOk, tuning wire.Tuning, vhost string) []byte {
	return append([]byte(wire.Greeting), methods(0, login, &wire.ConnectionTuneOk{Tuning: tuning}, &wire.ConnectionOpen{VirtualHost: vhost})...)
}

func methods(channel uint16, all ...wire.Method) (frames []byte) {
	for _, m := range all {
		frames = wire.AppendMethod(frames, channel, m)
	}
	return frames
}

// announce begins a message of that size to a queue.
func announce(channel uint16, queue string, size uint64) []byte {
	return wire.AppendContentHeader(methods(channel, &wire.BasicPublish{RoutingKey: []byte(queue), Mandatory: true}), channel, size, nil)
}

func bodyFrames(channel uint16, body []byte) []byte {
	return wire.AppendBody(nil, channel, body, wire.DefaultFrameMax)
}

func rawMessage(channel uint16, queue string, body []byte) []byte {
	return slices.Concat(announce(channel, queue, uint64(len(body))), bodyFrames(channel, body))
}

func (c *rawClient) write(parts ...[]byte) {
	c.t.Helper()
	harness.Check(c.t, c.socket.SetWriteDeadline(time.Now().Add(harness.Patience)))
	_, err := (*net.Buffers)(&parts).WriteTo(c.socket)
	harness.Check(c.t, err)
}

func (c *rawClient) next() wire.Frame {
	c.t.Helper()
	frame, err := c.reader.Next()
	harness.Check(c.t, err)
	return frame
}

// awaitMethod skips frames until an M comes. Any other close ends the test.
func awaitMethod[M wire.Method](c *rawClient) M {
	c.t.Helper()
	for {
		frame := c.next()
		if frame.Type != wire.FrameMethod {
			continue
		}
		m, err := wire.ParseMethod(frame.Payload)
		harness.Check(c.t, err)
		if wanted, ok := m.(M); ok {
			return wanted
		}
		if id := m.ID(); id == wire.IDConnectionClose || id == wire.IDChannelClose {
			c.t.Fatalf("unexpected %s: %+v", id, m)
		}
	}
}

// refused requires a connection.close with the code, answers it and returns it.
func (c *rawClient) refused(code wire.Code) wire.CloseReason {
	c.t.Helper()
	reason := awaitMethod[*wire.ConnectionClose](c).CloseReason
	harness.Equal(c.t, "code of "+reason.Text, reason.Code, code)
	c.write(methods(0, &wire.ConnectionCloseOk{}))
	c.dropped()
	return reason
}

// channelRefused requires a channel.close with the code, and opens the channel again.
func (c *rawClient) channelRefused(channel uint16, code wire.Code) wire.CloseReason {
	c.t.Helper()
	reason := awaitMethod[*wire.ChannelClose](c).CloseReason
	harness.Equal(c.t, "code of "+reason.Text, reason.Code, code)
	c.write(methods(channel, &wire.ChannelCloseOk{}, &wire.ChannelOpen{}))
	awaitMethod[*wire.ChannelOpenOk](c)
	return reason
}

// dropped requires that the server ends the stream.
func (c *rawClient) dropped() {
	c.t.Helper()
	for {
		if _, err := c.reader.Next(); errors.Is(err, os.ErrDeadlineExceeded) {
			c.t.Fatal("the server kept the connection")
		} else if err != nil {
			return
		}
	}
}

// bystander is a well-behaved client, which nothing that others do may harm.
type bystander struct {
	*harness.Client
	queue string
}

func newBystander(t *testing.T, url string) bystander {
	b := bystander{harness.Connect(t, url), harness.Name(t)}
	b.DeclareQueue(b.queue, nil)
	return b
}

func (b bystander) work() {
	b.Put(b.queue, "fine")
	b.Drain(b.queue, "fine")
}
