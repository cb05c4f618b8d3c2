package group

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/proto/raftpb"
)

func without(nodes []*testNode, n *testNode) []*testNode {
	return slices.DeleteFunc(slices.Clone(nodes), func(other *testNode) bool { return other == n })
}

// Raft's own timers are off in these tests, unless one says otherwise.

func TestAKilledLeaderIsReplacedInOneTerm(t *testing.T) {
	t.Parallel()
	for _, voters := range []int{3, 5} {
		c := formed(t, voters, voters)
		for range 4 {
			old := c.awaitLeader(c.nodes...)
			old.commit("x")
			c.converge(c.nodes...)
			term := old.Status().Term
			old.kill()
			if got := c.awaitLeader(without(c.nodes, old)...).Status().Term; got != term+1 {
				t.Fatalf("with %d voters the term went from %d to %d", voters, term, got)
			}
			old.restart()
		}
	}
}

func TestTheLongestLogStandsThoughAnotherIsPreferred(t *testing.T) {
	t.Parallel()
	c := formed(t, 3, 3)
	old, ahead, preferred := c.three()
	term := old.Status().Term
	c.network.cut(old, preferred)
	old.commit("x")
	old.kill()
	if leader := c.awaitLeader(ahead, preferred); leader != ahead || leader.Status().Term != term+1 {
		t.Errorf("node %s leads in term %d, after term %d", leader.name, leader.Status().Term, term)
	}
}

func TestASilentLeaderIsReplacedAndRejoins(t *testing.T) {
	t.Parallel()
	c := formed(t, 3, 3, func(c *testCluster) { c.patience.suspectAfter = defaultPatience.suspectAfter })
	old := c.awaitLeader(c.nodes...)
	c.network.cut(old, c.nodes...)
	stale := old.Propose([]byte("stale"))
	c.awaitLeader(without(c.nodes, old)...).commit("new")
	c.network.heal()
	if _, _, err := stale.Wait(c.ctx); !errors.Is(err, ErrLeadershipLost) {
		t.Errorf("the stale proposal got %v", err)
	}
	c.converge(c.nodes...)
	if got := old.contents(); !slices.Equal(got, []string{"new"}) {
		t.Errorf("the former leader holds %q", got)
	}
}

func TestALeaderThatStopsIsReplacedThoughItsNodeAnswers(t *testing.T) {
	t.Parallel()
	c := formed(t, 3, 3)
	c.nodes[0].host.Stop(testGroup)
	c.awaitLeader(c.nodes...).commit("x")
}

func TestALeaderWithAHungDiskGivesWay(t *testing.T) {
	t.Parallel()
	// The limit holds for the healthy nodes too, so their disks must not be the machine's.
	c := formed(t, 3, 3, onFakeDisks, func(c *testCluster) { c.patience.diskStallLimit = 2 * time.Second })
	old := c.awaitLeader(c.nodes...)
	old.disk.syncs.shut()
	if _, _, err := old.Propose([]byte("x")).Wait(c.ctx); !errors.Is(err, ErrLeadershipLost) {
		t.Fatalf("the proposal got %v", err)
	}
	c.awaitLeader(without(c.nodes, old)...)
}

func TestASplitVoteIsSettledWithoutATimeout(t *testing.T) {
	t.Parallel()
	c := formed(t, 3, 3)
	old, rivals := c.nodes[0], c.nodes[1:]
	term := old.Status().Term
	for _, n := range rivals {
		c.network.cut(n, c.nodes...)
	}
	for _, n := range rivals {
		c.must(n.instance.Load().standIf(term, func() bool { return true }))
		c.await("it stands", func() bool { return n.Status().Term > term })
	}
	old.kill()
	c.network.heal()
	// Standing again takes two terms, the first of which ends the candidacy.
	if got := c.awaitLeader(rivals...).Status().Term; got != term+3 {
		t.Errorf("the term went from %d to %d", term, got)
	}
}

func TestOneFollowerAloneCausesNoElection(t *testing.T) {
	t.Parallel()
	c := formed(t, 3, 3)
	leader, _, loner := c.three()
	term := leader.Status().Term
	loner.kill()
	c.network.cut(loner, leader)
	c.patience.raftTimeout = pulseInterval
	loner.restart()
	// By then its polls have come to nothing, and Raft's timer has brought on a pre-vote.
	c.await("its campaign fails", func() bool { return loner.log.count("pre-vote denied")+loner.log.count("vote granted") > 0 })
	if got := loner.Status().Term; got != term {
		t.Fatalf("its term went from %d to %d", term, got)
	}
	c.network.heal()
	leader.commit("x")
	c.converge(c.nodes...)
	if got := leader.Status(); got.Role != Leader || got.Term != term {
		t.Errorf("the leader of term %d is now %v in term %d", term, got.Role, got.Term)
	}
}

// After a pause of the whole machine, Raft's timers have run out on every follower.
func TestRaftsTimersAloneDeposeNoLeader(t *testing.T) {
	t.Parallel()
	c := formed(t, 3, 3)
	leader := c.nodes[0]
	term := leader.Status().Term
	c.patience.raftTimeout = pulseInterval / 10
	for _, n := range c.nodes[1:] {
		n.restart()
		c.converge(c.nodes...)
	}
	for _, n := range c.nodes[1:] {
		before := n.log.count("entering candidate state")
		c.await("it has campaigned", func() bool { return n.log.count("entering candidate state") > before+3 })
	}
	if got := leader.Status(); got.Role != Leader || got.Term != term {
		t.Errorf("the leader of term %d is now %v in term %d", term, got.Role, got.Term)
	}
}

