// Package bench measures any AMQP 0-9-1 broker, and checks as it does so that
// every message arrives once and in order.
package bench

import (
	"errors"
	"fmt"
	"time"
)

const (
	maxBodyBytes = 512 << 20
	maxWindow    = 1 << 16
	maxPrefetch  = 1<<16 - 1
	// maxClients bounds the connections of a run, and keeps a producer's number within its stamp.
	maxClients = 1 << 16
)

// Workload describes one run. Messages are persistent and confirmed. Queue i
// is declared and published to on node i and consumed on the next, and each
// producer and consumer has a connection of its own.
type Workload struct {
	Queues    int    `json:"queues" default:"1" help:"Number of queues."`
	QueueType string `json:"queue_type" default:"quorum" enum:"quorum,classic" help:"Queue type: ${enum}."`
	Producers int    `json:"producers" default:"1" help:"Producers for each queue, or in all with --fanout."`
	Consumers int    `json:"consumers" default:"1" help:"Consumers for each queue."`
	Fanout    bool   `json:"fanout" help:"Publish every message to all the queues, through the first node."`
	Size      int    `json:"size" default:"1000" help:"Body size in bytes, at least 16."`
	Window    int    `json:"window" default:"1000" help:"Unconfirmed messages a producer may have."`
	Prefetch  int    `json:"prefetch" default:"1000" help:"Unacknowledged messages a consumer may have; 0 is no limit."`
	AckEvery  int    `json:"ack_every" default:"1" help:"Acknowledge this many messages at once."`
	Rate      int    `json:"rate" help:"Messages a second from all producers together; 0 is as fast as possible."`
	Backlog   int    `json:"backlog" help:"Publish this many messages, then consume them, instead of doing both for a time."`
}

// Options are what stays the same from one workload to the next.
type Options struct {
	Client   string        `json:"client" default:"lean" enum:"lean,amqp091" help:"Client to load with: lean leaves the CPU to the broker, amqp091 is the usual Go library."`
	Duration time.Duration `json:"duration_ns" default:"10s" help:"How long to measure."`
	Warmup   time.Duration `json:"warmup_ns" default:"1s" help:"How long to run before measuring."`
	Timeout  time.Duration `json:"-" default:"30s" help:"Give up when the broker has done nothing for this long."`
}

func (w Workload) producerCount() int {
	if w.Fanout {
		return w.Producers
	}
	return w.Producers * w.Queues
}

// copies is how many deliveries one publish makes.
func (w Workload) copies() int64 {
	if w.Fanout {
		return int64(w.Queues)
	}
	return 1
}

func (w Workload) check() error {
	const unlimited = 1<<31 - 1
	for _, flag := range []struct {
		name               string
		value, least, most int
	}{
		{"queues", w.Queues, 1, maxClients},
		{"producers", w.Producers, 1, maxClients},
		{"consumers", w.Consumers, 1, maxClients},
		{"size", w.Size, stampBytes, maxBodyBytes},
		{"window", w.Window, 1, maxWindow},
		{"prefetch", w.Prefetch, 0, maxPrefetch},
		{"ack-every", w.AckEvery, 1, maxPrefetch},
		{"rate", w.Rate, 0, unlimited},
		{"backlog", w.Backlog, 0, unlimited},
	} {
		if flag.value < flag.least || flag.value > flag.most {
			return fmt.Errorf("--%s must be from %d to %d, not %d", flag.name, flag.least, flag.most, flag.value)
		}
	}
	if clients := w.producerCount() + w.Consumers*w.Queues; clients > maxClients {
		return fmt.Errorf("the workload needs %d connections; the limit is %d", clients, maxClients)
	}
	if w.Prefetch > 0 && w.AckEvery > w.Prefetch {
		return errors.New("--ack-every must not be more than --prefetch, or deliveries would stop")
	}
	return nil
}

func (o Options) check() error {
	if o.Duration <= 0 || o.Timeout <= 0 || o.Warmup < 0 {
		return errors.New("--duration and --timeout must be positive, and --warmup must not be negative")
	}
	return nil
}
