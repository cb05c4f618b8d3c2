package node

import (
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	// minHeadroomBytes is the least that the heap may grow between collections. A node
	// holds little and passes a lot through, so it would otherwise collect all the time.
	minHeadroomBytes = 32 << 20
	// minProcs leaves processors for the rest while some wait in fsync, which the
	// scheduler is slow to notice.
	minProcs = 4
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
	if os.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) < minProcs {
		runtime.GOMAXPROCS(minProcs)
	}
	if os.Getenv("GOGC") == "" {
		keepHeadroom(struct{}{})
	}
}

// keepHeadroom sets the collector's pace, and runs again after the next collection.
func keepHeadroom(struct{}) {
	// The runtime scales its own 4 MiB minimum heap by the same percentage.
	const runtimeMinHeapBytes, defaultPercent = 4 << 20, 100
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(int(max(defaultPercent, defaultPercent*minHeadroomBytes/max(live[0].Value.Uint64(), runtimeMinHeapBytes))))
	runtime.AddCleanup(new(*byte), keepHeadroom, struct{}{})
}
