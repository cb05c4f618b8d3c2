package queue

// DropReason says why a message died or was dropped.
type DropReason uint8

const (
	// The first four are also the reasons for which a message is dead-lettered.
	// They count as drops only in a queue without a dead-letter exchange.
	DropRejected DropReason = iota
	DropExpired
	DropMaxLength
	DropDeliveryLimit
	// DropDuplicate: a message with the same key was still in the queue.
	DropDuplicate
	DropPurged
	// DropQueueDeleted: the queue was deleted with the message in it or on its way.
	DropQueueDeleted
	// DropUnroutable: a dead letter matched no queue.
	DropUnroutable
	// DropCycle: a dead letter would have gone round for ever.
	DropCycle
	// DropReasons is the number of reasons.
	DropReasons
)

var dropReasonNames = [DropReasons]string{
	"rejected", "expired", "maxlen", "delivery_limit", "duplicate", "purged", "queue_deleted", "unroutable", "cycle",
}

// String returns the reason as x-death and the metrics spell it.
func (r DropReason) String() string { return dropReasonNames[r] }

// Counts describes a queue, or all the queues of a shard.
type Counts struct {
	// Ready messages can be delivered now, Delayed ones wait for a retry, and
	// Unacked ones are with consumers. The sizes are those of their bodies.
	Ready, Delayed, Unacked                int64
	ReadyBytes, DelayedBytes, UnackedBytes int64
	Consumers                              int64
	// These only grow. Delivered includes gets and redeliveries; Refused counts
	// the publishes that a length limit turned away.
	Published, Delivered, Redelivered, Acked, Refused, DeadLettered uint64
	Dropped                                                         [DropReasons]uint64
}

// Stats describes one queue.
type Stats struct {
	Queue uint64
	Counts
	// Active is the consumer that a single-active-consumer queue serves, if any.
	Active ConsumerID
}

// ConsumerID names a consumer in a shard.
type ConsumerID struct {
	Link     LinkID
	Consumer uint64
}

// Totals describes a shard. Its growing counts include queues since deleted.
type Totals struct {
	Counts
	Queues int
	// DeadLetters counts those not yet routed, and transfers not yet confirmed.
	DeadLetters int
}
