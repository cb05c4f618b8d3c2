package queue

import (
	"io"
	"math"
	"math/rand/v2"
	"runtime"
	"testing"
)

const benchBatch = 250

// load drives a machine without keeping its log. It builds entries in one
// buffer, so the allocations that a benchmark reports are the machine's own.
type load struct {
	*node
	b      *testing.B
	entry  []byte
	index  uint64
	buffer []Event
	body   []byte
	queue  [1]uint64
}

func newLoad(b *testing.B, queues int, c *config) *load {
	r := newRig(b)
	r.twin = nil
	for id := range queues {
		c.Id = uint64(id + 1)
		r.configure(c)
	}
	r.log = nil
	return &load{node: r.node("a", 1), b: b, body: make([]byte, 300)}
}

func (l *load) send(queue uint64, size int, p Publish) {
	l.queue[0] = queue
	p.Queues, p.Body, p.BodySize = l.queue[:], l.body[:size], uint64(size)
	l.Publish(&p)
}

// build returns the pending commands as an entry, a millisecond after the last.
func (l *load) build() []byte {
	l.r.now++
	e := encoder{l.entry[:0]}
	e.uint(formatVersion)
	e.int(l.r.now)
	header := encoder{make([]byte, 0, 64)}
	header.string(l.Node)
	header.uints(l.Epoch, l.sent+1, uint64(l.Count()), l.seen, 0)
	e.uints(sectionBatch, uint64(len(header.data)+l.Len()))
	e.raw(header.data)
	e.raw(l.commands.data)
	l.sent += uint64(l.Count())
	l.Reset()
	l.entry = e.data
	return e.data
}

func (l *load) apply(entry []byte) {
	l.index++
	mustApply(l.b, l.r.m, l.index, entry)
}

func (l *load) deliveries() []Event {
	var progress Progress
	progress, l.buffer = l.r.m.Events(l.Node, l.Epoch, l.seen, math.MaxInt, l.buffer[:0])
	l.seen = progress.Through
	return l.buffer
}

func (l *load) fill(n int, send func(i int)) {
	for i := range n {
		if send(i); l.Count() == benchBatch || i == n-1 {
			l.apply(l.build())
		}
	}
}

// BenchmarkPublishDeliverAck is the cost of one message, with an ack of its own.
// ns/op includes encoding and reading events; apply-ns/op is what each replica pays.
func BenchmarkPublishDeliverAck(b *testing.B) {
	for _, c := range []struct {
		name                       string
		queues, consumers, backlog int
		priorities, ttls, unacked  int
		reversed                   bool
	}{
		{name: "plain", queues: 1, consumers: 1},
		{name: "backlog", queues: 1, consumers: 1, backlog: 100_000},
		{name: "acks reversed", queues: 1, consumers: 1, reversed: true},
		{name: "1 old unacked", queues: 1, consumers: 1, unacked: 1},
		{name: "100k old unacked", queues: 1, consumers: 1, unacked: 100_000},
		{name: "100 queues", queues: 100, consumers: 100},
		{name: "10k queues", queues: 10_000, consumers: 10_000},
		{name: "10k consumers", queues: 1, consumers: 10_000},
		{name: "255 priorities", queues: 1, consumers: 1, backlog: 100_000, priorities: 255},
		{name: "random TTLs", queues: 1, consumers: 1, backlog: 100_000, ttls: 1 << 30},
	} {
		b.Run(c.name, func(b *testing.B) {
			l := newLoad(b, c.queues, &config{Quorum: true, MaxPriority: uint32(c.priorities)})
			random := rand.New(rand.NewPCG(1, 1))
			send := func(i int) {
				var p Publish
				if c.priorities > 0 {
					p.Priority = uint8(random.IntN(c.priorities))
				} else if c.ttls > 0 {
					p = ttl(int64(c.ttls + random.IntN(c.ttls)))
				}
				l.send(uint64(i%c.queues+1), 16, p)
			}
			l.fill(c.consumers, func(i int) {
				l.Consume(Consume{Consumer: uint64(i), Queue: uint64(i%c.queues + 1), Prefetch: uint32(benchBatch + c.unacked), CreditBytes: math.MaxInt64})
			})
			l.fill(c.unacked, send)
			l.deliveries()
			l.fill(c.backlog, send)
			var applying stopwatch
			b.ReportAllocs()
			b.ResetTimer()
			for done := 0; done < b.N; done += benchBatch {
				events := l.deliveries()
				for i := range events {
					if c.reversed {
						i = len(events) - 1 - i
					}
					l.Settle(Settle{Consumer: events[i].Consumer, First: events[i].Number, Count: 1})
				}
				for i := range benchBatch {
					send(done + i)
				}
				entry := l.build()
				applying.time(b, func() { l.apply(entry) })
			}
			b.ReportMetric(float64(applying)/float64(b.N), "apply-ns/op")
			if acked := l.r.m.Totals().Acked; int(acked) < b.N-benchBatch {
				b.Fatalf("only %d of %d messages were acknowledged", acked, b.N)
			}
		})
	}
}

