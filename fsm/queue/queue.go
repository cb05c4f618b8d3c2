package queue

import (
	"maps"
	"slices"

	"github.com/warrenmq/warren/proto/shardpb"
)

// queueState is the part of a queue that a snapshot copies as it is.
type queueState struct {
	id uint64
	settings
	counts Counts
	// lastOrder and lastReturn number the messages put at the back and at the front.
	lastOrder, lastReturn int64
	// usedAt is the time from which x-expires runs.
	usedAt int64
	// trimAt is when dropping down to the length limit was cut short, or never.
	trimAt int64
}

// source is a shard that sends dead letters, and the last one taken from it.
type source struct {
	shard, number uint64
}

type queue struct {
	queueState
	backlog
	// sources is sorted by shard.
	sources []source
	// dedupKeys has the keys of the messages that wait or are unacknowledged.
	dedupKeys map[string]struct{}
	// manyKeys says that dedupKeys has grown large. A map never shrinks by itself.
	manyKeys bool
	// consumers has the subscribed ones first, in order of their claim to be the
	// single active one, and then all others that may hold deliveries.
	consumers heap[*consumer]
	// rings has, by rising priority, the consumer whose turn it is in each ring
	// of consumers that can take a message.
	rings                []*consumer
	active               *consumer
	agePlace, timerPlace place
}

func (q *queue) waiting() int64 { return q.counts.Ready + q.counts.Delayed }

// exceeds reports whether the queue would pass a limit with so much more in it.
func (q *queue) exceeds(messages, bytes int64) bool {
	return q.waiting()+messages > q.maxLength || q.counts.ReadyBytes+q.counts.DelayedBytes+bytes > q.maxLengthBytes
}

func (q *queue) rememberKey(m *message) {
	if key := m.dedupKey(); key != "" {
		if q.dedupKeys == nil {
			q.dedupKeys = map[string]struct{}{}
		}
		q.dedupKeys[key] = struct{}{}
		q.manyKeys = q.manyKeys || len(q.dedupKeys) > shortSlice
	}
}

func (q *queue) forgetKey(m *message) {
	if m.extra == nil {
		return
	}
	if delete(q.dedupKeys, m.extra.dedupKey); q.manyKeys && len(q.dedupKeys) == 0 {
		q.dedupKeys, q.manyKeys = nil, false
	}
}

func (s *shard) sync(sync *shardpb.Sync) {
	if sync.Version <= s.version {
		return
	}
	if !sync.Partial {
		s.version = sync.Version
	}
	for _, config := range sync.Queues {
		s.configure(config.Id, settingsOf(config))
	}
	deleted := sync.Deleted
	if sync.Complete {
		deleted = append(deleted, s.absentFrom(sync)...)
	}
	for _, id := range deleted {
		if q := s.queue(id); q != nil {
			s.remove(q)
		}
		delete(s.doomed, id)
	}
}

// absentFrom lists the queues, also doomed ones, that a complete Sync does not name.
func (s *shard) absentFrom(sync *shardpb.Sync) []uint64 {
	kept := sync.Keep
	for _, config := range sync.Queues {
		kept = append(kept, config.Id)
	}
	slices.Sort(kept)
	absent := slices.AppendSeq(slices.Collect(maps.Keys(s.doomed)), maps.Keys(s.awake))
	s.dormant.Ascend(func(d dormantQueue) bool {
		absent = append(absent, d.id)
		return true
	})
	absent = slices.DeleteFunc(absent, func(id uint64) bool {
		_, found := slices.BinarySearch(kept, id)
		return found
	})
	slices.Sort(absent)
	return absent
}

func (s *shard) configure(id uint64, next settings) {
	if _, doomed := s.doomed[id]; doomed {
		return
	}
	q := s.queue(id)
	if q == nil {
		s.restIfIdle(s.addQueue(&queueImage{queueState: queueState{id: id, settings: next, usedAt: s.now, trimAt: never}}))
		return
	}
	// No policy can change these, and messages and consumers are ranked by them.
	next.quorum, next.maxPriority, next.singleActive = q.quorum, q.maxPriority, q.singleActive
	if next.expires != q.expires {
		q.usedAt = s.now
	}
	q.settings = next
	s.schedule(q)
	s.serve(q)
	s.restIfIdle(q)
}

// addQueue leaves the image's lanes to the caller.
func (s *shard) addQueue(image *queueImage) *queue {
	q := &queue{queueState: image.queueState, sources: image.sources}
	q.twoLevels, q.highStreak = q.hasTwoLevels(), image.highStreak
	s.awake[q.id] = q
	s.byAge.set(q, &q.agePlace, rank{first: int64(q.id)})
	s.schedule(q)
	return q
}

// doom removes a queue that the metadata still has.
func (s *shard) doom(q *queue) {
	s.remove(q)
	s.doomed[q.id] = struct{}{}
	s.changes.Doomed = true
}

func (s *shard) remove(q *queue) {
	s.clearBacklog(q, DropQueueDeleted)
	for len(q.consumers) > 0 {
		c := q.consumers[0].item
		if c.role == subscriber {
			s.emit(c.link, Event{Kind: Cancelled, Consumer: c.id})
		}
		s.unsubscribe(c)
		for m := range s.takeUnacked(c, 0, throughAll) {
			s.drop(q, m, DropQueueDeleted)
		}
		s.dismiss(c)
	}
	s.queueTimers.remove(&q.timerPlace)
	s.forget(q)
}

func (s *shard) forget(q *queue) {
	s.byAge.remove(&q.agePlace)
	delete(s.awake, q.id)
}

func (s *shard) inspect(id uint64, renew bool) Event {
	q := s.queue(id)
	if q == nil {
		return Event{Status: NotFound}
	}
	if renew {
		s.renew(q)
	}
	defer s.restIfIdle(q)
	return Event{Messages: uint64(q.counts.Ready), Consumers: uint64(q.counts.Consumers)}
}

func (s *shard) purge(id uint64) Event {
	q := s.queue(id)
	if q == nil {
		return Event{Status: NotFound}
	}
	purged := s.clearBacklog(q, DropPurged)
	if len(q.dedupKeys) > 0 {
		q.dedupKeys = nil
		for _, slot := range q.consumers {
			for d := range slot.item.unacked.all() {
				q.rememberKey(&d.message)
			}
		}
	}
	return Event{Messages: purged}
}

func (s *shard) delete(id uint64, ifUnused, ifEmpty bool) Event {
	q := s.queue(id)
	switch {
	case q == nil:
		return Event{Status: NotFound}
	case ifEmpty && q.waiting() > 0:
		return Event{Status: NotEmpty}
	case ifUnused && q.counts.Consumers > 0:
		return Event{Status: InUse}
	}
	outcome := Event{Messages: uint64(q.waiting())}
	s.doom(q)
	return outcome
}
