package group

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/hashicorp/raft"
)

func briefHandovers(c *testCluster) { c.patience.handoverLimit = pulseInterval }

func TestTransfersUnderLoadLeaveNoOutcomeUnknown(t *testing.T) {
	t.Parallel()
	c := formed(t, 3, 3)
	var want []string
	for round := range 9 {
		leader, next := c.nodes[round%3], c.nodes[(round+1)%3]
		var proposals []*Proposal
		for i := range 3 * maxAppendEntries {
			proposals = append(proposals, leader.Propose(fmt.Append(nil, round, i)))
		}
		c.must(leader.Transfer(c.ctx, next.name))
		for _, p := range proposals {
			if _, result, err := p.Wait(c.ctx); err == nil {
				want = append(want, string(result))
			} else if !errors.Is(err, ErrNotLeader) {
				t.Fatalf("a proposal got %v", err)
			}
		}
	}
	c.converge(c.nodes...)
	if got := c.nodes[0].contents(); !slices.Equal(got, want) {
		t.Errorf("%d proposals succeeded, and the log holds %d", len(want), len(got))
	}
}

func TestALeaderTakesNoProposalOnceItsSuccessorIsKnown(t *testing.T) {
	t.Parallel()
	c := formed(t, 3, 3)
	old, next, _ := c.three()
	old.disk.syncs.shut()
	// A change of members is synced on Raft's main loop, which then cannot step down.
	go func() { _ = old.AddNonvoter(c.ctx, "d#absent") }()
	c.await("the main loop hangs", func() bool { return old.store.Stalled() > 0 })
	_, err := (service{host: next.host}).Stand(c.ctx, old.route(next.id, old.Status().Term))
	c.must(err)
	c.await("the successor is known", func() bool {
		name, _ := old.host.Leader(testGroup)
		return name == next.name
	})
	if _, _, err := old.Propose([]byte("x")).Wait(c.ctx); !errors.Is(err, ErrNotLeader) {
		t.Errorf("a proposal got %v", err)
	}
}

func TestFailedTransfersDoNotBlockWrites(t *testing.T) {
	t.Parallel()
	c := formed(t, 5, 5, briefHandovers)
	leader, dead, stuck := c.three()
	dead.kill()
	c.await("the dead node is noticed", func() bool { return !leader.member(dead.id).Online })
	for range 2 {
		if err := leader.Transfer(c.ctx, dead.name); !errors.Is(err, ErrNotCaughtUp) {
			t.Errorf("to a dead node: %v", err)
		}
	}
	if err := leader.Transfer(c.ctx, "elsewhere"); !errors.Is(err, ErrNotMember) {
		t.Errorf("to a stranger: %v", err)
	}
	stuck.disk.syncs.shut()
	leader.commit("x")
	if err := leader.Transfer(c.ctx, stuck.name); err == nil {
		t.Error("a node that cannot write took over")
	}
	leader.commit("y")
}

func TestAWipedReplicaReturnsOnlyUnderItsNewID(t *testing.T) {
	t.Parallel()
	c := formed(t, 3, 3)
	leader, wiped, other := c.three()
	leader.commit("x")
	oldID, term := wiped.id, leader.Status().Term
	wiped.kill()
	c.must(os.RemoveAll(wiped.dir))
	wiped.restart()
	if _, err := (service{host: wiped.host}).Poll(c.ctx, leader.route(oldID, term)); err == nil {
		t.Fatal("the blank replica answered for the old one")
	}

	c.must(leader.Remove(c.ctx, oldID))
	if err := leader.Promote(c.ctx, wiped.id); !errors.Is(err, ErrNotMember) {
		t.Errorf("promoting a stranger: %v", err)
	}
	c.must(leader.AddNonvoter(c.ctx, wiped.id))
	c.await("it has caught up", func() bool { return leader.member(wiped.id).CaughtUp && wiped.Status().CaughtUp })
	c.must(leader.Promote(c.ctx, wiped.id))
	other.kill()
	index := leader.commit("y")
	if m := leader.member(wiped.id); !m.Voter || m.Match < index {
		t.Errorf("after entry %d the leader sees %+v", index, m)
	}
	c.converge(leader, wiped)
}

func TestAnAbsentReplicaIsNotPromoted(t *testing.T) {
	t.Parallel()
	c := formed(t, 2, 1, briefHandovers)
	leader, id := c.nodes[0], c.nodes[1].open()
	c.must(leader.AddNonvoter(c.ctx, id))
	if err := leader.Promote(c.ctx, id); !errors.Is(err, ErrNotCaughtUp) {
		t.Errorf("got %v", err)
	}
	leader.commit("x")
}

func TestALeaderKeepsItsOwnVote(t *testing.T) {
	t.Parallel()
	c := formed(t, 2, 2)
	leader, other := c.nodes[0], c.nodes[1]
	// Had either change been stored, neither replica could ever be elected again.
	other.kill()
	for _, change := range []func(*Group, context.Context, string) error{(*Group).Demote, (*Group).Remove} {
		brief, cancel := context.WithTimeout(c.ctx, pulseInterval)
		if err := change(leader.Group, brief, leader.id); err == nil {
			t.Error("the leader gave up its vote")
		}
		cancel()
	}
	leader.restart()
	other.restart()
	c.awaitLeader(c.nodes...).commit("x")
}

func TestADemotionCutShortLeavesAMajorityAbleToElect(t *testing.T) {
	t.Parallel()
	c := formed(t, 4, 4)
	leader, demoted, others := c.nodes[0], c.nodes[1], c.nodes[2:]
	for _, n := range others {
		n.kill()
	}
	brief, cancel := context.WithTimeout(c.ctx, pulseInterval)
	defer cancel()
	if err := leader.Demote(brief, demoted.id); err == nil {
		t.Fatal("a change was committed without a majority")
	}
	leader.kill()
	for _, n := range others {
		n.restart()
	}
	c.awaitLeader(c.nodes[1:]...).commit("x")
}

func TestAPromotedReplicaThatIsBehindCompletesAMajority(t *testing.T) {
	t.Parallel()
	c := formed(t, 3, 2)
	leader, other, joiner := c.three()
	id := joiner.open()
	c.must(leader.AddNonvoter(c.ctx, id))
	c.must(leader.instance.Load().raft.AddVoter(raft.ServerID(id), raft.ServerAddress(id), 0, 0).Error())
	other.kill()
	// The leader no longer knows that the entries in which the joiner has no vote are committed.
	leader.restart()
	joiner.start(nil)
	c.converge(leader, joiner)
}

func TestAVoterElectsAMemberThatItHasNotHeardOf(t *testing.T) {
	t.Parallel()
	c := formed(t, 4, 3)
	leader, behind, retired := c.three()
	joiner := c.nodes[3]
	behind.kill()
	c.must(leader.AddNonvoter(c.ctx, joiner.open()))
	joiner.start(nil)
	c.must(leader.Promote(c.ctx, joiner.id))
	c.must(leader.Remove(c.ctx, retired.id))
	retired.kill()
	leader.commit("x")
	leader.kill()

	// Two of the three voters run, and only the new one holds the last entries.
	behind.restart()
	c.converge(joiner, behind)
	if got := behind.contents(); !slices.Equal(got, []string{"x"}) {
		t.Errorf("holds %q", got)
	}
}
