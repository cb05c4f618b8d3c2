package queue

// The layouts of a snapshot's items, for both writing and reading. What can be
// counted again on reading, such as the number of ready messages, is left out.

func shardLayout(s stream, state *shardState) {
	times(s, &state.now)
	numbers(s, &state.steps)
	numbers(s, &state.version, &state.lastLetter)
	countsLayout(s, &state.counts)
}

func countsLayout(s stream, c *Counts) {
	numbers(s, &c.Published, &c.Delivered, &c.Redelivered, &c.Acked, &c.Refused, &c.DeadLettered)
	for reason := range c.Dropped {
		numbers(s, &c.Dropped[reason])
	}
}

func queueLayout(s stream, q *queueImage) {
	numbers(s, &q.id)
	times(s, &q.messageTTL, &q.expires, &q.maxLength, &q.maxLengthBytes, &q.deliveryLimit, &q.retryMin, &q.retryMax, &q.usedAt, &q.trimAt)
	text(s, &q.route)
	numbers(s, &q.overflow)
	numbers(s, &q.retry)
	numbers(s, &q.maxPriority, &q.highStreak)
	flags(s, &q.quorum, &q.singleActive, &q.requeueToBack, &q.autoDelete, &q.deadLetter, &q.lazy, &q.deduplicate)
	numbers(s, &q.lastOrder, &q.lastReturn)
	countsLayout(s, &q.counts)
	list(s, &q.sources, sourceLayout)
}

func sourceLayout(s stream, from *source) { numbers(s, &from.shard, &from.number) }

func extraLayout(s stream, x *extra) {
	list(s, &x.chunks, extentLayout)
	text(s, &x.dedupKey)
}

func linkLayout(s stream, l *linkState) {
	text(s, &l.Node)
	numbers(s, &l.Epoch, &l.applied, &l.eventsAcked)
	flags(s, &l.expired)
}

func eventLayout(s stream, e *Event) {
	numbers(s, &e.Kind)
	numbers(s, &e.Status)
	flags(s, &e.Redelivered, &e.Lazy, &e.QueueDeleted)
	numbers(s, &e.DeliveryCount)
	numbers(s, &e.Seq, &e.Consumer, &e.Number, &e.Messages, &e.Consumers)
	extentLayout(s, &e.Ref)
	list(s, &e.Chunks, extentLayout)
}

func consumerLayout(s stream, c *consumerImage) {
	numbers(s, &c.id, &c.queue, &c.lastNumber)
	numbers(s, &c.priority, &c.credit, &c.since, &c.turn)
	numbers(s, &c.prefetch)
	numbers(s, &c.role)
	flags(s, &c.paused, &c.noAck, &c.exclusive, &c.active)
}

func stagedLayout(s stream, step *staged) {
	isMessage := step.arrival != nil
	if flags(s, &isMessage); !isMessage {
		numbers(s, &step.settle.Consumer, &step.settle.First, &step.settle.Count)
		numbers(s, &step.settle.Kind)
		return
	}
	if s.reading() {
		step.arrival = new(arrival)
	}
	a := step.arrival
	list(s, &a.queues, func(s stream, id *uint64) { numbers(s, id) })
	extentLayout(s, &a.ref)
	list(s, &a.chunks, extentLayout)
	text(s, &a.dedupKey)
	times(s, &a.ttl)
	numbers(s, &a.bodySize)
	numbers(s, &a.priority)
	sourceLayout(s, &a.from)
}

func letterLayout(s stream, item *numberedLetter) {
	if s.reading() {
		item.letter = new(DeadLetter)
	}
	l := item.letter
	numbers(s, &item.number, &l.Number, &l.Queue)
	numbers(s, &l.Reason)
	numbers(s, &l.Time)
	extentLayout(s, &l.Ref)
	list(s, &l.Chunks, extentLayout)
	text(s, &item.route)
	text(s, &item.via)
}
