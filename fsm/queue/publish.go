package queue

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/proto/shardpb"
	"github.com/warrenmq/warren/storage"
)

// maxBodyBytes is beyond any real body. It keeps sums of sizes from overflowing.
const maxBodyBytes = 1 << 32

// arrival is a Publish whose record has its place in the log.
type arrival struct {
	queues   []uint64
	ref      storage.Extent
	chunks   []storage.Extent
	dedupKey []byte
	bodySize int64
	ttl      int64
	priority uint8
	from     source
	// oldest is Publish.OldestTransfer. No staged arrival has it.
	oldest bool
}

// publish reports whether no queue refused the message.
func (s *shard) publish(a *arrival) bool {
	accepted := true
	for _, id := range a.queues {
		switch q := s.queue(id); {
		case q == nil:
			s.counts.Dropped[DropQueueDeleted]++
		case a.from.shard != 0:
			accepted = s.admitTransfer(q, a) && accepted
		default:
			accepted = s.admit(q, a) && accepted
		}
	}
	return accepted
}

func (s *shard) admitTransfer(q *queue, a *arrival) bool {
	i, known := slices.BinarySearchFunc(q.sources, a.from.shard, func(from source, shard uint64) int {
		return cmp.Compare(from.shard, shard)
	})
	if !known {
		q.sources = slices.Insert(q.sources, i, source{shard: a.from.shard})
	}
	last := &q.sources[i].number
	if a.from.number <= *last {
		return true
	}
	if a.from.number != *last+1 && !a.oldest || !s.admit(q, a) {
		return false
	}
	*last = a.from.number
	return true
}

func (s *shard) admit(q *queue, a *arrival) bool {
	m := message{
		ref:      a.ref,
		bodySize: a.bodySize,
		order:    q.lastOrder + 1,
		deadline: saturatingAdd(s.now, min(a.ttl, q.messageTTL)),
		level:    q.levelOf(a.priority),
	}
	if q.isDuplicate(a) {
		s.countDrops(q, DropDuplicate, 1)
		return true
	}
	if q.deduplicate && len(a.dedupKey) > 0 {
		m.extra = &extra{chunks: a.chunks, dedupKey: string(a.dedupKey)}
	} else if a.chunks != nil {
		m.extra = &extra{chunks: a.chunks}
	}
	if q.overflow != shardpb.Overflow_OVERFLOW_DROP_HEAD && q.exceeds(1, m.bodySize) {
		// A dead letter is not refused for good: its source keeps it and tries again.
		if a.from.shard == 0 {
			s.refuse(q, &m)
		}
		return false
	}
	q.lastOrder++
	q.counts.Published++
	s.counts.Published++
	if m.extra != nil {
		q.rememberKey(&m)
	}
	switch {
	case q.counts.Ready == 0 && len(q.rings) > 0:
		s.deliver(q, &m)
	case m.deadline <= s.now:
		s.kill(q, &m, DropExpired)
	default:
		s.pushBack(q, &m)
		// Each message pays for one removal, so a full queue cannot grow.
		s.budget++
		s.serve(q)
	}
	return true
}

func (q *queue) isDuplicate(a *arrival) bool {
	if !q.deduplicate {
		return false
	}
	_, present := q.dedupKeys[string(a.dedupKey)]
	return present
}

func (s *shard) refuse(q *queue, m *message) {
	q.counts.Refused++
	s.counts.Refused++
	if q.overflow == shardpb.Overflow_OVERFLOW_REJECT_PUBLISH_DLX && q.deadLetter {
		s.kill(q, m, DropMaxLength)
	}
}

// trim drops the oldest messages of a queue that is over its limit.
func (s *shard) trim(q *queue) {
	for q.overflow == shardpb.Overflow_OVERFLOW_DROP_HEAD && q.waiting() > 0 && q.exceeds(0, 0) {
		if s.budget <= 0 {
			q.trimAt = min(q.trimAt, s.now)
			s.schedule(q)
			return
		}
		// A delayed message has been at the head already.
		l, _ := q.next()
		if delayed := q.lines[delayedLine]; len(delayed) > 0 {
			l = delayed[0].item
		}
		s.killHead(l, DropMaxLength)
	}
}
