package meta

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/proto/clusterpb"
)

// apply edits a roster that no reader has seen yet.
func (r *Roster) apply(cmd *clusterpb.MembershipCommand) (effects MembershipEffects) {
	switch c := cmd.GetChange().(type) {
	case *clusterpb.MembershipCommand_Found:
		r.Founders = max(r.Founders, c.Found.GetFounders())
	case *clusterpb.MembershipCommand_Register:
		effects.ColdStart = r.register(c.Register)
	case *clusterpb.MembershipCommand_EndSession:
		if node := r.Holder(c.EndSession); node != nil {
			endSessionOf(node)
		}
	case *clusterpb.MembershipCommand_SetCondition:
		if node := r.Holder(c.SetCondition.GetSession()); node != nil {
			node.Condition = c.SetCondition.Condition
		}
	case *clusterpb.MembershipCommand_Leave:
		r.leave(c.Leave)
	case *clusterpb.MembershipCommand_Forget:
		r.forget(c.Forget)
	case *clusterpb.MembershipCommand_AddShard:
		r.addShard(c.AddShard)
	case *clusterpb.MembershipCommand_SetHome:
		if shard := r.Shard(c.SetHome.GetShard()); shard != nil && r.staying(c.SetHome.Node) {
			shard.Home = c.SetHome.Node
		}
	case *clusterpb.MembershipCommand_AddReplica:
		r.addReplica(c.AddReplica.GetShard(), c.AddReplica.GetNode())
	case *clusterpb.MembershipCommand_RetireReplica:
		r.retireReplica(c.RetireReplica.GetShard(), c.RetireReplica.GetNode())
	case *clusterpb.MembershipCommand_ClaimReplica:
		r.claimReplica(c.ClaimReplica)
	case *clusterpb.MembershipCommand_ReportMembers:
		r.reportMembers(c.ReportMembers)
	case *clusterpb.MembershipCommand_Recover:
		effects.Leap = r.recoverFrom(c.Recover)
	}
	r.raiseFormatLevel()
	return effects
}

func (r *Roster) register(c *clusterpb.Register) (coldStart bool) {
	name := c.GetNode().GetProcess().GetNode()
	if name == "" || c.Node.FormatLevel < r.FormatLevel {
		return false
	}
	old := r.Node(name)
	if old.GetSession() != 0 && old.Process.Id == c.Node.Process.Id && old.ReplicaId == c.Node.ReplicaId {
		return false
	}
	if c.ColdStart {
		for _, node := range r.Nodes {
			endSessionOf(node)
		}
	}
	r.LastSession++
	node := proto.CloneOf(c.Node)
	node.Session, node.Leaving = r.LastSession, old.GetLeaving()
	if old == nil {
		r.Nodes = append(r.Nodes, node)
	} else {
		r.Nodes[slices.Index(r.Nodes, old)] = node
	}
	return c.ColdStart
}

func endSessionOf(node *clusterpb.Node) { node.Session, node.Condition = 0, nil }

func (r *Roster) staying(name string) bool {
	node := r.Node(name)
	return node != nil && !node.Leaving
}

func (r *Roster) leave(name string) {
	node := r.Node(name)
	if node != nil && slices.ContainsFunc(r.Nodes, func(n *clusterpb.Node) bool { return n != node && !n.Leaving }) {
		node.Leaving = true
	}
}

func (r *Roster) forget(name string) {
	if node := r.Node(name); node.GetLeaving() && r.Vacated(name) {
		r.Nodes = slices.DeleteFunc(r.Nodes, func(n *clusterpb.Node) bool { return n == node })
	}
}

// raiseFormatLevel waits for the founders, so that the first to register cannot lock the others out.
func (r *Roster) raiseFormatLevel() {
	if len(r.Nodes) == 0 || r.LastShard == 0 {
		return
	}
	supported := r.Nodes[0].FormatLevel
	for _, node := range r.Nodes {
		supported = min(supported, node.FormatLevel)
	}
	r.FormatLevel = max(r.FormatLevel, supported)
}

