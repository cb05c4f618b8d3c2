package server

import (
	"cmp"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/amqp/wire"
)

// limit is how many unsettled deliveries a shard may give a consumer.
type limit struct {
	// prefetch is 0 for no bound.
	prefetch uint32
	paused   bool
}

func (ch *channel) setPrefetch(m *wire.BasicQos) error {
	if m.PrefetchSize != 0 {
		return wire.Errorf(wire.NotImplemented, "prefetch_size!=0 (%d)", m.PrefetchSize)
	}
	c := ch.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sendLocked(ch.id, &wire.BasicQosOk{})
	global := m.PrefetchCount
	if !m.Global {
		// As in RabbitMQ, this also lifts a global limit.
		ch.prefetch, global = m.PrefetchCount, 0
	}
	if global != ch.globalPrefetch {
		ch.globalPrefetch = global
		ch.share()
	}
	return nil
}

// room returns how many more deliveries the channel's consumers may hold together.
func (ch *channel) room() int {
	switch {
	case ch.conn.draining:
		return 0
	case ch.globalPrefetch == 0:
		return math.MaxInt
	}
	return int(ch.globalPrefetch) - ch.held
}

// wantedLimit offers the consumer all of the channel's room, since no shard
// knows which queues have messages. A consumer that has been sent too many is
// paused first, so that none overtakes those that it hands back.
func (c *consumer) wantedLimit() limit {
	ch := c.channel
	switch {
	case ch.conn.draining || c.surplus() > 0:
		return limit{paused: true}
	case c.noAck:
		return limit{}
	case ch.globalPrefetch == 0:
		return limit{prefetch: uint32(c.prefetch)}
	}
	allowed := min(c.held+ch.room(), cmp.Or(c.prefetch, math.MaxInt))
	if allowed <= 0 {
		return limit{paused: true}
	}
	return limit{prefetch: uint32(allowed)}
}

// share divides the channel's room among its consumers, and tells their shards
// of any new limits. It runs again once they have all answered.
func (ch *channel) share() {
	if ch.adjusting || ch.stopped {
		return
	}
	ch.grantInTurn()
	var changed map[*consumer]limit
	for _, c := range ch.consumers {
		if c.limit.paused && c.surplus() > 0 {
			c.source.Drained(c.handBack(c.granted))
			c.source.Flush()
		}
		if wanted := c.wantedLimit(); wanted != c.limit {
			if changed == nil {
				changed = map[*consumer]limit{}
			}
			c.limit, changed[c] = wanted, wanted
		}
	}
	if changed != nil {
		ch.adjusting = true
		ch.adjuster.Go(func() { ch.adjust(changed) })
	}
}

// grantInTurn deals out the room, starting with the consumer served longest ago.
func (ch *channel) grantInTurn() {
	var waiting []*consumer
	for _, c := range ch.consumers {
		if c.surplus() > 0 {
			waiting = append(waiting, c)
		}
	}
	slices.SortFunc(waiting, func(a, b *consumer) int { return cmp.Compare(a.lastGrant, b.lastGrant) })
	for len(waiting) > 0 && ch.room() > 0 {
		each := max(1, ch.room()/len(waiting))
		for _, c := range waiting[:min(len(waiting), ch.room())] {
			ch.grants++
			c.lastGrant = ch.grants
			c.grant(min(each, c.surplus()))
		}
		waiting = slices.DeleteFunc(waiting, func(c *consumer) bool { return c.surplus() == 0 })
	}
}

func (ch *channel) adjust(limits map[*consumer]limit) {
	conn := ch.conn
	var calls errgroup.Group
	calls.SetLimit(maxConcurrentWaits)
	for c, to := range limits {
		calls.Go(func() error { return c.source.Adjust(conn.ctx, to.prefetch, to.paused) })
	}
	// A consumer that cannot be adjusted has ended, and hears so itself.
	_ = calls.Wait()
	conn.mu.Lock()
	defer conn.mu.Unlock()
	ch.adjusting = false
	ch.share()
}
