package history

import (
	"maps"
	"math"
	"slices"
	"time"
)

const never = time.Duration(math.MaxInt64)

// facts is a history sorted by what its events are about.
type facts struct {
	faults   []*fault
	queues   map[string]*queue
	conns    map[int]*conn
	messages map[int]*message
	// deliveries and disturbances are in the order of the history.
	deliveries   []*delivery
	disturbances []Event
	dropped      map[string]int
}

type fault struct {
	began, ended time.Duration
	nodes        []string
}

type queue struct {
	Rules
	// fed says that the queue gets dead letters.
	fed       bool
	deleting  time.Duration
	counts    []Event
	published []*message
	consumers []*conn
}

type conn struct {
	id       int
	node     string
	queue    string
	prefetch int
	opened   time.Duration
	// ended is when the client knew of the end, and gone the earliest that the cluster can have known.
	gone, ended time.Duration
	deliveries  []*delivery
}

type message struct {
	Event
	confirmed, returned time.Duration
	deliveries          map[string][]*delivery // by queue
}

type delivery struct {
	Event
	conn      *conn
	settled   Kind
	settledAt time.Duration
	// committed says that the cluster has shown that it stored the settlement.
	committed bool
}

func gather(events []Event) *facts {
	f := &facts{queues: map[string]*queue{}, conns: map[int]*conn{}, messages: map[int]*message{}, dropped: map[string]int{}}
	for _, e := range events {
		f.add(e)
	}
	for _, q := range f.queues {
		if q.DeadLetterTo != "" {
			f.queues[q.DeadLetterTo].fed = true
		}
	}
	return f
}

func (f *facts) add(e Event) {
	c, m := f.conns[e.Conn], f.messages[e.Message]
	switch e.Kind {
	case FaultBegan:
		f.faults = append(f.faults, &fault{began: e.At, ended: never, nodes: e.Nodes})
	case FaultEnded:
		for _, fault := range f.faults {
			fault.ended = min(fault.ended, e.At)
		}
	case Declared:
		f.queues[e.Queue] = &queue{Rules: e.Rules, deleting: never}
	case Counted:
		f.queues[e.Queue].counts = append(f.queues[e.Queue].counts, e)
	case Deleting:
		f.queues[e.Queue].deleting = min(f.queues[e.Queue].deleting, e.At)
	case Dropped:
		f.dropped[e.Text] = e.Count
	case Connected:
		f.conns[e.Conn] = &conn{id: e.Conn, node: e.Node, opened: e.At, gone: never, ended: never}
	case Subscribed:
		c.queue, c.prefetch = e.Queue, e.Count
		f.queues[e.Queue].consumers = append(f.queues[e.Queue].consumers, c)
	case Left:
		c.gone, c.ended = c.lastActive(), e.At
		for _, d := range c.deliveries {
			d.committed = d.settled != ""
		}
	case Lost:
		c.gone, c.ended = e.At, e.At
		if fault := f.faultOn(c.node, e.At); fault != nil {
			c.gone = fault.began
		}
		f.disturbances = append(f.disturbances, e)
	case Published:
		m = &message{Event: e, confirmed: never, returned: never, deliveries: map[string][]*delivery{}}
		f.messages[e.Message] = m
		for _, name := range e.Queues {
			f.queues[name].published = append(f.queues[name].published, m)
		}
	case Confirmed:
		m.confirmed = e.At
	case Returned:
		m.returned = e.At
	case Nacked:
		f.disturbances = append(f.disturbances, e)
	case Delivered:
		f.addDelivery(&delivery{Event: e, conn: c}, m)
	case Acked, Rejected, Requeued:
		d := c.deliveries[len(c.deliveries)-1]
		d.settled, d.settledAt = e.Kind, e.At
	}
}

func (f *facts) addDelivery(d *delivery, m *message) {
	c := d.conn
	c.deliveries, f.deliveries = append(c.deliveries, d), append(f.deliveries, d)
	// Settlements are sent in order, and this delivery needed the room that one of them made.
	if freed := len(c.deliveries) - 1 - c.prefetch; freed >= 0 {
		c.deliveries[freed].committed = true
	}
	if m != nil {
		m.deliveries[c.queue] = append(m.deliveries[c.queue], d)
	}
}

func (c *conn) lastActive() time.Duration {
	if len(c.deliveries) == 0 {
		return c.opened
	}
	return c.deliveries[len(c.deliveries)-1].At
}

// faultOn returns the fault that may disturb a node's clients at some time, or nil.
func (f *facts) faultOn(node string, at time.Duration) *fault {
	for _, fault := range f.faults {
		if fault.began <= at && at <= fault.ended && slices.Contains(fault.nodes, node) {
			return fault
		}
	}
	return nil
}

func (f *facts) messagesInOrder() (messages []*message) {
	for _, number := range slices.Sorted(maps.Keys(f.messages)) {
		messages = append(messages, f.messages[number])
	}
	return messages
}

// accepted reports whether the broker took the message on, as its publisher was told.
func (m *message) accepted() bool { return m.confirmed != never && m.returned == never }

// diedIn reports whether a queue that the message entered has to dead-letter it.
func (m *message) diedIn(name string, q *queue) bool {
	return q.Expires || slices.ContainsFunc(m.deliveries[name], func(d *delivery) bool { return d.settled == Rejected })
}
