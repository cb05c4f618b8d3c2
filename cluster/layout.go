package cluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/warrenmq/warren/cluster/placement"
	"github.com/warrenmq/warren/fsm/meta"
	"github.com/warrenmq/warren/proto/clusterpb"
)

var (
	// ErrUnknownNode means that no member has the name.
	ErrUnknownNode = errors.New("no such node")
	// ErrUnsafe means that a removal would cost a majority.
	ErrUnsafe = errors.New("the node cannot be removed now")
)

// online reports whether a node, which may be nil, is registered and not known to be dead.
func (c *Cluster) online(node *clusterpb.Node) bool {
	return node.GetSession() != 0 && (node.Process.Node == c.Name() || !c.transport.Gone(node.Process.Node))
}

func (c *Cluster) layout(roster *meta.Roster) (l placement.Layout) {
	for _, n := range roster.Nodes {
		l.Nodes = append(l.Nodes, placement.Node{
			Name: n.Process.Node, Zone: n.Zone, Homes: int(n.HomeShards),
			Online: c.online(n), Leaving: n.Leaving, Full: n.Condition.GetDiskFull(),
		})
	}
	for _, s := range roster.Shards {
		shard := placement.Shard{ID: s.Id, Home: s.Home, Size: int(s.Size), Founded: len(s.Founders) > 0}
		for _, r := range s.Replicas {
			shard.Replicas = append(shard.Replicas, placement.Replica{Node: r.Node, Voter: r.Voter, Retiring: r.Retiring})
		}
		l.Shards = append(l.Shards, shard)
	}
	return l
}

// plan commits the next step towards the ideal layout.
func (s *steward) plan(ctx context.Context) (more bool) {
	roster := s.c.machine.Roster()
	if roster.LastShard == 0 && len(roster.Nodes) < int(roster.Founders) {
		return false
	}
	if step, ok := placement.Next(s.c.layout(roster)); ok {
		s.c.logger.Info("changing the layout", "step", step.String())
		return s.change(ctx, commandFor(step, roster)) != nil
	}
	voters := votingNodes(s.group.Status().Members)
	for _, node := range roster.Nodes {
		if name := node.Process.Node; node.Leaving && roster.Vacated(name) && !slices.Contains(voters, name) {
			s.c.logger.Info("removing a node that holds nothing any more", "node", name)
			return s.change(ctx, &clusterpb.MembershipCommand{Change: &clusterpb.MembershipCommand_Forget{Forget: name}}) != nil
		}
	}
	return false
}

func commandFor(step placement.Step, roster *meta.Roster) *clusterpb.MembershipCommand {
	command, target := &clusterpb.MembershipCommand{}, &clusterpb.ShardNode{Shard: step.Shard, Node: step.Node}
	switch step.Action {
	case placement.AddShard:
		command.Change = &clusterpb.MembershipCommand_AddShard{AddShard: &clusterpb.AddShard{
			Id: roster.LastShard + 1, Home: step.Node, Size: uint32(step.Size), Nodes: step.Replicas,
		}}
	case placement.SetHome:
		command.Change = &clusterpb.MembershipCommand_SetHome{SetHome: target}
	case placement.AddReplica:
		command.Change = &clusterpb.MembershipCommand_AddReplica{AddReplica: target}
	case placement.RetireReplica:
		command.Change = &clusterpb.MembershipCommand_RetireReplica{RetireReplica: target}
	}
	return command
}

// PlaceQueue picks the shard for a new queue. replicas is the group size that
// it asks for, or 0. The first queue of a larger size at a node makes that shard.
func (c *Cluster) PlaceQueue(ctx context.Context, locator placement.Locator, replicas int) (shard uint64, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, submitTimeout, ErrUnavailable)
	defer cancel()
	queue := placement.Queue{Locator: locator, Client: c.Name(), Replicas: replicas, Dice: rand.Uint32()}
	err = c.until(ctx, func() bool {
		roster := c.machine.Roster()
		layout := c.layout(roster)
		var home string
		var size int
		if shard, home, size = placement.Locate(layout, queue, c.machine.QueueCounts()); shard != 0 || home == "" {
			return shard != 0
		}
		if !slices.ContainsFunc(layout.Shards, func(s placement.Shard) bool { return s.Home == home && s.Size == size }) {
			// The next try sees whether it went through.
			_ = c.changeRoster(ctx, commandFor(placement.NewShard(layout, home, size), roster))
		}
		return false
	})
	return shard, err
}

// ShardInfo names a shard's leader, the nodes that vote in it, and those of them that run.
func (c *Cluster) ShardInfo(shard uint64) (leader string, members, online []string) {
	roster := c.machine.Roster()
	for _, r := range roster.Shard(shard).GetReplicas() {
		if r.Voter {
			members = append(members, r.Node)
			if c.online(roster.Node(r.Node)) {
				online = append(online, r.Node)
			}
		}
	}
	leader, _ = c.host.Leader(shard)
	return leader, members, online
}

// NodeInfo describes a member.
type NodeInfo struct {
	Name, Zone                 string
	Running, Leaving, DiskFull bool
	Started                    time.Time
	// Replicas and Leaders count the shards in which it votes, and those that it leads.
	Replicas, Leaders int
}

// Nodes lists the members in the order they joined.
func (c *Cluster) Nodes() (nodes []NodeInfo) {
	roster := c.machine.Roster()
	for _, n := range roster.Nodes {
		info := NodeInfo{
			Name: n.Process.Node, Zone: n.Zone, Started: time.Unix(0, n.Process.StartedUnixNanos),
			Running: c.online(n), Leaving: n.Leaving, DiskFull: n.Condition.GetDiskFull(),
		}
		for _, shard := range roster.Shards {
			if roster.Replica(shard.Id, info.Name).GetVoter() {
				info.Replicas++
			}
			if leader, _ := c.host.Leader(shard.Id); leader == info.Name {
				info.Leaders++
			}
		}
		nodes = append(nodes, info)
	}
	return nodes
}

// RemoveNode moves a node's replicas to the others, whether it runs or not, and
// returns once it is no longer a member. The removal goes on if ctx ends first.
func (c *Cluster) RemoveNode(ctx context.Context, name string) error {
	if err := c.AwaitLease(ctx); err != nil {
		return err
	}
	roster, metadata := c.machine.Roster(), c.replicas.running(metadataGroup)
	node := roster.Node(name)
	if node == nil {
		return fmt.Errorf("%w: %q", ErrUnknownNode, name)
	}
	if metadata == nil {
		return ErrUnavailable
	}
	if !node.Leaving {
		if err := placement.CheckRemoval(c.layout(roster), votingNodes(metadata.group.Status().Members), name); err != nil {
			return fmt.Errorf("%w: %w", ErrUnsafe, err)
		}
		if err := c.changeRoster(ctx, &clusterpb.MembershipCommand{Change: &clusterpb.MembershipCommand_Leave{Leave: name}}); err != nil {
			return err
		}
		if node := c.machine.Roster().Node(name); node != nil && !node.Leaving {
			return fmt.Errorf("%w: all other nodes are being removed", ErrUnsafe)
		}
	}
	// A node may be out of the group before it learns from the log that it was removed.
	return c.until(ctx, func() bool { return !c.machine.Roster().Node(name).GetLeaving() || c.removed.Load() })
}
