package queue

import (
	"bytes"
	"encoding/binary"
)

// BatchHeader places a batch in its link. A link is a node's name and epoch.
type BatchHeader struct {
	Node  string
	Epoch uint64
	// FirstSeq numbers the first command; a link starts at 1. The batch is
	// applied only if that is the next number, and then as a whole.
	FirstSeq uint64
	// Count is the number of commands. Seal fills it in.
	Count uint64
	// EventsAcked is the number of the last event that the node has taken.
	EventsAcked uint64
	// MetaIndex is the metadata index that the shard must have reached first.
	MetaIndex uint64
}

// ParseBatchHeader reads the header of a sealed batch.
func ParseBatchHeader(batch []byte) (BatchHeader, error) {
	d := decoder{data: batch}
	node, header := d.batchHeader()
	if d.failed {
		return BatchHeader{}, ErrMalformed
	}
	header.Node = string(node)
	return header, nil
}

// batchHeader returns the node's name apart, so that Apply need not copy it.
func (d *decoder) batchHeader() ([]byte, BatchHeader) {
	return d.bytes(), BatchHeader{Epoch: d.uint(), FirstSeq: d.uint(), Count: d.uint(), EventsAcked: d.uint(), MetaIndex: d.uint()}
}

// Batch collects the commands of one link. Each method adds one command and
// copies its arguments. The zero value is empty, and Seal leaves it so again.
type Batch struct {
	commands encoder
	count    int
}

// Len returns the size in bytes of the commands so far.
func (b *Batch) Len() int { return len(b.commands.data) }

// Count returns the number of commands so far.
func (b *Batch) Count() int { return b.count }

// Reset forgets the commands so far.
func (b *Batch) Reset() { b.commands.data, b.count = b.commands.data[:0], 0 }

// Seal returns the batch in memory of its own, and resets b.
func (b *Batch) Seal(h BatchHeader) []byte {
	const usualHeaderBytes = 64 + 6*binary.MaxVarintLen64
	e := encoder{make([]byte, 0, usualHeaderBytes)}
	e.string(h.Node)
	e.uints(h.Epoch, h.FirstSeq, uint64(b.count), h.EventsAcked, h.MetaIndex)
	defer b.Reset()
	return bytes.Join([][]byte{e.data, b.commands.data}, nil) // It does not clear the memory first.
}

func (b *Batch) add(op opcode, fields ...uint64) *encoder {
	b.count++
	b.commands.uint(uint64(op))
	b.commands.uints(fields...)
	return &b.commands
}

// Publish adds a message.
func (b *Batch) Publish(p *Publish) {
	with := bit(p.Priority != 0)*withPriority | bit(p.HasTTL)*withTTL | bit(len(p.DedupKey) > 0)*withDedupKey |
		bit(p.Upload != 0)*withUpload | bit(p.Stage != 0)*withStage | bit(p.FromShard != 0)*withTransfer |
		bit(p.OldestTransfer)*withOldestTransfer
	e := b.add(opPublish, with, p.BodySize)
	e.list(p.Queues)
	if with&withPriority != 0 {
		e.uint(uint64(p.Priority))
	}
	if with&withTTL != 0 {
		e.int(p.TTL)
	}
	if with&withDedupKey != 0 {
		e.bytes(p.DedupKey)
	}
	if with&withUpload != 0 {
		e.uint(p.Upload)
	}
	if with&withStage != 0 {
		e.uint(p.Stage)
	}
	if with&withTransfer != 0 {
		e.uints(p.FromShard, p.TransferNumber)
	}
	e.uint(uint64(len(p.Head) + len(p.Body)))
	e.raw(p.Head)
	e.raw(p.Body)
}

// Chunk adds the next part of a large record. Uploads and stages draw their ids,
// never 0, from one series.
func (b *Batch) Chunk(upload uint64, data []byte) { b.add(opChunk, upload).bytes(data) }

// Commit runs what a stage holds, messages first, and its Outcome is OK. If a
// queue has no room for its messages, nothing runs and the Outcome is Rejected.
func (b *Batch) Commit(stage uint64) { b.add(opCommit, stage) }

// Discard forgets a stage or an upload.
func (b *Batch) Discard(id uint64) { b.add(opDiscard, id) }

// Consume starts a consumer. Its Outcome is OK, NotFound or InUse.
func (b *Batch) Consume(c Consume) {
	e := b.add(opConsume, c.Consumer, c.Queue, uint64(c.Prefetch), bit(c.Paused), bit(c.NoAck), bit(c.Exclusive))
	e.int(c.Priority)
	e.int(c.CreditBytes)
}

// Settle ends deliveries.
func (b *Batch) Settle(s Settle) {
	b.add(opSettle, s.Consumer, uint64(s.Kind), s.First, s.Count, s.Stage)
}

// Credit lets a consumer be sent more. It is served while its credit is above
// zero, and each delivery takes Event.Cost from it.
func (b *Batch) Credit(consumer uint64, bytes int64) { b.add(opCredit, consumer).int(bytes) }

// Adjust changes a consumer's prefetch and pause. Its Outcome is OK or NotFound.
func (b *Batch) Adjust(consumer uint64, prefetch uint32, paused bool) {
	b.add(opAdjust, consumer, uint64(prefetch), bit(paused))
}

// Cancel stops deliveries to a consumer, which can still settle those it has.
// Its Outcome is always OK, and tells whether the queue deleted itself.
func (b *Batch) Cancel(consumer uint64) { b.add(opCancel, consumer) }

// Release is Cancel, and also requeues all that the consumer has not settled.
func (b *Batch) Release(consumer uint64) { b.add(opRelease, consumer) }

// Get takes one message for a holder, which is made on first use, serves one
// queue, and is settled and released like a consumer. Its Outcome is OK with
// the delivery and the number of messages left, Empty or NotFound. Empty with
// messages left means that too many expired ones were in the way: ask again.
func (b *Batch) Get(holder, queue uint64, noAck bool) { b.add(opGet, holder, queue, bit(noAck)) }

// Take is Get for up to count messages, as far as a bound on their number and size allows.
// They come as deliveries, ahead of an Outcome that is OK with the number left, or NotFound.
func (b *Batch) Take(holder, queue, count uint64) { b.add(opTake, holder, queue, count) }

// Inspect asks for a queue's counts. With renew, it also restarts x-expires.
// Its Outcome is OK or NotFound.
func (b *Batch) Inspect(queue uint64, renew bool) { b.add(opInspect, queue, bit(renew)) }

// Purge removes the messages that no consumer holds. Its Outcome is OK with
// their number, or NotFound.
func (b *Batch) Purge(queue uint64) { b.add(opPurge, queue) }

// Delete dooms a queue. Its Outcome is OK with the number of messages that
// waited in it, NotFound, InUse or NotEmpty.
func (b *Batch) Delete(queue uint64, ifUnused, ifEmpty bool) {
	b.add(opDelete, queue, bit(ifUnused), bit(ifEmpty))
}

// Route moves a pending dead letter to the transfers of its targets.
func (b *Batch) Route(r Route) {
	e := b.add(opRoute, r.Number, uint64(r.DropReason))
	e.list(r.Targets)
	e.bytes(r.Via)
}

// Transferred forgets a target's transfers up to and including number through.
func (b *Batch) Transferred(target, through uint64) { b.add(opTransferred, target, through) }

// DropTarget drops the transfers to a deleted queue, and their numbering.
func (b *Batch) DropTarget(target uint64) { b.Transferred(target, throughAll) }
