package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
)

type member struct {
	Name, Zone        string
	Running           bool
	Replicas, Leaders int
}

func membersSeenBy(n *harness.Node) (members []member, err error) {
	body, err := n.Get("/api/nodes")
	if err == nil {
		err = json.Unmarshal(body, &members)
	}
	return members, err
}

// waitUntilEven waits for a number of running nodes that each lead a shard, with replicas and leaders within one of even.
func waitUntilEven(t testing.TB, n *harness.Node, nodes int) {
	t.Helper()
	harness.Eventually(t, func() error {
		members, err := membersSeenBy(n)
		if err != nil {
			return err
		}
		var replicas, leaders []int
		totalReplicas, shards := 0, 0
		for _, m := range members {
			if m.Running {
				replicas, leaders = append(replicas, m.Replicas), append(leaders, m.Leaders)
				totalReplicas, shards = totalReplicas+m.Replicas, shards+m.Leaders
			}
		}
		if len(members) != nodes || len(replicas) != nodes || totalReplicas != shards*min(3, nodes) || slices.Min(leaders) == 0 ||
			slices.Max(replicas)-slices.Min(replicas) > 1 || slices.Max(leaders)-slices.Min(leaders) > 1 {
			return fmt.Errorf("the layout is not even over %d nodes: %+v", nodes, members)
		}
		return nil
	})
}

func waitUntilSeenDown(t *testing.T, by, dead *harness.Node) {
	t.Helper()
	harness.WaitFor(t, dead.Name+" to be seen as down", func() bool {
		members, err := membersSeenBy(by)
		return err == nil && slices.ContainsFunc(members, func(m member) bool { return m.Name == dead.Name && !m.Running })
	})
}

func removal(through *harness.Node, name string) []string {
	return []string{"node", "remove", name, "--api-url", "http://" + through.HTTPAddr}
}

func removeNode(t *testing.T, through, n *harness.Node) {
	t.Helper()
	harness.Contains(t, output(t, removal(through, n.Name)...), "no longer a member")
}

func grow(c *harness.Cluster, nodes int) {
	for range nodes {
		c.Add()
	}
	c.StartAll()
}

func TestGrowAndShrinkUnderTraffic(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, 1)
	first := c.Nodes[0]
	traffic := startTraffic(t, declareLedBy(t, c, first), first, first)
	for _, size := range []int{3, 5} {
		grow(c, size-len(c.Nodes))
		waitUntilEven(t, first, size)
		traffic.advance()
	}
	var kept []string
	for _, n := range c.Nodes[3:] {
		kept = append(kept, declareLedBy(t, c, n))
		harness.Connect(t, n.URL()).Put(kept[len(kept)-1], "kept")
	}
	removeNode(t, first, c.Nodes[3])
	removeNode(t, c.Nodes[4], c.Nodes[4])
	for _, n := range c.Nodes[3:] {
		harness.WaitFor(t, n.Name+" to turn unready", func() bool { return n.Ready() != nil })
		n.Stop()
	}
	waitUntilEven(t, first, 3)
	traffic.advance()
	traffic.finish()
	for _, queue := range kept {
		harness.Connect(t, first.URL()).Drain(queue, "kept")
	}

	c.StartAll() // A removed node that is started again joins as a new one.
	waitUntilEven(t, first, 5)
}

func TestSoleFounderThatLostItsDiskJoinsTheOthers(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, 1, func(n *harness.Node) { n.Peers = []string{n.GossipAddr} })
	founder := c.Nodes[0]
	queue := declareLedBy(t, c, founder)
	harness.Connect(t, founder.URL()).Put(queue, "kept")
	grow(c, 2)
	waitUntilEven(t, founder, 3)
	founder.Kill()
	founder.Wipe()

	t.Log("it is called, though gossip does not find it")
	known := founder.GossipAddr
	founder.GossipAddr = harness.FreeAddrs(t, 1)[0]
	founder.Peers = []string{founder.GossipAddr}
	founder.Start()
	harness.WaitFor(t, "it to wait", func() bool { return strings.Contains(founder.Log(), "the cluster that knows this node") })

	founder.GossipAddr, founder.Peers = known, []string{known}
	founder.Restart()
	harness.Connect(t, founder.URL()).Drain(queue, "kept")
}

func TestDeadNodeIsReplacedByRemovingIt(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, 3)
	dead, other := c.Nodes[0], c.Nodes[1]
	queue := declareLedBy(t, c, dead)
	harness.Connect(t, other.URL()).Put(queue, "kept")
	dead.Kill()
	waitUntilSeenDown(t, other, dead)

	refusedInOneLine(t, removal(other, c.Nodes[2].Name), "409", "majority")
	refusedInOneLine(t, removal(other, "stranger"), "404", "stranger")

	replacement := c.Add()
	replacement.Restart()
	removeNode(t, other, dead)
	waitUntilEven(t, other, 3)
	other.Kill()
	harness.Connect(t, replacement.URL()).Drain(queue, "kept")
}

func TestReplicasSpreadOverZones(t *testing.T) {
	t.Parallel()
	zones := map[string]string{"n1": "a", "n2": "a", "n3": "b", "n4": "c"}
	c := harness.Start(t, 3, func(n *harness.Node) { n.Flags = append(n.Flags, "--zone", zones[n.Name]) })
	grow(c, 1)
	for _, n := range c.Nodes {
		queue := declareLedBy(t, c, n)
		harness.WaitFor(t, "a replica in each zone", func() bool {
			var spread []string
			for _, name := range replicas(t, n, queue) {
				spread = append(spread, zones[name])
			}
			slices.Sort(spread)
			return slices.Equal(spread, []string{"a", "b", "c"})
		})
	}
}

