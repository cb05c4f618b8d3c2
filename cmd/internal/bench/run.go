package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// pollInterval is how often a run looks at its counters while it waits for them.
	pollInterval     = 2 * time.Millisecond
	progressInterval = time.Second
)

var errStalled = errors.New("the broker stopped making progress")

// run is one workload in progress.
type run struct {
	Workload
	opts     Options
	topology *topology
	clock    clock
	fail     context.CancelCauseFunc

	producers []*producer
	consumers []*consumer
	ledgers   [][]*ledger // for each queue, one for each producer that feeds it
	clients   []client
	workers   sync.WaitGroup
	producing atomic.Int64
}

// Run loads the cluster, writes a line to progress each second, and removes
// its queues at the end. Messages that went astray are not an error here: the
// result counts them, and its Verdict judges them.
func Run(ctx context.Context, cluster Cluster, w Workload, opts Options, progress io.Writer) (result *Result, err error) {
	if err := cmp.Or(cluster.check(), w.check(), opts.check()); err != nil {
		return nil, err
	}
	r := &run{Workload: w, opts: opts, topology: newTopology(cluster, opts.Timeout)}
	defer func() { err = errors.Join(err, r.topology.remove()) }()
	if err := r.topology.declare(ctx, w); err != nil {
		return nil, err
	}
	r.plan()

	ctx, r.fail = context.WithCancelCause(ctx)
	result = &Result{Workload: w, Options: opts}
	r.workers.Go(func() { r.report(ctx, progress) })
	if w.Backlog > 0 {
		err = r.fillAndDrain(ctx, result)
	} else {
		err = r.flow(ctx, result)
	}
	r.stop()
	if err != nil {
		return nil, err
	}
	r.sum(result)
	return result, nil
}

func (r *run) plan() {
	for id := range r.producerCount() {
		r.producers = append(r.producers, newProducer(id, r.Workload, &r.clock))
	}
	for queue := range r.Queues {
		feeders := r.producers
		if !r.Fanout {
			feeders = feeders[queue*r.Producers:][:r.Producers]
		}
		var ledgers []*ledger
		for _, p := range feeders {
			ledgers = append(ledgers, &ledger{from: p})
		}
		r.ledgers = append(r.ledgers, ledgers)
		for range r.Consumers {
			r.consumers = append(r.consumers, newConsumer(r.Workload, &r.clock, ledgers))
		}
	}
}

// flow measures publishing and consuming together.
func (r *run) flow(ctx context.Context, result *Result) error {
	if err := r.connectConsumers(ctx); err != nil {
		return err
	}
	if err := r.connectProducers(ctx); err != nil {
		return err
	}
	r.clock = clock{start: time.Now(), from: r.opts.Warmup, until: r.opts.Warmup + r.opts.Duration}
	r.startConsumers()
	r.startProducers()

	// sample waits until the given time, and counts what is confirmed and delivered.
	sample := func(at time.Duration) (seconds, messages float64) {
		select {
		case <-ctx.Done():
		case <-time.After(at - r.clock.now()):
		}
		c := r.counts()
		return r.clock.now().Seconds(), float64(min(c.Confirmed*r.copies(), c.Delivered))
	}
	began, before := sample(r.clock.from)
	ended, after := sample(r.clock.until)
	result.Rate = (after - before) / max(ended-began, r.opts.Duration.Seconds())
	if err := r.awaitProducers(ctx); err != nil {
		return err
	}
	return r.awaitDeliveries(ctx)
}

// fillAndDrain measures publishing with no consumer, then consuming with no producer.
func (r *run) fillAndDrain(ctx context.Context, result *Result) error {
	if err := r.connectProducers(ctx); err != nil {
		return err
	}
	r.clock = clock{start: time.Now(), until: math.MaxInt64}
	r.startProducers()
	if err := r.awaitProducers(ctx); err != nil {
		return err
	}
	filled := r.clock.now()
	result.FillRate = float64(r.counts().Confirmed) / filled.Seconds()

	// Deliveries start while later consumers connect, so connecting is timed too.
	if err := r.connectConsumers(ctx); err != nil {
		return err
	}
	r.startConsumers()
	err := r.awaitDeliveries(ctx)
	result.Rate = float64(r.counts().Delivered) / (r.clock.now() - filled).Seconds()
	return err
}

