package e2e

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
	"github.com/warrenmq/warren/e2e/scene"
)

var quorumQueue = amqp.Table{"x-queue-type": scene.Quorum}

// declareLedBy declares a quorum queue through a node, and waits until that node leads it.
func declareLedBy(t *testing.T, c *harness.Cluster, n *harness.Node) string {
	t.Helper()
	queue := harness.Name(t)
	harness.Connect(t, n.URL()).DeclareQueue(queue, quorumQueue)
	waitUntilLeads(t, c, n, queue)
	return queue
}

func waitUntilLeads(t *testing.T, c *harness.Cluster, n *harness.Node, queue string) {
	t.Helper()
	harness.WaitFor(t, n.Name+" to lead "+queue, func() bool { return c.Leader(queue) == n })
}

// waitUntilAllLead waits until a new cluster's leaders are at home.
func waitUntilAllLead(t *testing.T, c *harness.Cluster) {
	t.Helper()
	for _, n := range c.Nodes {
		declareLedBy(t, c, n)
	}
}

func replicas(t *testing.T, n *harness.Node, queue string) []string {
	t.Helper()
	info, err := n.Queue(queue)
	harness.Check(t, err)
	return info.Members
}

func TestLeaderKillGoesUnnoticed(t *testing.T) {
	t.Parallel()
	for _, size := range []int{3, 5} {
		t.Run(strconv.Itoa(size)+" nodes", func(t *testing.T) {
			t.Parallel()
			c := harness.Start(t, size)
			leader := c.Nodes[0]
			queue := declareLedBy(t, c, leader)
			members := replicas(t, leader, queue)
			harness.Equal(t, "replicas", len(members), 3)
			clientNodes := c.Except(leader.Name)
			if size > len(members) {
				clientNodes = c.Except(members...)
			}
			traffic := startTraffic(t, queue, clientNodes[0], clientNodes[1])
			for range 2 {
				traffic.advance()
				leader.Kill()
				traffic.advance()
				leader.Restart()
				waitUntilLeads(t, c, leader, queue)
			}
			traffic.advance()
			traffic.finish()
		})
	}
}

func TestTerminatedLeaderHandsOver(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, 3)
	leader := c.Nodes[0]
	traffic := startTraffic(t, declareLedBy(t, c, leader), c.Nodes[1], c.Nodes[2])
	local := harness.Connect(t, leader.URL())
	traffic.advance()
	leader.Stop()
	harness.Refused(t, local.Closed(), amqp.ConnectionForced)
	traffic.advance()
	traffic.finish()
}

func TestDeadNodeReleasesWhatItsClientsHeld(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, 3)
	queue := declareLedBy(t, c, c.Nodes[0])
	doomed, survivor := harness.Connect(t, c.Nodes[1].URL()), harness.Connect(t, c.Nodes[2].URL())
	harness.Check(t, scene.Err(doomed.QueueDeclare("private", false, false, true, false, nil)))
	survivor.Put(queue, "a", "b")
	harness.Expect(t, doomed.Subscribe(queue, nil), "a", "b")
	heir := survivor.Subscribe(queue, nil)

	c.Nodes[1].Kill()
	harness.Equal(t, "redelivered", harness.Expect(t, heir, "a", "b")[0].Redelivered, true)
	harness.WaitFor(t, "the exclusive queue to go", func() bool { return !survivor.HasQueue("private") })
}

func TestCatchUpFromSnapshot(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, 3)
	home, client := c.Nodes[0], harness.Connect(t, c.Nodes[1].URL())
	queue := declareLedBy(t, c, home)
	client.Put(queue, "before")
	held := client.Take(queue)
	home.Kill()

	// The fillers add up to more than the log that is kept for a follower. One message
	// stays from each round, so the snapshot needs bodies from all over that log.
	kept := []string{"before"}
	filler := amqp.Publishing{Body: bytes.Repeat([]byte{'x'}, 4<<20)}
	for round := range 90 {
		kept = append(kept, strconv.Itoa(round))
		client.Put(queue, kept[len(kept)-1])
		held = client.Take(queue)
		client.Send("", queue, filler)
		harness.Check(t, scene.Err(client.QueuePurge(queue, false)))
	}
	harness.Check(t, held.Nack(true, true))

	home.Restart()
	waitUntilLeads(t, c, home, queue)
	harness.Contains(t, home.Log(), "installed a snapshot")
	harness.Connect(t, home.URL()).Drain(queue, kept...)
	for _, n := range c.Nodes {
		harness.WaitFor(t, n.Name+" to free its disk", func() bool { return n.DiskBytes() < 150<<20 })
	}
}

