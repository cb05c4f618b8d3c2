package server

import (
	"errors"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
)

// A heartbeat is looked at twice in each interval, and two silent intervals end a connection.
const (
	checksPerInterval = 2
	maxSilentChecks   = 2 * checksPerInterval
)

var errMissedHeartbeats = errors.New("the client missed its heartbeats")

// heartbeat keeps an idle connection alive and ends a dead one. The connection's mu guards it.
type heartbeat struct {
	conn          *connection
	period        time.Duration
	timer         *time.Timer
	read, written uint64
	silentChecks  int
}

func (c *connection) startHeartbeat(interval time.Duration) {
	h := &heartbeat{conn: c, period: interval / checksPerInterval}
	c.mu.Lock()
	defer c.mu.Unlock()
	h.timer = time.AfterFunc(h.period, h.check)
	c.stops = append(c.stops, h.timer.Stop)
}

func (h *heartbeat) check() {
	c := h.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ending || c.sealed {
		return
	}
	// Silence counts only while the server is listening.
	read := c.reader.BytesRead()
	if read == h.read && read == c.awaitedFrom.Load() {
		h.silentChecks++
	} else {
		h.read, h.silentChecks = read, 0
	}
	if h.silentChecks >= maxSilentChecks {
		c.terminateLocked(errMissedHeartbeats)
		return
	}
	written := c.bytesWritten.Load()
	if written == h.written && !c.writing {
		out := c.output()
		out.frames = wire.AppendHeartbeat(out.frames)
		written += wire.FrameOverhead
		c.kick()
	}
	h.written = written
	h.timer.Reset(h.period)
}