func (r *run) connect(ctx context.Context, node int, start func(client) error) (client, error) {
	uri := r.topology.cluster.node(node)
	c, err := connect(ctx, uri, r.opts.Timeout, func(conn net.Conn) (client, error) {
		c, err := clients[r.opts.Client](conn, uri)
		if err != nil {
			return nil, err
		}
		return c, start(c)
	})
	if err == nil {
		r.clients = append(r.clients, c)
	}
	return c, err
}

func (r *run) connectProducers(ctx context.Context) (err error) {
	for i, p := range r.producers {
		node, exchange, key := 0, r.topology.name, ""
		if !r.Fanout {
			node, exchange, key = i/r.Producers, "", r.topology.queue(i/r.Producers)
		}
		if p.client, err = r.connect(ctx, node, func(c client) error { return c.startPublishing(exchange, key, r.Window) }); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) connectConsumers(ctx context.Context) (err error) {
	for i, consumer := range r.consumers {
		queue := i / r.Consumers
		start := func(c client) error { return c.startConsuming(r.topology.queue(queue), r.Prefetch) }
		if consumer.client, err = r.connect(ctx, queue+1, start); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) startProducers() {
	r.producing.Store(int64(len(r.producers)))
	for _, p := range r.producers {
		r.workers.Go(func() {
			if err := p.run(); err != nil {
				r.fail(fmt.Errorf("producer %d: %w", p.id+1, err))
				return
			}
			r.producing.Add(-1)
		})
	}
}

func (r *run) startConsumers() {
	for i, c := range r.consumers {
		r.workers.Go(func() { r.fail(fmt.Errorf("consumer %d: %w", i+1, c.run())) })
	}
}

// stop closes every client, which ends the workers that still wait on them.
func (r *run) stop() {
	r.fail(nil)
	for _, c := range r.clients {
		r.workers.Go(c.close)
	}
	r.workers.Wait()
}

func (r *run) counts() (c Counts) {
	for _, p := range r.producers {
		c.Confirmed += p.confirmed.Load()
		c.Nacked += p.nacked.Load()
		c.Published += p.published.Load()
	}
	for _, consumer := range r.consumers {
		c.Delivered += consumer.delivered.Load()
	}
	return c
}

// await polls until done, and gives up when no counter has moved for the timeout.
func (r *run) await(ctx context.Context, done func(Counts) bool) error {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	last, moved := r.counts(), time.Now()
	for !done(last) {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-ticker.C:
		}
		if now := r.counts(); now != last {
			last, moved = now, time.Now()
		} else if time.Since(moved) > r.opts.Timeout {
			return fmt.Errorf("%w: of %d messages, %d were confirmed", errStalled, last.Published, last.Confirmed)
		}
	}
	return context.Cause(ctx)
}

func (r *run) awaitProducers(ctx context.Context) error {
	return r.await(ctx, func(Counts) bool { return r.producing.Load() == 0 })
}

// awaitDeliveries ends quietly when deliveries stop: what is missing then is lost.
func (r *run) awaitDeliveries(ctx context.Context) error {
	err := r.await(ctx, func(c Counts) bool { return c.Delivered >= c.Confirmed*r.copies() && r.missing() == 0 })
	if errors.Is(err, errStalled) {
		return nil
	}
	return err
}

func (r *run) missing() (n int64) {
	for _, ledgers := range r.ledgers {
		for _, l := range ledgers {
			n += l.missing()
		}
	}
	return n
}

func (r *run) report(ctx context.Context, progress io.Writer) {
	ticker := time.NewTicker(progressInterval)
	defer ticker.Stop()
	start := time.Now()
	for last, then := (Counts{}), start; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		c, now := r.counts(), time.Now()
		seconds := now.Sub(then).Seconds()
		fmt.Fprintf(progress, "%4.0fs  confirmed %8.0f/s  delivered %8.0f/s  waiting %d\n", now.Sub(start).Seconds(),
			float64(c.Confirmed-last.Confirmed)/seconds, float64(c.Delivered-last.Delivered)/seconds, max(0, c.Confirmed*r.copies()-c.Delivered))
		last, then = c, now
	}
}

// sum gathers what the workers counted. They must have ended.
func (r *run) sum(result *Result) {
	result.Counts, result.Lost = r.counts(), r.missing()
	confirms, deliveries := newHistogram(), newHistogram()
	for _, p := range r.producers {
		confirms.Merge(p.latency)
	}
	for _, c := range r.consumers {
		deliveries.Merge(c.latency)
		result.Duplicated += c.duplicated
		result.Reordered += c.reordered
		result.Damaged += c.damaged
	}
	result.Confirm, result.Delivery = latencyOf(confirms), latencyOf(deliveries)
}
