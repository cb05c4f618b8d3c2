package queue

import "math"

// A Take ends at either of these.
const (
	maxTakeMessages = 1024
	fullTakeBytes   = 4 << 20
)

// serve delivers all that a queue's consumers can take, and then enforces its limit.
func (s *shard) serve(q *queue) {
	var m message
	for len(q.rings) > 0 && q.counts.Ready > 0 && s.takeNext(q, &m) {
		s.deliver(q, &m)
	}
	if q.exceeds(0, 0) {
		s.trim(q)
	}
}

// takeNext moves the next ready message into m. It gives up when more expired
// messages are in the way than the budget allows; their timers then carry on.
func (s *shard) takeNext(q *queue, m *message) bool {
	for {
		switch l, ok := q.next(); {
		case ok && l.head.deadline > s.now:
			s.pop(l, m)
			return true
		case !ok || s.budget <= 0:
			return false
		default:
			s.killHead(l, DropExpired)
		}
	}
}

// deliver gives m to the consumer whose turn it is. There must be one.
func (s *shard) deliver(q *queue, m *message) {
	first := &q.rings[len(q.rings)-1]
	c := *first
	event := s.newEvent(c.link)
	event.Kind = Delivery
	s.handOver(c, m, c.noAck, event)
	c.credit -= m.size() + EventOverhead
	c.turn = s.step()
	if c.next != c {
		*first = c.next
	}
	if !c.canTake() {
		c.leaveRing()
	}
}

// handOver makes m a delivery of c, and describes it in the event.
func (s *shard) handOver(c *consumer, m *message, noAck bool, event *Event) {
	q := c.queue
	q.served(m)
	c.lastNumber++
	event.Consumer, event.Number, event.Ref, event.Lazy = c.id, c.lastNumber, m.ref, q.lazy
	if m.extra != nil {
		event.Chunks = m.extra.chunks
	}
	s.liveBytes += m.size() // until the event leaves the outbox
	q.counts.Delivered++
	s.counts.Delivered++
	if m.returns > 0 {
		event.Redelivered, event.DeliveryCount = true, q.shownCount(m)
		q.counts.Redelivered++
		s.counts.Redelivered++
	}
	if noAck {
		q.forgetKey(m)
	} else {
		s.addUnacked(c, c.lastNumber, m)
	}
}

// withGetter answers a command that has fn take messages for a holder.
func (s *shard) withGetter(l *link, holder, id uint64, fn func(*consumer) Event) Event {
	q, c := s.queue(id), l.consumers[holder]
	switch {
	case q == nil:
		return Event{Status: NotFound}
	case c == nil:
		c = s.addConsumer(l, q, consumerState{id: holder, role: getter, since: s.step()})
	case c.queue != q || c.role != getter:
		return Event{Status: InUse}
	}
	s.renew(q)
	outcome := fn(c)
	outcome.Messages = uint64(q.counts.Ready)
	// Expired messages may have held up the consumers until now.
	s.serve(q)
	return outcome
}

func (s *shard) get(l *link, holder, id uint64, noAck bool) Event {
	return s.withGetter(l, holder, id, func(c *consumer) (outcome Event) {
		var m message
		if !s.takeNext(c.queue, &m) {
			return Event{Status: Empty}
		}
		s.handOver(c, &m, noAck, &outcome)
		return outcome
	})
}

func (s *shard) take(l *link, holder, id, count uint64) Event {
	return s.withGetter(l, holder, id, func(c *consumer) Event {
		var m message
		for count, size := min(count, maxTakeMessages), int64(0); count > 0 && size < fullTakeBytes && s.takeNext(c.queue, &m); count-- {
			event := s.newEvent(l)
			event.Kind = Delivery
			s.handOver(c, &m, false, event)
			size += m.size()
		}
		return Event{}
	})
}

func (s *shard) settle(l *link, settle *Settle) {
	c := l.consumers[settle.Consumer]
	if c == nil || settle.Count == 0 {
		return
	}
	s.endDeliveries(c, settle.Kind, settle.First, settle.First+min(settle.Count-1, throughAll-settle.First))
	if c.role == leaving && c.unacked == nil {
		s.dismiss(c)
	}
	s.reconsider(c)
}

func (s *shard) endDeliveries(c *consumer, kind SettleKind, first, last uint64) {
	q := c.queue
	for m := range s.takeUnacked(c, first, last) {
		switch kind {
		case Ack:
			q.counts.Acked++
			s.counts.Acked++
			q.forgetKey(m)
		case Reject:
			s.kill(q, m, DropRejected)
		default:
			s.requeue(q, m, kind)
		}
	}
}

func (s *shard) requeue(q *queue, m *message, kind SettleKind) {
	if kind != Unsent && m.returns < math.MaxUint32 {
		m.returns++
	}
	switch {
	case kind != Unsent && int64(m.returns) > q.deliveryLimit:
		s.kill(q, m, DropDeliveryLimit)
	case m.deadline <= s.now:
		s.kill(q, m, DropExpired)
	case kind == Unsent:
		s.insert(q, m)
	case q.retryDelay(kind, m.returns) > 0:
		m.retryAt = min(saturatingAdd(s.now, q.retryDelay(kind, m.returns)), m.deadline)
		s.pushBack(q, m)
	default:
		s.putBack(q, m)
	}
}

// putBack makes a returned message ready. In a classic queue it regains its
// place. In a quorum queue it goes behind those returned before it and ahead of
// all others, or, with a delivery limit of -1, to the back.
func (s *shard) putBack(q *queue, m *message) {
	switch {
	case q.requeueToBack:
		q.lastOrder++
		m.order = q.lastOrder
		s.pushBack(q, m)
	case q.quorum:
		q.lastReturn++
		m.order = math.MinInt64 + q.lastReturn
		s.insert(q, m)
	default:
		s.insert(q, m)
	}
}
