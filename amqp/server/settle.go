package server

import (
	"time"

	"github.com/warrenmq/warren/amqp/broker"
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/fsm/queue"
)

const (
	// timeoutResolution is how late a consumer timeout may be.
	timeoutResolution = 100 * time.Millisecond
	// maxKeptRuns bounds the scratch space that an idle connection keeps.
	maxKeptRuns = 64
)

func (ch *channel) handleSettlement(payload []byte) error {
	switch ch.method {
	case wire.IDBasicAck:
		var m wire.BasicAck
		if err := m.Decode(payload); err != nil {
			return err
		}
		return ch.settle(m.DeliveryTag, m.Multiple, queue.Ack, ch.tx)
	case wire.IDBasicNack:
		var m wire.BasicNack
		if err := m.Decode(payload); err != nil {
			return err
		}
		return ch.settle(m.DeliveryTag, m.Multiple, rejectOr(queue.Requeue, m.Requeue), ch.tx)
	default:
		var m wire.BasicReject
		if err := m.Decode(payload); err != nil {
			return err
		}
		return ch.settle(m.DeliveryTag, false, rejectOr(queue.RequeueFailed, m.Requeue), ch.tx)
	}
}

func rejectOr(kind queue.SettleKind, requeue bool) queue.SettleKind {
	if requeue {
		return kind
	}
	return queue.Reject
}

func (ch *channel) recover(requeue, noWait bool) error {
	if !requeue {
		return wire.Errorf(wire.NotImplemented, "requeue=false")
	}
	if err := ch.settle(0, true, queue.Requeue, nil); err != nil {
		return err
	}
	return ch.reply(&wire.BasicRecoverOk{}, noWait)
}

// settle ends deliveries, at the next flush or as part of a transaction.
func (ch *channel) settle(tag uint64, multiple bool, kind queue.SettleKind, tx *transaction) error {
	c := ch.conn
	c.mu.Lock()
	taken, ok := ch.ledger.take(c.taken[:0], tag, multiple)
	if tx == nil {
		ch.countSettled(taken)
	}
	c.mu.Unlock()
	if !ok {
		return wire.Errorf(wire.PreconditionFailed, "unknown delivery tag %d", tag)
	}
	for _, r := range taken {
		for first, count := range r.ranges() {
			s := broker.Settlement{Consumer: r.consumer.source, Kind: kind, First: first, Count: count}
			if tx == nil {
				r.consumer.gather(s)
			} else {
				tx.settlements = append(tx.settlements, s)
			}
		}
	}
	if tx != nil {
		tx.taken = append(tx.taken, taken...)
	}
	if cap(taken) <= maxKeptRuns {
		c.taken = taken
	}
	return nil
}

func (ch *channel) countSettled(taken []run) {
	for _, r := range taken {
		count := r.count()
		ch.unacked -= count
		ch.settled += uint64(count)
		r.consumer.hold(-count)
	}
}

// gather merges a settlement into the one before it, where they are neighbours.
func (c *consumer) gather(s broker.Settlement) {
	ch, last := c.channel, &c.settling
	switch {
	case last.Count == 0:
		ch.conn.settling = append(ch.conn.settling, c)
	case last.Kind == s.Kind && last.First+last.Count == s.First:
		last.Count += s.Count
		return
	default:
		ch.messages.Settle(*last)
	}
	*last = s
}

// settle hands the gathered settlements to their links.
func (c *connection) settle() {
	for i, consumer := range c.settling {
		consumer.channel.messages.Settle(consumer.settling)
		consumer.channel.touch()
		consumer.settling.Count, c.settling[i] = 0, nil
	}
	c.settling = c.settling[:0]
}

// watchTimeout makes sure that timeouts are checked at the deadline.
func (ch *channel) watchTimeout(deadline time.Duration) {
	if ch.timeoutAt != 0 && ch.timeoutAt <= deadline {
		return
	}
	ch.timeoutAt = deadline
	if wait := deadline - ch.conn.server.now(); ch.timeout == nil {
		ch.timeout = time.AfterFunc(wait, ch.checkTimeouts)
	} else {
		ch.timeout.Reset(wait)
	}
}

// checkTimeouts closes the channel if a delivery has stayed unsettled for too long.
func (ch *channel) checkTimeouts() {
	c := ch.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if ch.stopped {
		return
	}
	ch.timeoutAt = 0
	now := c.server.now()
	for r := range ch.ledger.unsettled() {
		timeout := r.consumer.timeout
		if now < r.sent+timeout {
			ch.watchTimeout(r.sent + timeout)
			continue
		}
		err := wire.Errorf(wire.PreconditionFailed, "delivery acknowledgement on channel %d timed out. Timeout value used: %d ms", ch.id, timeout.Milliseconds())
		c.postLocked(func() error { return ch.fail(err, 0) })
		return
	}
}
