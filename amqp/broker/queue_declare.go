package broker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"

	"github.com/warrenmq/warren/amqp/auth"
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/cluster/forward"
	"github.com/warrenmq/warren/cluster/placement"
	"github.com/warrenmq/warren/fsm/meta"
	"github.com/warrenmq/warren/proto/metapb"
)

// maxDeclareAttempts bounds how often one declare starts over because others
// have made or deleted the queue meanwhile.
const maxDeclareAttempts = 64

// The queue types, by name.
const (
	classicType = "classic"
	quorumType  = "quorum"
)

// DeclaredQueue is the answer to a declare.
type DeclaredQueue struct {
	Name string
	forward.Counts
	Existed bool
}

// DeclareQueue creates a queue, or checks and counts the one that is there.
// Without a name it makes one up.
func (c *Client) DeclareQueue(ctx context.Context, m *wire.QueueDeclare) (DeclaredQueue, error) {
	if err := c.broker.cluster.AwaitLease(ctx); err != nil {
		return DeclaredQueue{}, err
	}
	name := withoutLineBreaks(m.Queue)
	if m.Passive {
		declared, err := c.findQueue(ctx, c.broker.meta.Queue(c.vhost, name), nil)
		if err == nil && !declared.Existed {
			err = c.missing(kindQueue, name)
		}
		return declared, err
	}
	wanted, err := c.admitQueue(name, m)
	if err != nil {
		return DeclaredQueue{}, err
	}
	current := c.broker.meta.Queue(c.vhost, wanted.Name)
	for range maxDeclareAttempts {
		if declared, err := c.findQueue(ctx, current, wanted); err != nil || declared.Existed {
			return declared, err
		}
		result, err := c.createQueue(ctx, wanted)
		if !result.GetExisted() {
			return DeclaredQueue{Name: wanted.Name}, err
		}
		current = result.Queue
	}
	return DeclaredQueue{}, wire.Errorf(wire.ResourceLocked, "%v is being declared and deleted over and over", queueResource(wanted))
}

// admitQueue checks that the client may declare a queue, and returns its record.
func (c *Client) admitQueue(name string, m *wire.QueueDeclare) (*metapb.Queue, error) {
	if name == "" {
		name = "amq.gen-" + rand.Text()
	} else if meta.Reserved(name) {
		return nil, reservedNameRefusal(kindQueue, name)
	}
	q := &metapb.Queue{Vhost: c.vhost, Name: name, Durable: m.Durable, AutoDelete: m.AutoDelete, Arguments: m.Arguments.Proto()}
	if m.Exclusive {
		if c.id == 0 {
			return nil, wire.Errorf(wire.PreconditionFailed, "an exclusive queue needs a connection to own it")
		}
		q.Owner = c.owner()
	}
	if err := c.check(auth.Configure, kindQueue, name); err != nil {
		return nil, err
	}
	return q, c.broker.checkQueue(q, c.broker.meta.Vhost(c.vhost))
}

// findQueue counts a queue, which may be nil, and compares it with the one that
// is wanted, if any. A queue that its shard has deleted counts as absent.
func (c *Client) findQueue(ctx context.Context, current, wanted *metapb.Queue) (DeclaredQueue, error) {
	if current == nil {
		return DeclaredQueue{}, nil
	}
	refusal := c.checkOwner(current)
	if refusal == nil && wanted != nil {
		refusal = checkSameQueue(wanted, current)
	}
	counts, err := c.broker.cluster.Links().To(current.Shard).Inspect(ctx, current.Id, refusal == nil)
	switch {
	case errors.Is(err, forward.ErrNotFound):
		return DeclaredQueue{}, c.broker.forgetQueue(ctx, current.Id)
	case refusal != nil:
		return DeclaredQueue{}, refusal
	case err != nil:
		return DeclaredQueue{}, queueError(current, err)
	}
	return DeclaredQueue{current.Name, counts, true}, c.broker.awaitEverywhere(ctx, current.Created)
}

func (c *Client) createQueue(ctx context.Context, q *metapb.Queue) (*metapb.Result, error) {
	if err := c.checkForwarding(kindQueue, q.Name, q.Arguments.Get(deadLetterArgument)); err != nil {
		return nil, err
	}
	command, err := c.broker.placeQueue(ctx, q, c.broker.options.DefaultLocator)
	if err != nil {
		return nil, err
	}
	if q.Owner != nil {
		// A declare given up half-way could commit after Close has released the client's queues.
		ctx = context.WithoutCancel(ctx)
		c.ownsQueues.Store(true)
	}
	return c.broker.submit(ctx, command)
}

