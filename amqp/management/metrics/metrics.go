// Package metrics describes one node to Prometheus. Apart from two histograms,
// each fed once for a batch of messages, nothing is measured until a scrape.
package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/warrenmq/warren/amqp/management/stats"
)

// maxScrapesInFlight bounds each path; a scrape beyond it gets 503.
const maxScrapesInFlight = 4

// Latencies holds the histograms. It exists before the node's other parts, which feed it.
type Latencies struct{ confirm, fsync prometheus.Histogram }

// NewLatencies returns empty histograms.
func NewLatencies() *Latencies {
	const fastest, factor, count = 100 * time.Microsecond, 2, 18 // up to 13 s
	buckets := prometheus.ExponentialBuckets(fastest.Seconds(), factor, count)
	return &Latencies{
		confirm: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "warren_confirm_latency_seconds", Buckets: buckets,
			Help: "Time from when this node sent a batch of its clients' publishes and acks until a majority had stored it.",
		}),
		fsync: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "warren_fsync_latency_seconds", Buckets: buckets, Help: "Time that this node's disk took to sync a file.",
		}),
	}
}

// ObserveConfirm notes how long a batch took to commit.
func (l *Latencies) ObserveConfirm(took time.Duration) { l.confirm.Observe(took.Seconds()) }

// Handlers serves the two sets of series.
type Handlers struct{ Node, Queues http.Handler }

// NewHandlers returns the handlers for a node.
func NewHandlers(source *stats.Collector, latencies *Latencies) Handlers {
	return Handlers{
		Node: serve(
			nodeCollector{source}, latencies.confirm, latencies.fsync,
			collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		),
		Queues: serve(queueCollector{source}),
	}
}

func serve(all ...prometheus.Collector) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(all...)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapesInFlight})
}

// series is one metric's name, kind and labels.
type series struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func gauge(name, help string, labels ...string) series {
	return series{prometheus.NewDesc(name, help, labels, nil), prometheus.GaugeValue}
}

func counter(name, help string, labels ...string) series {
	return series{prometheus.NewDesc(name, help, labels, nil), prometheus.CounterValue}
}

func (s series) report(out chan<- prometheus.Metric, value float64, labels ...string) {
	out <- prometheus.MustNewConstMetric(s.desc, s.kind, value, labels...)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
