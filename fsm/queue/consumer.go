package queue

import (
	"cmp"
	"slices"
)

type role uint8

const (
	subscriber role = iota
	// getter holds what Get has taken.
	getter
	// leaving is cancelled, and goes once its deliveries are settled.
	leaving
)

// consumerState is the part of a consumer that a snapshot copies as it is.
type consumerState struct {
	id       uint64
	priority int64
	credit   int64
	// lastNumber is that of its latest delivery.
	lastNumber uint64
	// since and turn are the shard's step when the consumer started, and when it
	// last went to the back of its ring.
	since, turn              int64
	prefetch                 uint32
	role                     role
	paused, noAck, exclusive bool
}

type consumer struct {
	consumerState
	link    *link
	queue   *queue
	unacked *window
	// next and previous are nil unless the consumer can take a message.
	next, previous *consumer
	place          place
}

func (s *shard) consume(l *link, seq uint64, c Consume) {
	q := s.queue(c.Queue)
	// A single active consumer has the queue to itself already, and is meant to have standbys.
	c.Exclusive = c.Exclusive && q != nil && !q.singleActive
	switch {
	case q == nil:
		s.answer(l, seq, Event{Status: NotFound})
		return
	case l.consumers[c.Consumer] != nil, q.counts.Consumers > 0 && (c.Exclusive || q.consumers[0].item.exclusive):
		s.answer(l, seq, Event{Status: InUse})
		return
	}
	s.answer(l, seq, Event{Consumer: c.Consumer})
	added := s.addConsumer(l, q, consumerState{
		id: c.Consumer, priority: c.Priority, credit: max(c.CreditBytes, 0), since: s.step(),
		prefetch: c.Prefetch, paused: c.Paused, noAck: c.NoAck, exclusive: c.Exclusive,
	})
	s.reconsider(added)
}

func (s *shard) step() int64 {
	s.steps++
	return s.steps
}

func (s *shard) addConsumer(l *link, q *queue, state consumerState) *consumer {
	c := &consumer{consumerState: state, link: l, queue: q}
	l.consumers[c.id] = c
	c.rank()
	if c.role == subscriber {
		s.countConsumers(q, 1)
	}
	return c
}

func (c *consumer) rank() {
	c.queue.consumers.set(c, &c.place, rank{int64(bit(c.role != subscriber)), ^c.priority, c.since})
}

func (s *shard) countConsumers(q *queue, change int64) {
	q.counts.Consumers += change
	s.counts.Consumers += change
	s.schedule(q)
}

func (s *shard) credit(c *consumer, bytes int64) {
	if c != nil && bytes > 0 {
		c.credit = saturatingAdd(c.credit, bytes)
		s.reconsider(c)
	}
}

func (s *shard) adjust(l *link, seq, id uint64, prefetch uint32, paused bool) {
	c := l.consumers[id]
	if c == nil {
		s.answer(l, seq, Event{Status: NotFound})
		return
	}
	c.prefetch, c.paused = prefetch, paused
	s.answer(l, seq, Event{Consumer: id})
	s.reconsider(c)
}

// cancel ends the consumers, and reports whether a queue deleted itself. All stop
// before anything is requeued, so that none is handed another's messages.
func (s *shard) cancel(requeue bool, consumers ...*consumer) (queueDeleted bool) {
	var deserted []*queue
	for _, c := range consumers {
		q := c.queue
		if s.unsubscribe(c) && q.autoDelete && q.counts.Consumers == 0 {
			deserted = append(deserted, q)
		}
	}
	for _, c := range consumers {
		if requeue {
			s.endDeliveries(c, RequeueFailed, 0, throughAll)
		}
		if c.unacked == nil {
			s.dismiss(c)
		}
	}
	for _, c := range consumers {
		s.elect(c.queue)
		s.serve(c.queue)
	}
	for _, q := range deserted {
		s.doom(q)
	}
	return len(deserted) > 0
}

// unsubscribe stops deliveries to a consumer, and reports whether it had a subscription.
func (s *shard) unsubscribe(c *consumer) bool {
	q, subscribed := c.queue, c.role == subscriber
	c.role = leaving
	c.rank()
	s.refresh(c)
	if q.active == c {
		q.active = nil
	}
	if subscribed {
		q.usedAt = s.now
		s.countConsumers(q, -1)
	}
	return subscribed
}

// dismiss forgets a consumer that is leaving and holds nothing.
func (s *shard) dismiss(c *consumer) {
	c.queue.consumers.remove(&c.place)
	delete(c.link.consumers, c.id)
}

// reconsider acts on a change in what a consumer can take.
func (s *shard) reconsider(c *consumer) {
	if c.queue.singleActive {
		s.elect(c.queue)
	}
	s.refresh(c)
	s.serve(c.queue)
}

// elect chooses the single active consumer. In a quorum queue, one that is outranked
// gets nothing more, and gives way once it has settled what it has.
func (s *shard) elect(q *queue) {
	if !q.singleActive || q.counts.Consumers == 0 {
		return
	}
	old := q.active
	if old == nil || q.quorum && old.unacked == nil {
		q.active = q.consumers[0].item
	}
	if old != nil {
		s.refresh(old)
	}
	s.refresh(q.active)
}

func (c *consumer) canTake() bool {
	q := c.queue
	return c.role == subscriber && !c.paused && c.credit > 0 &&
		(c.prefetch == 0 || c.unacked.len() < int(c.prefetch)) &&
		(!q.singleActive || q.active == c && (!q.quorum || q.consumers[0].item == c))
}

// refresh keeps a consumer in a ring exactly while it can take a message.
func (s *shard) refresh(c *consumer) {
	switch can, inRing := c.canTake(), c.next != nil; {
	case can && !inRing:
		c.turn = s.step()
		c.joinRing()
	case inRing && !can:
		c.leaveRing()
	}
}

func (c *consumer) findRing() (int, bool) {
	return slices.BinarySearchFunc(c.queue.rings, c.priority, func(first *consumer, priority int64) int {
		return cmp.Compare(first.priority, priority)
	})
}

func (c *consumer) joinRing() {
	i, found := c.findRing()
	if !found {
		c.next, c.previous = c, c
		c.queue.rings = slices.Insert(c.queue.rings, i, c)
		return
	}
	first := c.queue.rings[i]
	c.next, c.previous = first, first.previous
	c.previous.next, first.previous = c, c
}

func (c *consumer) leaveRing() {
	q := c.queue
	switch i, _ := c.findRing(); {
	case c.next == c:
		q.rings = slices.Delete(q.rings, i, i+1)
	case q.rings[i] == c:
		q.rings[i] = c.next
	}
	c.previous.next, c.next.previous = c.next, c.previous
	c.next, c.previous = nil, nil
}
