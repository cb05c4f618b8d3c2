package server

import (
	"cmp"
	"crypto/rand"
	"errors"
	"math"
	"time"

	"github.com/warrenmq/warren/amqp/broker"
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/cluster/forward"
)

const (
	// maxIdleGetters bounds the queues that a channel keeps a getter for without need.
	maxIdleGetters = 64
	// maxConsumerTimeout keeps deadlines from overflowing.
	maxConsumerTimeout = 100 * 365 * 24 * time.Hour
)

func (ch *channel) consume(m *wire.BasicConsume) (err error) {
	conn := ch.conn
	if m.Queue, err = ch.queueName(m.Queue); err != nil {
		return err
	}
	if m.ConsumerTag == "" {
		m.ConsumerTag = "amq.ctag-" + rand.Text()
	}
	if ch.consumers[m.ConsumerTag] != nil {
		return wire.Errorf(wire.NotAllowed, "attempt to reuse consumer tag '%s'", m.ConsumerTag)
	}
	if most := conn.server.config.MaxConsumersPerChannel; len(ch.consumers) >= most {
		return wire.Errorf(wire.NotAllowed, "reached maximum (%d) of consumers per channel", most)
	}
	conn.awaitBacklog()

	c := &consumer{channel: ch, request: m, noAck: m.NoAck, prefetch: int(ch.prefetch)}
	conn.mu.Lock()
	c.limit = c.wantedLimit()
	conn.mu.Unlock()
	source, err := ch.messages.Consume(conn.ctx, broker.Subscription{
		Queue: m.Queue, NoAck: m.NoAck, Exclusive: m.Exclusive, Arguments: m.Arguments,
		Prefetch: c.limit.prefetch, Paused: c.limit.paused,
	}, c)

	conn.mu.Lock()
	defer conn.mu.Unlock()
	if err != nil {
		c.dropPending(0)
		c.gone = true
		return err
	}
	c.attach(source)
	c.active, ch.consumers[m.ConsumerTag] = true, c
	if !m.NoWait {
		conn.sendLocked(ch.id, &wire.BasicConsumeOk{ConsumerTag: m.ConsumerTag})
	}
	c.dispatch()
	return nil
}

func (c *consumer) attach(source *broker.Consumer) {
	c.source = source
	c.timeout = min(cmp.Or(source.Timeout(), c.channel.conn.server.config.ConsumerTimeout), maxConsumerTimeout)
	c.channel.holders[c] = struct{}{}
}

func (ch *channel) cancel(m *wire.BasicCancel) error {
	conn := ch.conn
	if c := ch.consumers[m.ConsumerTag]; c != nil {
		if err := c.source.Cancel(conn.ctx); err != nil {
			return err
		}
		if c.retire() {
			// The client may look for these messages through another node next.
			if err := c.source.Sync(conn.ctx); err != nil {
				return err
			}
		}
	}
	return ch.reply(&wire.BasicCancelOk{ConsumerTag: m.ConsumerTag}, m.NoWait)
}

// retire ends a consumer whose last delivery has arrived, and reports whether
// any went back to the queue.
func (c *consumer) retire() (handedBack bool) {
	ch, conn := c.channel, c.channel.conn
	conn.mu.Lock()
	defer conn.mu.Unlock()
	if c.noAck && !conn.sealed {
		// Their queue has forgotten them.
		c.encodeDeliveries(math.MaxInt)
		conn.kick()
	}
	handedBack = c.handBack(0) > 0
	c.active, c.gone = false, true
	delete(ch.consumers, c.request.ConsumerTag)
	c.hold(0)
	ch.share()
	return handedBack
}

// Ended implements forward.Sink.
func (c *consumer) Ended(err error) {
	ch, conn := c.channel, c.channel.conn
	if errors.Is(err, forward.ErrExpired) {
		conn.terminate(refusalFor(err))
		return
	}
	conn.post(func() error {
		if c.request == nil {
			c.retireGetter()
		} else if tag := c.request.ConsumerTag; ch.consumers[tag] == c {
			c.retire()
			return ch.reply(&wire.BasicCancel{ConsumerTag: tag, NoWait: true}, !conn.hearsCancel)
		}
		return nil
	})
}

func (ch *channel) get(m *wire.BasicGet) error {
	conn := ch.conn
	name, err := ch.queueName(m.Queue)
	if err != nil {
		return err
	}
	conn.awaitBacklog()
	c, err := ch.getter(name)
	if err != nil {
		return err
	}
	delivery, remaining, found, err := c.source.Get(conn.ctx, m.NoAck)
	if err != nil {
		return err
	}
	if !found {
		return ch.reply(&wire.BasicGetEmpty{}, false)
	}
	var message broker.Message
	if err := message.Open(&delivery); err != nil {
		return err
	}
	conn.mu.Lock()
	defer conn.mu.Unlock()
	ch.deliveryTag++
	if !m.NoAck {
		now := conn.server.now()
		ch.ledger.add(ch.deliveryTag, c, delivery.Number, now)
		ch.unacked++
		ch.watchTimeout(now + c.timeout)
		c.hold(1)
	}
	ch.sendContent(&wire.BasicGetOk{
		DeliveryTag: ch.deliveryTag, Redelivered: delivery.Redelivered,
		Exchange: message.Exchange, RoutingKey: message.RoutingKey, MessageCount: count32(remaining),
	}, &message)
	return nil
}

// getter returns the consumer that holds what the channel gets from a queue.
func (ch *channel) getter(name string) (*consumer, error) {
	conn := ch.conn
	queue, err := conn.client.ReadableQueue(conn.ctx, name)
	if err != nil {
		return nil, err
	}
	if c := ch.getters[queue.Id]; c != nil {
		return c, nil
	}
	if ch.getters == nil {
		ch.getters = map[uint64]*consumer{}
	}
	if len(ch.getters)%maxIdleGetters == 0 {
		for _, c := range ch.getters {
			if c.held == 0 {
				c.retireGetter()
				if err := c.source.Release(conn.ctx); err != nil {
					return nil, err
				}
			}
		}
	}
	c := &consumer{channel: ch}
	source := conn.client.Getter(queue, c.Ended)
	conn.mu.Lock()
	defer conn.mu.Unlock()
	c.attach(source)
	ch.getters[queue.Id] = c
	return c, nil
}

func (c *consumer) retireGetter() {
	ch := c.channel
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	if id := c.source.Queue().GetId(); ch.getters[id] == c {
		delete(ch.getters, id)
	}
	c.gone = true
	c.hold(0)
}

func count32(n uint64) uint32 { return uint32(min(n, math.MaxUint32)) }
