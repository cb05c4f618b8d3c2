package history

import (
	"slices"
	"testing"
	"time"
)

const publisher, consumer, heir, gravedigger = 1, 2, 3, 4

// story is a history in which a publisher on n1 feeds "work", whose consumer on n2 has a prefetch of 2.
func story(parts ...[]Event) []Event {
	events := slices.Concat(append([][]Event{
		declare("dead", Rules{}), declare("work", Rules{DeadLetterTo: "dead"}),
		{{Kind: Connected, Conn: publisher, Node: "n1"}},
		subscribe(consumer, "n2", "work"), subscribe(gravedigger, "n3", "dead"),
	}, parts...)...)
	for i := range events {
		events[i].At = time.Duration(i) * time.Millisecond
	}
	return events
}

func one(e Event) []Event { return []Event{e} }

func declare(queue string, rules Rules) []Event {
	return one(Event{Kind: Declared, Queue: queue, Rules: rules})
}

func subscribe(conn int, node, queue string) []Event {
	return []Event{{Kind: Connected, Conn: conn, Node: node}, {Kind: Subscribed, Conn: conn, Queue: queue, Count: 2}}
}

func offer(queue string, message int) []Event {
	return one(Event{Kind: Published, Conn: publisher, Message: message, Queues: []string{queue}})
}

func send(queue string, messages ...int) (events []Event) {
	for _, m := range messages {
		events = append(events, offer(queue, m)[0], Event{Kind: Confirmed, Conn: publisher, Message: m})
	}
	return events
}

func handle(conn int, redelivered bool, settlement Kind, messages ...int) (events []Event) {
	for _, m := range messages {
		events = append(events, Event{Kind: Delivered, Conn: conn, Message: m, Redelivered: redelivered}, Event{Kind: settlement, Conn: conn})
	}
	return events
}

func take(conn int, messages ...int) []Event   { return handle(conn, false, Acked, messages...) }
func retake(conn int, messages ...int) []Event { return handle(conn, true, Acked, messages...) }

func strike(node string) []Event { return one(Event{Kind: FaultBegan, Nodes: []string{node}}) }
func lose(conn int) []Event      { return one(Event{Kind: Lost, Conn: conn}) }

func count(queue string, n int) []Event { return one(Event{Kind: Counted, Queue: queue, Count: n}) }
func drop(reason string, n int) []Event { return one(Event{Kind: Dropped, Text: reason, Count: n}) }

