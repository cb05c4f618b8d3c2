//go:build chaos

package chaos

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/warrenmq/warren/e2e/chaos/lab"
	"github.com/warrenmq/warren/e2e/harness"
)

const (
	bulkBytes = 256 << 10
	// backlogBulks does not fit twice on a disk that has tightBytes free.
	backlogBulks   = 150 << 20 / bulkBytes
	freeLimitBytes = 64 << 20
	tightBytes     = freeLimitBytes + 100<<20
)

func bulk(i int) string { return fmt.Sprintf("bulk %06d.", i) + string(make([]byte, bulkBytes)) }

// startWithBacklog has the first node lead the queues "backlog" and "traffic", which share a shard.
func startWithBacklog(t *testing.T) (*lab.Lab, *harness.Cluster, *harness.Client) {
	l := lab.New(t)
	c := harness.Start(t, 3, l.Host, l.Disk, harness.Flags("--shards-per-node=1", fmt.Sprint("--disk-free-limit=", freeLimitBytes)))
	client := harness.Connect(t, c.Nodes[0].URL())
	client.DeclareQueue("backlog", nil)
	client.DeclareQueue("traffic", nil)
	harness.WaitFor(t, "the first node to lead", func() bool { return c.Leader("backlog") == c.Nodes[0] })
	for i := range backlogBulks {
		client.Put("backlog", bulk(i))
	}
	return l, c, client
}

// requireBacklogWithout shows that the last node is a full replica, and that publishers are not blocked.
func requireBacklogWithout(t *testing.T, c *harness.Cluster, lost *harness.Node) {
	lost.Kill()
	client := harness.Connect(t, c.Nodes[2].URL())
	client.Put("traffic", "not blocked")
	deliveries := client.Subscribe("backlog", nil)
	for i := range backlogBulks {
		harness.Check(t, harness.Expect(t, deliveries, bulk(i))[0].Ack(false))
	}
}

func TestAnOutageFillsNeitherTheLeadersDiskNorThatOfTheNodeThatReturns(t *testing.T) {
	t.Parallel()
	l, c, client := startWithBacklog(t)
	leader, absent := c.Nodes[0], c.Nodes[2]
	absent.Restart() // Once ready, it holds the whole backlog.
	absent.Stop()
	l.Fill(leader, tightBytes)
	l.Fill(absent, tightBytes)

	consumer := harness.Connect(t, leader.URL())
	deliveries := consumer.Subscribe("traffic", nil)
	for i := range 2 * backlogBulks {
		client.Put("traffic", bulk(i))
		harness.Check(t, harness.Receive(t, deliveries).Ack(false))
	}
	absent.Restart()
	harness.Contains(t, absent.Log(), "no room for the leader's copy")
	requireBacklogWithout(t, c, leader)
}

func TestADamagedCopyMakesRoomForItsReplacement(t *testing.T) {
	t.Parallel()
	l, c, _ := startWithBacklog(t)
	victim := c.Nodes[2]
	victim.Restart()
	victim.Stop()
	l.Fill(victim, tightBytes)
	segments, _ := filepath.Glob(filepath.Join(victim.DataDir, "shard-*", "log-*", "*.seg")) // The pattern is valid.
	for _, path := range segments {
		data, err := os.ReadFile(path)
		harness.Check(t, err)
		if bytes.Contains(data, []byte("bulk 000100.")) {
			harness.Check(t, os.Remove(path))
		}
	}
	victim.Restart()
	harness.Contains(t, victim.Log(), "deleting the unusable copy")
	requireBacklogWithout(t, c, c.Nodes[0])
}
