package release

import (
	"net/http"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
)

// What a fixture holds. The checks run on the fixtures of all versions, so they must stay true of the oldest.

// largeBody is stored in chunks.
var largeBody = strings.Repeat("0123456789abcdef", 1<<17)

var described = amqp.Publishing{
	Headers:     amqp.Table{"text": "é", "number": int64(-7), "nested": amqp.Table{"list": []any{true, "x"}}},
	ContentType: "text/plain", MessageId: "m-1", Timestamp: time.Unix(1700000000, 0), Body: []byte("described"),
}

func shopClient(t *testing.T, n *harness.Node) *harness.Client {
	return harness.Connect(t, "amqp://clerk:clerk-password@"+n.AMQPAddr+"/shop")
}

func put(t *testing.T, n *harness.Node, path, body string) {
	t.Helper()
	status, reply, err := n.Request(http.MethodPut, path, strings.NewReader(body))
	harness.Check(t, err)
	harness.Equal(t, "PUT "+path+" "+string(reply), status, http.StatusCreated)
}

func fillBeforeSnapshots(t *testing.T, c *harness.Cluster) {
	put(t, c.Nodes[0], "/api/vhosts/shop", `{"description": "the shop"}`)
	put(t, c.Nodes[0], "/api/users/clerk", `{"password": "clerk-password", "tags": "monitoring"}`)
	put(t, c.Nodes[0], "/api/permissions/shop/clerk", `{"configure": "^(?!forbidden)", "write": ".*", "read": ".*"}`)
	put(t, c.Nodes[0], "/api/policies/shop/short", `{"pattern": "^short$", "definition": {"max-length": 2, "overflow": "reject-publish"}}`)

	// One queue on each node, and so on each shard, and a message that all of them share.
	for _, n := range c.Nodes {
		client := shopClient(t, n)
		client.DeclareExchange("orders", amqp.ExchangeTopic, nil)
		client.DeclareQueue(n.Name, amqp.Table{"x-queue-type": "quorum"})
		client.Bind(n.Name, "orders", "order.*")
		client.Put(n.Name, "consumed later", "early "+n.Name)
	}
	client := shopClient(t, c.Nodes[0])
	client.Send("orders", "order.new", described)
	client.DeclareQueue("large", nil)
	client.Put("large", largeBody)
	client.DeclareQueue("short", nil)
	client.Put("short", "one", "two")
	client.DeclareQueue("ranked", amqp.Table{"x-max-priority": 5})
	client.Send("", "ranked", amqp.Publishing{Priority: 1, Body: []byte("low")})
	client.DeclareQueue("held", nil)
	client.Put("held", "unacknowledged")
	client.Take("held")
}

func fillAfterSnapshots(t *testing.T, c *harness.Cluster) {
	client := shopClient(t, c.Nodes[1])
	for _, n := range c.Nodes {
		harness.Check(t, client.Take(n.Name).Ack(false))
		client.Put(n.Name, "late "+n.Name)
	}
	client.Send("", "ranked", amqp.Publishing{Priority: 5, Body: []byte("high")})
	client.DeclareQueue("dead", nil)
	client.DeclareQueue("strict", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	client.Put("strict", "rejected")
	harness.Check(t, client.Take("strict").Reject(false))
	client.WaitMessages("dead", 1)
}

func requireContents(t *testing.T, c *harness.Cluster) {
	for path, part := range map[string]string{
		"/api/vhosts/shop":         `"description":"the shop"`,
		"/api/users/clerk":         `"tags":["monitoring"]`,
		"/api/policies/shop/short": `"max-length":2`,
	} {
		body, err := c.Nodes[2].Get(path)
		harness.Check(t, err)
		harness.Contains(t, string(body), part)
	}
	client := shopClient(t, c.Nodes[2])
	client.Send("orders", "order.again", harness.Text("routed today"))
	for _, n := range c.Nodes {
		client.DeclareQueue(n.Name, amqp.Table{"x-queue-type": "quorum"})
		got := client.Drain(n.Name, "early "+n.Name, "described", "late "+n.Name, "routed today")[1]
		harness.Equal(t, "the routing key", got.RoutingKey, "order.new")
		delete(got.Headers, "x-delivery-count")
		harness.Equal(t, "the properties", amqp.Publishing{
			Headers: got.Headers, ContentType: got.ContentType, MessageId: got.MessageId, Timestamp: got.Timestamp, Body: got.Body,
		}, described)
	}
	client.Drain("large", largeBody)
	client.Drain("ranked", "high", "low")
	harness.Equal(t, "redelivered", client.Drain("held", "unacknowledged")[0].Redelivered, true)
	harness.Equal(t, "a publish beyond the policy's limit is accepted", client.Offer("", "short", harness.Text("three")), false)
	client.Drain("short", "one", "two")
	harness.Equal(t, "the cause of death", client.Drain("dead", "rejected")[0].Headers["x-first-death-reason"], "rejected")
	client.Drain("strict")
	_, err := client.QueueDeclare("forbidden", true, false, false, false, nil)
	harness.Refused(t, err, amqp.AccessRefused)
}
