package server

import (
	"bytes"
	"context"
	"time"

	"github.com/warrenmq/warren/amqp/broker"
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/cluster/forward"
	"github.com/warrenmq/warren/fsm/queue"
)

// maxKeptDeliveries bounds the scratch space that an idle consumer keeps.
const maxKeptDeliveries = 1024

// consumer is a channel's end of a subscription, or the holder of what it has
// got from one queue. The connection's mu guards all that changes but settling.
type consumer struct {
	channel *channel
	source  *broker.Consumer
	// request is nil for a getter.
	request  *wire.BasicConsume
	noAck    bool
	prefetch int
	timeout  time.Duration

	// active holds from consume-ok until the cancel, and gone from then on.
	active, gone bool

	// pending[sent:] has arrived from the shard and has no tag yet. The first
	// granted of these are within the channel's prefetch, and the first
	// detached have memory of their own.
	pending                 []forward.Delivery
	sent, granted, detached int
	// queued says that the outbox lists this consumer.
	queued bool
	// held counts the deliveries that are granted or unsettled.
	held int
	// limit is what the shard has been told. lastGrant orders turns under global prefetch.
	limit     limit
	lastGrant uint64

	// settling is the reader's range of settlements that can still grow.
	settling broker.Settlement
}

// Deliver implements forward.Sink.
func (c *consumer) Deliver(deliveries []forward.Delivery) {
	conn := c.channel.conn
	conn.mu.Lock()
	defer conn.mu.Unlock()
	if c.gone {
		return
	}
	if c.sent > len(c.pending)/2 {
		left := copy(c.pending, c.pending[c.sent:])
		clear(c.pending[left:])
		c.pending, c.sent = c.pending[:left], 0
	}
	c.pending = append(c.pending, deliveries...)
	for i := range deliveries {
		conn.pendingBytes += deliveries[i].Cost
	}
	if c.active {
		c.dispatch()
	}
}

// dispatch lets through as many pending deliveries as the channel allows.
func (c *consumer) dispatch() {
	ch := c.channel
	if c.noAck || ch.globalPrefetch == 0 && !ch.conn.draining {
		c.grant(c.surplus())
	}
	if ch.globalPrefetch > 0 || ch.conn.draining {
		ch.share()
	}
}

// surplus counts the pending deliveries that are not granted.
func (c *consumer) surplus() int { return len(c.pending) - c.sent - c.granted }

func (c *consumer) grant(count int) {
	conn := c.channel.conn
	if count == 0 {
		return
	}
	c.granted += count
	if !c.noAck {
		c.hold(count)
	}
	if !c.queued {
		c.queued = true
		conn.delivering = append(conn.delivering, c)
	}
	conn.kick()
}

// hold changes the count of held deliveries, and forgets a consumer that is done.
func (c *consumer) hold(count int) {
	c.held += count
	if c.request != nil {
		c.channel.held += count
	}
	if c.gone && c.held == 0 {
		delete(c.channel.holders, c)
	}
}

// encodeDeliveries tags granted deliveries until the output has that size, and
// reports whether more are ready.
func (c *consumer) encodeDeliveries(untilBytes int) (more bool) {
	ch, conn := c.channel, c.channel.conn
	if c.granted == 0 || ch.stopped {
		return false
	}
	out, now, cost := conn.output(), conn.server.now(), 0
	deliver := wire.BasicDeliver{ConsumerTag: c.request.ConsumerTag}
	var m broker.Message
	for ; c.granted > 0 && out.size() < untilBytes; c.granted-- {
		d := &c.pending[c.sent]
		if err := m.Open(d); err != nil {
			conn.terminateLocked(refusalFor(err))
			ch.stopDeliveries()
			break
		}
		ch.deliveryTag++
		if !c.noAck {
			ch.ledger.add(ch.deliveryTag, c, d.Number, now)
			ch.unacked++
		}
		deliver.DeliveryTag, deliver.Redelivered, deliver.Exchange, deliver.RoutingKey = ch.deliveryTag, d.Redelivered, m.Exchange, m.RoutingKey
		out.frames = deliver.AppendFrame(out.frames, ch.id)
		out.content(ch.id, &m, conn.frameMax)
		cost += d.Cost
		d.Record = nil
		c.sent, c.detached = c.sent+1, max(0, c.detached-1)
	}
	conn.pendingBytes -= cost
	out.drained = append(out.drained, credit{c.source, cost})
	if !c.noAck && !ch.stopped {
		ch.watchTimeout(now + c.timeout)
	}
	if c.sent == len(c.pending) && cap(c.pending) > maxKeptDeliveries {
		c.pending, c.sent = nil, 0
	}
	return c.granted > 0
}

// detach copies the records that wait for a stalled socket, since each may
// keep a much larger block of memory alive.
func (c *consumer) detach() {
	for ; c.sent+c.detached < len(c.pending); c.detached++ {
		if d := &c.pending[c.sent+c.detached]; len(d.Record) < writeBytes {
			d.Record = bytes.Clone(d.Record)
		}
	}
}

// handBack returns the pending deliveries after the first keep to their queue,
// as if they had never left it, and returns their cost.
func (c *consumer) handBack(keep int) (cost int) {
	if unsent := c.pending[c.sent+keep:]; len(unsent) > 0 && !c.noAck {
		first := unsent[0].Number
		c.source.Settle(queue.Unsent, first, unsent[len(unsent)-1].Number-first+1)
	}
	return c.dropPending(keep)
}

// dropPending forgets the pending deliveries after the first keep, and returns their cost.
func (c *consumer) dropPending(keep int) (cost int) {
	dropped := c.pending[c.sent+keep:]
	for i := range dropped {
		cost += dropped[i].Cost
	}
	clear(dropped)
	if ungranted := c.granted - keep; ungranted > 0 {
		c.granted = keep
		if !c.noAck {
			c.hold(-ungranted)
		}
	}
	c.pending, c.detached = c.pending[:c.sent+keep], min(c.detached, keep)
	c.channel.conn.pendingBytes -= cost
	c.channel.conn.account()
	return cost
}

// release ends a consumer of a closing channel. What the client has seen is
// requeued; what it has not goes back unmarked.
func (c *consumer) release(ctx context.Context) error {
	conn := c.channel.conn
	if c.active && !c.noAck {
		// Pausing, unlike cancelling, keeps a standby from overtaking the requeued messages.
		_ = c.source.Adjust(ctx, 0, true)
	}
	conn.mu.Lock()
	c.handBack(0)
	c.active, c.gone = false, true
	delete(c.channel.holders, c)
	conn.mu.Unlock()
	return c.source.Release(ctx)
}
