package queue

import (
	"bytes"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/proto/shardpb"
	"github.com/warrenmq/warren/storage"
)

// applyEntry runs an entry from its time on. Every replica skips the same
// malformed parts, so they cannot make replicas differ.
func (s *shard) applyEntry(index uint64, d *decoder) {
	s.now = max(s.now, min(d.int(), never-1))
	s.budget = sweepBudget
	s.runTimers()
	s.budget = sweepBudget
	for d.more() {
		kind, payload := d.uint(), d.bytes()
		// The section keeps the entry's positions, which become extents.
		section := decoder{data: d.data[:d.pos], pos: d.pos - len(payload)}
		switch kind {
		case sectionBatch:
			s.applyBatch(index, &section)
		case sectionSync:
			if sync := new(shardpb.Sync); proto.Unmarshal(payload, sync) == nil {
				s.sync(sync)
			}
		case sectionExpire:
			if id := (LinkID{string(section.bytes()), section.uint()}); !section.failed {
				s.expire(id)
			}
		}
	}
}

func (s *shard) applyBatch(index uint64, d *decoder) {
	node, h := d.batchHeader()
	if d.failed {
		return
	}
	l := s.linkFor(node, &h)
	if l == nil {
		return
	}
	s.acknowledge(l, h.EventsAcked)
	if h.Count == 0 || h.FirstSeq != l.applied+1 {
		return
	}
	s.touch(l)
	for range h.Count {
		s.applyCommand(l, index, d)
		if d.failed {
			// Going on would confirm commands that were never run.
			s.expire(l.LinkID)
			return
		}
		l.applied++
	}
}

// applyCommand runs the link's next command, unless it fails to decode.
func (s *shard) applyCommand(l *link, index uint64, d *decoder) {
	seq := l.applied + 1
	switch op := opcode(d.uint()); op {
	case opPublish:
		s.applyPublish(l, seq, index, d)
	case opSettle:
		switch settle := d.settle(); {
		case d.failed:
		case settle.Stage != 0:
			l.stages[settle.Stage] = append(l.stages[settle.Stage], staged{settle: settle})
		default:
			s.settle(l, &settle)
		}
	case opCredit:
		if id, credit := d.uint(), d.int(); !d.failed {
			s.credit(l.consumers[id], credit)
		}
	case opChunk:
		if upload, chunk := d.uint(), d.record(index); !d.failed {
			l.uploads[upload] = append(l.uploads[upload], chunk)
			s.liveBytes += int64(chunk.Length)
		}
	case opCommit:
		if stage := d.uint(); !d.failed {
			s.answer(l, seq, s.commit(l, stage))
		}
	case opDiscard:
		id := d.uint()
		s.takeUpload(l, id)
		s.takeStage(l, id)
	case opConsume:
		c := Consume{
			Consumer: d.uint(), Queue: d.uint(), Prefetch: uint32(d.uint()), Paused: d.bool(), NoAck: d.bool(), Exclusive: d.bool(),
			Priority: d.int(), CreditBytes: d.int(),
		}
		if !d.failed {
			s.consume(l, seq, c)
		}
	case opAdjust:
		if id, prefetch, paused := d.uint(), uint32(d.uint()), d.bool(); !d.failed {
			s.adjust(l, seq, id, prefetch, paused)
		}
	case opCancel, opRelease:
		if id := d.uint(); !d.failed {
			c := l.consumers[id]
			s.answer(l, seq, Event{Consumer: id, QueueDeleted: c != nil && s.cancel(op == opRelease, c)})
		}
	case opGet:
		if holder, id, noAck := d.uint(), d.uint(), d.bool(); !d.failed {
			s.answer(l, seq, s.get(l, holder, id, noAck))
		}
	case opTake:
		if holder, id, count := d.uint(), d.uint(), d.uint(); !d.failed {
			s.answer(l, seq, s.take(l, holder, id, count))
		}
	case opInspect:
		if id, renew := d.uint(), d.bool(); !d.failed {
			s.answer(l, seq, s.inspect(id, renew))
		}
	case opPurge:
		if id := d.uint(); !d.failed {
			s.answer(l, seq, s.purge(id))
		}
	case opDelete:
		if id, ifUnused, ifEmpty := d.uint(), d.bool(), d.bool(); !d.failed {
			s.answer(l, seq, s.delete(id, ifUnused, ifEmpty))
		}
	case opRoute:
		if r := (Route{Number: d.uint(), DropReason: d.dropReason(), Targets: d.list(nil), Via: d.bytes()}); !d.failed {
			s.route(r)
		}
	case opTransferred:
		if target, through := d.uint(), d.uint(); !d.failed {
			s.transferred(target, through)
		}
	default:
		d.fail()
	}
}

func (s *shard) applyPublish(l *link, seq, index uint64, d *decoder) {
	with := d.uint()
	a := arrival{bodySize: int64(min(d.uint(), maxBodyBytes)), ttl: unlimited}
	s.queueIDs = d.list(s.queueIDs[:0])
	a.queues = s.queueIDs
	var upload, stage uint64
	if with&withPriority != 0 {
		a.priority = uint8(d.uint())
	}
	if with&withTTL != 0 {
		a.ttl = max(d.int(), 0)
	}
	if with&withDedupKey != 0 {
		a.dedupKey = d.bytes()
	}
	if with&withUpload != 0 {
		upload = d.uint()
	}
	if with&withStage != 0 {
		stage = d.uint()
	}
	if with&withTransfer != 0 {
		a.from = source{shard: d.uint(), number: d.uint()}
		a.oldest = with&withOldestTransfer != 0 && stage == 0
	}
	a.ref = d.record(index)
	if upload != 0 {
		// Without its chunks, the record would be stored cut short.
		a.chunks = s.takeUpload(l, upload)
		d.require(a.chunks != nil)
	}
	switch {
	case d.failed:
	case stage != 0:
		held := a
		held.queues, held.dedupKey = slices.Clone(a.queues), bytes.Clone(a.dedupKey)
		l.stages[stage] = append(l.stages[stage], staged{arrival: &held})
		s.liveBytes += recordSize(a.ref, a.chunks)
	case !s.publish(&a):
		s.answer(l, seq, Event{Status: Rejected})
	}
}

// record skips bytes of the entry at index, and returns where they are.
func (d *decoder) record(index uint64) storage.Extent {
	n := d.count()
	d.pos += n
	return storage.Extent{Index: index, Offset: uint32(d.pos - n), Length: uint32(n)}
}

func (d *decoder) settle() Settle {
	settle := Settle{Consumer: d.uint(), Kind: SettleKind(d.uint()), First: d.uint(), Count: d.uint(), Stage: d.uint()}
	d.require(settle.Kind <= RequeueFailed)
	return settle
}

func (d *decoder) dropReason() DropReason {
	reason := d.uint()
	d.require(reason < uint64(DropReasons))
	return DropReason(reason)
}
