package server

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/amqp/broker"
	"github.com/warrenmq/warren/amqp/wire"
)

var (
	errClientClosed = errors.New("closed by the client")
	errWriteFailed  = errors.New("the socket cannot be written to")
)

// connection is one client. Its reader goroutine handles every frame in order;
// other goroutines add to the outbox, or post chores for the reader.
type connection struct {
	server    *Server
	socket    net.Conn
	reader    *wire.Reader
	connected time.Time
	// ctx ends, with the reason, when the connection must.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// wake interrupts a reader that waits for something other than its socket.
	wake chan struct{}
	// awaitedFrom is the count of bytes read when the reader last turned to the socket.
	awaitedFrom  atomic.Uint64
	runningCalls atomic.Int32

	// Set by the handshake, and fixed once open is.
	login
	client *broker.Client
	// serving ends when the node can no longer serve this client.
	serving context.Context

	// The reader's own.
	method wire.MethodID // the one being handled
	// unflushed and settling hold those that this read has given work.
	unflushed    []*channel
	settling     []*consumer
	calling      []*channel // those with a call to join
	taken        []run
	admitted     bool // this read's publishes have passed the alarms
	partialBytes int64
	stops        []func() bool

	mu sync.Mutex
	outbox
	frameMax int
	// channels is changed only by the reader, which may read it without mu.
	channels map[uint16]*channel
	chores   []func() error
	open     bool
	blocked  bool
	// draining stops deliveries ahead of a shutdown.
	draining bool
	ending   bool
}

func newConnection(s *Server, socket net.Conn) *connection {
	c := &connection{
		server:    s,
		socket:    socket,
		connected: time.Now(),
		wake:      make(chan struct{}, 1),
		serving:   context.Background(),
		frameMax:  wire.MinFrameMax,
		channels:  map[uint16]*channel{},
	}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	c.reader = wire.NewReader(socket, c.beforeRead)
	c.stallCheck = time.AfterFunc(math.MaxInt64, c.checkStall)
	return c
}

func (c *connection) name() string {
	return c.socket.RemoteAddr().String() + " -> " + c.socket.LocalAddr().String()
}

func (c *connection) serve() {
	err := c.handshake()
	for err == nil {
		var frame wire.Frame
		if frame, err = c.nextFrame(); err == nil {
			err = c.handle(frame)
		}
	}
	c.finish(err)
}

func (c *connection) nextFrame() (wire.Frame, error) {
	for {
		frame, err := c.reader.Next()
		if err == nil {
			return frame, nil
		}
		c.method = 0
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return frame, err
		}
		if err := c.runChores(); err != nil {
			return frame, err
		}
	}
}

func (c *connection) beforeRead() {
	c.flush()
	c.admitted = false
	c.awaitedFrom.Store(c.reader.BytesRead())
}

// flush sends the shards all that the frames handled so far have asked for.
func (c *connection) flush() {
	c.settle()
	for _, ch := range c.unflushed {
		ch.flush()
	}
	clear(c.unflushed)
	c.unflushed = c.unflushed[:0]
}

// post has the reader run a chore between two frames. An error ends the connection.
func (c *connection) post(chore func() error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.postLocked(chore)
}

func (c *connection) postLocked(chore func() error) {
	if !c.ending {
		c.chores = append(c.chores, chore)
		c.interruptLocked()
	}
}

// interruptLocked has the reader turn to its chores.
func (c *connection) interruptLocked() {
	if !c.ending {
		// A deadline in the past is the only way to interrupt a read.
		_ = c.socket.SetReadDeadline(time.Unix(1, 0))
		c.nudge()
	}
}

func (c *connection) nudge() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *connection) runChores() error {
	c.awaitedFrom.Store(math.MaxUint64)
	c.mu.Lock()
	chores := c.chores
	c.chores = nil
	_ = c.socket.SetReadDeadline(time.Time{})
	c.mu.Unlock()
	// A chore may touch any channel.
	if err := c.joinCalls(len(chores) > 0); err != nil {
		return err
	}
	for _, chore := range chores {
		if err := chore(); err != nil {
			return err
		}
	}
	return nil
}

// terminate ends the connection, from any goroutine. A *wire.Error is told to the client.
func (c *connection) terminate(reason error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.terminateLocked(reason)
}

func (c *connection) terminateLocked(reason error) {
	c.cancel(reason)
	c.postLocked(func() error { return reason })
}

// pause waits for the signal or a nudge, without reading from the client.
func (c *connection) pause(signal, other <-chan struct{}) error {
	c.flush()
	select {
	case <-signal:
	case <-other:
	case <-c.wake:
	}
	c.mu.Lock()
	sealed := c.sealed
	c.mu.Unlock()
	if sealed {
		return errWriteFailed
	}
	return c.runChores()
}

func (c *connection) handle(frame wire.Frame) error {
	if frame.Type == wire.FrameMethod {
		c.method = wire.PeekMethod(frame.Payload)
		if err := c.awaitTurn(); err != nil {
			return err
		}
	}
	switch {
	case frame.Type == wire.FrameHeartbeat:
		if frame.Channel != 0 {
			return wire.Errorf(wire.UnexpectedFrame, "heartbeat on channel %d", frame.Channel)
		}
		return nil
	case frame.Channel == 0:
		return c.handleOwn(frame)
	}
	ch := c.channels[frame.Channel]
	if ch == nil {
		return c.openChannel(frame)
	}
	if ch.call != nil {
		if err := ch.joinCall(); err != nil {
			return err
		}
	}
	if err := ch.handle(frame); err != nil {
		return ch.fail(err, ch.method)
	}
	return nil
}

// awaitTurn holds back a client that leaves its answers unread, and a publisher during an alarm.
func (c *connection) awaitTurn() error {
	for c.congested.Load() {
		if err := c.pause(nil, nil); err != nil {
			return err
		}
	}
	if c.method == wire.IDBasicPublish && !c.admitted {
		return c.awaitAlarms()
	}
	return nil
}

func (c *connection) handleOwn(frame wire.Frame) error {
	if frame.Type != wire.FrameMethod {
		return wire.Errorf(wire.UnexpectedFrame, "content frame on channel 0")
	}
	m, err := wire.ParseMethod(frame.Payload)
	if err != nil {
		return err
	}
	switch m.(type) {
	case *wire.ConnectionClose:
		return cmp.Or(c.joinCalls(true), errClientClosed)
	case *wire.ConnectionUpdateSecret:
		// Passwords and certificates do not expire, so there is nothing to renew.
		c.send(0, &wire.ConnectionUpdateSecretOk{})
		return nil
	}
	if !c.method.OfConnection() {
		return wire.Errorf(wire.ChannelError, "%s needs a channel other than 0", c.method)
	}
	return wire.Errorf(wire.CommandInvalid, "unexpected %s on an open connection", c.method)
}

// checkAccess acts on a change to users, virtual hosts or permissions.
func (c *connection) checkAccess() error {
	if err := c.client.Revoked(); err != nil {
		return err
	}
	for _, ch := range c.channels {
		for _, consumer := range ch.consumers {
			if err := consumer.source.CheckAccess(); err != nil {
				if err := ch.fail(err, 0); err != nil {
					return err
				}
				break
			}
		}
	}
	return nil
}
