package group

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/storage"
	"github.com/warrenmq/warren/storage/disk"
)

// staysPending fails the test if done closes within a pulse.
func staysPending(c *testCluster, done <-chan struct{}, complaint string) {
	c.t.Helper()
	brief, cancel := context.WithTimeout(c.ctx, pulseInterval)
	defer cancel()
	select {
	case <-done:
		c.t.Fatal(complaint)
	case <-brief.Done():
	}
}

func TestTheLeadersSyncOverlapsButGatesTheCommit(t *testing.T) {
	t.Parallel()
	c := formed(t, 3, 3)
	leader, follower, dead := c.three()
	dead.kill()
	last := leader.Status().LastIndex
	leader.disk.syncs.shut()
	p := leader.Propose([]byte("x"))
	c.await("the follower stores the entry before the leader has synced it", func() bool { return follower.Status().LastIndex > last })
	staysPending(c, p.Done(), "an entry was committed with one durable copy")
	leader.disk.syncs.open()
	_, _, err := p.Wait(c.ctx)
	c.must(err)
}

func TestASoleVoterSyncsBeforeItCommits(t *testing.T) {
	t.Parallel()
	c := formed(t, 2, 2)
	leader := c.nodes[0]
	leader.commit("x")
	c.must(leader.Demote(c.ctx, c.nodes[1].id))
	leader.disk.syncs.shut()
	staysPending(c, leader.Propose([]byte("y")).Done(), "an entry was committed before it was synced")
}

func TestAFormerLeaderDoesNotAcknowledgeItsUnsyncedTail(t *testing.T) {
	t.Parallel()
	c := formed(t, 3, 3)
	old := c.nodes[0]
	index, term := old.commit("x"), old.Status().Term
	c.network.cut(old, c.nodes...)
	old.disk.syncs.shut()
	old.Propose([]byte("y"))
	c.await("the entry is written", func() bool { return old.Status().LastIndex > index })

	acknowledged := make(chan struct{})
	go func() {
		defer close(acknowledged)
		request := &raft.AppendEntriesRequest{RPCHeader: headerOf(old.route("", 0)), Term: term + 1, PrevLogEntry: index, PrevLogTerm: term,
			Entries: []*raft.Log{{Index: index + 1, Term: term, Data: []byte("y")}}}
		if response, err := old.instance.Load().append(request, make(chan raft.RPCResponse, 1)); err != nil || !response.Success {
			t.Errorf("got %+v, %v", response, err)
		}
	}()
	staysPending(c, acknowledged, "an unsynced entry was acknowledged")
	old.disk.syncs.open()
	<-acknowledged
}

func TestAnyMajorityHoldsWhatWasCommittedAtAPowerCut(t *testing.T) {
	t.Parallel()
	for seed := range uint64(6) {
		rng := rand.New(rand.NewPCG(seed, 0))
		c := formed(t, 3, 3, onFakeDisks)
		var proposals []*Proposal
		for i := range 200 {
			proposals = append(proposals, c.nodes[0].Propose(fmt.Append(nil, i, strings.Repeat("x", rng.IntN(4000)))))
		}
		<-proposals[rng.IntN(len(proposals))].Done()
		var rebooted []*disk.Fake
		for _, n := range c.nodes {
			rebooted = append(rebooted, n.disk.FS.(*disk.Fake).PowerCut(rng))
		}
		for i, n := range c.nodes {
			n.kill()
			n.disk, n.failures = &testDisk{FS: rebooted[i]}, make(chan error, 1)
		}
		survivors := without(c.nodes, c.nodes[rng.IntN(3)])
		for _, n := range survivors {
			n.restart()
		}
		c.converge(survivors...)
		held := survivors[0].contents()
		for i, p := range proposals {
			if _, value, err := p.Wait(c.ctx); err == nil && (i >= len(held) || held[i] != string(value)) {
				t.Fatalf("seed %d: entry %d was committed, and is lost", seed, i)
			}
		}
	}
}

func TestADamagedReplicaStopsInsteadOfPanicking(t *testing.T) {
	t.Parallel()
	c := formed(t, 3, 3, func(c *testCluster) { c.segmentBytes = 0 })
	leader, damaged, other := c.three()
	leader.commit("x")
	c.converge(c.nodes...)
	// After a restart its entries are read from the disk as they are committed again.
	damaged.kill()
	c.network.cut(damaged, c.nodes...)
	damaged.restart()
	damaged.disk.garbled.Store(true)
	// A store empties its caches soon after its last write.
	index, term := leader.commit("y"), leader.Status().Term
	appendTo(damaged, term, raft.AppendEntriesRequest{PrevLogEntry: index - 1, PrevLogTerm: term, Entries: entries(index, index, term)})
	c.await("the store has dropped its cache", func() bool {
		return errors.Is(damaged.store.Log().GetLog(2, new(raft.Log)), storage.ErrDamaged)
	})
	c.network.heal()

	c.await("the damage is reported", func() bool { return len(damaged.failures) > 0 })
	if err := <-damaged.failures; !errors.Is(err, storage.ErrDamaged) || damaged.Status().Role != Stopped {
		t.Fatalf("it is %v after %v", damaged.Status().Role, err)
	}
	if _, err := damaged.host.addressee(leader.route(damaged.id, 0)); err == nil {
		t.Error("it still takes calls")
	}
	c.converge(leader, other)
	if got := other.contents(); !slices.Equal(got, []string{"x", "y"}) {
		t.Errorf("the others hold %q", got)
	}
}

func TestFailEndsALeadershipAtOnce(t *testing.T) {
	t.Parallel()
	c := formed(t, 3, 3)
	old := c.nodes[0]
	old.Fail(storage.ErrDamaged)
	if _, _, err := old.Propose([]byte("x")).Wait(c.ctx); !errors.Is(err, ErrNotLeader) {
		t.Errorf("a proposal got %v", err)
	}
	c.awaitLeader(c.nodes[1:]...).commit("y")
	<-old.Done()
}
