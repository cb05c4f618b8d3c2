package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warrenmq/warren/e2e/chaos/history"
	"github.com/warrenmq/warren/e2e/harness"
)

const (
	// A small prefetch lets the checker infer early which acks are committed.
	livePrefetch    = 8
	backlogPrefetch = 200

	fanOut      = "amq.fanout"
	ttlQueue    = "ttl"
	lapsedQueue = "lapsed"
	cappedQueue = "capped"

	// drainQuiet is how long a whole cluster may deliver nothing before what it owes counts as lost.
	drainQuiet    = 15 * time.Second
	drainInterval = 200 * time.Millisecond
)

// load is the clients of one run.
type load struct {
	t       testing.TB
	history *history.Recorder
	// nodes are those that clients connect to.
	nodes []*harness.Node
	// Work queues are consumed all the time. Backlogs are consumed only after the
	// last fault, so nothing excuses a repeat in them or a message out of order.
	workQueues, deadQueues, backlogs []string
	producers, consumers             []*client

	connections, messages, blocks atomic.Int64
}

// startLoad declares queues through every node, so that each leads some, and sets the clients to work.
func startLoad(t testing.TB, nodes []*harness.Node, recorder *history.Recorder, seed uint64) *load {
	t.Helper()
	l := &load{t: t, history: recorder, nodes: nodes}
	routes := l.declareQueues()
	for i := range nodes {
		probes, next := make(chan probe), (i+1)%len(nodes)
		interval := time.Second * time.Duration(len(nodes)) / burstsPerSecond
		l.producers = append(l.producers,
			publisher(i, routes, interval, rand.New(rand.NewPCG(seed, uint64(i)))), declarer(i, probes), prober(next, probes))
		// One queue is consumed where it is led. The other has two consumers elsewhere.
		l.consumers = append(l.consumers,
			consumer(i, l.workQueues[2*i], livePrefetch, fussy),
			consumer(next, l.workQueues[2*i+1], livePrefetch, fussy),
			consumer((i+2)%len(nodes), l.workQueues[2*i+1], livePrefetch, fussy),
			consumer(i, l.deadQueues[i], livePrefetch, ackAll))
	}
	l.consumers = append(l.consumers, consumer(0, lapsedQueue, livePrefetch, ackAll))
	for _, c := range l.clients() {
		l.start(c)
	}
	l.awaitProgress()
	return l
}

func (l *load) clients() []*client { return slices.Concat(l.producers, l.consumers) }

// once does some work through a node while no fault is under way.
func (l *load) once(n *harness.Node, work func(*session) error) {
	l.t.Helper()
	conn := harness.Dial(l.t, n.URL())
	defer time.AfterFunc(harness.Patience, func() { _ = conn.CloseDeadline(time.Now()) }).Stop()
	harness.Check(l.t, l.attend(l.t.Context(), conn, n.Name, func(_ context.Context, s *session) error { return work(s) }))
}

func (l *load) declare(n *harness.Node, queue, queueType, exchange string, rules history.Rules) {
	l.t.Helper()
	l.once(n, func(s *session) error { return s.declare(queue, queueType, exchange, rules) })
}

// addBacklog declares a backlog that a node leads.
func (l *load) addBacklog(n *harness.Node, exchange string) string {
	l.t.Helper()
	queue := fmt.Sprint("backlog.", len(l.backlogs)+1)
	l.declare(n, queue, "quorum", exchange, history.Rules{})
	l.backlogs = append(l.backlogs, queue)
	return queue
}

