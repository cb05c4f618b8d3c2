package api

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
)

// scrape returns what all nodes report at a path.
func (s *site) scrape(path string) (text string) {
	for _, node := range s.nodes {
		text += node.expect(200, "GET "+path, "").body
	}
	return text
}

// sum adds up the series of a metric that have all the labels.
func sum(t testing.TB, text, metric string, labels ...string) (total float64) {
	for _, series := range regexp.MustCompile(`(?m)^`+metric+`({.*})? (\S+)$`).FindAllStringSubmatch(text, -1) {
		value, err := strconv.ParseFloat(series[2], 64)
		harness.Check(t, err)
		for _, label := range labels {
			if !strings.Contains(series[1], label) {
				value = 0
			}
		}
		total += value
	}
	return total
}

func TestMetricsCountWhatHappened(t *testing.T) {
	s := warrenSite(t)
	before, client := s.scrape("/metrics"), s.connect(1)
	client.DeclareQueue("q", amqp.Table{"x-max-length": 2})
	client.Put("q", "1", "2", "3")
	s.expect(200, s.in("POST /api/exchanges/@/amq.direct/publish"), textMessage("none", "x"))

	// Other tests move the node's counters too, but not the queue's.
	after := s.scrape("/metrics")
	for metric, least := range map[string]float64{
		"rabbitmq_global_messages_received_total": 4, "rabbitmq_queue_messages_published_total": 3, "warren_messages_dropped_total": 1,
		"warren_messages_unroutable_total": 1, "warren_confirm_latency_seconds_count": 3, "warren_fsync_latency_seconds_count": 6,
	} {
		if grown := sum(t, after, metric) - sum(t, before, metric); grown < least {
			t.Errorf("%s grew by %v, want at least %v", metric, grown, least)
		}
	}
	harness.Equal(t, "per-queue series in /metrics", strings.Contains(after, s.vhost), false)
	detailed, vhost := s.scrape("/metrics/detailed"), s.in(`vhost="@"`)
	harness.Equal(t, "ready messages", sum(t, detailed, "rabbitmq_detailed_queue_messages_ready", vhost, `queue="q"`), 2)
	harness.Equal(t, "drops", sum(t, detailed, "warren_queue_messages_dropped_total", vhost, `reason="maxlen"`), 1)
}

func TestEveryMetricThatIsNamedExists(t *testing.T) {
	s := warrenSite(t)
	client := s.connect(0)
	client.DeclareQueue("q", amqp.Table{"x-max-length": 0})
	client.Put("q", "dropped")
	exposed := s.scrape("/metrics") + s.scrape("/metrics/detailed")
	for _, file := range []string{"deploy/monitoring/dashboard.json", "deploy/monitoring/alerts.yaml", "docs/monitoring.md"} {
		text, err := os.ReadFile("../../" + file)
		harness.Check(t, err)
		names := regexp.MustCompile(`\b(rabbitmq|warren|process|go)_\w+`).FindAllString(string(text), -1)
		if len(names) == 0 {
			t.Errorf("%s names no metric", file)
		}
		for _, name := range names {
			if !regexp.MustCompile(`(?m)^(# TYPE )?` + name + `[ {]`).MatchString(exposed) {
				t.Errorf("%s names %s, which no node reports", file, name)
			}
		}
	}
}

func TestAlarmsShowAndStopPublishes(t *testing.T) {
	warrenSite(t)
	s := siteOn(t, harness.Start(t, 1, harness.Flags("--disk-free-limit", "1EB")).Endpoints())
	harness.WaitFor(t, "the disk alarm", func() bool { return sum(t, s.scrape("/metrics"), "rabbitmq_alarms_free_disk_space_watermark") == 1 })
	s.expect(503, "GET /api/health/checks/alarms", "").has(t, `{"status":"failed","alarms":[{"node":"n1","resource":"disk"}]}`)
	s.expect(503, s.in("POST /api/exchanges/@/amq.direct/publish"), textMessage("k", "x"))
}

func TestProfiles(t *testing.T) {
	s := warrenSite(t)
	harness.Contains(t, s.expect(200, "GET /debug/pprof", "").body, "heap")
	harness.Contains(t, s.expect(200, "GET /debug/pprof/goroutine?debug=1", "").body, "net/http")
}
