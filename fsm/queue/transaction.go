package queue

import "github.com/warrenmq/warren/proto/shardpb"

// commit runs all of a stage, or none of it. Were an ack to land beside a
// refused message, the work that the message stands for would be lost.
func (s *shard) commit(l *link, stage uint64) Event {
	steps := s.takeStage(l, stage)
	if !s.fits(steps) {
		return Event{Status: Rejected}
	}
	// Settlements come last, since a requeue would take room that was counted as free.
	for _, step := range steps {
		if step.arrival != nil {
			s.publish(step.arrival)
		}
	}
	for _, step := range steps {
		if step.arrival == nil {
			s.settle(l, &step.settle)
		}
	}
	return Event{}
}

// fits reports whether each queue that can refuse publishes has room for all of its share.
func (s *shard) fits(steps []staged) bool {
	type share struct{ messages, bytes int64 }
	shares := map[*queue]share{}
	for _, step := range steps {
		if step.arrival == nil {
			continue
		}
		for _, id := range step.arrival.queues {
			q := s.queue(id)
			if q == nil || q.overflow == shardpb.Overflow_OVERFLOW_DROP_HEAD || q.isDuplicate(step.arrival) {
				continue
			}
			sum := share{shares[q].messages + 1, shares[q].bytes + step.arrival.bodySize}
			if q.exceeds(sum.messages, sum.bytes) {
				return false
			}
			shares[q] = sum
		}
	}
	return true
}
