package meta

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/warrenmq/warren/proto/metapb"
)

// atSizes runs a benchmark among few and among many queues, each with one topic binding.
func atSizes(b *testing.B, run func(b *testing.B, m tester, size int)) {
	for _, size := range []int{100, 100_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			m := filled(b, size)
			b.ReportAllocs()
			run(b, m, size)
		})
	}
}

func filled(b *testing.B, size int) tester {
	m := newTester(b)
	for i := range size {
		name := fmt.Sprint("tenant-queue-", i)
		m.must(queueCommand(&metapb.Queue{Name: name, Arguments: fields{"x-queue-type": "quorum"}.table()}),
			toQueue("amq.topic", fmt.Sprintf("orders.%d.*", i), name))
	}
	return m
}

func BenchmarkRoute(b *testing.B) {
	atSizes(b, func(b *testing.B, m tester, size int) {
		const distinctKeys = 100
		var keys [distinctKeys][][]byte
		for i := range keys {
			keys[i] = keysOf(fmt.Sprintf("orders.%d.paid", i*size/distinctKeys))
		}
		var targets Targets
		content := &testContent{}
		for i := 0; b.Loop(); i++ {
			if m.Route(testVhost, "amq.topic", keys[i%distinctKeys], content, &targets); targets.Empty() {
				b.Fatal("unroutable")
			}
		}
	})
}

func BenchmarkBindAndUnbind(b *testing.B) {
	atSizes(b, func(b *testing.B, m tester, _ int) {
		command := toQueue("amq.topic", "orders.new.#", "tenant-queue-1")
		bind, unbind := entryOf(b, command), entryOf(b, unbound(command))
		for b.Loop() {
			if m.feed(bind).Existed || !m.feed(unbind).Existed {
				b.Fatal("the binding did not come and go")
			}
		}
	})
}

func BenchmarkDeclareSyncAndDelete(b *testing.B) {
	atSizes(b, func(b *testing.B, m tester, _ int) {
		declare := entryOf(b, durableQueue("brief"))
		for b.Loop() {
			id := m.feed(declare).Queue.Id
			m.SyncSince(1, m.Index()-1)
			m.feed(entryOf(b, dropQueues(id)))
		}
	})
}

func BenchmarkLastPageOfQueues(b *testing.B) {
	atSizes(b, func(b *testing.B, m tester, size int) {
		for b.Loop() {
			m.Queues("", size-100, 100)
		}
	})
}

func BenchmarkSnapshot(b *testing.B) {
	atSizes(b, func(b *testing.B, m tester, _ int) {
		for b.Loop() {
			m.Snapshot()
		}
	})
}

func BenchmarkMemory(b *testing.B) {
	const size = 100_000
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for b.Loop() {
		before := heap()
		m := filled(b, size)
		b.ReportMetric((heap()-before)/size, "B/bound-queue")
		for _, binding := range m.Bindings("") {
			m.must(&metapb.Command{Change: &metapb.Command_Unbind{Unbind: binding}})
		}
		b.ReportMetric((heap()-before)/size, "B/queue")
		runtime.KeepAlive(m)
	}
}
