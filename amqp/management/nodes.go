package management

import (
	"strconv"
	"time"

	"github.com/warrenmq/warren/amqp/management/stats"
	"github.com/warrenmq/warren/cluster"
)

// Node is a member of the cluster. Replicas and Leaders count shards. The fields
// from Version on are known only of a node that is running.
type Node struct {
	Name          string `json:"name"`
	Type          string `json:"type"`
	Running       bool   `json:"running"`
	DiskFreeAlarm bool   `json:"disk_free_alarm"`
	MemoryAlarm   bool   `json:"mem_alarm"`
	Zone          string `json:"zone"`
	Leaving       bool   `json:"leaving"`
	Replicas      int    `json:"replicas"`
	Leaders       int    `json:"leaders"`
	// Partitions is always empty: a node that is cut off stops serving instead.
	Partitions []string `json:"partitions"`

	Version       string `json:"warren_version,omitempty"`
	Pid           string `json:"os_pid,omitempty"`
	UptimeMs      int64  `json:"uptime,omitempty"`
	Processors    int    `json:"processors,omitempty"`
	Goroutines    int    `json:"proc_used,omitempty"`
	MemoryUsed    int64  `json:"mem_used,omitempty"`
	MemoryLimit   int64  `json:"mem_limit,omitempty"`
	DiskFree      uint64 `json:"disk_free,omitempty"`
	DiskFreeLimit uint64 `json:"disk_free_limit,omitempty"`
	Sockets       int    `json:"sockets_used,omitempty"`
}

// showNodes counts a node as running if it has just answered.
func (r *request) showNodes(reports map[string]stats.Node) []Node {
	return mapped(r.cluster.Nodes(), func(info cluster.NodeInfo) Node {
		n := Node{
			Name: info.Name, Type: "disc", DiskFreeAlarm: info.DiskFull, Zone: info.Zone, Leaving: info.Leaving,
			Replicas: info.Replicas, Leaders: info.Leaders, Partitions: []string{},
		}
		if report, answered := reports[info.Name]; answered {
			n.Running, n.Version, n.Pid, n.UptimeMs = true, report.Version, strconv.Itoa(report.Pid), time.Since(info.Started).Milliseconds()
			n.Processors, n.Goroutines, n.Sockets = report.Processors, report.Goroutines, report.Connections
			n.MemoryUsed, n.MemoryLimit, n.MemoryAlarm = report.MemoryUsed, report.MemoryWatermark, report.MemoryAlarm
			n.DiskFree, n.DiskFreeLimit = report.DiskFree, report.DiskFreeLimit
		}
		return n
	})
}

func (r *request) listNodes() error {
	return replyList(r, r.showNodes(r.Stats.Nodes(r.ctx)), func(n Node) string { return n.Name }, itself)
}

func (r *request) getNode() error {
	for _, n := range r.showNodes(r.Stats.Nodes(r.ctx)) {
		if n.Name == r.path["name"] {
			return reply(r, n)
		}
	}
	return errNotFound
}

// removeNode answers once the node's replicas have moved, which takes as long as copying them.
func (r *request) removeNode() error { return r.done(r.cluster.RemoveNode(r.ctx, r.path["name"])) }

type member struct {
	Name     string `json:"name"`
	Zone     string `json:"zone"`
	Running  bool   `json:"running"`
	Leaving  bool   `json:"leaving"`
	DiskFull bool   `json:"disk_full"`
}

type group struct {
	ID       uint64    `json:"id"`
	Home     string    `json:"home"`
	Leader   string    `json:"leader"`
	Term     uint64    `json:"term"`
	Queues   int       `json:"queues"`
	Replicas []replica `json:"replicas"`
}

type replica struct {
	Node   string `json:"node"`
	Voter  bool   `json:"voter"`
	Online bool   `json:"online"`
	Lag    uint64 `json:"lag"`
}

func (r *request) getCluster() error {
	reports := r.Stats.Nodes(r.ctx)
	return reply(r, struct {
		Nodes  []member `json:"nodes"`
		Shards []group  `json:"shards"`
	}{
		mapped(r.showNodes(reports), func(n Node) member { return member{n.Name, n.Zone, n.Running, n.Leaving, n.DiskFreeAlarm} }),
		mapped(r.Stats.Groups(reports), func(g cluster.GroupInfo) group {
			return group{g.ID, g.Home, g.Leader, g.Term, g.Queues, mapped(g.Replicas, func(r cluster.ReplicaInfo) replica { return replica(r) })}
		}),
	})
}