func (l *load) declareQueues() []route {
	l.t.Helper()
	l.declare(l.nodes[1], lapsedQueue, "classic", "", history.Rules{})
	l.declare(l.nodes[2], ttlQueue, "classic", "", history.Rules{DeadLetterTo: lapsedQueue, Expires: true})
	l.declare(l.nodes[1], cappedQueue, "quorum", "", history.Rules{MaxLength: 10})
	routes, everywhere := []route{direct(ttlQueue), direct(cappedQueue)}, route{exchange: fanOut}
	for i, n := range l.nodes {
		classic, quorum, dead := "classic."+n.Name, "quorum."+n.Name, "dead."+n.Name
		l.declare(l.nodes[(i+1)%len(l.nodes)], dead, "quorum", "", history.Rules{})
		l.declare(n, classic, "classic", "amq.topic", history.Rules{DeadLetterTo: dead})
		l.declare(n, quorum, "quorum", fanOut, history.Rules{DeadLetterTo: dead})
		l.workQueues, l.deadQueues = append(l.workQueues, classic, quorum), append(l.deadQueues, dead)
		everywhere.queues = append(everywhere.queues, quorum, l.addBacklog(n, fanOut))
		routes = append(routes, route{"amq.topic", classic, []string{classic}}, direct(quorum))
	}
	return append(routes, everywhere, everywhere)
}

// awaitProgress waits until every client has seen through a message that is published from now on.
func (l *load) awaitProgress() {
	l.t.Helper()
	l.awaitProgressOf(l.clients())
}

func (l *load) awaitProgressOf(clients []*client) {
	l.t.Helper()
	mark := l.messages.Load()
	harness.Eventually(l.t, func() error {
		var stuck []string
		for _, c := range clients {
			if c.reached.Load() <= mark {
				stuck = append(stuck, c.name)
			}
		}
		if len(stuck) > 0 {
			return fmt.Errorf("these clients make no progress: %q", stuck)
		}
		return nil
	})
}

// goHome moves back the clients that have failed over, so that the next fault finds some on every node.
func (l *load) goHome() {
	l.t.Helper()
	away := slices.DeleteFunc(l.clients(), func(c *client) bool { return c.node.Load() == l.nodes[c.home] })
	l.stop(away...)
	for _, c := range away {
		l.start(c)
	}
	l.awaitProgressOf(away)
}

// finish stops publishing, empties the queues that can be emptied and counts the rest.
func (l *load) finish(cluster []*harness.Node) {
	l.t.Helper()
	l.stop(l.producers...)
	for i, queue := range l.backlogs {
		c := consumer(i%len(l.nodes), queue, backlogPrefetch, ackAll)
		l.consumers = append(l.consumers, c)
		l.start(c)
	}
	for seen, since := 0, time.Now(); time.Since(since) < drainQuiet && history.Owed(l.history.Events()) > 0; {
		pause(l.t.Context(), drainInterval)
		if now := len(l.history.Events()); now > seen {
			seen, since = now, time.Now()
		}
	}
	// A copy too many would be among what is left.
	inspector := harness.Connect(l.t, l.nodes[0].URL())
	for _, queue := range slices.Concat([]string{ttlQueue}, l.workQueues, l.backlogs, l.deadQueues, []string{lapsedQueue}) {
		inspector.WaitMessages(queue, 0)
	}
	l.stop(l.consumers...)
	l.once(l.nodes[0], func(s *session) error { return s.count(cappedQueue) })
	l.recordDrops(cluster)
}

var dropMetric = regexp.MustCompile(`(?m)^warren_messages_dropped_total\{.*reason="(\w+)".*\} (\S+)$`)

// recordDrops adds up the counters, which each node gives for the shards that it leads.
func (l *load) recordDrops(cluster []*harness.Node) {
	l.t.Helper()
	drops := map[string]float64{}
	for _, n := range cluster {
		page, err := n.Get("/metrics")
		harness.Check(l.t, err)
		for _, match := range dropMetric.FindAllStringSubmatch(string(page), -1) {
			count, err := strconv.ParseFloat(match[2], 64)
			harness.Check(l.t, err)
			drops[match[1]] += count
		}
	}
	for reason, count := range drops {
		l.history.Record(history.Event{Kind: history.Dropped, Text: reason, Count: int(count)})
	}
}
