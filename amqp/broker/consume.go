package broker

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/cluster/forward"
	"github.com/warrenmq/warren/fsm/queue"
	"github.com/warrenmq/warren/proto/metapb"
)

var consumerArguments = map[string]rule{
	"x-priority":         integerRule("an integer", math.MinInt64, math.MaxInt64),
	"x-consumer-timeout": millisecondsRule(0),
}

// Subscription describes a consumer.
type Subscription struct {
	Queue            string
	NoAck, Exclusive bool
	Arguments        wire.Table
	// Prefetch bounds unsettled deliveries; 0 means no bound.
	Prefetch uint32
	Paused   bool
}

// Consumer takes messages from a queue, or replies from a direct reply-to address.
type Consumer struct {
	client *Client
	// A consumer of replies has only reply; any other has all but it.
	reply   *replyAddress
	source  *forward.Consumer
	queue   *metapb.Queue
	timeout time.Duration
}

// Settlement ends Count of a consumer's deliveries, from number First on.
type Settlement struct {
	Consumer     *Consumer
	Kind         queue.SettleKind
	First, Count uint64
}

// Settle makes a settlement at the next Flush.
func (ch *Channel) Settle(s Settlement) {
	s.Consumer.Settle(s.Kind, s.First, s.Count)
	ch.touch(s.Consumer.source.Link())
}

// ReadableQueue returns a queue from which the client may take messages.
func (c *Client) ReadableQueue(ctx context.Context, name string) (*metapb.Queue, error) {
	if err := c.broker.cluster.AwaitLease(ctx); err != nil {
		return nil, err
	}
	return c.readableQueue(name)
}

// Consume starts a consumer.
func (ch *Channel) Consume(ctx context.Context, s Subscription, sink forward.Sink) (*Consumer, error) {
	if s.Queue == ReplyQueue {
		return ch.consumeReplies(s, sink)
	}
	q, err := ch.client.ReadableQueue(ctx, s.Queue)
	if err != nil {
		return nil, err
	}
	arguments := s.Arguments.Proto()
	for name, rule := range consumerArguments {
		if value := arguments.Get(name); value != nil {
			if err := queueResource(q).checkArgument(name, value, rule); err != nil {
				return nil, err
			}
		}
	}
	c := ch.client.newConsumer(q)
	if millis := arguments.Get("x-consumer-timeout").GetInteger(); millis > 0 {
		c.timeout = time.Duration(min(millis, maxExpirationMillis)) * time.Millisecond
	}
	c.source, err = c.link().Consume(ctx, queue.Consume{
		Queue: q.Id, Prefetch: s.Prefetch, Paused: s.Paused, NoAck: s.NoAck, Exclusive: s.Exclusive,
		Priority: arguments.Get("x-priority").GetInteger(),
	}, sink)
	if errors.Is(err, forward.ErrInUse) {
		return nil, wire.Errorf(wire.AccessRefused, "%v in exclusive use", queueResource(q))
	}
	return c, queueError(q, err)
}

func (ch *Channel) consumeReplies(s Subscription, sink forward.Sink) (*Consumer, error) {
	if !s.NoAck {
		return nil, wire.Errorf(wire.PreconditionFailed, "reply consumer cannot acknowledge")
	}
	if ch.replyTo != nil && !ch.replyTo.closed.Load() {
		return nil, wire.Errorf(wire.PreconditionFailed, "reply consumer already set")
	}
	ch.replyTo = ch.client.broker.replies.open(ch.client, sink)
	return &Consumer{client: ch.client, reply: ch.replyTo}, nil
}

// Getter returns a consumer of a ReadableQueue that is served only by Get and Take, and
// must be released. If its deliveries are taken from it, onLost hears why.
func (c *Client) Getter(q *metapb.Queue, onLost func(error)) *Consumer {
	getter := c.newConsumer(q)
	getter.source = getter.link().Getter(q.Id, onLost)
	return getter
}

func (c *Client) newConsumer(q *metapb.Queue) *Consumer {
	return &Consumer{client: c, queue: q, timeout: c.broker.meta.Settings(q).ConsumerTimeout}
}

func (c *Consumer) link() *forward.Link { return c.client.broker.cluster.Links().To(c.queue.Shard) }

// Queue returns the consumer's queue, or nil if it takes direct replies.
func (c *Consumer) Queue() *metapb.Queue { return c.queue }

// Timeout returns how long a delivery may stay unsettled, or 0 for the server's default.
func (c *Consumer) Timeout() time.Duration { return c.timeout }

// CheckAccess fails if the client may no longer read from the queue.
func (c *Consumer) CheckAccess() error {
	if c.reply != nil {
		return nil
	}
	return c.client.CheckRead(c.queue.Name)
}

// Get takes the next message, if there is one, and says how many are left.
func (c *Consumer) Get(ctx context.Context, noAck bool) (d forward.Delivery, remaining uint64, found bool, err error) {
	d, remaining, found, err = c.source.Get(ctx, noAck)
	return d, remaining, found, queueError(c.queue, err)
}

// Take is Get for up to count messages at once. It returns none only if the queue is empty.
func (c *Consumer) Take(ctx context.Context, count uint64) (taken []forward.Delivery, remaining uint64, err error) {
	taken, remaining, err = c.source.Take(ctx, count)
	return taken, remaining, queueError(c.queue, err)
}

// Settle ends deliveries, with the next command that is sent to the queue's shard.
func (c *Consumer) Settle(kind queue.SettleKind, first, count uint64) {
	c.source.Settle(kind, first, count)
}

// Flush sends the settlements made so far.
func (c *Consumer) Flush() { c.source.Link().Flush() }

// Sync waits until the settlements made so far are committed.
func (c *Consumer) Sync(ctx context.Context) error {
	if c.reply != nil {
		return nil
	}
	return queueError(c.queue, c.source.Link().Sync(ctx))
}

// Drained says that deliveries of this total cost have left the node, so that more may come.
func (c *Consumer) Drained(cost int) {
	if c.reply != nil {
		c.reply.unreadBytes.Add(-int64(cost))
		return
	}
	c.source.Drained(cost)
}

// Adjust changes the prefetch, and pauses or resumes the consumer. Deliveries
// made under the old settings have reached the sink when it returns.
func (c *Consumer) Adjust(ctx context.Context, prefetch uint32, paused bool) error {
	if c.reply != nil {
		return nil
	}
	return c.source.Adjust(ctx, prefetch, paused)
}

// Pause stops deliveries ahead of any later command to the queue, without waiting.
func (c *Consumer) Pause() {
	if c.reply == nil {
		c.source.Pause()
	}
}

// Cancel stops deliveries; those already made can still be settled.
func (c *Consumer) Cancel(ctx context.Context) error { return c.stop(ctx, (*forward.Consumer).Cancel) }

// Release is Cancel, and also requeues every unsettled delivery. It takes effect even if ctx ends.
func (c *Consumer) Release(ctx context.Context) error {
	return c.stop(ctx, (*forward.Consumer).Release)
}

func (c *Consumer) stop(ctx context.Context, stop func(*forward.Consumer, context.Context) (bool, error)) error {
	b := c.client.broker
	if c.reply != nil {
		b.replies.close(c.reply)
		return nil
	}
	queueDeleted, err := stop(c.source, ctx)
	switch {
	case queueDeleted:
		return b.forgetQueue(ctx, c.queue.Id)
	case errors.Is(err, forward.ErrNotFound), errors.Is(err, forward.ErrUnavailable):
		// Either way the consumer is gone.
		return nil
	}
	return err
}