func TestCheck(t *testing.T) {
	const kept Promise = 0
	failover := slices.Concat(strike("n2"), lose(consumer), subscribe(heir, "n3", "work"))
	leave := slices.Concat(one(Event{Kind: Left, Conn: consumer}), subscribe(heir, "n3", "work"))
	capped := slices.Concat(declare("capped", Rules{MaxLength: 1}), send("capped", 1, 2, 3), count("capped", 1))
	nack := slices.Concat(offer("work", 1), one(Event{Kind: Nacked, Conn: publisher, Message: 1}))
	bounce := one(Event{Kind: Returned, Conn: publisher, Message: 1})
	for name, c := range map[string]struct {
		events []Event
		broken Promise
	}{
		"all arrive":                     {story(send("work", 1, 2), take(consumer, 1, 2)), kept},
		"unconfirmed may arrive or not":  {story(offer("work", 1), offer("work", 2), take(consumer, 1)), kept},
		"lost":                           {story(send("work", 1, 2, 3), take(consumer, 1, 3)), Durable},
		"lost after a requeue":           {story(send("work", 1), handle(consumer, false, Requeued, 1)), Durable},
		"lost from a counted queue":      {story(declare("q", Rules{}), send("q", 1), count("q", 0)), Durable},
		"never published":                {story(take(consumer, 9)), Durable},
		"garbled":                        {story(offer("work", 1), one(Event{Kind: Delivered, Conn: consumer, Message: 1, Garbled: true}), one(Event{Kind: Acked, Conn: consumer})), Durable},
		"reordered":                      {story(send("work", 1, 2), take(consumer, 2, 1)), InOrderAndOnce},
		"stored twice":                   {story(send("work", 1, 2), take(consumer, 1, 2, 1)), InOrderAndOnce},
		"counted twice":                  {story(declare("q", Rules{}), send("q", 1), count("q", 2)), InOrderAndOnce},
		"overtaken while held":           {story(send("work", 1, 2), failover, take(heir, 2, 1)), kept},
		"more overtaken than were held":  {story(send("work", 1, 2, 3, 4), failover, take(heir, 4, 1, 2, 3)), InOrderAndOnce},
		"nack on the struck node":        {story(strike("n1"), nack), kept},
		"nack on a bystander":            {story(strike("n2"), nack), QuietFailover},
		"bystander closed":               {story(strike("n1"), lose(consumer)), QuietFailover},
		"closed after the fault":         {story(strike("n2"), one(Event{Kind: FaultEnded}), lose(consumer)), QuietFailover},
		"redelivered for no reason":      {story(send("work", 1), strike("n1"), retake(consumer, 1)), QuietFailover},
		"ack lost with its node":         {story(send("work", 1), take(consumer, 1), failover, retake(heir, 1)), kept},
		"belated first delivery":         {story(send("work", 1), strike("n2"), subscribe(heir, "n3", "work"), retake(heir, 1), take(consumer, 1), lose(consumer)), kept},
		"requeued":                       {story(send("work", 1), handle(consumer, false, Requeued, 1), retake(consumer, 1)), kept},
		"repeated":                       {story(send("work", 1), take(consumer, 1), retake(consumer, 1)), HonestRepeats},
		"repeated after a committed ack": {story(send("work", 1, 2, 3), take(consumer, 1, 2, 3), failover, retake(heir, 1)), HonestRepeats},
		"repeated after a clean close":   {story(send("work", 1), take(consumer, 1), leave, retake(heir, 1)), HonestRepeats},
		"repeated without the mark":      {story(send("work", 1), take(consumer, 1), failover, take(heir, 1)), HonestRepeats},
		"returned after bind-ok":         {story(send("work", 1), bounce), RoutedAtOnce},
		"returned after a delete":        {story(offer("work", 1), one(Event{Kind: Deleting, Queue: "work"}), bounce), kept},
		"misrouted":                      {story(send("work", 1), take(consumer, 1), take(gravedigger, 1)), RoutedAtOnce},
		"dead letter arrives":            {story(send("work", 1), handle(consumer, false, Rejected, 1), take(gravedigger, 1)), kept},
		"dead letter lost":               {story(send("work", 1), handle(consumer, false, Rejected, 1)), NoSilentDrops},
		"expired letter lost":            {story(declare("ttl", Rules{DeadLetterTo: "dead", Expires: true}), send("ttl", 1)), NoSilentDrops},
		"drops counted":                  {story(capped, drop(dropMaxLength, 2)), kept},
		"drop not counted":               {story(capped, drop(dropMaxLength, 1)), NoSilentDrops},
		"drop counted twice":             {story(capped, drop(dropMaxLength, 3)), NoSilentDrops},
		"deletion not counted":           {story(declare("q", Rules{}), send("q", 1), count("q", 1), one(Event{Kind: Deleting, Queue: "q"})), NoSilentDrops},
		"drop that nobody asked for":     {story(drop("expired", 1)), NoSilentDrops},
	} {
		t.Run(name, func(t *testing.T) {
			got := Check(c.events)
			if c.broken == kept && len(got) > 0 || c.broken != kept && (len(got) != 1 || got[0].Promise != c.broken) {
				t.Errorf("got %v, want promise %d broken (0 is none)", got, c.broken)
			}
		})
	}
}

func TestOwedCountsMissingDeliveries(t *testing.T) {
	if got := Owed(story(send("work", 1, 2), handle(consumer, false, Rejected, 1))); got != 2 {
		t.Errorf("got %d, want message 2 and the dead letter of 1", got)
	}
}
