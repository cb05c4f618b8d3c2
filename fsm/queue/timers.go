package queue

// sweepBudget bounds the messages that an entry's timers expire, wake or trim,
// and again those that its commands do. What is left stays due for the next entry.
const sweepBudget = 8192

// A dead letter takes far more memory than a waiting message. While manyUnrouted
// of them wait for a route, timers make only about slowExpiries more in an entry.
const (
	manyUnrouted = 1 << 17
	slowExpiries = 16
)

func (s *shard) nextDue() int64 { return min(s.laneTimers.due(), s.queueTimers.due()) }

// runTimers does what is due, in order of time.
func (s *shard) runTimers() {
	for s.budget > 0 && s.nextDue() <= s.now {
		if s.laneTimers.due() <= s.queueTimers.due() {
			s.fireLane(s.laneTimers[0].item)
		} else {
			s.fireQueue(s.queueTimers[0].item)
		}
	}
}

func (s *shard) fireLane(l *lane) {
	q := l.queue
	if l.head.deadline <= s.now {
		s.killHead(l, DropExpired)
		if q.deadLetter && s.unrouted.Len() >= manyUnrouted {
			s.budget -= sweepBudget / slowExpiries
		}
	} else {
		s.budget--
		var m message
		s.pop(l, &m)
		m.retryAt = 0
		s.putBack(q, &m)
	}
	s.serve(q)
}

func (s *shard) fireQueue(q *queue) {
	s.budget--
	if q.expiresAt() <= s.now {
		s.doom(q)
		return
	}
	q.trimAt = never
	s.schedule(q)
	s.serve(q)
}

func (q *queue) expiresAt() int64 {
	if q.counts.Consumers > 0 {
		return never
	}
	return saturatingAdd(q.usedAt, q.expires)
}

// schedule sets a queue's own timer.
func (s *shard) schedule(q *queue) {
	if due := min(q.expiresAt(), q.trimAt); due != never {
		s.queueTimers.set(q, &q.timerPlace, rank{due, int64(q.id), 0})
	} else {
		s.queueTimers.remove(&q.timerPlace)
	}
}

// renew starts x-expires again.
func (s *shard) renew(q *queue) {
	q.usedAt = s.now
	s.schedule(q)
}
