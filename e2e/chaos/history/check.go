package history

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// Promise is one of Warren's promises, numbered as in docs/reliability.md.
type Promise int

// The promises.
const (
	Durable Promise = iota + 1
	InOrderAndOnce
	QuietFailover
	HonestRepeats
	RoutedAtOnce
	NoSilentDrops
)

// The broker's reasons for dropping the oldest message of a full queue, and those of a deleted one.
const (
	dropMaxLength = "maxlen"
	dropDeleted   = "queue_deleted"
)

// Violation is a broken promise.
type Violation struct {
	Promise Promise
	At      time.Duration
	What    string
}

func (v Violation) String() string {
	return fmt.Sprintf("promise %d, at %v: %s", v.Promise, v.At.Round(time.Millisecond), v.What)
}

type judge struct {
	*facts
	violations []Violation
}

func (j *judge) broken(promise Promise, at time.Duration, format string, args ...any) {
	j.violations = append(j.violations, Violation{promise, at, fmt.Sprintf(format, args...)})
}

// Check judges a finished history: one whose queues have all been emptied or counted.
func Check(events []Event) []Violation {
	j := &judge{facts: gather(events)}
	j.checkArrivals()
	j.checkCounts()
	j.checkDrops()
	j.checkDisturbances()
	j.checkReturns()
	j.checkDeliveries()
	j.checkRepeats()
	return j.violations
}

// Owed returns how many deliveries an unfinished history still lacks.
func Owed(events []Event) int {
	j := &judge{facts: gather(events)}
	j.checkArrivals()
	return len(j.violations)
}

// checkArrivals follows each message to the queues that must deliver it.
func (j *judge) checkArrivals() {
	for _, m := range j.messagesInOrder() {
		for _, name := range m.Queues {
			q := j.queues[name]
			if !m.accepted() && len(m.deliveries[name]) == 0 {
				continue
			}
			if !q.Expires && len(q.counts) == 0 && !m.finishedIn(name) {
				j.broken(Durable, m.At, "message %d was accepted for %s, and is lost", m.Message, name)
			}
			if q.DeadLetterTo != "" && m.diedIn(name, q) && !m.finishedIn(q.DeadLetterTo) {
				j.broken(NoSilentDrops, m.At, "message %d died in %s and did not reach %s", m.Message, name, q.DeadLetterTo)
			}
		}
	}
}

// finishedIn reports whether a consumer of the queue was done with the message.
func (m *message) finishedIn(name string) bool {
	return slices.ContainsFunc(m.deliveries[name], func(d *delivery) bool { return d.settled == Acked || d.settled == Rejected })
}

// bounds returns how many messages must have entered a queue by some time, and how many may have.
func (q *queue) bounds(at time.Duration) (least, most int) {
	for _, m := range q.published {
		if m.At <= at {
			most++
		}
		if m.accepted() && m.confirmed <= at {
			least++
		}
	}
	return least, most
}

func (j *judge) checkCounts() {
	for _, name := range slices.Sorted(maps.Keys(j.queues)) {
		q := j.queues[name]
		for _, counted := range q.counts {
			least, most := q.bounds(counted.At)
			if q.MaxLength > 0 {
				least = min(least, q.MaxLength)
			}
			if counted.Count < least {
				j.broken(Durable, counted.At, "%s holds %d messages, and must hold %d", name, counted.Count, least)
			} else if counted.Count > most {
				j.broken(InOrderAndOnce, counted.At, "%s holds %d messages, and was sent %d", name, counted.Count, most)
			}
		}
	}
}

// checkDrops compares the broker's counters with what it was told to drop.
func (j *judge) checkDrops() {
	least, most := map[string]int{}, map[string]int{}
	for _, q := range j.queues {
		entered, sent := q.bounds(never - 1)
		if q.deleting != never {
			least[dropDeleted] += entered
			most[dropDeleted] += sent
		} else if q.MaxLength > 0 && len(q.counts) > 0 {
			kept := q.counts[len(q.counts)-1].Count
			least[dropMaxLength] += entered - kept
			most[dropMaxLength] += sent - kept
		}
	}
	reasons := maps.Clone(least)
	maps.Copy(reasons, j.dropped)
	for _, reason := range slices.Sorted(maps.Keys(reasons)) {
		if count := j.dropped[reason]; count < least[reason] || count > most[reason] {
			j.broken(NoSilentDrops, 0, "%d drops were counted as %q, and there must be %d to %d", count, reason, least[reason], most[reason])
		}
	}
}

func (j *judge) checkDisturbances() {
	for _, e := range j.disturbances {
		if node := j.conns[e.Conn].node; j.faultOn(node, e.At) == nil {
			j.broken(QuietFailover, e.At, "connection %d on %s, which no fault touched: %s %s", e.Conn, node, e.Kind, e.Text)
		}
	}
}

func (j *judge) checkReturns() {
	for _, m := range j.messagesInOrder() {
		if m.returned != never && slices.ContainsFunc(m.Queues, func(name string) bool { return j.queues[name].deleting > m.returned }) {
			j.broken(RoutedAtOnce, m.returned, "%s returned message %d, which it should route to %v", j.conns[m.Conn].node, m.Message, m.Queues)
		}
	}
}
