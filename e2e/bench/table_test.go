package bench

import (
	"flag"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
	"github.com/warrenmq/warren/e2e/rig"
)

var (
	runs       = flag.Int("runs", 3, "runs of each workload of the suite")
	backlog    = flag.Int("backlog", 1_000_000, "messages of 200 B in the table's backlog")
	idleQueues = flag.Int("idle-queues", 1000, "queues in the table's idle cluster")
)

// BenchmarkTable gives the standard figures. Each row that needs control of the nodes
// has a result for Warren, and one for the other broker if its commands are given.
func BenchmarkTable(b *testing.B) {
	for _, client := range []string{"lean", "amqp091"} {
		b.Run(client, func(b *testing.B) { suite(b, client) })
	}
	b.Run("slow-disk", func(b *testing.B) {
		const delay = 2 * time.Millisecond
		warren := startWarren(b, harness.Flags("--sync-delay", delay.String()))
		repeat(b, func(to rig.Samples) {
			p50 := load(b, warren, "--window=1").Confirm.P50
			if p50 < delay.Seconds()*1000 {
				b.Fatalf("a confirm took %.2f ms, so it did not wait for a sync", p50)
			}
			to.Add("confirm-p50-ms", p50)
		})
	})
	onEach(b, "idle", func(s *site, to rig.Samples) {
		s.manyQueues(*idleQueues)
		to.Add("%cpu", idleCPU(s.b, s))
	})
	onEach(b, "backlog", backlogAndRestart)
}

// suite prints the table of `warren bench suite`, which repeats its workloads itself.
func suite(b *testing.B, client string) {
	cmd := harness.Command(b, "bench", "suite", "--client", client, "--urls", urls(startWarren(b)),
		"--runs", strconv.Itoa(*runs), "--backlog", strconv.Itoa(*backlog), "--duration", duration.String())
	if other := rig.Other(b); other != nil {
		cmd.Args = append(cmd.Args, "--baseline", urls(other))
	}
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	fmt.Printf("\nWith the %s client:\n", client)
	harness.Check(b, cmd.Run())
	repeat(b, func(rig.Samples) {}) // Without a b.Loop, all of this would be run again.
}

func onEach(b *testing.B, row string, measure func(*site, rig.Samples)) {
	run := func(b *testing.B, broker rig.Broker) {
		repeat(b, func(to rig.Samples) {
			s := newSite(b, broker)
			defer s.remove()
			measure(s, to)
		})
	}
	b.Run(row+"/warren", func(b *testing.B) { run(b, startWarren(b)) })
	if rig.Other(b) != nil && os.Getenv(rig.PidVariable) != "" {
		b.Run(row+"/other", func(b *testing.B) { run(b, rig.Other(b)) })
	}
}

func backlogAndRestart(s *site, to rig.Samples) {
	queue := s.queue(nil)
	s.fill(queue, *backlog, len(body))
	pids, largest := [rig.Size]int{s.Pid(0), s.Pid(1), s.Pid(2)}, 0.0
	for _, pid := range pids {
		largest = max(largest, residentBytes(s.b, pid))
	}
	to.Add("resident-MB/node", largest/1e6)

	for _, pid := range pids {
		harness.Check(s.b, syscall.Kill(pid, syscall.SIGKILL))
	}
	for node := range rig.Size {
		s.AwaitExit(node)
	}
	began := time.Now()
	for node := range rig.Size {
		s.Start(node)
	}
	harness.Eventually(s.b, func() error { return serves(s.URL(0), queue, *backlog) })
	to.AddTime("restart", time.Since(began))
	for node := range rig.Size {
		s.AwaitReady(node)
	}
}

// serves succeeds if the queue gives a message, and still has all the others.
func serves(url, queue string, messages int) error {
	conn, err := amqp.Dial(url)
	if err != nil {
		return err
	}
	defer conn.Close()
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	delivery, found, err := ch.Get(queue, false)
	if err == nil && (!found || int(delivery.MessageCount) != messages-1) {
		err = fmt.Errorf("got a message: %t, with %d of %d behind it", found, delivery.MessageCount, messages-1)
	}
	return err
}
