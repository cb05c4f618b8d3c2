package forward

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/warrenmq/warren/fsm/queue"
)

// A consumer's window is the credit that it has when its socket has taken every
// delivery. It starts small and doubles while the socket keeps up, so consumers
// that never read hold little memory.
const (
	firstWindowBytes = 64 << 10
	maxWindowBytes   = 8 << 20
	// maxGrownBytes bounds the growth of all of a node's windows together.
	maxGrownBytes = 64 << 20
)

// Delivery is a message for a consumer.
type Delivery struct {
	// Number counts the consumer's deliveries from 1.
	Number uint64
	// Record never changes, but may be part of a much larger block of memory.
	Record        []byte
	Redelivered   bool
	DeliveryCount uint32
	// Cost is to be passed to Drained once the delivery has left this node.
	Cost int
}

// Sink takes a consumer's deliveries. They may begin before Consume returns.
// Its methods run one at a time and must not block.
type Sink interface {
	// Deliver must not keep the slice.
	Deliver([]Delivery)
	// Ended reports ErrNotFound, ErrUnavailable or ErrExpired. It does not follow Cancel or Release.
	Ended(err error)
}

// Consumer holds deliveries from one queue until they are settled.
type Consumer struct {
	held
	queue  uint64
	getter bool

	// Guarded by the link's receiving.
	sink    Sink
	ended   func(error)
	arrived []Delivery
	// taken gathers a getter's deliveries, until the outcome of their Take.
	taken []Delivery

	// Guarded by the link's mu.
	windowBytes, drainedBytes int
	prefetch, settled         uint64

	received atomic.Uint64
}

// register adds c to the link, whose mu is held.
func (l *Link) register(c *Consumer) {
	c.held = held{link: l, epoch: l.epoch, id: l.newID()}
	c.windowBytes = firstWindowBytes
	l.consumers[c.id] = c
}

// unregister stops events and credit for a consumer, and returns it if it was there.
func (l *Link) unregister(id uint64) *Consumer {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.consumers[id]
	if c != nil {
		delete(l.consumers, id)
		c.returnCredit()
	}
	return c
}

// Consume starts a consumer, choosing its id and credit. It fails with ErrNotFound or ErrInUse.
func (l *Link) Consume(ctx context.Context, spec queue.Consume, sink Sink) (*Consumer, error) {
	c := &Consumer{queue: spec.Queue, prefetch: uint64(spec.Prefetch)}
	givenUp := false
	start := func(outcome *event) {
		if outcome.Status != queue.OK {
			l.unregister(c.id)
		} else if !givenUp {
			c.sink, c.ended = sink, sink.Ended
		}
	}
	_, err := l.call(ctx, anyEpoch, start, func(b *queue.Batch) {
		l.register(c)
		spec.Consumer, spec.CreditBytes = c.id, firstWindowBytes
		b.Consume(spec)
	})
	if err == nil {
		return c, nil
	}
	if c.link != nil && errors.Is(err, context.Cause(ctx)) {
		l.receiving.Lock()
		givenUp = true
		l.receiving.Unlock()
		// Under a context that is over, this sends the command without waiting.
		_, _ = c.Release(ctx)
	}
	return nil, err
}

// Getter returns a consumer that is served only by Get and Take. If the link loses what
// it holds, onLost hears ErrUnavailable or ErrExpired, under the rules of a Sink.
func (l *Link) Getter(queueID uint64, onLost func(error)) *Consumer {
	c := &Consumer{queue: queueID, ended: onLost, getter: true}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.register(c)
	return c
}

// Link returns the link that carries the consumer's commands.
func (c *Consumer) Link() *Link { return c.link }

// Get takes the next message, if there is one, and says how many are left.
func (c *Consumer) Get(ctx context.Context, noAck bool) (d Delivery, remaining uint64, found bool, err error) {
	for {
		outcome, err := c.link.call(ctx, c.epoch, nil, func(b *queue.Batch) { b.Get(c.id, c.queue, noAck) })
		switch {
		case err != nil:
			return Delivery{}, 0, false, err
		case outcome.Status != queue.Empty:
			return outcome.delivery(), outcome.Messages, true, nil
		case outcome.Messages == 0:
			return Delivery{}, 0, false, nil
		}
		// Expired messages are in the way, and each try removes more of them.
	}
}

