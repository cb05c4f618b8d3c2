package api

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
)

// BenchmarkQueuePage lists 100,000 queues, none of them empty and with 16 different depths.
func BenchmarkQueuePage(b *testing.B) {
	const queues, depths = 100_000, 16
	s := siteOn(b, harness.Start(b, 3).Endpoints())
	var declared, bound []string
	for i := range queues {
		declared = append(declared, fmt.Sprintf(`{"name":"tenant-%06d.jobs","durable":true}`, i))
		bound = append(bound, fmt.Sprintf(`{"source":"amq.direct","destination":"tenant-%06d.jobs","destination_type":"queue","routing_key":"%d"}`, i, i%depths))
	}
	s.expect(204, s.in("POST /api/definitions/@"), `{"queues":[`+strings.Join(declared, ",")+`],"bindings":[`+strings.Join(bound, ",")+`]}`)
	client := s.connect(0)
	for key := range depths {
		for range key + 1 {
			client.Send("amq.direct", fmt.Sprint(key), harness.Text("x"))
		}
	}
	for _, page := range []struct{ name, path string }{
		{"first", "/api/queues?page=1"},
		{"last", "/api/queues?page=1000"},
		{"filtered", "/api/queues?page=1&name=77"},
		{"regex", "/api/queues?page=1&use_regex=true&name=7.7%5C.jobs$"},
		{"deepest", "/api/queues?page=1&sort=messages&sort_reverse=true"},
		{"deepest-last", "/api/queues?page=1000&sort=messages&sort_reverse=true"},
		{"busiest", "/api/queues?page=1&sort=message_stats.publish_details.rate&sort_reverse=true"},
		{"overview", "/api/overview"},
		{"metrics", "/metrics"},
		{"metrics-detailed", "/metrics/detailed"},
	} {
		b.Run(page.name, func(b *testing.B) {
			node := s.caller
			node.t = b
			for b.Loop() {
				node.expect(200, "GET "+page.path, "")
			}
		})
	}
}

// BenchmarkObserverCost reports the share of throughput that is lost to watching every node once a second.
// Each iteration is a watched second between two halves of an unwatched one, so that drift cancels out.
func BenchmarkObserverCost(b *testing.B) {
	s := siteOn(b, harness.Start(b, 3).Endpoints())
	backlog := s.connect(0)
	backlog.DeclareQueue("backlog", nil)
	for range 100 {
		backlog.Send("", "backlog", amqp.Publishing{Body: make([]byte, 1024)})
	}
	consumed := load(b, s)
	during := func(d time.Duration, work func()) float64 {
		before, started := consumed.Load(), time.Now()
		work()
		time.Sleep(d - time.Since(started))
		return float64(consumed.Load()-before) / time.Since(started).Seconds()
	}
	for name, paths := range map[string][]string{
		"nothing": nil, // shows the noise
		"scrape":  {"/metrics", "/metrics/detailed"},
		"browse":  {"/api/overview", "/api/queues?page=1&sort=messages", "/api/queues/@/backlog/messages?count=50", "/api/queues/@/load0/messages?count=50"},
	} {
		b.Run(name, func(b *testing.B) {
			var alone, watched float64
			for b.Loop() {
				alone += during(time.Second/2, func() {}) / 2
				watched += during(time.Second, func() {
					for _, node := range s.nodes {
						node.t = b
						for _, path := range paths {
							node.expect(200, "GET "+s.in(path), "")
						}
					}
				})
				alone += during(time.Second/2, func() {}) / 2
			}
			b.ReportMetric(alone/float64(b.N), "msgs/s")
			b.ReportMetric(100*(1-watched/alone), "%lost")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// load keeps a confirmed stream of 1 KiB messages flowing through a queue on each node, and counts what is consumed.
func load(b *testing.B, s *site) *atomic.Int64 {
	const window = 1000
	var consumed atomic.Int64
	var clients sync.WaitGroup
	b.Cleanup(clients.Wait) // after the connections, which are made later, have been closed
	for i := range s.nodes {
		producer, consumer, queue := s.connect(i), s.connect(i), fmt.Sprint("load", i)
		producer.DeclareQueue(queue, nil)
		harness.Check(b, producer.Confirm(false))
		harness.Check(b, consumer.Qos(window, 0, false))
		deliveries, room := consumer.Subscribe(queue, nil), make(chan struct{}, 2*window)
		clients.Go(func() {
			for message := (amqp.Publishing{Body: make([]byte, 1024)}); producer.Publish("", queue, false, false, message) == nil; {
				select {
				case room <- struct{}{}:
				case <-b.Context().Done():
					return
				}
			}
		})
		clients.Go(func() {
			for delivery := range deliveries {
				if consumed.Add(1); delivery.DeliveryTag%(window/4) == 0 && delivery.Ack(true) != nil {
					return
				}
				select {
				case <-room:
				case <-b.Context().Done():
				}
			}
		})
	}
	return &consumed
}