func TestKillAllKeepsWhatIsDurable(t *testing.T) {
	t.Parallel()
	for _, size := range []int{1, 3} {
		t.Run(strconv.Itoa(size)+" nodes", func(t *testing.T) {
			t.Parallel()
			c := harness.Start(t, size)
			s := scene.New(t, scene.Classic, urls(c.Nodes))
			exchange, key, bodies := s.Exchange("direct", nil), strings.Repeat("k", 255), scene.Numbers(50)
			classic, quorum := s.Bound(exchange, key), s.Queue(quorumQueue)
			s.Declarer.Bind(quorum, exchange, key)
			harness.Check(t, scene.Err(s.Declarer.QueueDeclare("transient", false, false, false, false, nil)))
			harness.Check(t, s.Declarer.ExchangeDeclare("transient", "direct", false, false, false, false, nil))
			for _, body := range bodies {
				s.Publisher.Send(exchange, key, harness.Text(body))
			}
			harness.Check(t, s.Consumer.Take(classic).Ack(false))
			s.Consumer.Take(classic)

			c.KillAll()
			c.StartAll()
			s.Connect(urls(c.Nodes))
			harness.Equal(t, "the transient queue exists", s.Consumer.HasQueue("transient"), false)
			harness.Equal(t, "the transient exchange exists", s.Consumer.HasExchange("transient"), false)
			s.Publisher.Send(exchange, key, harness.Text("after"))
			bodies = append(bodies, "after")
			s.Consumer.WaitMessages(classic, len(bodies)-1)
			unacked := s.Consumer.Drain(classic, bodies[1:]...)[0]
			harness.Equal(t, "redelivered", unacked.Redelivered, true)
			harness.Equal(t, "routing key", unacked.RoutingKey, key)
			s.Consumer.Drain(quorum, bodies...)
		})
	}
}

func TestKillAllUnderLoadKeepsEveryConfirmedMessage(t *testing.T) {
	t.Parallel()
	const killAfter = 2000
	c := harness.Start(t, 3)
	queue := declareLedBy(t, c, c.Nodes[0])
	publisher, bodies := harness.Connect(t, c.Nodes[1].URL()), scene.Numbers(10*killAfter)
	var publishes []*amqp.DeferredConfirmation
	for _, body := range bodies {
		publishes = append(publishes, publisher.Begin("", queue, harness.Text(body)))
		if len(publishes) > killAfter && publishes[killAfter].Acked() {
			break
		}
	}
	harness.Equal(t, "confirmed", publisher.Confirmed(publishes[killAfter]), true)
	c.KillAll()
	harness.WaitFor(t, "the publisher to notice", publisher.IsClosed)
	confirmed := len(publishes)
	for !publishes[confirmed-1].Acked() {
		confirmed--
	}

	c.StartAll()
	harness.Expect(t, harness.Connect(t, c.Nodes[2].URL()).Subscribe(queue, nil), bodies[:confirmed]...)
}

func TestRollingRestartKeepsTransientQueues(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, 3)
	client := harness.Connect(t, c.Nodes[0].URL())
	harness.Check(t, scene.Err(client.QueueDeclare("transient", false, false, false, false, nil)))
	client.Send("", "transient", amqp.Publishing{Body: []byte("transient too")})
	for _, n := range c.Nodes {
		n.Stop()
		n.Restart()
	}
	harness.Connect(t, c.Nodes[0].URL()).Drain("transient", "transient too")
}

func TestQueueRedeclaredWhileANodeIsDownStartsEmpty(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, 3)
	home, client := c.Nodes[0], harness.Connect(t, c.Nodes[1].URL())
	queue, witness := declareLedBy(t, c, home), declareLedBy(t, c, home)
	client.Put(queue, "old")
	home.Kill()
	harness.Check(t, scene.Err(client.QueueDelete(queue, false, false, false)))
	client.DeclareQueue(queue, quorumQueue)
	client.Put(queue, "new")

	home.Restart()
	waitUntilLeads(t, c, home, witness)
	harness.Connect(t, home.URL()).Drain(queue, "new")
}

func TestQueueWithoutAMajorityFailsAlone(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, 5)
	waitUntilAllLead(t, c)
	queue := declareLedBy(t, c, c.Nodes[0])
	members := replicas(t, c.Nodes[0], queue)
	bystanders := c.Except(members...)
	healthy := declareLedBy(t, c, bystanders[0])
	// Two of the queue's replicas go, and at most one of the healthy queue's.
	spared := members[0]
	for _, name := range replicas(t, bystanders[0], healthy) {
		if slices.Contains(members, name) {
			spared = name
		}
	}
	client := harness.Connect(t, bystanders[0].URL())
	client.Subscribe(queue, nil)
	client.Put(queue, "kept")
	for _, n := range c.Except(spared, bystanders[0].Name, bystanders[1].Name) {
		n.Kill()
	}

	doubtful := client.Begin("", queue, harness.Text("doubtful"))
	asker, other := harness.Open(t, client.Conn), harness.Open(t, client.Conn)
	_, err := asker.QueueDeclarePassive(queue, true, false, false, true, nil)
	harness.Check(t, err)
	other.Put(healthy, "a")
	other.Drain(healthy, "a")
	harness.Equal(t, "the other channel waited for the declare to fail", asker.IsClosed(), false)
	harness.Refused(t, asker.Closed(), amqp.NotFound)
	harness.Equal(t, "confirmed", client.Confirmed(doubtful), false)
	harness.Equal(t, "cancelled consumer", harness.Receive(t, client.Cancels), queue)

	c.StartAll()
	c.Leader(queue)
	harness.Expect(t, other.Subscribe(queue, nil), "kept")
}