// stopwatch adds up nanoseconds.
type stopwatch int64

func (s *stopwatch) time(b *testing.B, fn func()) {
	start := b.Elapsed()
	fn()
	*s += stopwatch(b.Elapsed() - start)
}

func BenchmarkExpireAndTransfer(b *testing.B) {
	l := newLoad(b, 1, &config{DeadLetter: true, MessageTtlMs: new(int64(1))})
	targets := []uint64{2}
	b.ReportAllocs()
	for done := 0; done < b.N; done += benchBatch {
		for _, letter := range l.r.m.Unrouted(0, benchBatch) {
			l.Route(Route{Number: letter.Number, Targets: targets})
		}
		l.Transferred(2, uint64(done))
		for range benchBatch {
			l.send(1, 16, Publish{})
		}
		l.apply(l.build())
	}
}

func heapBytes() float64 {
	// The second collection empties the pools.
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// BenchmarkScale reports the memory of a large state, and the time for which
// capturing it holds up Apply. Run it with -benchtime 1x.
func BenchmarkScale(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, c := range []struct {
		name             string
		queues, messages int
		send             func(l *load, i int)
	}{
		{"50M messages", 1, 50_000_000, func(l *load, _ int) { l.send(1, 16+random.IntN(200), Publish{}) }},
		{"1M messages with random TTLs", 1, 1_000_000, func(l *load, _ int) { l.send(1, 200, ttl(1e6+random.Int64N(1e8))) }},
		{"1M messages in an entry each", 1, 1_000_000, func(l *load, _ int) {
			l.send(1, 16+random.IntN(200), ttl(1e9))
			l.apply(l.build())
		}},
		{"100k idle queues", 100_000, 0, nil},
		{"100k queues of 10 messages", 100_000, 1_000_000, func(l *load, i int) { l.send(uint64(i%100_000+1), 200, Publish{}) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			before := heapBytes()
			l := newLoad(b, c.queues, &config{Quorum: true})
			l.fill(c.messages, func(i int) { c.send(l, i) })
			used := heapBytes() - before
			// Captures are rare, so one does not pay for collecting the last.
			const captures = 5
			var capturing stopwatch
			for range captures {
				runtime.GC()
				capturing.time(b, func() { l.r.m.Snapshot() })
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(capturing)/captures/1e6, "capture-ms")
			if c.queues > 1 {
				b.ReportMetric(used/float64(c.queues), "B/queue")
			} else {
				b.ReportMetric(used/float64(c.messages), "B/message")
			}
		})
	}
}

// BenchmarkSnapshot has a million messages per operation.
func BenchmarkSnapshot(b *testing.B) {
	l := newLoad(b, 1, &config{})
	l.fill(1_000_000, func(int) { l.send(1, 200, Publish{}) })
	snapshot, saved := l.r.m.Snapshot(), save(b, l.r.m)
	for name, step := range map[string]func(*testing.B){
		"write":   func(b *testing.B) { equal(b, "error", snapshot.Write(io.Discard), nil) },
		"restore": func(b *testing.B) { restore(b, saved) },
		"extents": func(*testing.B) {
			for range snapshot.Extents(0) {
			}
		},
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				step(b)
			}
		})
	}
}