func TestNodesBeyondTheMetadataVotersServe(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, 3)
	grow(c, 3)
	waitUntilEven(t, c.Nodes[0], 6)
	removeNode(t, c.Nodes[5], c.Nodes[0])
	c.Nodes[0].Stop()
	waitUntilEven(t, c.Nodes[5], 5)
	// The metadata survives this only if the sixth node has been given the vote.
	c.Nodes[1].Kill()
	c.Nodes[2].Kill()
	harness.Connect(t, c.Nodes[5].URL()).DeclareExchange(harness.Name(t), "direct", nil)
}

func TestAllNodesReturnAtNewAddresses(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, 3)
	queue := declareLedBy(t, c, c.Nodes[0])
	harness.Connect(t, c.Nodes[0].URL()).Put(queue, "kept")
	c.KillAll()
	var peers []string
	for _, n := range c.Nodes {
		addrs := harness.FreeAddrs(t, 2)
		n.ClusterAddr, n.GossipAddr = addrs[0], addrs[1]
		peers = append(peers, n.GossipAddr)
	}
	for _, n := range c.Nodes {
		n.Peers = peers
	}
	c.StartAll()

	moved := c.Nodes[0]
	moved.Kill()
	addrs := harness.FreeAddrs(t, 2)
	moved.ClusterAddr, moved.GossipAddr = addrs[0], addrs[1]
	moved.Restart()
	c.Nodes[1].Kill()
	harness.Connect(t, moved.URL()).Drain(queue, "kept")
}

func TestNodeWithoutMajorityFencesItself(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, 3)
	alone, others := c.Nodes[0], c.Nodes[1:]
	client := harness.Connect(t, alone.URL())
	for _, n := range others {
		n.Freeze()
	}
	harness.Refused(t, client.Closed(), amqp.ConnectionForced)
	if alone.Ready() == nil {
		t.Error("a fenced node says that it is ready")
	}
	for _, n := range others {
		n.Thaw()
	}
	alone.WaitReady()
	harness.Connect(t, alone.URL()).DeclareQueue(harness.Name(t), nil)
}

func TestSilentNodeLosesItsSessionAndReturns(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, 3)
	silent, queue := c.Nodes[1], harness.Name(t)
	owner := harness.Connect(t, silent.URL())
	_, err := owner.QueueDeclare(queue, false, false, true, false, nil)
	harness.Check(t, err)
	silent.Freeze()
	harness.WaitFor(t, "the exclusive queue to go", func() bool {
		status, _, err := c.Nodes[0].Request(http.MethodGet, "/api/queues/%2F/"+queue, nil)
		return err == nil && status == http.StatusNotFound
	})
	harness.Connect(t, c.Nodes[0].URL()).DeclareQueue(queue, nil)
	silent.Thaw()
	harness.Refused(t, owner.Closed(), amqp.ConnectionForced)
	waitUntilEven(t, c.Nodes[0], 3)
	silent.WaitReady()
	harness.Connect(t, silent.URL()).Put(queue, "after")
}

// The publish waits in the frozen node's socket, and races the news of the binding when it thaws.
func TestNodeThatMissedABindingDoesNotRouteWithoutIt(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, 3)
	slow, queue := c.Nodes[2], declareLedBy(t, c, c.Nodes[0])
	binder, publisher := harness.Connect(t, c.Nodes[0].URL()), harness.Connect(t, slow.URL())
	publisher.Put(queue, "first")
	slow.Freeze()
	binder.Bind(queue, "amq.direct", "late")
	confirmation := publisher.Begin("amq.direct", "late", harness.Text("second"))
	slow.Thaw()
	harness.Equal(t, "confirmed", publisher.Confirmed(confirmation), true)
	binder.Drain(queue, "first", "second")
}

func TestLowDiskOnOneNodeBlocksPublishersOnAll(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, 3)
	full, queue := c.Nodes[2], declareLedBy(t, c, c.Nodes[0])
	publisher := harness.Connect(t, c.Nodes[0].URL())
	publisher.Put(queue, "before")
	blocks := publisher.Conn.NotifyBlocked(make(chan amqp.Blocking, 2))
	full.Flags = []string{"--disk-free-limit", "1EiB"}
	full.Restart()
	harness.WaitFor(t, "the alarm to reach the publisher's node", func() bool {
		publisher.Begin("amq.fanout", "", harness.Text("unrouted"))
		return len(blocks) > 0
	})
	harness.Contains(t, (<-blocks).Reason, "disk")
	held := publisher.Begin("", queue, harness.Text("held"))
	harness.Connect(t, c.Nodes[1].URL()).Drain(queue, "before")

	full.Flags = nil
	full.Restart()
	harness.Equal(t, "blocked", harness.Receive(t, blocks).Active, false)
	harness.Equal(t, "the held publish is confirmed", publisher.Confirmed(held), true)
}

// BenchmarkStart times nodes from their launch until all are ready.
func BenchmarkStart(b *testing.B) {
	harness.Binary(b)
	for _, size := range []int{1, 3} {
		for _, blank := range []bool{true, false} {
			b.Run(fmt.Sprintf("nodes=%d/blank=%t", size, blank), func(b *testing.B) {
				c := harness.Start(b, size)
				for b.Loop() {
					b.StopTimer()
					c.KillAll()
					for _, n := range c.Nodes {
						if blank {
							n.Wipe()
						}
					}
					b.StartTimer()
					c.StartAll()
				}
			})
		}
	}
}
