package broker

import (
	"context"
	"errors"

	"github.com/warrenmq/warren/amqp/auth"
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/cluster/forward"
	"github.com/warrenmq/warren/fsm/meta"
	"github.com/warrenmq/warren/proto/metapb"
)

func queueResource(q *metapb.Queue) resource { return resource{kindQueue, q.Vhost, q.Name} }

// checkOwner refuses another connection's exclusive queue. The queue may be nil.
func (c *Client) checkOwner(q *metapb.Queue) error {
	if owner := q.GetOwner(); owner != nil && (owner.Session != c.session || owner.Connection != c.id) {
		return lockedRefusal(q)
	}
	return nil
}

func lockedRefusal(q *metapb.Queue) error {
	return wire.Errorf(wire.ResourceLocked, "cannot obtain exclusive access to locked %v. It could be originally declared "+
		"on another connection or the exclusive property value does not match that of the original declaration.", queueResource(q))
}

// readableQueue returns a queue from which the client may take messages.
// The caller has awaited the lease.
func (c *Client) readableQueue(name string) (*metapb.Queue, error) {
	name = withoutLineBreaks(name)
	if err := c.CheckRead(name); err != nil {
		return nil, err
	}
	q := c.broker.meta.Queue(c.vhost, name)
	if q == nil {
		return nil, c.missing(kindQueue, name)
	}
	return q, c.checkOwner(q)
}

// PurgeQueue drops a queue's ready messages and returns their number.
func (c *Client) PurgeQueue(ctx context.Context, name string) (uint64, error) {
	if err := c.broker.cluster.AwaitLease(ctx); err != nil {
		return 0, err
	}
	q, err := c.readableQueue(name)
	if err != nil {
		return 0, err
	}
	messages, err := c.broker.cluster.Links().To(q.Shard).Purge(ctx, q.Id)
	return messages, queueError(q, err)
}

// DeleteQueue deletes a queue, which need not exist, and returns how many messages it had.
func (c *Client) DeleteQueue(ctx context.Context, m *wire.QueueDelete) (messages uint64, existed bool, err error) {
	name := withoutLineBreaks(m.Queue)
	if err := c.checkNow(ctx, auth.Configure, kindQueue, name); err != nil {
		return 0, false, err
	}
	q := c.broker.meta.Queue(c.vhost, name)
	if err := c.checkOwner(q); q == nil || err != nil {
		return 0, false, err
	}
	// Only the shard can judge the conditions. Should this node fail once it has,
	// the shard's leader takes the queue out of the metadata.
	messages, err = c.broker.cluster.Links().To(q.Shard).Delete(ctx, q.Id, m.IfUnused, m.IfEmpty)
	if err != nil && !errors.Is(err, forward.ErrNotFound) {
		return 0, true, queueError(q, err)
	}
	return messages, err == nil, c.broker.forgetQueue(ctx, q.Id)
}

// forgetQueue takes a queue that its shard has deleted out of the metadata.
func (b *Broker) forgetQueue(ctx context.Context, id uint64) error {
	_, err := b.submit(ctx, &metapb.Command{Change: &metapb.Command_DeleteQueues{DeleteQueues: &metapb.DeleteQueues{Ids: []uint64{id}}}})
	return err
}

// queueError words a shard's answer, which may be nil, for the client.
func queueError(q *metapb.Queue, err error) error {
	switch {
	case errors.Is(err, forward.ErrNotFound):
		return wire.Errorf(wire.NotFound, "%s", meta.Missing(kindQueue, q.Vhost, q.Name))
	case errors.Is(err, forward.ErrInUse):
		return wire.Errorf(wire.PreconditionFailed, "%v in use", queueResource(q))
	case errors.Is(err, forward.ErrNotEmpty):
		return wire.Errorf(wire.PreconditionFailed, "%v not empty", queueResource(q))
	case errors.Is(err, forward.ErrUnavailable):
		// RabbitMQ's code for a queue that is down spares the connection's other
		// channels. The cause is kept for HTTP, where 404 would mean deleted.
		return errors.Join(wire.Errorf(wire.NotFound, "%v is unavailable: %v", queueResource(q), err), err)
	}
	return err
}
