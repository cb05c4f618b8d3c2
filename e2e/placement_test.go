package e2e

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
	"github.com/warrenmq/warren/e2e/scene"
)

func TestQueuePlacement(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, 5, harness.Flags("--shards-per-node", "1"))
	// leaders declares queues through one node, and counts how many each node leads.
	leaders := func(t *testing.T, through *harness.Node, count int, args amqp.Table) map[string]int {
		client, led := harness.Connect(t, through.URL()), map[string]int{}
		for range count {
			queue := harness.Name(t)
			client.DeclareQueue(queue, args)
			led[c.Leader(queue).Name]++
		}
		return led
	}
	waitUntilAllLead(t, c)

	t.Run("client-local", func(t *testing.T) {
		for _, n := range c.Nodes {
			harness.Equal(t, "leaders", leaders(t, n, 1, nil), map[string]int{n.Name: 1})
			harness.Equal(t, "leaders", leaders(t, n, 1, amqp.Table{"x-queue-master-locator": "client-local"}), map[string]int{n.Name: 1})
		}
	})
	t.Run("fewest queues", func(t *testing.T) {
		for argument, locator := range map[string]string{"x-queue-master-locator": "min-masters", "x-queue-leader-locator": "balanced"} {
			leaders(t, c.Nodes[0], 2, nil)
			harness.Equal(t, locator, leaders(t, c.Nodes[0], 8, amqp.Table{argument: locator}), map[string]int{"n2": 2, "n3": 2, "n4": 2, "n5": 2})
		}
	})
	t.Run("random", func(t *testing.T) {
		// Thirty draws fall on fewer than three of five nodes about once in 10^11 runs.
		if led := leaders(t, c.Nodes[0], 30, amqp.Table{"x-queue-master-locator": "random"}); len(led) < 3 {
			t.Fatalf("leaders: %v", led)
		}
	})
	t.Run("group size", func(t *testing.T) {
		for size, want := range map[int]int{1: 3, 5: 5, 7: 5} {
			queue, client := harness.Name(t), harness.Connect(t, c.Nodes[0].URL())
			client.DeclareQueue(queue, amqp.Table{"x-quorum-initial-group-size": size})
			client.Put(queue, "a")
			client.Drain(queue, "a")
			harness.Equal(t, "replicas", len(replicas(t, c.Nodes[1], queue)), want)
		}
	})
}

// A lone node with one shard keeps all its queues on that shard.
func TestTransactionOnOneShardIsAtomic(t *testing.T) {
	t.Parallel()
	s := scene.New(t, scene.Classic, urls(harness.Start(t, 1, harness.Flags("--shards-per-node", "1")).Nodes))
	input, roomy := s.Queue(nil), s.Queue(nil)
	full := s.Queue(amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
	s.Publisher.Put(input, "job")
	s.Refuses(amqp.PreconditionFailed, func(c *harness.Client) error {
		harness.Check(t, c.Tx())
		harness.Check(t, c.Take(input).Ack(false))
		harness.Check(t, c.Publish("", roomy, false, false, harness.Text("result")))
		harness.Check(t, c.Publish("", full, false, false, harness.Text("result")))
		return c.TxCommit()
	})
	s.Consumer.Drain(roomy)
	s.Consumer.Drain(input, "job")
}