func TestALeaderWithoutAMajorityStepsDown(t *testing.T) {
	t.Parallel()
	c := formed(t, 3, 3, func(c *testCluster) { c.patience.resignAfter = defaultPatience.resignAfter })
	leader := c.awaitLeader(c.nodes...)
	c.network.cut(leader, c.nodes...)
	c.await("it steps down", func() bool {
		name, _ := leader.host.Leader(testGroup)
		return name == "" && leader.instance.Load().raft.State() == raft.Follower
	})
	c.network.heal()
	c.awaitLeader(c.nodes...).commit("x")
}

func TestFoundersElectWithoutATimer(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	var ids []string
	for _, n := range c.nodes {
		ids = append(ids, n.open())
	}
	c.nodes[1].start(ids)
	c.nodes[2].start(ids)
	if leader := c.awaitLeader(c.nodes...); leader.name != "c" {
		t.Errorf("node %s leads, not the preferred one", leader.name)
	}
}

func TestNodesWithoutAReplicaLearnEachLeader(t *testing.T) {
	t.Parallel()
	c := formed(t, 4, 3)
	outsider := c.nodes[3]
	changed := outsider.host.Changed()
	c.must(c.nodes[0].Transfer(c.ctx, "b"))
	if leader := c.awaitLeader(c.nodes...); leader.name != "b" {
		t.Fatalf("node %s leads", leader.name)
	}
	<-changed
	outsider.kill()
	outsider.boot()
	c.awaitLeader(c.nodes...)
	for _, n := range c.nodes[:3] {
		n.kill()
	}
	c.await("the dead leader is forgotten", func() bool {
		name, _ := outsider.host.Leader(testGroup)
		return name == ""
	})
}

func TestStandChecksTermAndSuffrage(t *testing.T) {
	t.Parallel()
	c := formed(t, 3, 3)
	leader, voter, learner := c.three()
	c.must(leader.Demote(c.ctx, learner.id))
	c.converge(c.nodes...)
	term := leader.Status().Term
	for n, term := range map[*testNode]uint64{voter: term - 1, learner: term, leader: term} {
		if _, err := (service{host: n.host}).Stand(c.ctx, leader.route(n.id, term)); err == nil {
			t.Errorf("node %s stood", n.name)
		}
	}
}

func TestACandidateHoldsOthersBackUntilTheyRefuseIt(t *testing.T) {
	t.Parallel()
	c := formed(t, 3, 3)
	leader, candidate, other := c.three()
	term := leader.Status().Term
	c.network.cut(candidate, c.nodes...)
	peer := service{host: candidate.host}
	_, err := peer.Stand(c.ctx, leader.route(candidate.id, term))
	c.must(err)
	c.await("it campaigns", func() bool { return candidate.Status().Term > term })
	if reply, err := peer.Poll(c.ctx, other.route(candidate.id, term)); err != nil || !reply.Leads {
		t.Errorf("a voter that it has not reached is told %v, %v", reply, err)
	}
	if reply, err := peer.Poll(c.ctx, other.route(candidate.id, term+1)); err != nil || reply.Leads || !reply.Orphaned {
		t.Errorf("a voter that refused it is told %v, %v", reply, err)
	}
}

func TestTheBestReplicaOutOfReachOfAMajorityIsPassedOver(t *testing.T) {
	t.Parallel()
	c := formed(t, 5, 5, func(c *testCluster) { c.patience.suspectAfter = defaultPatience.suspectAfter })
	old, bridge, best := c.three()
	c.network.cut(best, c.nodes[3:]...)
	old.kill()
	// The two behind the bridge give way to it, and it gives way to the best.
	c.awaitLeader(bridge, c.nodes[3], c.nodes[4]).commit("x")
}

func TestWhoStands(t *testing.T) {
	orphan := func(index uint64) *raftpb.PollReply {
		return &raftpb.PollReply{Orphaned: true, Eligible: true, LastIndex: index, LastTerm: 2}
	}
	content := &raftpb.PollReply{Eligible: true, LastIndex: 11, LastTerm: 2}
	for name, test := range map[string]struct {
		others []*raftpb.PollReply
		defers deference
		want   bool
	}{
		"alone":                       {others: []*raftpb.PollReply{nil, nil}},
		"the other has a leader":      {others: []*raftpb.PollReply{nil, {Eligible: true}}},
		"the leader answers":          {others: []*raftpb.PollReply{{Leads: true}, orphan(9)}},
		"longest log":                 {others: []*raftpb.PollReply{nil, orphan(9)}, want: true},
		"shorter log":                 {others: []*raftpb.PollReply{orphan(9), orphan(11)}},
		"equal logs, lower id":        {others: []*raftpb.PollReply{nil, orphan(10)}, want: true},
		"a longer log that cannot":    {others: []*raftpb.PollReply{nil, {Orphaned: true, LastIndex: 11, LastTerm: 2}}},
		"two of five":                 {others: []*raftpb.PollReply{nil, nil, nil, orphan(9)}},
		"a better one may yet notice": {others: []*raftpb.PollReply{nil, content, orphan(9), orphan(9)}},
		"a better one did not notice": {others: []*raftpb.PollReply{nil, content, orphan(9), orphan(9)}, defers: toOrphans, want: true},
		"a better one may yet stand":  {others: []*raftpb.PollReply{nil, orphan(11), orphan(9), orphan(9)}, defers: toOrphans},
		"a better one did not stand":  {others: []*raftpb.PollReply{nil, orphan(11), orphan(9), orphan(9)}, defers: toNone, want: true},
	} {
		poll := tally{own: opinion{"a", orphan(10)}, voters: len(test.others) + 1}
		for _, reply := range test.others {
			poll.others = append(poll.others, opinion{"z", reply})
		}
		if got := poll.elects(test.defers); got != test.want {
			t.Errorf("%s: stands = %v", name, got)
		}
	}
}
