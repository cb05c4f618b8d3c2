package cluster

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/cluster/group"
	"github.com/warrenmq/warren/proto/clusterpb"
)

const (
	// askTimeout is how long a node that shows signs of life may take to answer.
	askTimeout = 10 * time.Second
	// silenceCheckInterval is how often a node that has yet to answer is checked for them.
	silenceCheckInterval = 50 * time.Millisecond
)

// Ask is Call, but gives up as soon as the node is found dead or frozen.
func (c *Cluster) Ask(ctx context.Context, node, name string, request []byte) ([]byte, error) {
	if c.unresponsive(node) {
		return nil, ErrUnavailable
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	go func() {
		for sleep(ctx, silenceCheckInterval) && !c.unresponsive(node) {
		}
		cancel()
	}()
	return c.Call(ctx, node, name, request)
}

// Survey asks all members at once, and returns the answers of those that gave one.
func (c *Cluster) Survey(ctx context.Context, name string, request []byte) map[string][]byte {
	var mu sync.Mutex
	var asking sync.WaitGroup
	answers := map[string][]byte{}
	for _, member := range c.machine.Roster().Nodes {
		asking.Go(func() {
			if answer, err := c.Ask(ctx, member.Process.Node, name, request); err == nil {
				mu.Lock()
				defer mu.Unlock()
				answers[member.Process.Node] = answer
			}
		})
	}
	asking.Wait()
	return answers
}

// GroupInfo describes a shard, or with ID 0 the metadata.
type GroupInfo struct {
	ID           uint64
	Home, Leader string
	Term         uint64
	Queues       int
	Replicas     []ReplicaInfo
}

// ReplicaInfo describes a member of a group.
type ReplicaInfo struct {
	Node          string
	Voter, Online bool
	// Lag counts the committed entries that it lacks. Only the group's leader knows it.
	Lag uint64
}

// Groups describes every group by rising id, as this node sees it.
func (c *Cluster) Groups() []GroupInfo {
	roster, queues := c.machine.Roster(), c.machine.QueueCounts()
	var groups []GroupInfo
	for _, shard := range append([]*clusterpb.Shard{{Id: metadataGroup}}, roster.Shards...) {
		info := GroupInfo{ID: shard.Id, Home: shard.Home, Queues: queues[shard.Id]}
		info.Leader, info.Term = c.host.Leader(shard.Id)
		var status group.Status
		if h := c.replicas.running(shard.Id); h != nil {
			status = h.group.Status()
		}
		replicas := map[string]ReplicaInfo{}
		add := func(node string, voter bool) {
			replicas[node] = ReplicaInfo{Node: node, Voter: voter, Online: c.online(roster.Node(node)) && !c.unresponsive(node)}
		}
		for _, r := range shard.Replicas {
			add(r.Node, r.Voter)
		}
		for _, m := range status.Members {
			if status.Role == group.Leader {
				replicas[m.Node] = ReplicaInfo{m.Node, m.Voter, m.Online, status.CommitIndex - min(m.Match, status.CommitIndex)}
			} else if shard.Id == metadataGroup {
				add(m.Node, m.Voter)
			}
		}
		for _, node := range slices.Sorted(maps.Keys(replicas)) {
			info.Replicas = append(info.Replicas, replicas[node])
		}
		groups = append(groups, info)
	}
	return groups
}

// AwaitWork returns when a shard that this node leads applies an entry, when a
// leader changes, or when ctx ends.
func (c *Cluster) AwaitWork(ctx context.Context) {
	changed := c.host.Changed()
	ctx, cancel := context.WithCancel(ctx)
	var waiting sync.WaitGroup
	defer waiting.Wait()
	defer cancel()
	for _, h := range c.replicas.all() {
		if leader, _ := c.host.Leader(h.id); h.id != metadataGroup && h.group != nil && leader == c.Name() {
			next := h.group.Applied() + 1
			waiting.Go(func() {
				_ = h.group.WaitApplied(ctx, next) // A group that stops is news as well.
				cancel()
			})
		}
	}
	select {
	case <-changed:
	case <-ctx.Done():
	}
}
