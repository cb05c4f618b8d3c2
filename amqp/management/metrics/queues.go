package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/warrenmq/warren/amqp/management/stats"
	"github.com/warrenmq/warren/fsm/queue"
)

// countSeries holds the series that a queue and a whole shard both have.
type countSeries struct {
	each    []count
	dropped series
}

type count struct {
	series
	read func(*queue.Counts) float64
}

// newCountSeries names the series of a queue apart from those of a shard, as RabbitMQ does, so that a sum never takes both.
func newCountSeries(perQueue bool) countSeries {
	rabbit, global, warren, labels := "rabbitmq_", "rabbitmq_global_", "warren_", []string{"shard"}
	if perQueue {
		rabbit, global, warren, labels = "rabbitmq_detailed_", "rabbitmq_detailed_queue_", "warren_queue_", []string{"vhost", "queue"}
	}
	level := func(name, help string, read func(*queue.Counts) int64) count {
		return count{gauge(name, help, labels...), func(c *queue.Counts) float64 { return float64(read(c)) }}
	}
	total := func(name, help string, read func(*queue.Counts) uint64) count {
		return count{counter(name, help, labels...), func(c *queue.Counts) float64 { return float64(read(c)) }}
	}
	return countSeries{
		each: []count{
			level(rabbit+"queue_messages", "Messages that are ready, unacknowledged or waiting for a retry.", func(c *queue.Counts) int64 { return c.Ready + c.Unacked + c.Delayed }),
			level(rabbit+"queue_messages_ready", "Messages that can be delivered.", func(c *queue.Counts) int64 { return c.Ready }),
			level(rabbit+"queue_messages_unacked", "Messages that are with consumers.", func(c *queue.Counts) int64 { return c.Unacked }),
			level(rabbit+"queue_messages_bytes", "The size of the messages' bodies.", func(c *queue.Counts) int64 { return c.ReadyBytes + c.UnackedBytes + c.DelayedBytes }),
			level(rabbit+"queue_consumers", "Consumers.", func(c *queue.Counts) int64 { return c.Consumers }),
			total(rabbit+"queue_messages_published_total", "Messages that entered a queue.", func(c *queue.Counts) uint64 { return c.Published }),
			total(global+"messages_delivered_total", "Deliveries and gets, repeated ones included.", func(c *queue.Counts) uint64 { return c.Delivered }),
			total(global+"messages_redelivered_total", "Repeated deliveries.", func(c *queue.Counts) uint64 { return c.Redelivered }),
			total(global+"messages_acknowledged_total", "Deliveries that were acknowledged.", func(c *queue.Counts) uint64 { return c.Acked }),
			total(warren+"messages_dead_lettered_total", "Messages that went to a dead-letter exchange.", func(c *queue.Counts) uint64 { return c.DeadLettered }),
			total(warren+"messages_refused_total", "Publishes that a full queue refused.", func(c *queue.Counts) uint64 { return c.Refused }),
		},
		dropped: counter(warren+"messages_dropped_total", "Messages that were discarded.", append(labels, "reason")...),
	}
}

func (s countSeries) report(out chan<- prometheus.Metric, counts *queue.Counts, labels ...string) {
	for _, c := range s.each {
		c.report(out, c.read(counts), labels...)
	}
}

var queueCounts = newCountSeries(true)

// queueCollector reports each queue that this node leads.
type queueCollector struct{ *stats.Collector }

// Describe announces nothing, as there may be no queue.
func (queueCollector) Describe(chan<- *prometheus.Desc) {}

func (c queueCollector) Collect(out chan<- prometheus.Metric) {
	// A queue that is deleted and declared again during the scrape may be met twice.
	seen := map[[2]string]bool{}
	for _, shard := range c.Cluster.Links().Led() {
		shard.Machine.EachStats(func(s queue.Stats) {
			q := c.Cluster.Meta().QueueByID(s.Queue)
			if q == nil || q.Holding || seen[[2]string{q.Vhost, q.Name}] {
				return
			}
			seen[[2]string{q.Vhost, q.Name}] = true
			queueCounts.report(out, &s.Counts, q.Vhost, q.Name)
			for reason, n := range s.Dropped {
				if n > 0 {
					queueCounts.dropped.report(out, float64(n), q.Vhost, q.Name, queue.DropReason(reason).String())
				}
			}
		})
	}
}
