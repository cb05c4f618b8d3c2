//go:build chaos

package failover

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
	"github.com/warrenmq/warren/e2e/rig"
)

const (
	// longWait allows for a broker that takes a minute to give up on a silent node.
	longWait     = 2 * time.Minute
	pollInterval = 5 * time.Millisecond
	// fenceWait is how long after the release a client of a cut-off node is given to be closed.
	fenceWait = 10 * time.Second
)

// fault takes a node away, and returns the function that brings it back.
type fault func(b *testing.B, cluster broker, node int) (restore func())

func signal(b *testing.B, pid int, signal syscall.Signal) {
	harness.Check(b, syscall.Kill(pid, signal))
}

func ending(how syscall.Signal) fault {
	return func(b *testing.B, cluster broker, node int) func() {
		signal(b, cluster.Pid(node), how)
		return func() {
			cluster.AwaitExit(node)
			cluster.Start(node)
		}
	}
}

func freeze(b *testing.B, cluster broker, node int) func() {
	pid := cluster.Pid(node)
	signal(b, pid, syscall.SIGSTOP)
	return func() { signal(b, pid, syscall.SIGCONT) }
}

func cutOff(_ *testing.B, cluster broker, node int) func() {
	cluster.cutOff(node)
	return func() { cluster.heal(node) }
}

// Each iteration is one fault, so run these with -benchtime Nx.

func BenchmarkLeaderKilled(b *testing.B) {
	measureLoss(b, newBroker(b), ending(syscall.SIGKILL), false)
}
func BenchmarkLeaderFrozen(b *testing.B) { measureLoss(b, newBroker(b), freeze, false) }

// BenchmarkLeaderKilledAmongQueues is for comparison with BenchmarkLeaderKilled, on Warren alone.
func BenchmarkLeaderKilledAmongQueues(b *testing.B) {
	const requests, queuesInEach = 4, 25_000
	cluster := newBroker(b)
	ours, ok := cluster.(warren)
	if !ok {
		b.Skip("it needs Warren")
	}
	for request := range requests {
		var queues []string
		for i := range queuesInEach {
			queues = append(queues, fmt.Sprintf(`{"name":"idle-%d-%d","durable":true}`, request, i))
		}
		status, _, err := ours.Nodes[0].Request(http.MethodPost, "/api/definitions/%2F", strings.NewReader(`{"queues":[`+strings.Join(queues, ",")+`]}`))
		harness.Check(b, err)
		harness.Equal(b, "status of the import", status, http.StatusNoContent)
	}
	measureLoss(b, cluster, ending(syscall.SIGKILL), false)
}

func BenchmarkLeaderCutOff(b *testing.B) {
	if os.Getenv(rig.URLsVariable) != "" && os.Getenv(cutVariable) == "" {
		b.Skipf("%s is not set", cutVariable)
	}
	measureLoss(b, newBroker(b), cutOff, true)
}

// BenchmarkRollingRestart takes the worst of the three restarts of an iteration, each node's return included.
func BenchmarkRollingRestart(b *testing.B) {
	cluster, all := newBroker(b), rig.Samples{}
	for b.Loop() {
		roll := rig.Samples{}
		for node := range rig.Size {
			s := setScene(b, cluster, node)
			ending(syscall.SIGTERM)(b, cluster, node)()
			cluster.AwaitReady(node)
			s.traffic.advance()
			s.traffic.finish()
			s.conclude(roll)
		}
		for unit, values := range roll {
			all.Add(unit, slices.Max(values))
		}
	}
	all.Report(b)
}

// measureLoss strikes each node in turn while it leads the queue, so some faults hit the metadata's leader too.
func measureLoss(b *testing.B, cluster broker, strike fault, fences bool) {
	all := rig.Samples{}
	for round := 0; b.Loop(); round++ {
		node := round % rig.Size
		s := setScene(b, cluster, node)
		s.measureLoss(strike, fences, all)
		cluster.AwaitReady(node)
		s.conclude(all)
	}
	all.Report(b)
}

// scene is a queue that one node leads, with its clients on the other two.
type scene struct {
	b       *testing.B
	cluster broker
	victim  int
	queues  []string
	traffic *traffic
}

func setScene(b *testing.B, cluster broker, victim int) *scene {
	s := &scene{b: b, cluster: cluster, victim: victim}
	s.traffic = startTraffic(b, s.declare(0), s.url(1), s.url(2))
	return s
}

// url counts nodes from the victim.
func (s *scene) url(offset int) string { return s.cluster.URL((s.victim + offset) % rig.Size) }

// declare relies on the client-local locator: a new queue is led by the node that it is declared through.
func (s *scene) declare(offset int) string {
	queue, client := harness.Name(s.b), harness.Connect(s.b, s.url(offset))
	client.DeclareQueue(queue, quorum)
	harness.Check(s.b, client.Conn.Close())
	s.queues = append(s.queues, queue)
	// RabbitMQ's other nodes learn of a queue some time after declare-ok.
	for node := range rig.Size {
		other := harness.Connect(s.b, s.url(node))
		harness.WaitFor(s.b, "every node to know the queue", func() bool { return other.HasQueue(queue) })
		harness.Check(s.b, other.Conn.Close())
	}
	return queue
}

func (s *scene) measureLoss(strike fault, fences bool, to rig.Samples) {
	held, holder, heir := s.declare(1), harness.Connect(s.b, s.url(0)), harness.Connect(s.b, s.url(1))
	heir.Put(held, "held")
	harness.Expect(s.b, holder.Subscribe(held, nil), "held")
	inherited, closed := whenReceived(heir.Subscribe(held, nil)), whenReceived(holder.Conn.NotifyClose(make(chan *amqp.Error, 1)))
	s.traffic.forgetPauses()

	restore := strike(s.b, s.cluster, s.victim)
	struck := time.Now()
	defer restore()
	s.traffic.advance()
	awaitLong(s.b, "the held message", func() bool { return len(inherited) > 0 })
	to.AddTime("release", (<-inherited).Sub(struck))
	if fences {
		select {
		case at := <-closed:
			to.AddTime("fence", at.Sub(struck))
		case <-time.After(fenceWait):
			s.b.Log("the node that was cut off did not close its client")
		}
	}
	s.traffic.advance()
	s.traffic.finish()
	harness.Check(s.b, heir.Conn.Close())
}

// whenReceived gives the time at which a channel yields its first value.
func whenReceived[T any](values <-chan T) chan time.Time {
	at := make(chan time.Time, 1)
	go func() {
		if _, open := <-values; open {
			at <- time.Now()
		}
	}()
	return at
}

func (s *scene) conclude(to rig.Samples) {
	for name, g := range s.traffic.gauges() {
		_, longest := g.read()
		to.AddTime(name+"-pause", longest)
	}
	to.Add("upsets", float64(s.traffic.upsets.Load()))
	client := harness.Connect(s.b, s.url(1))
	for _, queue := range s.queues {
		_, err := client.QueueDelete(queue, false, false, false)
		harness.Check(s.b, err)
	}
	harness.Check(s.b, client.Conn.Close())
}

func awaitLong(b *testing.B, what string, holds func() bool) {
	b.Helper()
	for deadline := time.Now().Add(longWait); !holds(); time.Sleep(pollInterval) {
		if time.Now().After(deadline) {
			b.Fatalf("after %v: still waiting for %s", longWait, what)
		}
	}
}
