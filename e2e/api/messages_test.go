package api

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
)

func textMessage(key, body string) string {
	return fmt.Sprintf(`{"routing_key":%q,"payload":%q,"payload_encoding":"string","properties":{}}`, key, body)
}

func numbers(n int) (bodies []string) {
	for i := range n {
		bodies = append(bodies, strconv.Itoa(i))
	}
	return bodies
}

func TestPublishAndGet(t *testing.T) {
	s := newSite(t)
	client := s.connect(1)
	client.DeclareQueue("q", nil)
	const properties = `{"delivery_mode":2,"content_type":"text/plain","timestamp":7,"headers":{"n":1,"list":["a",true],"table":{"x":1.5}}}`
	publish := s.in("POST /api/exchanges/@/amq.default/publish")
	s.expect(200, publish, `{"routing_key":"q","payload":"hello","payload_encoding":"string","properties":`+properties+`}`).has(t, `{"routed":true}`)
	s.expect(200, publish, `{"routing_key":"q","payload":"/w==","payload_encoding":"base64","properties":{}}`)
	s.expect(200, publish, textMessage("none", "x")).has(t, `{"routed":false}`)

	take := func(options string) answer {
		return s.nodes[2].expect(200, s.in("POST /api/queues/@/q/get"), `{"encoding":"auto",`+options+`}`)
	}
	take(`"count":"5","ackmode":"ack_requeue_true"`).has(t, `[
		{"payload":"hello","payload_encoding":"string","payload_bytes":5,"redelivered":false,"exchange":"","routing_key":"q","message_count":1,"properties":`+properties+`},
		{"payload":"/w==","payload_encoding":"base64","payload_bytes":1,"message_count":0}]`)
	client.WaitMessages("q", 2)
	take(`"count":1,"ackmode":"ack_requeue_false","truncate":2`).has(t, `[{"payload":"he","payload_bytes":5,"redelivered":true}]`)
	client.Drain("q", "\xff")
	take(`"count":1,"ackmode":"reject_requeue_true"`).has(t, `[]`)
}

func TestSeveralPayloads(t *testing.T) {
	s := warrenSite(t)
	client := s.connect(1)
	client.DeclareQueue("q", amqp.Table{"x-max-length": 2, "x-overflow": "reject-publish"})
	publish := func(status int, fields string) answer {
		return s.expect(status, s.in("POST /api/exchanges/@/amq.default/publish"), `{"routing_key":"q","payload_encoding":"string",`+fields+`}`)
	}
	empty := func(n int) string { return `"payloads":[` + strings.Repeat(`"",`, n-1) + `""]` }
	publish(400, `"payload":"a",`+empty(1))
	publish(400, empty(10_001))
	publish(400, empty(10_000)+`,"properties":{"headers":{"large":"`+strings.Repeat("x", 10_000)+`"}}`)
	publish(200, `"payloads":["a","b","c","d"]`).has(t, `{"routed":true,"refused":[2,3]}`)
	client.Drain("q", "a", "b")
}

func TestCountsAreCurrentAndRatesFollow(t *testing.T) {
	s := warrenSite(t)
	client := s.connect(0)
	client.DeclareQueue("q", nil)
	for i, node := range s.nodes {
		client.Put("q", "x")
		node.expect(200, s.in("GET /api/queues/@/q"), "").has(t, fmt.Sprintf(`{"messages":%d,"message_stats":{"publish":%[1]d}}`, i+1))
		node.expect(200, s.in("GET /api/vhosts/@"), "").has(t, fmt.Sprintf(`{"messages_ready":%d}`, i+1))
	}
	client.DeclareQueue("quiet", nil)
	const rate = "message_stats.publish_details.rate"
	harness.WaitFor(t, "a publish rate", func() bool {
		client.Put("q", "x")
		queues, err := s.hole(1).ListQueuesIn(s.vhost)
		harness.Check(t, err)
		return queues[0].MessageStats != nil && queues[0].MessageStats.PublishDetails.Rate > 0
	})
	s.shows(s.in("/api/queues/@?sort=")+rate, `[{"name":"quiet","message_stats":{"publish_details":{"rate":0}}},{"name":"q"}]`)
}

