package queue

import "github.com/warrenmq/warren/storage"

// EventKind says what an event tells its node.
type EventKind uint8

const (
	// Delivery hands a message to a consumer.
	Delivery EventKind = iota + 1
	// Outcome answers the command numbered Seq.
	Outcome
	// Cancelled says that a consumer is gone, because its queue is.
	Cancelled
)

// Status is how a command ended.
type Status uint8

const (
	OK Status = iota
	// Rejected: a queue refused a message.
	Rejected
	// NotFound: there is no such queue or consumer.
	NotFound
	// InUse: the queue has an exclusive consumer, or has consumers and the
	// command needs it to have none.
	InUse
	// NotEmpty: the queue has messages and the command needs it to have none.
	NotEmpty
	// Empty: there was no message to get.
	Empty
)

// Event is one item of a link's outbox. A delivery, also that in the Outcome of
// a Get, has Consumer, Number, Ref, Chunks, Redelivered, DeliveryCount and Lazy.
type Event struct {
	Kind        EventKind
	Status      Status
	Redelivered bool
	// Lazy asks that the record be kept out of the read cache.
	Lazy bool
	// QueueDeleted, in answer to Cancel or Release, reports an auto-delete.
	QueueDeleted bool
	// DeliveryCount is the x-delivery-count to show, or 0 for none.
	DeliveryCount uint32
	Seq           uint64
	Consumer      uint64
	Number        uint64
	// The record is Chunks, which must not be changed, followed by Ref.
	Ref    storage.Extent
	Chunks []storage.Extent
	// Messages and Consumers are the counts in an Outcome.
	Messages, Consumers uint64
}

// EventOverhead is what an event costs beyond its record, so that credit also
// bounds the number of small messages under way.
const EventOverhead = 128

// Size returns the length of the event's record.
func (e *Event) Size() int { return int(recordSize(e.Ref, e.Chunks)) }

// Cost returns what a delivery takes from its consumer's credit.
func (e *Event) Cost() int { return e.Size() + EventOverhead }

func recordSize(ref storage.Extent, chunks []storage.Extent) int64 {
	size := int64(ref.Length)
	for _, chunk := range chunks {
		size += int64(chunk.Length)
	}
	return size
}

// Progress says how far a link has come.
type Progress struct {
	// Applied numbers the last command applied, but never passes an Outcome
	// that is still to be returned.
	Applied uint64
	// Through numbers the last event returned: the next call's after.
	Through uint64
	// Expired says that the link has ended for good.
	Expired bool
	// More says that events were left for the next call.
	More bool
}

// LinkID names a link.
type LinkID struct {
	Node  string
	Epoch uint64
}

// Changes says what an entry touched. It is valid only during the call.
type Changes struct {
	// Nodes lists those whose links have moved.
	Nodes []string
	// DeadLetters: Unrouted or Transfers may differ. Doomed: a queue was doomed.
	// Due: NextDue differs.
	DeadLetters, Doomed, Due bool
}
