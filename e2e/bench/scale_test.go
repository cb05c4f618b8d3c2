package bench

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
	"github.com/warrenmq/warren/e2e/rig"
)

var (
	queueCount      = flag.Int("queues", 100_000, "queues at scale")
	messageCount    = flag.Int("messages", 50_000_000, "messages of 16 B in one queue at scale")
	connectionCount = flag.Int("connections", 10_000, "idle connections at scale")
	bindingCount    = flag.Int("bindings", 100_000, "topic bindings at scale")
)

// BenchmarkScale makes one thing very large at a time, in a new cluster for each run.
func BenchmarkScale(b *testing.B) {
	for _, line := range []struct {
		name    string
		size    int
		measure func(s *site, w rig.Warren, size int, to rig.Samples)
	}{
		{"queues", *queueCount, scaleQueues},
		{"messages", *messageCount, scaleMessages},
		{"connections", *connectionCount, scaleConnections},
		{"bindings", *bindingCount, scaleBindings},
	} {
		b.Run(fmt.Sprint(line.name, "=", line.size), func(b *testing.B) {
			repeat(b, func(to rig.Samples) {
				// With one shard to a node, the queues declared through a node share it.
				warren := startWarren(b, harness.Flags("--shards-per-node=1"))
				defer warren.KillAll()
				line.measure(newSite(b, warren), warren, line.size, to)
			})
		})
	}
}

func scaleQueues(s *site, w rig.Warren, count int, to rig.Samples) {
	var probes []string
	for node := range rig.Size {
		probes = append(probes, harness.Name(s.b))
		harness.Connect(s.b, s.URL(node)).DeclareQueue(probes[node], quorum(nil))
	}
	failOver := func(name string) {
		for node, queue := range probes {
			harness.WaitFor(s.b, "leadership to be home", func() bool { return w.Leader(queue) == w.Nodes[node] })
			client := harness.Connect(s.b, s.URL((node+1)%rig.Size))
			client.Put(queue, "before")
			began := time.Now()
			w.Nodes[node].Kill()
			exited := time.Now() // The kernel frees a process's memory before it closes its sockets.
			client.Put(queue, "after")
			to.AddTime(name, time.Since(began))
			to.AddTime(name+"-from-exit", time.Since(exited))
			client.Drain(queue, "before", "after")
			w.StartAll()
		}
	}
	failOver("empty-failover")
	speed := load(s.b, w).Rate
	time.Sleep(*idleTime) // The memory that the load took goes back.

	recordMemory, began := watchMemory(s.b, w.Nodes), time.Now()
	names := s.defineQueues(count)
	to.Add("imported/s", float64(count)/time.Since(began).Seconds())
	client := harness.Connect(s.b, s.URL(0))
	for _, name := range names[max(0, count-100):] { // They are spread by chance, so each shard is made to catch up.
		client.Put(name, "there")
		client.Drain(name, "there")
	}
	to.Add("idle-%cpu", idleCPU(s.b, w))
	recordMemory(to, "queue", count)
	failOver("full-failover")
	to.Add("speed-ratio", load(s.b, w).Rate/speed)
}

func scaleMessages(s *site, w rig.Warren, count int, to rig.Samples) {
	queue, neighbour := s.queue(nil), s.queue(nil)
	before := load(s.b, w).Rate
	recordMemory := watchMemory(s.b, w.Nodes)

	filling, filled := context.WithCancel(s.b.Context())
	defer filled()
	probe, ended := harness.Connect(s.b, s.URL(0)), make(chan error, 1)
	harness.Check(s.b, probe.Confirm(false))
	var longest time.Duration
	go func() {
		var err error
		longest, err = slowestConfirm(filling, probe.Channel, neighbour)
		ended <- err
	}()
	began := time.Now()
	s.fill(queue, count, 16)
	to.Add("fill/s", float64(count)/time.Since(began).Seconds())
	filled()
	harness.Check(s.b, <-ended)
	to.AddTime("longest-confirm", longest)

	recordMemory(to, "message", count)
	to.Add("neighbour-speed-ratio", load(s.b, w).Rate/before)
	harness.Check(s.b, serves(s.URL(1), queue, count))
}

// slowestConfirm publishes one message at a time until ctx ends.
func slowestConfirm(ctx context.Context, ch *amqp.Channel, queue string) (longest time.Duration, err error) {
	for ctx.Err() == nil {
		began := time.Now()
		confirmation, err := ch.PublishWithDeferredConfirm("", queue, false, false, persistent(body))
		if err != nil {
			return 0, err
		}
		if !confirmation.Wait() {
			return 0, errors.New("a publish was not confirmed")
		}
		longest = max(longest, time.Since(began))
	}
	return longest, nil
}

func scaleConnections(s *site, w rig.Warren, count int, to rig.Samples) {
	recordMemory := watchMemory(s.b, w.Nodes[:1])
	var channels []*amqp.Channel
	for range count {
		ch, err := harness.Dial(s.b, s.URL(0)).Channel()
		harness.Check(s.b, err)
		channels = append(channels, ch)
	}
	to.Add("idle-%cpu", idleCPU(s.b, w))
	recordMemory(to, "connection", count)
	for _, ch := range channels {
		harness.Check(s.b, ch.Close()) // It was still open.
	}
}

func scaleBindings(s *site, _ rig.Warren, count int, to rig.Samples) {
	const few, batch = 100, 2000
	queue, exchange, bound := s.queue(nil), s.exchange("topic", nil), 0
	pattern := func(i int) string { return fmt.Sprintf("region%d.device%d.%c", i%few, i, "*#"[i%2]) }
	measure := func(name string, bindings int) {
		var definitions []string
		for ; bound < bindings; bound++ {
			definitions = append(definitions, bindingDefinition(queue, exchange, pattern(bound)))
		}
		s.define("bindings", definitions)
		to.Add(name+"-routes/s", rate(func() int {
			// No two keys are alike, so a cache of routes cannot help.
			s.publish(exchange, batch, func(int, *amqp.Publishing) string {
				i := rand.IntN(bindings)
				return fmt.Sprintf("region%d.device%d.%d", i%few, i, rand.Int())
			})
			return s.purge(queue, batch)
		}))
		to.Add(name+"-binds+unbinds/s", rate(func() int {
			s.publisher.Bind(queue, exchange, pattern(bindings))
			harness.Check(s.b, s.publisher.QueueUnbind(queue, pattern(bindings), exchange, nil))
			return 2
		}))
	}
	measure("few", min(few, count))
	measure("many", count)
}
