package bench

import (
	"flag"
	"regexp"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
	"github.com/warrenmq/warren/e2e/rig"
)

var (
	saturationTime = flag.Duration("saturation", 5*time.Minute, "how long the cluster is saturated")
	passingBytes   = flag.Int("passing", 10e9, "bytes that pass by the messages left unacked")
)

// BenchmarkEndurance shows what a long run leaves behind.
func BenchmarkEndurance(b *testing.B) {
	b.Run("saturation", func(b *testing.B) {
		repeat(b, func(to rig.Samples) { saturate(b, startWarren(b), to) })
	})
	b.Run("stragglers", func(b *testing.B) {
		repeat(b, func(to rig.Samples) { leaveStragglers(b, startWarren(b), to) })
	})
}

var termLines = regexp.MustCompile(`(?m)^warren_shard_elections_total.*$`)

func terms(b *testing.B, w rig.Warren) []string {
	page, err := w.Nodes[0].Get("/metrics")
	harness.Check(b, err)
	lines := termLines.FindAllString(string(page), -1)
	harness.Equal(b, "groups", len(lines), rig.Size+1)
	return lines
}

// saturate loads every shard, and requires that no group holds an election.
func saturate(b *testing.B, w rig.Warren, to rig.Samples) {
	load(b, w) // By its end, the leaders of a new cluster have gone home.
	before := terms(b, w)
	rate := load(b, w, "--queues=3", "--duration", saturationTime.String()).Rate
	harness.Equal(b, "the terms", terms(b, w), before)
	to.Add("GB", rate*saturationTime.Seconds()/1e6)
	recordRemains(b, w, 300e6, to)
}

// leaveStragglers acks all but one message in 10,000.
func leaveStragglers(b *testing.B, w rig.Warren, to rig.Samples) {
	const round, window, size = 10_000, 1000, 4000
	s := newSite(b, w)
	queue, message := s.queue(nil), persistent(make([]byte, size))
	harness.Check(b, s.consumer.Qos(0, 0, false))
	deliveries := s.consumer.Subscribe(queue, nil)
	rounds := *passingBytes / (round * size)
	for sent := 0; sent < rounds*round; sent += window {
		s.publish("", window, func(_ int, m *amqp.Publishing) string {
			*m = message
			return queue
		})
		for range window {
			if delivery := <-deliveries; delivery.DeliveryTag%round != 1 {
				harness.Check(b, ack(delivery))
			}
		}
	}
	recordRemains(b, w, 500e6, to)
	harness.Check(b, s.consumer.Close())
	s.publisher.WaitMessages(queue, rounds)
	harness.Equal(b, "bytes in the oldest straggler", len(s.publisher.Take(queue).Body), size)
}

// recordRemains waits for every node's disk use to fall below a bound.
func recordRemains(b *testing.B, w rig.Warren, maxDiskBytes int64, to rig.Samples) {
	var disk int64
	var peak uint64
	for _, node := range w.Nodes {
		harness.WaitFor(b, "disk space to be freed", func() bool { return node.DiskBytes() < maxDiskBytes })
		process, err := procfs.NewProc(node.Pid())
		harness.Check(b, err)
		status, err := process.NewStatus()
		harness.Check(b, err)
		disk, peak = max(disk, node.DiskBytes()), max(peak, status.VmHWM)
	}
	to.Add("disk-MB/node", float64(disk)/1e6)
	to.Add("peak-resident-MB/node", float64(peak)/1e6)
}
