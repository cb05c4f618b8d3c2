package group

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/cluster/transport"
	"github.com/warrenmq/warren/proto/raftpb"
	"github.com/warrenmq/warren/storage/replica"
)

// dropLog commits entries until a snapshot has taken the place of the present log.
func (n *testNode) dropLog() {
	n.c.t.Helper()
	last := n.Status().LastIndex
	filler := []byte("-")
	if n.c.kind == replica.Shard {
		filler = []byte(strings.Repeat("-", 16<<10))
	}
	for n.store.Log().GetLog(last, new(raft.Log)) == nil {
		for range 4 * maxAppendEntries {
			n.Propose(filler)
		}
		n.commit("-")
	}
}

func (n *testNode) snapshotIndex() uint64 {
	snapshots, err := n.store.Snapshots().List()
	n.c.must(err)
	if len(snapshots) == 0 {
		return 0
	}
	return snapshots[0].Index
}

func TestANewReplicaGetsASnapshotWithItsBodies(t *testing.T) {
	t.Parallel()
	eachKind(t, func(t *testing.T, kind func(*testCluster)) {
		c := formed(t, 2, 1, kind)
		leader, joiner := c.nodes[0], c.nodes[1]
		for i := range 40 {
			leader.commit(fmt.Sprint(i, strings.Repeat("x", 20_000)))
		}
		leader.dropLog()
		c.must(leader.AddNonvoter(c.ctx, joiner.open()))
		joiner.start(nil)
		leader.commit("later")
		c.converge(leader, joiner)
		c.await("a snapshot is installed", func() bool { return joiner.log.count("installed a snapshot") > 0 })
		joiner.restart()
		c.converge(leader, joiner)
	})
}

// installOn sends a node the leader's newest snapshot, as Raft would.
func installOn(leader, n *testNode) {
	c := leader.c
	c.t.Helper()
	snapshots, err := leader.store.Snapshots().List()
	c.must(err)
	meta, data, err := leader.store.Snapshots().Open(snapshots[0].ID)
	c.must(err)
	defer data.Close()
	l := leader.leading()
	f := &follower{l: l, id: n.id, ctx: c.ctx}
	reply, err := f.install(&raft.InstallSnapshotRequest{Term: l.term, LastLogIndex: meta.Index, LastLogTerm: meta.Term, Size: meta.Size,
		Configuration: raft.EncodeConfiguration(meta.Configuration), ConfigurationIndex: meta.ConfigurationIndex}, data)
	if err != nil || !reply.Success {
		c.t.Fatalf("the install got %v, %v", reply, err)
	}
}

// snapshotted returns a leader with a fresh snapshot, and a replica that it does not replicate to.
func snapshotted(t *testing.T, kind func(*testCluster)) (c *testCluster, leader, other *testNode) {
	c = formed(t, 2, 1, kind)
	leader, other = c.nodes[0], c.nodes[1]
	leader.commit("x")
	c.must(leader.instance.Load().raft.Snapshot().Error())
	other.open()
	other.start(nil)
	c.await("the nodes are connected", func() bool {
		_, err := leader.host.client(other.name, transport.Bulk).Poll(c.ctx, &raftpb.Route{Group: testGroup, To: other.id})
		return err == nil
	})
	return c, leader, other
}

func entries(first, last, term uint64) (made []*raft.Log) {
	for index := first; index <= last; index++ {
		made = append(made, &raft.Log{Index: index, Term: term, Data: []byte("y")})
	}
	return made
}

// awaitRestart waits until the replica takes calls again after an install.
func (n *testNode) awaitRestart() {
	n.c.await("the replica runs again", func() bool { return n.instance.Load().ctx.Err() == nil })
}