// Take is Get for up to count messages in one commit. It may return fewer than there are,
// but none only if the queue is empty. One goroutine may call it at a time.
func (c *Consumer) Take(ctx context.Context, count uint64) (taken []Delivery, remaining uint64, err error) {
	for {
		var arrived []Delivery
		collect := func(*event) { arrived, c.taken = c.taken, nil }
		outcome, err := c.link.call(ctx, c.epoch, collect, func(b *queue.Batch) { b.Take(c.id, c.queue, count) })
		if err != nil {
			return nil, 0, err
		}
		if len(arrived) > 0 || outcome.Messages == 0 || count == 0 {
			return arrived, outcome.Messages, nil
		}
	}
}

// Settle ends count deliveries from number first on, with the link's next Flush.
func (c *Consumer) Settle(kind queue.SettleKind, first, count uint64) {
	c.settle(queue.Settle{Kind: kind, First: first, Count: count})
}

func (c *Consumer) settle(s queue.Settle) {
	// The deliveries of an earlier epoch are back in their queue.
	if c.link.lock(c.epoch) == nil {
		defer c.link.unlockAdded()
		s.Consumer = c.id
		c.link.open.Settle(s)
		if s.Kind == queue.Ack && c.atEase() {
			c.link.patient++
		}
		c.settled += s.Count
	}
}

// atEase reports whether the consumer holds so little that a late ack cannot slow it.
func (c *Consumer) atEase() bool {
	const fewDeliveries = 16
	unsettled := c.received.Load() - c.settled
	return unsettled <= fewDeliveries && (c.prefetch == 0 || unsettled <= c.prefetch/2)
}

// Drained says that deliveries of this total cost have left the node, so that more may come.
func (c *Consumer) Drained(cost int) {
	l := c.link
	if l.lock(c.epoch) != nil {
		return
	}
	defer l.unlockAdded()
	c.drainedBytes += cost
	if c.drainedBytes < c.windowBytes/4 || l.consumers[c.id] == nil {
		return
	}
	l.open.Credit(c.id, int64(c.drainedBytes+c.growWindow()))
	c.drainedBytes = 0
	l.flushLocked()
}

func (c *Consumer) growWindow() int {
	grown := &c.link.links.grownBytes
	growth := min(c.windowBytes, maxWindowBytes-c.windowBytes)
	if grown.Add(int64(growth)) > maxGrownBytes {
		grown.Add(-int64(growth))
		return 0
	}
	c.windowBytes += growth
	return growth
}

func (c *Consumer) returnCredit() {
	c.link.links.grownBytes.Add(int64(firstWindowBytes - c.windowBytes))
}

// Adjust changes the consumer's prefetch, and pauses or resumes it. Deliveries
// made under the old settings have reached the sink when it returns.
func (c *Consumer) Adjust(ctx context.Context, prefetch uint32, paused bool) error {
	_, err := c.link.call(ctx, c.epoch, nil, func(b *queue.Batch) {
		c.prefetch = uint64(prefetch)
		b.Adjust(c.id, prefetch, paused)
	})
	return err
}

// Pause stops deliveries ahead of any later command, without waiting.
func (c *Consumer) Pause() {
	if c.link.lock(c.epoch) == nil {
		defer c.link.unlockAdded()
		c.link.open.Adjust(c.id, 0, true)
		c.link.flushLocked()
	}
}

// Cancel stops deliveries; those already made can still be settled. The last of
// them has reached the sink when it returns.
func (c *Consumer) Cancel(ctx context.Context) (queueDeleted bool, err error) {
	return c.stop(ctx, (*queue.Batch).Cancel)
}

// Release is Cancel, and also requeues every unsettled delivery. It takes effect even if ctx ends.
func (c *Consumer) Release(ctx context.Context) (queueDeleted bool, err error) {
	return c.stop(ctx, (*queue.Batch).Release)
}

func (c *Consumer) stop(ctx context.Context, command func(*queue.Batch, uint64)) (bool, error) {
	stopped := func(*event) { c.link.unregister(c.id) }
	outcome, err := c.link.call(ctx, c.epoch, stopped, func(b *queue.Batch) { command(b, c.id) })
	if err != nil {
		return false, err
	}
	return outcome.QueueDeleted, nil
}

func (c *Consumer) end(cause error) {
	if c.ended != nil {
		c.ended(cause)
	}
}
