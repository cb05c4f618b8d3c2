package queue

import (
	"bytes"

	"github.com/google/btree"

	"github.com/warrenmq/warren/fsm"
	"github.com/warrenmq/warren/proto/shardpb"
	"github.com/warrenmq/warren/storage"
)

// DeadLetter is a message that died in a queue with a dead-letter exchange.
type DeadLetter struct {
	// Number counts the shard's dead letters, from 1.
	Number uint64
	Queue  uint64
	Reason DropReason
	// Time is when it died, in Unix milliseconds.
	Time   int64
	Ref    storage.Extent
	Chunks []storage.Extent
	// Route is the queue's at that time, if it had one. It must not be changed.
	Route *shardpb.DeadLetterRoute
}

func (l *DeadLetter) size() int64 { return recordSize(l.Ref, l.Chunks) }

// Transfer is a dead letter on its way to one queue.
type Transfer struct {
	Target uint64
	// Number counts the transfers from this shard to Target, from 1.
	Number uint64
	Letter DeadLetter
	Via    []byte
}

// letterTree holds immutable letters by number. A snapshot clones it at no cost.
type letterTree = btree.BTreeG[numberedLetter]

type numberedLetter struct {
	number uint64
	// letter has no Route. Readers get that from route, which is its encoding.
	letter *DeadLetter
	route  string
	via    []byte
}

func (s *shard) newLetterTree() *letterTree {
	const degree = 16
	return btree.NewWithFreeListG(degree, func(a, b numberedLetter) bool { return a.number < b.number }, s.spareNodes)
}

// outgoing holds the transfers that wait for one target.
type outgoing struct {
	letters     *letterTree
	recordBytes int64
}

func (s *shard) killHead(l *lane, reason DropReason) {
	s.budget--
	q := l.queue
	var m message
	s.pop(l, &m)
	s.kill(q, &m, reason)
}

// kill dead-letters or drops a message that has left its queue's structures.
func (s *shard) kill(q *queue, m *message, reason DropReason) {
	if !q.deadLetter {
		s.drop(q, m, reason)
		return
	}
	q.forgetKey(m)
	q.counts.DeadLettered++
	s.counts.DeadLettered++
	s.lastLetter++
	letter := &DeadLetter{Number: s.lastLetter, Queue: q.id, Reason: reason, Time: s.now, Ref: m.ref, Chunks: m.chunks()}
	s.addUnrouted(numberedLetter{number: letter.Number, letter: letter, route: q.route})
}

func (s *shard) drop(q *queue, m *message, reason DropReason) {
	q.forgetKey(m)
	s.countDrops(q, reason, 1)
}

func (s *shard) countDrops(q *queue, reason DropReason, n uint64) {
	q.counts.Dropped[reason] += n
	s.counts.Dropped[reason] += n
}

func (s *shard) addUnrouted(item numberedLetter) {
	s.unrouted.ReplaceOrInsert(item)
	s.countLetters(1, item.letter.size())
}

func (s *shard) countLetters(n int, recordBytes int64) {
	s.letters += n
	s.liveBytes += recordBytes
	s.changes.DeadLetters = true
}

func (s *shard) route(r Route) {
	item, pending := s.unrouted.Delete(numberedLetter{number: r.Number})
	if !pending {
		return
	}
	s.countLetters(-1, -item.letter.size())
	if len(r.Targets) == 0 {
		s.counts.Dropped[r.DropReason]++
	}
	item.via = bytes.Clone(r.Via)
	for _, target := range r.Targets {
		s.lastTransfer[target] = max(s.lastTransfer[target], s.transferBase()) + 1
		item.number = s.lastTransfer[target]
		s.addTransfer(target, item)
	}
}

// transferBase is 0 until a disaster recovery, and then above every earlier number. The
// shard may have come back older than its targets, which would take new letters for repeats.
func (s *shard) transferBase() uint64 {
	const maxRecoveries, transfersPerRecovery = 1 << 16, 1 << 46
	return min(s.version/fsm.RecoveryLeap, maxRecoveries) * transfersPerRecovery
}

func (s *shard) addTransfer(target uint64, item numberedLetter) {
	out := s.outgoing[target]
	if out == nil {
		out = &outgoing{letters: s.newLetterTree()}
		s.outgoing[target] = out
	}
	out.letters.ReplaceOrInsert(item)
	out.recordBytes += item.letter.size()
	s.countLetters(1, item.letter.size())
}

func (s *shard) transferred(target, through uint64) {
	if through == throughAll {
		s.dropTarget(target)
		return
	}
	for out := s.outgoing[target]; out != nil; {
		item, ok := out.letters.Min()
		if !ok {
			delete(s.outgoing, target)
		}
		if !ok || item.number > through {
			return
		}
		out.letters.DeleteMin()
		out.recordBytes -= item.letter.size()
		s.countLetters(-1, -item.letter.size())
	}
}

func (s *shard) dropTarget(target uint64) {
	if out := s.outgoing[target]; out != nil {
		s.counts.Dropped[DropQueueDeleted] += uint64(out.letters.Len())
		s.countLetters(-out.letters.Len(), -out.recordBytes)
	}
	delete(s.outgoing, target)
	delete(s.lastTransfer, target)
}
