package group

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/storage"
)

func TestMain(m *testing.M) {
	// These tests wait far more than they compute. The command line can still override this.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func TestProposalsApplyInOrderAndSurviveARestart(t *testing.T) {
	t.Parallel()
	eachKind(t, func(t *testing.T, kind func(*testCluster)) {
		c := formed(t, 3, 3, kind)
		var want []string
		var proposals []*Proposal
		for i := range 10 * maxAppendEntries {
			want = append(want, fmt.Sprint("value ", i))
			proposals = append(proposals, c.nodes[0].Propose([]byte(want[i])))
		}
		for i, p := range proposals {
			if _, result, err := p.Wait(c.ctx); err != nil || string(result) != want[i] {
				t.Fatalf("proposal %d got %q, %v", i, result, err)
			}
		}
		for _, n := range c.nodes {
			n.kill()
		}
		c.nodes[1].restart()
		c.nodes[2].restart()
		c.converge(c.nodes[1:]...)
		if got := c.nodes[1].contents(); !slices.Equal(got, want) {
			t.Fatalf("after the restart: %q", got)
		}
	})
}

func TestProposeRefusesWhatItCannotTake(t *testing.T) {
	t.Parallel()
	c := formed(t, 3, 3)
	leader, follower, _ := c.three()
	if _, _, err := follower.Propose([]byte("x")).Wait(c.ctx); !errors.Is(err, ErrNotLeader) {
		t.Errorf("a follower answered %v", err)
	}
	for _, size := range []int{0, MaxEntryBytes + 1} {
		if _, _, err := leader.Propose(make([]byte, size)).Wait(c.ctx); err == nil || !strings.Contains(err.Error(), "must hold") {
			t.Errorf("%d bytes: %v", size, err)
		}
	}
	leader.commit(strings.Repeat("x", MaxEntryBytes))

	c.network.cut(leader, c.nodes[1:]...)
	proposals := make([]*Proposal, maxProposals+1)
	for i := range proposals {
		proposals[i] = leader.Propose([]byte("x"))
	}
	leader.host.Stop(testGroup)
	for i, want := range map[int]error{0: ErrLeadershipLost, maxAppendEntries: ErrNotLeader, maxProposals: ErrBusy} {
		if _, _, err := proposals[i].Wait(c.ctx); !errors.Is(err, want) {
			t.Errorf("proposal %d: got %v, want %v", i, err, want)
		}
	}
}

func TestLeadRunsForEachTermOnceEarlierEntriesAreApplied(t *testing.T) {
	t.Parallel()
	c := formed(t, 3, 3)
	a, b, _ := c.three()
	events := make(chan string, 8)
	for _, n := range []*testNode{a, b} {
		n.Lead(func(ctx context.Context) {
			events <- fmt.Sprint(n.name, " has ", len(n.machine.Snapshot().(listSnapshot)))
			<-ctx.Done()
		})
	}
	for i, n := range []*testNode{a, b, a} {
		c.await("a duty starts", func() bool { return len(events) > 0 })
		if got, want := <-events, fmt.Sprint(n.name, " has ", i); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
		n.commit("x")
		c.must(n.Transfer(c.ctx, map[*testNode]string{a: "b", b: "a"}[n]))
	}
}

func TestPushCommitReachesIdleFollowers(t *testing.T) {
	t.Parallel()
	c := formed(t, 3, 3, onFakeDisks)
	c.nodes[0].host.ticker.Stop()
	// Left to the idle appends, these rounds would not end before the deadline.
	for range testDeadline / idleAppendInterval {
		index := c.nodes[0].commit("x")
		c.nodes[0].PushCommit()
		for _, n := range c.nodes {
			c.must(n.WaitApplied(c.ctx, index))
		}
	}
}

func TestVerifyLeaderNeedsAMajorityOfVoters(t *testing.T) {
	t.Parallel()
	c := formed(t, 4, 3)
	leader, learner := c.nodes[0], c.nodes[3]
	c.must(leader.AddNonvoter(c.ctx, learner.open()))
	learner.start(nil)
	c.converge(c.nodes...)
	c.must(leader.VerifyLeader(c.ctx))
	if err := learner.VerifyLeader(c.ctx); !errors.Is(err, ErrNotLeader) {
		t.Errorf("a follower answered %v", err)
	}

	c.network.cut(leader, c.nodes[1:3]...)
	brief, cancel := context.WithTimeout(c.ctx, 2*pulseInterval)
	defer cancel()
	if err := leader.VerifyLeader(brief); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("with only a non-voter in reach: %v", err)
	}
}

func TestAnOutageIsHiddenFromReplication(t *testing.T) {
	t.Parallel()
	c := formed(t, 3, 3)
	leader, away, other := c.three()
	away.kill()
	for range 20 {
		leader.commit("x")
	}
	c.await("the leader misses the follower", func() bool { return !leader.member(away.id).Online })
	away.restart()
	other.kill()
	leader.commit("y")
	c.converge(leader, away)
	if failures := leader.log.count("failed to appendEntries"); failures > 0 {
		t.Errorf("Raft saw %d failures, and would have backed off", failures)
	}
}

