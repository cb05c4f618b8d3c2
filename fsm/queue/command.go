package queue

import "math"

// Publish adds one message to each of Queues. Only a refusal is answered: an
// Outcome with the status Rejected. A queue that is gone drops the message.
type Publish struct {
	Queues []uint64
	// Head and Body are stored side by side as one opaque record.
	Head, Body []byte
	// BodySize is what the message counts towards a limit in bytes.
	BodySize uint64
	Priority uint8
	HasTTL   bool
	// TTL is in milliseconds.
	TTL int64
	// DedupKey matters only to queues that deduplicate, and only if not empty.
	DedupKey []byte
	// Upload, unless 0, names chunks that come before Head in the record.
	Upload uint64
	// Stage, unless 0, holds the message back until that stage is committed.
	Stage uint64
	// FromShard, unless 0, marks a dead letter for a single queue. It is stored
	// only if TransferNumber is the next from that shard to that queue: a lower
	// one succeeds without effect, a higher one or a full queue is Rejected.
	FromShard, TransferNumber uint64
	// OldestTransfer says that the source has no lower number left to send, so a
	// higher one is stored too. Only a disaster recovery leaves such a gap.
	OldestTransfer bool
}

// Consume starts a consumer. Its Outcome precedes its first delivery.
type Consume struct {
	// Consumer is chosen by the node and is unique in the link.
	Consumer uint64
	Queue    uint64
	// Prefetch bounds unsettled deliveries; 0 means no bound.
	Prefetch    uint32
	Paused      bool
	Priority    int64
	NoAck       bool
	Exclusive   bool
	CreditBytes int64
}

// SettleKind says what becomes of a delivery.
type SettleKind uint8

const (
	// Ack removes the message.
	Ack SettleKind = iota
	// Reject dead-letters the message.
	Reject
	// Requeue returns the message, as basic.nack and basic.recover do.
	Requeue
	// Unsent puts back a message that never reached the client, as if it had
	// not been delivered.
	Unsent
	// RequeueFailed returns the message, as basic.reject and a closing channel
	// do. Only delayed retry tells it from Requeue.
	RequeueFailed
)

// Settle ends Count deliveries of a consumer, from number First on. Deliveries
// are numbered per consumer from 1; unknown numbers are ignored.
type Settle struct {
	Consumer     uint64
	Kind         SettleKind
	First, Count uint64
	// Stage, unless 0, holds the settlement back until that stage is committed.
	Stage uint64
}

// Route fixes where a pending dead letter goes. It is ignored if repeated.
type Route struct {
	Number  uint64
	Targets []uint64
	// DropReason is counted if there are no targets.
	DropReason DropReason
	// Via is kept, unread, with each transfer.
	Via []byte
}

// throughAll, in a Transferred command, says that the target is gone.
const throughAll = math.MaxUint64

type opcode uint8

const (
	opPublish opcode = iota + 1
	opChunk
	opCommit
	opDiscard
	opConsume
	opSettle
	opCredit
	opAdjust
	opCancel
	opRelease
	opGet
	opInspect
	opPurge
	opDelete
	opRoute
	opTransferred
	opTake
)

// The optional fields that an encoded Publish carries.
const (
	withPriority = 1 << iota
	withTTL
	withDedupKey
	withUpload
	withStage
	withTransfer
	withOldestTransfer
)
