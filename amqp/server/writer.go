package server

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
)

const (
	// maxUnreadBytes of answers may wait for a client before its requests are no longer read.
	maxUnreadBytes = 2 << 20
	// stallCheckInterval is how long a write may last before the socket counts as stalled.
	stallCheckInterval = 100 * time.Millisecond
)

// outbox is all that waits for a connection's socket. A goroutine writes it
// out, and exists only while there is something to write, so whoever adds to
// it never waits for the client. The connection's mu guards all but the atomics.
type outbox struct {
	// out holds finished frames; it is nil if there are none.
	out *output
	// confirming and delivering hold those with something to send. They are
	// turned into frames as late as possible, so that confirms merge and
	// deliveries can still be handed back.
	confirming []*channel
	delivering []*consumer

	writing bool
	writer  sync.WaitGroup
	// sealed says that the last frame has been added, or that the socket has failed.
	sealed bool

	// backlogBytes is the memory held: pendingBytes of deliveries, out, and sendingBytes in a write.
	backlogBytes, pendingBytes, sendingBytes int
	congested                                atomic.Bool
	bytesWritten                             atomic.Uint64

	// stallCheck runs while the writer does. stalledFor is how long it has seen no progress.
	stallCheck    *time.Timer
	checkingStall bool
	writtenBefore uint64
	stalledFor    time.Duration
}

// output returns the frames to add to, after which the caller must call kick.
func (c *connection) output() *output {
	if c.out == nil {
		c.out = outputs.Get().(*output)
	}
	return c.out
}

func (c *connection) send(channel uint16, m wire.Method) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sendLocked(channel, m)
}

func (c *connection) sendLocked(channel uint16, m wire.Method) {
	if !c.sealed {
		out := c.output()
		out.frames = wire.AppendMethod(out.frames, channel, m)
		c.kick()
	}
}

// kick makes sure that what was just added to the outbox gets written.
func (c *connection) kick() {
	c.account()
	if c.writing || c.sealed {
		return
	}
	c.writing = true
	c.writer.Go(c.write)
	if !c.checkingStall {
		c.checkingStall, c.writtenBefore = true, c.bytesWritten.Load()
		c.stallCheck.Reset(stallCheckInterval)
	}
}

func (c *connection) account() {
	backlog := c.pendingBytes + c.out.size() + c.sendingBytes
	c.server.addBacklog(backlog - c.backlogBytes)
	c.backlogBytes = backlog
	if congested := c.out.size() > maxUnreadBytes; congested != c.congested.Load() {
		c.congested.Store(congested)
		c.nudge()
	}
}

func (c *connection) write() {
	for {
		out, frameMax := c.takeOutput()
		if out == nil {
			return
		}
		if err := out.writeTo(countingWriter{c}, frameMax); err != nil {
			c.writeFailed()
		}
		for _, credit := range out.drained {
			credit.to.Drained(credit.cost)
		}
		out.release()
	}
}

// takeOutput returns the next batch to write, or nil when the writer is to end.
func (c *connection) takeOutput() (*output, int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.sealed {
		c.encodeConfirms()
		c.encodeDeliveries()
	}
	out := c.out
	c.out, c.sendingBytes, c.writing, c.stalledFor = nil, out.size(), out != nil, 0
	c.account()
	return out, c.frameMax
}

func (c *connection) encodeConfirms() {
	for _, ch := range c.confirming {
		ch.confirmsQueued = false
		ch.encodeConfirms()
	}
	clear(c.confirming)
	c.confirming = c.confirming[:0]
}

// encodeDeliveries serves consumers in turn until a write is full.
func (c *connection) encodeDeliveries() {
	served := 0
	for ; served < len(c.delivering) && c.out.size() < writeBytes; served++ {
		consumer := c.delivering[served]
		if consumer.queued = consumer.encodeDeliveries(writeBytes); consumer.queued {
			c.delivering = append(c.delivering, consumer)
		}
	}
	left := copy(c.delivering, c.delivering[served:])
	clear(c.delivering[left:])
	c.delivering = c.delivering[:left]
}

// writeFailed leaves the reader to go on, since acks may still be unread.
func (c *connection) writeFailed() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sealed, c.out = true, nil
	c.nudge()
}

// checkStall notices a client that has stopped reading.
func (c *connection) checkStall() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.checkingStall = c.writing; !c.writing {
		return
	}
	if written := c.bytesWritten.Load(); written != c.writtenBefore {
		c.writtenBefore, c.stalledFor = written, 0
	} else {
		c.stalledFor += stallCheckInterval
		for _, consumer := range c.delivering {
			consumer.detach()
		}
	}
	c.stallCheck.Reset(stallCheckInterval)
}

type countingWriter struct{ *connection }

func (w countingWriter) Write(p []byte) (int, error) {
	n, err := w.socket.Write(p)
	w.bytesWritten.Add(uint64(n))
	return n, err
}