func TestAppendsGoOnAfterAnInstallOverALongerLog(t *testing.T) {
	t.Parallel()
	eachKind(t, func(t *testing.T, kind func(*testCluster)) {
		c, leader, n := snapshotted(t, kind)
		index, term := leader.snapshotIndex(), leader.Status().Term
		appendTo(n, 1, raft.AppendEntriesRequest{Entries: entries(1, index+5, 1)})
		installOn(leader, n)
		n.awaitRestart()

		// The second is what a leader sends when the reply to the first is lost.
		for range 2 {
			if !appendTo(n, term, raft.AppendEntriesRequest{PrevLogEntry: index, PrevLogTerm: term, Entries: entries(index+1, index+1, term)}) {
				t.Fatal("the entry after the snapshot was rejected")
			}
		}
		appendTo(n, term, raft.AppendEntriesRequest{PrevLogEntry: index + 1, PrevLogTerm: term, LeaderCommitIndex: index + 1})
		c.must(n.WaitApplied(c.ctx, index+1))
		if got := fmt.Sprint(n.contents()); got != "[x y]" {
			t.Errorf("holds %s", got)
		}
	})
}

func TestAnOutdatedInstallDropsNoEntries(t *testing.T) {
	t.Parallel()
	_, leader, n := snapshotted(t, onFakeDisks)
	index, term := leader.snapshotIndex(), leader.Status().Term
	installOn(leader, n)
	n.awaitRestart()
	appendTo(n, term, raft.AppendEntriesRequest{PrevLogEntry: index, PrevLogTerm: term, Entries: entries(index+1, index+3, term)})
	installOn(leader, n)
	if last, _ := n.store.Log().LastIndex(); last != index+3 {
		t.Errorf("acknowledged entries up to %d, and holds them up to %d", index+3, last)
	}
}

func TestTheMachineDoesNotGoBackWhenRaftRestarts(t *testing.T) {
	t.Parallel()
	c, leader, _ := snapshotted(t, onFakeDisks)
	leader.commit("y")
	old := leader.instance.Load()
	leader.contact.mu.Lock()
	leader.contact.at = -2 * c.patience.suspectAfter
	leader.contact.mu.Unlock()
	old.cancel()
	c.await("it leads again", func() bool { return leader.instance.Load() != old && leader.Status().Role == Leader })
	leader.commit("z")
	if got := fmt.Sprint(leader.contents()); got != "[x y z]" {
		t.Errorf("holds %s", got)
	}
}

func TestADrainedIdleShardFreesItsDisk(t *testing.T) {
	t.Parallel()
	c := formed(t, 3, 3)
	const values, valueBytes = 100, 32 << 10
	for range values {
		c.nodes[0].commit(strings.Repeat("x", valueBytes))
	}
	c.converge(c.nodes...)
	c.nodes[0].commit("clear")
	for _, n := range c.nodes {
		c.await("the disk is freed", func() bool { return n.store.DiskBytes() < values*valueBytes/4 })
	}
}

func TestAFollowerThatIsGivenUpCostsAnotherNoLog(t *testing.T) {
	t.Parallel()
	c := formed(t, 5, 5, onFakeDisks)
	leader, dead, behind := c.three()
	dead.kill()
	leader.dropLog()
	needed := leader.Status().LastIndex
	c.await("the follower has it all", func() bool { return leader.member(behind.id).Match == needed })
	behind.kill()
	leader.tick()
	for range 40 {
		leader.commit(strings.Repeat("-", 16<<10))
	}
	c.await("a snapshot is taken", func() bool { return leader.snapshotIndex() > needed })
	c.await("the log before the follower's is freed", func() bool {
		return leader.store.Log().GetLog(needed-8, new(raft.Log)) != nil
	})
	if err := leader.store.Log().GetLog(needed, new(raft.Log)); err != nil {
		t.Errorf("entry %d: %v", needed, err)
	}
}

func TestTheLogIsKeptForAFollowerThatIsBehind(t *testing.T) {
	t.Parallel()
	c := formed(t, 3, 3)
	leader, behind, _ := c.three()
	behind.kill()
	c.await("the leader misses the follower", func() bool { return !leader.member(behind.id).Online })
	leader.tick()
	for range 30 {
		leader.commit(strings.Repeat("-", 16<<10))
	}
	c.await("a snapshot is taken", func() bool { return leader.snapshotIndex() > 0 })
	behind.restart()
	c.converge(c.nodes...)
	if leader.log.count("installing snapshot on") > 0 {
		t.Error("it needed a snapshot")
	}
}
