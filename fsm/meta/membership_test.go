package meta

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/proto/clusterpb"
)

type rosterCommand = clusterpb.MembershipCommand

func registration(node string, process uint64, format uint32, coldStart bool) *rosterCommand {
	return &rosterCommand{Change: &clusterpb.MembershipCommand_Register{Register: &clusterpb.Register{
		Node:      &clusterpb.Node{Process: &clusterpb.Process{Node: node, Id: process}, FormatLevel: format},
		ColdStart: coldStart,
	}}}
}

func shardAddition(id uint64, nodes ...string) *rosterCommand {
	return &rosterCommand{Change: &clusterpb.MembershipCommand_AddShard{AddShard: &clusterpb.AddShard{Id: id, Home: nodes[0], Size: 3, Nodes: nodes}}}
}

func replicaClaim(shard uint64, node, id string) *rosterCommand {
	return &rosterCommand{Change: &clusterpb.MembershipCommand_ClaimReplica{ClaimReplica: &clusterpb.ClaimReplica{Shard: shard, Node: node, Id: id}}}
}

func replicaRetirement(shard uint64, node string) *rosterCommand {
	return &rosterCommand{Change: &clusterpb.MembershipCommand_RetireReplica{RetireReplica: &clusterpb.ShardNode{Shard: shard, Node: node}}}
}

func membersReport(shard uint64, voters ...string) *rosterCommand {
	return &rosterCommand{Change: &clusterpb.MembershipCommand_ReportMembers{ReportMembers: &clusterpb.ReportMembers{Shard: shard, Voters: voters}}}
}

func membershipAfter(commands ...*rosterCommand) *Membership {
	m := &Membership{}
	for _, command := range commands {
		m.Apply(command)
	}
	return m
}

func TestRegistrationEndsSessions(t *testing.T) {
	m := membershipAfter(registration("a", 1, 1, false), registration("b", 2, 1, false))
	for _, step := range []struct {
		why     string
		command *rosterCommand
		ended   []uint64
		cold    bool
	}{
		{"the same process again", registration("a", 1, 1, false), nil, false},
		{"a new process", registration("a", 3, 1, false), []uint64{1}, false},
		{"a cold start", registration("b", 4, 1, true), []uint64{3, 2}, true},
		{"its repeat", registration("b", 4, 1, true), nil, false},
	} {
		if got := m.Apply(step.command); !slices.Equal(got.Ended, step.ended) || got.ColdStart != step.cold {
			t.Errorf("%s: got %+v", step.why, got)
		}
	}
}

func TestFormatLevelRisesWithTheLastNode(t *testing.T) {
	m := membershipAfter(registration("a", 1, 2, false), registration("b", 2, 1, false), shardAddition(1, "a"))
	if level := m.Roster().FormatLevel; level != 1 {
		t.Fatalf("level %d while b supports 1", level)
	}
	m.Apply(registration("b", 3, 2, false))
	m.Apply(registration("old", 4, 1, false))
	if r := m.Roster(); r.FormatLevel != 2 || r.Node("old") != nil {
		t.Errorf("level %d, and an older program registered as %v", r.FormatLevel, r.Node("old"))
	}
}

func TestReplicaLeavesTheRosterOnlyAfterItsGroup(t *testing.T) {
	m := membershipAfter(registration("a", 1, 1, false), registration("b", 2, 1, false), shardAddition(1, "a", "b"), replicaClaim(1, "a", "a#1"))
	if founders := m.Roster().Shard(1).Founders; founders != nil {
		t.Fatalf("founded by %v before b has its files", founders)
	}
	for _, command := range []*rosterCommand{replicaClaim(1, "b", "b#1"), replicaRetirement(1, "b"), membersReport(1, "a#1", "b#1")} {
		if m.Apply(command); m.Roster().Vacated("b") {
			t.Fatalf("b's replica is gone after %v", command)
		}
	}
	if m.Apply(membersReport(1, "a#1")); !m.Roster().Vacated("b") {
		t.Error("b's replica is still listed")
	}
}

func randomRosterCommand(rng *rand.Rand) *rosterCommand {
	node := func() string { return string(rune('a' + rng.IntN(4))) }
	name, shard := node(), rng.Uint64N(4)
	id := func(node string) string { return fmt.Sprint(node, "#", rng.IntN(2)) }
	target := &clusterpb.ShardNode{Shard: shard, Node: name}
	commands := []*rosterCommand{
		registration(name, rng.Uint64N(3), 1+rng.Uint32N(2), rng.IntN(9) == 0),
		shardAddition(shard, name, node(), node()),
		replicaClaim(shard, name, id(name)),
		replicaRetirement(shard, name),
		membersReport(shard, id(node()), id(node())),
		{Change: &clusterpb.MembershipCommand_EndSession{EndSession: rng.Uint64N(20)}},
		{Change: &clusterpb.MembershipCommand_Leave{Leave: name}},
		{Change: &clusterpb.MembershipCommand_Forget{Forget: name}},
		{Change: &clusterpb.MembershipCommand_SetHome{SetHome: target}},
		{Change: &clusterpb.MembershipCommand_AddReplica{AddReplica: target}},
		{Change: &clusterpb.MembershipCommand_Register{Register: &clusterpb.Register{}}},
		{},
	}
	return commands[rng.IntN(len(commands))]
}

func TestMembershipInvariants(t *testing.T) {
	for seed := range uint64(100) {
		rng, m, twice := rand.New(rand.NewPCG(seed, 0)), &Membership{}, &Membership{}
		ended := map[uint64]bool{}
		for range 100 {
			command, before := randomRosterCommand(rng), m.Snapshot()
			captured := proto.CloneOf(before)
			for _, session := range m.Apply(command).Ended {
				ended[session] = true
			}
			twice.Restore(captured)
			twice.Apply(command)
			twice.Apply(command)
			if !proto.Equal(before, captured) || !proto.Equal(m.Snapshot(), twice.Snapshot()) {
				t.Fatalf("seed %d: %v changed a snapshot, or differs when repeated after a restore", seed, command)
			}
			if fault := rosterFault(before, m.Roster(), ended); fault != "" {
				t.Fatalf("seed %d: after %v %s", seed, command, fault)
			}
		}
	}
}

func rosterFault(before *clusterpb.MembershipSnapshot, r *Roster, ended map[uint64]bool) string {
	for session := uint64(1); session <= r.LastSession; session++ {
		if r.Live(session) == ended[session] {
			return fmt.Sprintf("session %d is both live and reported ended, or neither", session)
		}
	}
	for _, old := range before.Shards {
		if len(old.Founders) > 0 && !slices.Equal(old.Founders, r.Shard(old.Id).Founders) {
			return "a shard was founded twice"
		}
	}
	for _, shard := range r.Shards {
		if r.Node(shard.Home) == nil || slices.ContainsFunc(shard.Replicas, func(x *clusterpb.Replica) bool { return r.Node(x.Node) == nil }) {
			return "a shard names a node that is no member"
		}
	}
	if r.FormatLevel < before.FormatLevel {
		return "the format level fell"
	}
	return ""
}
