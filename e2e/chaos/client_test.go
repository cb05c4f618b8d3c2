package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/docs/examples/failover/reconnect"
	"github.com/warrenmq/warren/e2e/chaos/history"
	"github.com/warrenmq/warren/e2e/harness"
)

const (
	// The publishers together send this many bursts a second.
	burstsPerSecond  = 40
	messagesPerBurst = 5
	// One message in largeOneIn is large enough to travel in chunks. Sizes are in words of 8 bytes.
	largeOneIn = 500
	largeWords = 40_000
	smallWords = 64

	probeInterval = 200 * time.Millisecond
)

// client does one job through any number of connections, starting at its home node.
type client struct {
	name string
	home int
	work work
	// reached is the newest message that it has seen through.
	reached atomic.Int64
	// node is where it last connected.
	node    atomic.Pointer[harness.Node]
	cancel  context.CancelFunc
	stopped chan struct{}
}

func (c *client) reach(message int) { c.reached.Store(max(c.reached.Load(), int64(message))) }

func (l *load) start(c *client) {
	ctx, cancel := context.WithCancel(l.t.Context())
	c.cancel, c.stopped = cancel, make(chan struct{})
	var urls []string
	for _, n := range slices.Concat(l.nodes[c.home:], l.nodes[:c.home]) {
		urls = append(urls, n.URL())
	}
	session := func(ctx context.Context, conn *amqp.Connection) error {
		n := l.nodes[slices.IndexFunc(l.nodes, func(n *harness.Node) bool { return n.AMQPAddr == conn.RemoteAddr().String() })]
		c.node.Store(n)
		return l.attend(ctx, conn, n.Name, c.work)
	}
	go func() {
		defer close(c.stopped)
		_ = reconnect.Run(ctx, urls, session, func(error) {}) // The history holds the failures.
	}()
}

func (l *load) stop(clients ...*client) {
	l.t.Helper()
	for _, c := range clients {
		c.cancel()
	}
	for _, c := range clients {
		select {
		case <-c.stopped:
		case <-time.After(harness.Patience):
			l.t.Fatalf("%s on %s cannot finish its work", c.name, c.node.Load().Name)
		}
	}
}

// publisher sends bursts along random routes, without waiting for their confirms.
func publisher(home int, routes []route, interval time.Duration, random *rand.Rand) *client {
	c := &client{name: fmt.Sprint("publisher ", home+1), home: home}
	c.work = func(ctx context.Context, s *session) (err error) {
		pending, settled := make(chan publication, window), make(chan error)
		go func() {
			var failure error
			for p := range pending {
				if err := s.await(p); err != nil {
					failure = err
				} else if p.confirmation.Acked() {
					c.reach(p.message)
				}
			}
			settled <- failure
		}()
		for sent := 0; err == nil && (sent%messagesPerBurst != 0 || pause(ctx, interval)); sent++ {
			words := 1 + random.IntN(smallWords)
			if random.IntN(largeOneIn) == 0 {
				words = largeWords
			}
			var p publication
			if p, err = s.publish(routes[random.IntN(len(routes))], words); err == nil {
				pending <- p
			}
		}
		close(pending)
		if failure := <-settled; err == nil {
			err = failure
		}
		return err
	}
	return c
}

// pause paces the load, and reports whether it is to go on.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

func ackAll(int, bool) history.Kind { return history.Acked }

// fussy rejects some messages whenever it sees them, and requeues some once.
func fussy(message int, redelivered bool) history.Kind {
	switch {
	case message%11 == 0 && !redelivered:
		return history.Requeued
	case message%5 == 0:
		return history.Rejected
	default:
		return history.Acked
	}
}

func consumer(home int, queue string, prefetch int, decide func(int, bool) history.Kind) *client {
	c := &client{name: "consumer of " + queue, home: home}
	c.work = func(ctx context.Context, s *session) error { return s.consume(ctx, queue, prefetch, decide, c.reach) }
	return c
}

// probe asks a client on another node to publish to a queue that has just been declared.
type probe struct {
	route
	message chan int
}

// declarer declares a queue, has it probed, counts it and deletes it, over and over.
// Every other queue is probed through a new binding, and the rest by name.
func declarer(home int, probes chan<- probe) *client {
	c := &client{name: fmt.Sprint("declarer ", home+1), home: home}
	var round, message int
	var uncounted, undeleted string
	c.work = func(ctx context.Context, s *session) error {
		for {
			if uncounted != "" {
				if err := s.count(uncounted); err != nil {
					return err
				}
				s.record(history.Event{Kind: history.Deleting, Queue: uncounted})
				uncounted, undeleted = "", uncounted
			}
			if undeleted != "" {
				if _, err := s.QueueDelete(undeleted, false, false, false); err != nil {
					return err
				}
				undeleted = ""
				c.reach(message)
			}
			if !pause(ctx, probeInterval) {
				return nil
			}
			round++
			p := probe{direct(fmt.Sprintf("probe.%d.%d", home+1, round)), make(chan int)}
			p.exchange = []string{"", "amq.direct"}[round%2]
			if err := s.declare(p.key, "classic", p.exchange, history.Rules{}); err != nil {
				return err
			}
			uncounted = p.key
			select {
			case probes <- p:
				message = <-p.message
			case <-ctx.Done():
			}
		}
	}
	return c
}

func prober(home int, probes <-chan probe) *client {
	c := &client{name: fmt.Sprint("prober ", home+1), home: home}
	c.work = func(ctx context.Context, s *session) error {
		for {
			select {
			case <-ctx.Done():
				return nil
			case err := <-s.closed:
				return fmt.Errorf("while idle: %w", err)
			case p := <-probes:
				message, err := s.send(p.route, 1)
				p.message <- message
				if err != nil {
					return err
				}
				c.reach(message)
			}
		}
	}
	return c
}
