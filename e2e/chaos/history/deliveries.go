package history

import (
	"slices"
	"time"
)

// maxHold is how long after its end a consumer may still be given messages,
// which it never sees. The cluster gives up on a silent node within 10 s.
const maxHold = 10 * time.Second

// checkDeliveries judges each delivery by itself and by its place among its consumer's.
func (j *judge) checkDeliveries() {
	type stream struct{ publisher, consumer int }
	newest, blamed := map[stream]int{}, map[*conn]int{}
	for _, d := range j.deliveries {
		m, name := j.messages[d.Message], d.conn.queue
		switch {
		case m == nil || d.Garbled:
			j.broken(Durable, d.At, "%s delivered message %d with a body that nobody published", name, d.Message)
		case !j.routed(m, name):
			j.broken(RoutedAtOnce, d.At, "%s delivered message %d, which was meant for %v", name, d.Message, m.Queues)
		case d.Redelivered:
			if m.firstSeenRedelivered(d) && !j.heldUnseen(m, d, blamed) {
				j.broken(QuietFailover, d.At, "%s marked message %d redelivered, and no consumer had gone", name, d.Message)
			}
		case j.queues[name].fed: // Dead letters come in the order in which they died.
		case d.Message >= newest[stream{m.Conn, d.Conn}]:
			newest[stream{m.Conn, d.Conn}] = d.Message
		case m.deliveries[name][0] == d && !j.heldUnseen(m, d, blamed):
			j.broken(InOrderAndOnce, d.At, "%s delivered message %d after %d from the same channel", name, d.Message, newest[stream{m.Conn, d.Conn}])
		}
	}
}

// firstSeenRedelivered reports whether no consumer saw the delivery that d repeats, not even late.
func (m *message) firstSeenRedelivered(d *delivery) bool {
	all := m.deliveries[d.conn.queue]
	return all[0] == d && !slices.ContainsFunc(all, func(other *delivery) bool { return !other.Redelivered })
}

func (j *judge) routed(m *message, to string) bool {
	return slices.ContainsFunc(m.Queues, func(name string) bool {
		q := j.queues[name]
		return name == to || q.DeadLetterTo == to && m.diedIn(name, q)
	})
}

// heldUnseen reports whether a consumer that has gone can have held a message
// before d. Each is blamed for no more messages than its prefetch.
func (j *judge) heldUnseen(m *message, d *delivery, blamed map[*conn]int) bool {
	for _, c := range j.queues[d.conn.queue].consumers {
		if c != d.conn && c.gone <= d.At && blamed[c] < c.prefetch && m.At-maxHold <= j.recovered(c) {
			blamed[c]++
			return true
		}
	}
	return false
}

// recovered returns when a connection had ended, and the fault that ended it too.
func (j *judge) recovered(c *conn) time.Duration {
	if fault := j.faultOn(c.node, c.ended); fault != nil {
		return fault.ended
	}
	return c.ended
}

func (j *judge) checkRepeats() {
	for _, later := range j.deliveries {
		m, name := j.messages[later.Message], later.conn.queue
		if m == nil {
			continue
		}
		all := m.deliveries[name]
		for _, earlier := range all[:slices.Index(all, later)] {
			// A node that was frozen may pass on a delivery long after the cluster took it back.
			inTurn, belated := later.Redelivered && earlier.givenBackBy(later.At), earlier.Redelivered && later.givenBackBy(earlier.At)
			switch {
			case inTurn || belated:
				continue
			case later.Redelivered:
				j.broken(HonestRepeats, later.At, "%s repeated message %d, which connection %d had not given back", name, m.Message, earlier.Conn)
			case earlier.givenBackBy(later.At):
				j.broken(HonestRepeats, later.At, "%s repeated message %d without marking it redelivered", name, m.Message)
			default:
				j.broken(InOrderAndOnce, later.At, "message %d entered %s twice", m.Message, name)
			}
			break
		}
	}
}

// givenBackBy reports whether the message can be in its queue again at some time.
func (d *delivery) givenBackBy(at time.Duration) bool {
	return d.settled == Requeued && d.settledAt <= at || d.conn.gone <= at && !d.committed
}
