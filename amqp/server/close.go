package server

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
)

const (
	// maxCloseDelay is how long the server's close waits for the client's
	// queues and deliveries to be released, so that it can reconnect at once.
	maxCloseDelay = 500 * time.Millisecond
	// closeTimeout is how long a client gets to read the last frames and answer a close.
	closeTimeout = 3 * time.Second
)

// refusalFor returns what to tell the client about an error of the broker.
func refusalFor(err error) *wire.Error {
	if refusal, ok := errors.AsType[*wire.Error](err); ok {
		return refusal
	}
	// The fault is this node's, and another may do better.
	return wire.Errorf(wire.ConnectionForced, "%v", err)
}

// finish releases all that the connection holds and closes it.
func (c *connection) finish(reason error) {
	c.awaitCalls()
	if cause := context.Cause(c.ctx); cause != nil && !errors.Is(reason, errClientClosed) {
		reason, c.method = cause, 0
	}
	c.cancel(reason)
	for _, stop := range c.stops {
		stop()
	}
	c.mu.Lock()
	c.ending, c.chores = true, nil
	c.mu.Unlock()
	c.logEnd(reason)

	if refusal, ok := errors.AsType[*wire.Error](reason); ok {
		farewell := &wire.ConnectionClose{CloseReason: refusal.Reason(c.method)}
		impatient := time.AfterFunc(maxCloseDelay, func() { c.seal(farewell) })
		c.release()
		impatient.Stop()
		c.seal(farewell)
		c.awaitCloseOk()
	} else if errors.Is(reason, errClientClosed) {
		c.release()
		c.seal(&wire.ConnectionCloseOk{})
		// Some clients report a failure unless they are the first to hang up.
		_, _ = io.Copy(io.Discard, c.socket)
	} else {
		c.seal(nil)
		c.socket.Close()
		c.release()
	}
	c.writer.Wait()
	c.socket.Close()

	c.mu.Lock()
	defer c.mu.Unlock()
	c.stallCheck.Stop()
	c.out = nil
	c.account()
}

func (c *connection) logEnd(reason error) {
	level := slog.LevelDebug
	if refusal, ok := errors.AsType[*wire.Error](reason); ok && refusal.Code != wire.ConnectionForced ||
		errors.Is(reason, errMissedHeartbeats) || errors.Is(reason, errStalled) {
		level = slog.LevelWarn
	}
	c.server.config.Logger.Log(context.Background(), level, "connection ended", "connection", c.name(), "user", c.user, "reason", reason)
}

// release lets acks and publishes land, and frees consumers and exclusive queues.
func (c *connection) release() {
	c.flush()
	c.mu.Lock()
	for _, ch := range c.channels {
		ch.stopDeliveries()
	}
	c.mu.Unlock()
	var released sync.WaitGroup
	for _, ch := range c.channels {
		ch.abandonWork()
		released.Go(func() { ch.release(c.serving) })
	}
	released.Wait()
	if c.client != nil {
		c.client.Close()
	}
}

// seal adds the last frame, unless that has been done, and bounds the time to write it.
func (c *connection) seal(last wire.Method) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if last != nil {
		c.sendLocked(0, last)
	}
	c.sealed = true
	_ = c.socket.SetDeadline(time.Now().Add(closeTimeout))
}

// awaitCloseOk reads on, since closing a socket with unread bytes resets it
// and may cost the client the reason.
func (c *connection) awaitCloseOk() {
	for {
		frame, err := c.reader.Next()
		if _, garbled := errors.AsType[*wire.Error](err); garbled {
			c.writer.Wait()
			c.hangUp()
		}
		if err != nil {
			return
		}
		if frame.Type != wire.FrameMethod || frame.Channel != 0 {
			continue
		}
		switch wire.PeekMethod(frame.Payload) {
		case wire.IDConnectionCloseOk:
			return
		case wire.IDConnectionClose:
			c.writer.Wait()
			_, _ = c.socket.Write(wire.AppendMethod(nil, 0, &wire.ConnectionCloseOk{}))
			return
		}
	}
}

// hangUp ends the stream to a client that cannot be understood, and waits for it to leave.
func (c *connection) hangUp() {
	if socket, ok := c.socket.(interface{ CloseWrite() error }); ok && socket.CloseWrite() == nil {
		_, _ = io.Copy(io.Discard, c.socket)
	}
}