func TestBrowsingChangesNothing(t *testing.T) {
	s := warrenSite(t)
	client := s.connect(0)
	client.DeclareQueue("q", amqp.Table{"x-max-priority": 5})
	large := strings.Repeat("é", 400_000)
	client.Put("q", "first", large, "third")
	client.Send("", "q", amqp.Publishing{Body: []byte("urgent"), Priority: 5})
	for _, node := range s.nodes {
		node.expect(200, s.in("GET /api/queues/@/q/messages?truncate=7"), "").has(t,
			`[{"payload":"urgent","message_count":3},{"payload":"first"},{"payload":"ééé","payload_bytes":800000},{"payload":"third","message_count":0}]`)
	}
	s.expect(200, s.in("GET /api/queues/@/q/messages?offset=1&count=1"), "").has(t, `[{"payload":"first","message_count":2}]`)
	s.expect(200, s.in("GET /api/queues/@/q/messages?offset=4"), "").has(t, `[]`)
	for _, delivery := range client.Drain("q", "urgent", "first", large, "third") {
		harness.Equal(t, "redelivered", delivery.Redelivered, false)
	}
}

// bury has messages die in a new queue, from which they go to the queue "dead".
func bury(s *site, client *harness.Client, queue string, arguments amqp.Table, bodies ...string) {
	arguments["x-dead-letter-exchange"], arguments["x-dead-letter-routing-key"] = "", "dead"
	client.DeclareQueue(queue, arguments)
	before := client.Inspect("dead").Messages
	client.Put(queue, bodies...)
	s.expect(200, s.in("POST /api/queues/@/"+queue+"/get"), `{"count":1000,"ackmode":"reject_requeue_false","encoding":"auto"}`)
	client.WaitMessages("dead", before+len(bodies))
}

func TestRedriveLosesNothing(t *testing.T) {
	s := warrenSite(t)
	client := s.connect(0)
	client.DeclareQueue("dead", nil)
	client.Put("dead", "never died")
	bury(s, s.connect(1), "work", amqp.Table{}, numbers(100)...)
	bury(s, s.connect(2), "full", amqp.Table{"x-max-length": 2, "x-overflow": "reject-publish"}, "fits", "refused")
	client.Put("full", "occupant")
	bury(s, client, "gone", amqp.Table{}, "orphan")
	s.expect(204, s.in("DELETE /api/queues/@/gone"), "")

	redrive := s.in("POST /api/queues/@/dead/redrive")
	s.nodes[1].expect(200, redrive, `{"count":11}`).has(t, `{"moved":10,"skipped":1,"remaining":94}`)
	s.nodes[2].expect(200, redrive, "").has(t, `{"moved":91,"skipped":3,"remaining":3}`)
	harness.Equal(t, "the routing key", client.Drain("work", numbers(100)...)[0].RoutingKey, "work")
	client.Drain("full", "occupant", "fits")
	for _, delivery := range client.Drain("dead", "never died", "refused", "orphan") {
		harness.Equal(t, "redelivered", delivery.Redelivered, false)
	}
}

func TestRedriveEndsWhenMessagesDieAgain(t *testing.T) {
	s := warrenSite(t)
	client := s.connect(0)
	client.DeclareQueue("dead", nil)
	client.DeclareQueue("brief", amqp.Table{"x-message-ttl": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	client.Put("brief", numbers(20)...)
	client.WaitMessages("dead", 20)
	s.expect(200, s.in("POST /api/queues/@/dead/redrive"), "").has(t, `{"moved":20}`)
	client.WaitMessages("dead", 20)
}

func TestRouteTest(t *testing.T) {
	s := warrenSite(t)
	client := s.connect(0)
	client.DeclareExchange("later", "x-delayed-message", amqp.Table{"x-delayed-type": "topic"})
	for _, queue := range []string{"orders", "red"} {
		client.DeclareQueue(queue, nil)
	}
	client.Bind("orders", "later", "order.*")
	harness.Check(t, client.ExchangeBind("amq.headers", "#", "later", false, nil))
	harness.Check(t, client.QueueBind("red", "", "amq.headers", false, amqp.Table{"colour": "red"}))
	for body, want := range map[string]string{
		`{"routing_key":"order.new"}`:                             `{"queues":["orders"],"delayed":false}`,
		`{"routing_key":"order.new","headers":{"colour":"red"}}`:  `{"queues":["orders","red"]}`,
		`{"routing_key":"order.new","headers":{"x-delay":60000}}`: `{"queues":["orders"],"delayed":true}`,
		`{"routing_key":"other","headers":{"BCC":["order.new"]}}`: `{"queues":["orders"]}`,
		`{"routing_key":"other"}`:                                 `{"queues":[]}`,
	} {
		s.nodes[1].expect(200, s.in("POST /api/exchanges/@/later/route"), body).has(t, want)
	}
	client.Drain("orders")
}
