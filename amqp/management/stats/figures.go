package stats

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/fsm/queue"
)

const (
	// sampleInterval makes a rate the average of the last 5 to 10 seconds.
	sampleInterval = 5 * time.Second
	// wakeInterval spaces the looks at shards whose entries change no figure.
	wakeInterval = 100 * time.Millisecond
	// minRateWindow keeps the first message after a pause from looking like a flood.
	minRateWindow = time.Second
)

// Figure is one of the things that are counted of a queue.
type Figure int

// The figures from Published on only grow.
const (
	Messages Figure = iota
	Ready
	Unacked
	Delayed
	Bytes
	ReadyBytes
	UnackedBytes
	Consumers
	Published
	Delivered
	Redelivered
	Acked
	DeadLettered
	Dropped
	figureCount
)

type values [figureCount]int64

func valuesOf(c *queue.Counts) values {
	v := values{
		Messages: c.Ready + c.Delayed + c.Unacked, Ready: c.Ready, Unacked: c.Unacked, Delayed: c.Delayed,
		Bytes: c.ReadyBytes + c.DelayedBytes + c.UnackedBytes, ReadyBytes: c.ReadyBytes, UnackedBytes: c.UnackedBytes,
		Consumers: c.Consumers, Published: int64(c.Published), Delivered: int64(c.Delivered),
		Redelivered: int64(c.Redelivered), Acked: int64(c.Acked), DeadLettered: int64(c.DeadLettered),
	}
	for _, n := range c.Dropped {
		v[Dropped] += int64(n)
	}
	return v
}

// Figures describes a queue or a set of queues. A rate is the change in a second.
type Figures struct {
	Value [figureCount]int64
	Rate  [figureCount]float64
}

// Add makes f describe other's queues too.
func (f *Figures) Add(other Figures) {
	for i := range figureCount {
		f.Value[i] += other.Value[i]
		f.Rate[i] += other.Rate[i]
	}
}

func rate(change int64, window time.Duration) float64 {
	return float64(change) / max(window, minRateWindow).Seconds()
}

// sample is a shard at one moment. It never changes.
type sample struct {
	total values
	// queues is ordered by id, and lacks those of which nothing was ever counted.
	queues []queueSample
}

type queueSample struct {
	id uint64
	values
}

// samples holds the shards that this node led at one moment.
type samples struct {
	taken  time.Time
	shards map[uint64]*sample
}

// shardHistory holds the samples with which the present is compared.
type shardHistory struct{ baseline atomic.Pointer[samples] }

// meter compares a shard with its past.
type meter struct {
	// past is nil in the first seconds of a leadership.
	past   *sample
	window time.Duration
}

func (h *shardHistory) meter(shard uint64) meter {
	baseline := h.baseline.Load()
	if baseline == nil {
		return meter{}
	}
	return meter{baseline.shards[shard], time.Since(baseline.taken)}
}

func (m meter) total(counts *queue.Counts) Figures {
	f := Figures{Value: valuesOf(counts)}
	if m.past != nil {
		m.compare(&f, &m.past.total)
	}
	return f
}

func (m meter) queue(stats *queue.Stats) Figures {
	f := Figures{Value: valuesOf(&stats.Counts)}
	if m.past != nil {
		then := &values{}
		if at, found := slices.BinarySearchFunc(m.past.queues, stats.Queue, func(q queueSample, id uint64) int { return cmp.Compare(q.id, id) }); found {
			then = &m.past.queues[at].values
		}
		m.compare(&f, then)
	}
	return f
}

func (m meter) compare(f *Figures, then *values) {
	for i := range figureCount {
		f.Rate[i] = rate(f.Value[i]-then[i], m.window)
	}
}

// Run takes the samples for the rates until ctx ends. It sleeps while the shards are idle.
func (c *Collector) Run(ctx context.Context) {
	last, idle := &samples{taken: time.Now()}, false
	for ctx.Err() == nil {
		if idle {
			c.Cluster.AwaitWork(ctx)
			// Nothing moved until now, so the old sample is also one of this moment.
			last = &samples{time.Now(), last.shards}
		}
		next, changed := c.sample(last.shards)
		// A shard that this node has just begun to lead starts from the present.
		baseline := &samples{last.taken, map[uint64]*sample{}}
		for id, shard := range next.shards {
			baseline.shards[id] = cmp.Or(last.shards[id], shard)
		}
		c.shards.baseline.Store(baseline)
		if changed {
			pause(ctx, sampleInterval)
		} else if idle {
			// Work that came during this pause is found by the next sample, before any sleep.
			pause(ctx, wakeInterval)
		}
		last, idle = &next, !changed && !idle
	}
}

// sample walks only the shards whose totals have changed.
func (c *Collector) sample(last map[uint64]*sample) (next samples, changed bool) {
	next = samples{taken: time.Now(), shards: map[uint64]*sample{}}
	for _, shard := range c.Cluster.Links().Led() {
		totals := shard.Machine.Totals()
		s := last[shard.ID]
		if total := valuesOf(&totals.Counts); s == nil || s.total != total {
			s, changed = &sample{total: total}, true
			shard.Machine.EachStats(func(stats queue.Stats) {
				if v := valuesOf(&stats.Counts); v != (values{}) {
					s.queues = append(s.queues, queueSample{stats.Queue, v})
				}
			})
		}
		next.shards[shard.ID] = s
	}
	return next, changed
}
