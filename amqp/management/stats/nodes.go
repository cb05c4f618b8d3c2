package stats

import (
	"context"
	"os"
	"runtime"
	"slices"

	"github.com/warrenmq/warren/amqp/server"
	"github.com/warrenmq/warren/cluster"
)

const nodeCall call[nothing, Node] = "stats.node.1"

// Listener is a port of a node. Protocol is spelled as RabbitMQ does.
type Listener struct {
	Protocol, Address string
	Port              int
	TLS               bool
}

// Node is a running node's account of itself.
type Node struct {
	Version                          string
	Pid, Processors, Goroutines      int
	MemoryUsed, MemoryWatermark      int64
	MemoryAlarm                      bool
	DiskFree, DiskFreeLimit          uint64
	Connections, Channels, Consumers int
	Published, Unroutable            uint64
	Listeners                        []Listener
	// Led describes the groups that it leads.
	Led []cluster.GroupInfo
}

// LocalNode describes this node.
func (c *Collector) LocalNode() Node {
	n := Node{
		Version: c.Version, Pid: os.Getpid(), Processors: runtime.GOMAXPROCS(0), Goroutines: runtime.NumGoroutine(),
		MemoryUsed: server.MemoryUsed(), MemoryWatermark: c.Server.MemoryWatermark(), MemoryAlarm: c.Server.MemoryAlarm(),
		Listeners: c.Listeners,
		Led:       slices.DeleteFunc(c.Cluster.Groups(), func(g cluster.GroupInfo) bool { return g.Leader != c.Cluster.Name() }),
	}
	n.DiskFree, n.DiskFreeLimit = c.Cluster.DiskSpace()
	n.Published, n.Unroutable = c.Broker.Traffic()
	for _, connection := range c.Server.Connections() {
		n.Connections++
		n.Channels += len(connection.Channels)
		for _, channel := range connection.Channels {
			n.Consumers += len(channel.Consumers)
		}
	}
	return n
}

// Nodes returns the accounts of the nodes that answer, by name.
func (c *Collector) Nodes(ctx context.Context) map[string]Node {
	return nodeCall.survey(ctx, c, false)
}

// Groups describes every group as its leader sees it, or else as this node does.
func (c *Collector) Groups(nodes map[string]Node) []cluster.GroupInfo {
	groups := c.Cluster.Groups()
	for i, local := range groups {
		groups[i].Leader = ""
		for _, node := range nodes {
			for _, led := range node.Led {
				if led.ID == local.ID && led.Term >= groups[i].Term {
					groups[i] = led
				}
			}
		}
	}
	return groups
}

// Spare returns how many more voters a group can lose and keep a majority. It is negative without one.
func Spare(group cluster.GroupInfo) int {
	voters, online := 0, 0
	for _, replica := range group.Replicas {
		if replica.Voter {
			voters++
			if replica.Online {
				online++
			}
		}
	}
	return online - (voters/2 + 1)
}