func (r *Roster) addShard(c *clusterpb.AddShard) {
	if c.GetId() != r.LastShard+1 || !r.staying(c.Home) {
		return
	}
	r.LastShard++
	r.Shards = append(r.Shards, &clusterpb.Shard{Id: c.Id, Home: c.Home, Size: c.Size})
	for _, node := range c.Nodes {
		r.addReplica(c.Id, node)
	}
}

func (r *Roster) addReplica(id uint64, node string) {
	if shard := r.Shard(id); shard != nil && r.staying(node) && r.Replica(id, node) == nil {
		shard.Replicas = append(shard.Replicas, &clusterpb.Replica{Node: node})
	}
}

func (r *Roster) retireReplica(id uint64, node string) {
	shard, replica := r.Shard(id), r.Replica(id, node)
	if replica == nil {
		return
	}
	replica.Retiring = true
	if replica.Id == "" || len(shard.Founders) == 0 { // No Raft group knows of it.
		shard.Replicas = slices.DeleteFunc(shard.Replicas, func(other *clusterpb.Replica) bool { return other == replica })
		foundShardIfClaimed(shard)
	}
}

func (r *Roster) claimReplica(c *clusterpb.ClaimReplica) {
	if replica := r.Replica(c.GetShard(), c.GetNode()); replica != nil && replica.Id != c.Id && !replica.Retiring {
		replica.Id, replica.Voter = c.Id, false
		foundShardIfClaimed(r.Shard(c.Shard))
	}
}

// foundShardIfClaimed fixes the first Raft configuration, so that all who bootstrap the group agree on it.
func foundShardIfClaimed(shard *clusterpb.Shard) {
	unclaimed := slices.ContainsFunc(shard.Replicas, func(replica *clusterpb.Replica) bool { return replica.Id == "" })
	if len(shard.Founders) > 0 || unclaimed {
		return
	}
	for _, replica := range shard.Replicas {
		replica.Voter = true
		shard.Founders = append(shard.Founders, replica.Id)
	}
}

func (r *Roster) reportMembers(c *clusterpb.ReportMembers) {
	shard := r.Shard(c.GetShard())
	if shard == nil {
		return
	}
	for _, replica := range shard.Replicas {
		replica.Voter = slices.Contains(c.Voters, replica.Id)
	}
	shard.Replicas = slices.DeleteFunc(shard.Replicas, func(replica *clusterpb.Replica) bool {
		return replica.Retiring && !replica.Voter && !slices.Contains(c.Nonvoters, replica.Id)
	})
}

func (r *Roster) recoverFrom(c *clusterpb.Recover) (leap uint64) {
	keeper := c.GetMetadata().GetNode()
	if r.Node(keeper) == nil || !slices.Contains(c.Nodes, keeper) {
		return 0
	}
	r.Nodes = slices.DeleteFunc(r.Nodes, func(n *clusterpb.Node) bool { return !slices.Contains(c.Nodes, n.Process.Node) })
	for _, node := range r.Nodes {
		endSessionOf(node)
		node.Leaving, node.ReplicaId = false, ""
	}
	r.Node(keeper).ReplicaId = c.Metadata.Id
	r.LastSession += c.Leap
	for _, shard := range r.Shards {
		replica := &clusterpb.Replica{Node: keeper}
		if kept := firstMatch(c.Replicas, func(k *clusterpb.ClaimReplica) bool { return k.GetShard() == shard.Id }); kept != nil {
			replica.Node, replica.Id = kept.Node, kept.Id
		}
		shard.Replicas, shard.Founders = []*clusterpb.Replica{replica}, nil
		foundShardIfClaimed(shard)
		if r.Node(shard.Home) == nil {
			shard.Home = replica.Node
		}
	}
	return c.Leap
}
