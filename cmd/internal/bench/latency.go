package bench

import (
	"fmt"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

const (
	maxLatency    = time.Hour
	latencyDigits = 2
)

// clock tells the time since a run began.
type clock struct {
	start time.Time
	// Messages are sent up to until, and those sent before from are not measured.
	from, until time.Duration
}

func (c *clock) now() time.Duration { return time.Since(c.start) }

func (c *clock) record(h *hdrhistogram.Histogram, sent, now time.Duration) {
	if sent >= c.from {
		_ = h.RecordValue(min(max(now-sent, 0), maxLatency).Microseconds()) // fails only out of range
	}
}

func newHistogram() *hdrhistogram.Histogram {
	return hdrhistogram.New(1, maxLatency.Microseconds(), latencyDigits)
}

// Latency holds percentiles in milliseconds, exact to one part in a hundred.
type Latency struct {
	P50  float64 `json:"p50"`
	P95  float64 `json:"p95"`
	P99  float64 `json:"p99"`
	P999 float64 `json:"p99_9"`
	Max  float64 `json:"max"`
}

func latencyOf(h *hdrhistogram.Histogram) Latency {
	at := func(percentile float64) float64 { return float64(h.ValueAtPercentile(percentile)) / 1000 }
	return Latency{at(50), at(95), at(99), at(99.9), at(100)}
}

func (l Latency) String() string {
	return fmt.Sprintf("p50 %.2f  p95 %.2f  p99 %.2f  p99.9 %.2f  max %.2f ms", l.P50, l.P95, l.P99, l.P999, l.Max)
}
