package broker

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync/atomic"

	"github.com/warrenmq/warren/amqp/auth"
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/cluster/forward"
	"github.com/warrenmq/warren/fsm/queue"
	"github.com/warrenmq/warren/proto/metapb"
)

// Redriven is the outcome of a redrive.
type Redriven struct {
	// Skipped messages are still in their places, and count among the Remaining.
	Moved, Skipped, Remaining uint64
}

// Borrow lends fn a getter of a queue. What fn takes and does not settle goes
// back to its place, as if it had never left.
func (c *Client) Borrow(ctx context.Context, q *metapb.Queue, fn func(*Consumer) error) error {
	// A link that loses the deliveries has requeued them, and fails the getter's next call.
	getter := c.Getter(q, func(error) {})
	err := fn(getter)
	getter.Settle(queue.Unsent, 1, math.MaxInt64)
	ctx = context.WithoutCancel(ctx)
	return cmp.Or(err, getter.Sync(ctx), getter.Release(ctx))
}

// Redrive looks at up to count of a queue's messages, and sends each back to the
// queue in which it last died. A message leaves only once that queue has stored
// it, so a failure may leave it in both but never in neither.
func (c *Client) Redrive(ctx context.Context, name string, count uint64) (result Redriven, err error) {
	q, err := c.ReadableQueue(ctx, name)
	if err != nil {
		return result, err
	}
	// Sending a message to a queue by its name is what the default exchange does.
	if err := c.check(auth.Write, kindExchange, ""); err != nil {
		return result, err
	}
	link := c.broker.cluster.Links().To(q.Shard)
	before, err := link.Inspect(ctx, q.Id, false)
	if err != nil {
		return result, queueError(q, err)
	}
	// Messages that die again come back, and must not keep the redrive going.
	count = min(count, before.Messages)
	err = c.Borrow(ctx, q, func(source *Consumer) error {
		for count > 0 && ctx.Err() == nil {
			letters, _, err := source.Take(ctx, count)
			if err != nil || len(letters) == 0 {
				return err
			}
			// A round that has begun is finished, or its messages would be in two queues.
			moved := c.sendBack(context.WithoutCancel(ctx), source, letters)
			result.Moved, result.Skipped = result.Moved+moved, result.Skipped+uint64(len(letters))-moved
			count -= uint64(len(letters))
		}
		return context.Cause(ctx)
	})
	if err != nil {
		return result, err
	}
	after, err := link.Inspect(ctx, q.Id, false)
	result.Remaining = after.Messages
	return result, queueError(q, err)
}

// sendBack publishes dead letters to their origins, acknowledges those that are stored, and counts them.
func (c *Client) sendBack(ctx context.Context, source *Consumer, letters []forward.Delivery) (moved uint64) {
	links, stored := c.broker.cluster.Links(), make(storedTags, len(letters))
	sent := map[*metapb.Queue][]int{}
	for i := range letters {
		origin, p, err := c.revive(letters[i].Record)
		if err == nil && origin.Id != source.queue.Id && links.To(origin.Shard).Publish(ctx, &p, &stored, uint64(i)) == nil {
			sent[origin] = append(sent[origin], i)
		}
	}
	for origin, tags := range sent {
		// This is answered after the publishes. A deleted queue confirms what it drops, but fails here.
		if _, err := links.To(origin.Shard).Inspect(ctx, origin.Id, false); err != nil {
			continue
		}
		for _, i := range tags {
			if stored[i].Load() {
				source.Settle(queue.Ack, letters[i].Number, 1)
				moved++
			}
		}
	}
	return moved
}

var errNoOrigin = errors.New("the message did not die in a queue that can take it back")

// revive returns the queue in which a message last died, and the command that stores
// it there under the exchange and routing key that it had.
func (c *Client) revive(record []byte) (origin *metapb.Queue, p queue.Publish, err error) {
	var m Message
	if err := m.Decode(record); err != nil {
		return nil, p, err
	}
	// Dead letters copied from another broker carry its header. The client may write to any queue, so believing it is safe.
	claimed := Message{Properties: m.Properties, Died: true}
	deaths := claimed.deaths()
	if len(deaths) == 0 {
		return nil, p, errNoOrigin
	}
	origin = c.broker.meta.Queue(c.vhost, string(deaths[0].text("queue")))
	if origin == nil {
		return nil, p, errNoOrigin
	}
	keys, _ := wire.Table(deaths[0]).Get("routing-keys")
	exchange := deaths[0].text("exchange")
	if keys := appendTexts(nil, keys); len(keys) > 0 && max(len(keys[0]), len(exchange)) <= wire.MaxShortString {
		m.Exchange, m.RoutingKey = exchange, keys[0]
	}
	p, err = m.command(nil)
	p.Queues = []uint64{origin.Id}
	return origin, p, err
}

// storedTags notes which publishes were confirmed. Links compare their Confirmers, so they get a pointer to it.
type storedTags []atomic.Bool

func (s *storedTags) Confirmed(first, count uint64) {
	for i := range count {
		(*s)[first+i].Store(true)
	}
}

func (*storedTags) Refused(uint64, error) {}
