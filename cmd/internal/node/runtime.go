package node

import (
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// A node holds little and passes a lot through, so at the default pace it would collect
// all the time. Its heap may instead grow by what it allocates in collectionInterval.
const (
	collectionInterval = 80 * time.Millisecond
	minHeadroomBytes   = 32 << 20
	maxHeadroomBytes   = 128 << 20
	// minHeadroomShare of what is live bounds the collector's work in a large heap.
	minHeadroomShare = 0.5
	// A collection costs by the memory that has pointers. Beyond cheapScanBytes of it the
	// interval grows in proportion, and the headroom may reach maxHeadroomPerScanByte.
	cheapScanBytes         = 4 << 20
	maxHeadroomPerScanByte = 8
)

// tuneRuntime fits the Go runtime to a broker, where its own variables do not say otherwise.
func tuneRuntime(config Config, logger *slog.Logger) {
	provider := memlimit.ApplyFallback(memlimit.FromCgroup, memlimit.FromSystem)
	if config.MemoryLimit > 0 {
		provider = memlimit.Limit(uint64(config.MemoryLimit))
	}
	if _, err := memlimit.Set(memlimit.WithProvider(provider), memlimit.WithRatio(runtimeMemoryShare)); err != nil {
		logger.Warn("running without a memory limit", "cause", err)
	}
	if os.Getenv("GOGC") == "" {
		keepHeadroom(cycle{})
	}
}

// cycle is the time from one collection to the next.
type cycle struct {
	began         time.Time
	headroomBytes float64
}

// keepHeadroom sets the collector's pace, and runs again after the next collection.
func keepHeadroom(last cycle) {
	// The runtime scales its own 4 MiB minimum heap by the same percentage.
	const runtimeMinHeapBytes, percent = 4 << 20, 100
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(heap)
	live, scanned := float64(max(heap[0].Value.Uint64(), runtimeMinHeapBytes)), float64(heap[1].Value.Uint64())
	wanted := last.headroomBytes * max(1, scanned/cheapScanBytes) * collectionInterval.Seconds() / time.Since(last.began).Seconds()
	least, most := max(minHeadroomBytes, minHeadroomShare*live), max(maxHeadroomBytes, maxHeadroomPerScanByte*scanned)
	next := cycle{time.Now(), max(least, min(wanted, most))}
	debug.SetGCPercent(int(percent * next.headroomBytes / live))
	runtime.AddCleanup(new(*byte), keepHeadroom, next)
}
