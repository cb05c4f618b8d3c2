package bench

import (
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/warrenmq/warren/e2e/rig"
)

var (
	growth    = flag.Int("growth", 1, "multiplies each feature's large size, but for that of bodies")
	otherHTTP = flag.String("other-http", "", "HOST:PORT of the other broker's management API, for guest")
)

// A round does some work, checks it, and returns how many operations that was.
type round func() int

type feature struct {
	name string
	// prepare gets each of the two sizes, which count what unit names.
	prepare      func(s *site, size int) round
	unit         string
	small, large int
}

// BenchmarkFeatures gives operations per second with the amqp091 client. A rate that
// falls from the small size to the large one shows cost growing faster than the work.
func BenchmarkFeatures(b *testing.B) {
	warren, g := startWarren(b), *growth
	for _, f := range []feature{
		{"plain", plain, "messages", 300, 10_000 * g},
		{"priorities", priorities, "messages", 300, 10_000 * g},
		{"ttl", expiry, "messages", 300, 10_000 * g},
		{"dead-letters", deadLetters, "messages", 300, 5000 * g},
		{"transactions", transactions, "messages", 1, 1000 * g},
		{"get", get, "backlog", 1, 10_000 * g},
		{"prefetch-1", prefetchOne, "consumers", 1, 30 * g},
		{"rpc-direct", rpc(directReplyTo), "callers", 1, 30 * g},
		{"rpc-exclusive", rpc(exclusiveQueue), "callers", 1, 30 * g},
		{"headers", headers, "bindings", 10, 300 * g},
		{"consistent-hash", consistentHash, "queues", 3, 50 * g},
		{"connection-churn", connectionChurn, "clients", 1, 30 * g},
		{"channel-churn", channelChurn, "clients", 1, 30 * g},
		{"queue-churn", queueChurn(false), "clients", 1, 10 * g},
		{"exclusive-churn", queueChurn(true), "clients", 1, 10 * g},
		{"shared-connection", sharedConnection, "channels", 2, 30 * g},
		{"bodies", largeBodies, "MiB", 1, 16},
		{"tls", againstPlain(plainOverTLS), "messages", 300, 10_000 * g},
		{"cluster-secret", againstPlain(plainWithSecret), "messages", 300, 10_000 * g},
	} {
		f.run(b, warren, true)
	}
	for _, f := range []feature{
		{"import", importDefinitions, "queues", 10, 100 * g},
		{"http-publish", httpPublish, "bytes", 200, 100_000 * g},
		{"http-get", httpGet, "messages", 1, 500 * g},
		{"http-list", httpList, "queues", 10, 500 * g},
	} {
		f.run(b, warren, *otherHTTP != "")
	}
	// RabbitMQ has nothing like these.
	for _, f := range []feature{
		{"delays", delays, "messages", 300, 10_000 * g},
		{"deduplication", deduplication, "messages", 300, 10_000 * g},
		{"cli-publish", commandPublish, "lines", 1, 20_000 * g},
		{"cli-consume", commandConsume, "messages", 1, 2000 * g},
		{"cli-list", commandList, "queues", 10, 2000 * g},
	} {
		f.run(b, warren, false)
	}
	feature{"catch-up", catchUp, "messages", 10_000, 200_000 * g}.run(b, warren, os.Getenv(rig.PidVariable) != "")
}

func (f feature) run(b *testing.B, warren rig.Warren, compare bool) {
	for _, size := range []int{f.small, f.large} {
		b.Run(fmt.Sprintf("%s/%s=%d", f.name, f.unit, size), func(b *testing.B) {
			repeat(b, func(to rig.Samples) {
				ours := f.measure(b, warren, size)
				to.Add("warren/s", ours)
				if other := rig.Other(b); compare && other != nil {
					theirs := f.measure(b, other, size)
					to.Add("other/s", theirs)
					to.Add("ratio", ours/theirs)
				}
			})
		})
	}
}

func (f feature) measure(b *testing.B, broker rig.Broker, size int) float64 {
	s := newSite(b, broker)
	defer s.remove()
	work := f.prepare(s, size)
	if s.once {
		began := time.Now()
		return float64(work()) / time.Since(began).Seconds()
	}
	return rate(work)
}