// placeQueue picks a queue's shard and returns the command that declares it.
func (b *Broker) placeQueue(ctx context.Context, q *metapb.Queue, fallback placement.Locator) (_ *metapb.Command, err error) {
	settings := b.meta.Settings(q)
	locator, _ := placement.ParseLocator(settings.Locator)
	q.Shard, err = b.cluster.PlaceQueue(ctx, cmp.Or(locator, fallback), settings.Replicas)
	return &metapb.Command{Change: &metapb.Command_DeclareQueue{DeclareQueue: q}}, err
}

// checkQueue validates a queue's name and arguments, and sets its type.
func (b *Broker) checkQueue(q *metapb.Queue, vhost *metapb.Vhost) error {
	r := queueResource(q)
	if err := checkRecord("queue name", q.Name, q.Arguments); err != nil {
		return err
	}
	q.Type = vhost.GetDefaultQueueType()
	if q.Owner != nil || q.AutoDelete || !q.Durable {
		// RabbitMQ's quorum queues cannot be these, so there the vhost's default does not reach them.
		q.Type = metapb.QueueType_QUEUE_TYPE_CLASSIC
	}
	for _, field := range q.Arguments.GetFields() {
		var err error
		if name := string(field.Name); name == queueTypeArgument {
			err = setQueueType(q, field.Value)
		} else if setting := queueArgument(name); setting.places != 0 {
			err = r.checkArgument(name, field.Value, setting.rule)
		} else {
			b.noteUnknown(r, name)
		}
		if err != nil {
			return err
		}
	}
	if q.Arguments.Get(deadLetterKeyArgument) != nil && q.Arguments.Get(deadLetterArgument) == nil {
		return r.invalid(deadLetterKeyArgument, "it needs '%s' as well", deadLetterArgument)
	}
	if given, missing := incompleteRetry(q.Arguments, "x-"); missing != "" {
		return r.invalid(given, "it needs '%s' as well", missing)
	}
	return nil
}

func setQueueType(q *metapb.Queue, value *metapb.Value) error {
	name, isText := value.AsText()
	if !isText {
		return queueResource(q).checkArgument(queueTypeArgument, value, choiceRule(classicType, quorumType))
	}
	queueType, err := ParseQueueType(name, q.Type)
	if err != nil {
		return queueResource(q).invalid(queueTypeArgument, "%v", err)
	}
	q.Type = queueType
	return nil
}

// ParseQueueType reads the name of a queue type. RabbitMQ writes "undefined"
// where none was chosen, and that or no name at all means the fallback.
func ParseQueueType(name string, fallback metapb.QueueType) (metapb.QueueType, error) {
	switch name {
	case classicType:
		return metapb.QueueType_QUEUE_TYPE_CLASSIC, nil
	case quorumType:
		return metapb.QueueType_QUEUE_TYPE_QUORUM, nil
	case "", "undefined":
		return fallback, nil
	case "stream":
		return fallback, errors.New("streams are not supported: expected 'classic' or 'quorum'")
	}
	return fallback, errors.New("unsupported queue type " + describe(metapb.Text(name)) + ": expected 'classic' or 'quorum'")
}

// QueueTypeName is the reverse of ParseQueueType.
func QueueTypeName(queueType metapb.QueueType) string {
	if queueType == metapb.QueueType_QUEUE_TYPE_QUORUM {
		return quorumType
	}
	return classicType
}

func checkSameQueue(wanted, current *metapb.Queue) error {
	if (wanted.Owner == nil) != (current.Owner == nil) {
		return lockedRefusal(current)
	}
	properties := []property{
		flagProperty("auto_delete", wanted.AutoDelete, current.AutoDelete),
		{queueTypeArgument, metapb.Text(QueueTypeName(wanted.Type)), metapb.Text(QueueTypeName(current.Type))},
	}
	if current.Owner == nil { // an exclusive queue ends with its connection either way
		properties = slices.Insert(properties, 0, flagProperty("durable", wanted.Durable, current.Durable))
	}
	for _, field := range slices.Concat(wanted.Arguments.GetFields(), current.Arguments.GetFields()) {
		if name := string(field.Name); queueArgument(name).places&compared != 0 {
			properties = append(properties, property{name, wanted.Arguments.Get(name), current.Arguments.Get(name)})
		}
	}
	return queueResource(current).checkEquivalent(properties)
}