// appendTo hands a replica an append as if from a leader in term.
func appendTo(n *testNode, term uint64, request raft.AppendEntriesRequest) bool {
	n.c.t.Helper()
	request.Term, request.RPCHeader = term, headerOf(n.route("", term))
	response, err := n.instance.Load().append(&request, make(chan raft.RPCResponse, 1))
	n.c.must(err)
	return response.Success
}

func TestAFollowerCommitsOnlyWhatTheAppendVerified(t *testing.T) {
	t.Parallel()
	c := formed(t, 3, 3)
	leader := c.nodes[0]
	index, term := leader.commit("committed"), leader.Status().Term
	c.network.cut(leader, c.nodes[1:]...)
	leader.Propose([]byte("stale"))
	c.await("the stale entry is stored", func() bool { return leader.Status().LastIndex > index })

	if !appendTo(leader, term+1, raft.AppendEntriesRequest{PrevLogEntry: index, PrevLogTerm: term, LeaderCommitIndex: index + 1}) {
		t.Fatal("the append was rejected")
	}
	if got := leader.Status().CommitIndex; got != index {
		t.Errorf("committed up to %d, but only %d was verified", got, index)
	}
}

func TestAPulseDoesNotCommitAFormerLeadersTail(t *testing.T) {
	t.Parallel()
	c := formed(t, 3, 3)
	old, next, _ := c.three()
	index, term := old.commit("committed"), old.Status().Term
	c.network.cut(old, c.nodes[1:]...)
	old.Propose([]byte("stale"))
	c.await("the stale entry is stored", func() bool { return old.Status().LastIndex > index })

	in := old.instance.Load()
	claim := old.leading().claim("")
	claim.Route, claim.CommitIndex = next.route(old.id, term+1), index+1
	in.acceptClaim(claim)
	c.await("Raft has taken the heartbeat", func() bool { return !in.raft.LastContact().IsZero() && in.raft.CurrentTerm() > term })
	appendTo(old, term+1, raft.AppendEntriesRequest{}) // Passes the main loop after the heartbeat.
	if got := old.Status().CommitIndex; got != index {
		t.Errorf("committed up to %d, but the log is known to match only to %d", got, index)
	}
}

func TestADeposedLeaderPassesOnNothingOfItsSuccessor(t *testing.T) {
	t.Parallel()
	c := formed(t, 3, 3)
	old, _, behind := c.three()
	index, term := old.commit("x"), old.Status().Term
	c.converge(c.nodes...)
	l := old.leading()
	// The leadership ends some time after Raft's does, and here not before the test.
	old.mu.Lock()
	defer old.mu.Unlock()
	request := raft.AppendEntriesRequest{PrevLogEntry: index, PrevLogTerm: term, Entries: entries(index+1, index+1, term+1), LeaderCommitIndex: index + 1}
	if !appendTo(old, term+1, request) {
		t.Fatal("the successor's append was rejected")
	}

	// A follower that is still in the old term may hold other entries at those indexes.
	if claim := l.claim(behind.id); claim.CommitIndex > index {
		t.Errorf("it claims that %d is committed in its own term, which got only to %d", claim.CommitIndex, index)
	}
	request.Term = term
	if err := (wire{l.in}).AppendEntries(raft.ServerID(behind.id), "", &request, new(raft.AppendEntriesResponse)); !errors.Is(err, ErrNotLeader) {
		t.Errorf("an append in the old term got %v", err)
	}
}

func TestHeartbeatsGoThroughTheMainLoop(t *testing.T) {
	t.Parallel()
	c := formed(t, 3, 3)
	leader, follower, other := c.three()
	term := leader.Status().Term
	follower.disk.syncs.shut()
	leader.commit("x")
	c.await("the follower's main loop hangs", func() bool { return follower.store.Stalled() > 0 })

	// They are still answered.
	other.kill()
	c.must(leader.VerifyLeader(c.ctx))

	// A newer term is not acted on beside the main loop.
	claim := leader.leading().claim(follower.id)
	claim.Route.Term++
	follower.instance.Load().acceptClaim(claim)
	time.Sleep(pulseInterval)
	if got := follower.Status().Term; got != term {
		t.Errorf("the term went from %d to %d while the main loop was busy", term, got)
	}
	follower.disk.syncs.open()
	c.await("the heartbeat is taken", func() bool { return follower.Status().Term > term })
}

func TestAnEntryOfANewerFormatStopsTheReplica(t *testing.T) {
	t.Parallel()
	c := formed(t, 1, 1)
	n := c.nodes[0]
	applied := n.Applied()
	if _, _, err := n.Propose([]byte("too new")).Wait(c.ctx); !errors.Is(err, ErrLeadershipLost) {
		t.Errorf("the proposal got %v", err)
	}
	c.await("the failure is reported", func() bool { return len(n.failures) > 0 })
	if err := <-n.failures; !errors.Is(err, storage.ErrNewerFormat) || n.Applied() != applied {
		t.Errorf("stopped at %d with %v", n.Applied(), err)
	}
}

func TestBootstrapFinishesAfterACrash(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	n := c.nodes[0]
	id := n.open()
	c.must(n.store.Stable().SetUint64([]byte("CurrentTerm"), 5))
	n.start([]string{id})
	if term := c.awaitLeader(n).Status().Term; term != 6 {
		t.Errorf("leads in term %d, want 6", term)
	}
}
