package chaos

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/warrenmq/warren/e2e/chaos/history"
	"github.com/warrenmq/warren/e2e/chaos/lab"
	"github.com/warrenmq/warren/e2e/harness"
)

const (
	replicasPerShard = 3
	shownViolations  = 15
)

// fault strikes a whole cluster, and then puts back what it took.
type fault struct {
	name   string
	strike func(*run)
}

// run is one cluster under load and faults.
type run struct {
	t       *testing.T
	seed    uint64
	cluster *harness.Cluster
	lab     *lab.Lab // nil without root
	// nodes are the members: the founders, and at most one that was added.
	nodes   []*harness.Node
	history *history.Recorder
	load    *load

	// Each fault has its own generator, so its choices do not depend on the timing of earlier ones.
	random *rand.Rand
	fault  string
}

// newRun starts three nodes for an odd seed and five for an even one.
func newRun(t *testing.T, seed uint64, l *lab.Lab, options ...harness.Option) *run {
	t.Helper()
	r := &run{t: t, seed: seed, lab: l, history: history.NewRecorder()}
	if l != nil {
		options = append(options, l.Host, l.Disk)
	}
	r.cluster = harness.New(t, 5-2*int(seed%2), options...)
	r.nodes = slices.Clone(r.cluster.Nodes)
	t.Cleanup(r.keepEvidence)
	r.cluster.StartAll()
	r.awaitWhole()
	r.load = startLoad(t, slices.Clone(r.nodes), r.history, seed)
	return r
}

func (r *run) keepEvidence() {
	if !r.t.Failed() {
		return
	}
	dir, err := os.MkdirTemp("", fmt.Sprintf("warren-chaos-seed-%d-", r.seed))
	harness.Check(r.t, err)
	harness.Check(r.t, r.history.Save(filepath.Join(dir, "history.jsonl")))
	for _, n := range r.cluster.Nodes {
		harness.Check(r.t, os.WriteFile(filepath.Join(dir, n.Name+".log"), []byte(n.Log()), 0o600))
	}
	r.t.Logf("seed %d failed; its history and logs are in %s", r.seed, dir)
}

// endure deals count faults from a deck that is shuffled again whenever it runs out.
func (r *run) endure(deck []fault, count int) {
	r.t.Helper()
	deck, shuffler := slices.Clone(deck), rand.New(rand.NewPCG(r.seed, 0))
	for i := range count {
		if i%len(deck) == 0 {
			shuffler.Shuffle(len(deck), func(a, b int) { deck[a], deck[b] = deck[b], deck[a] })
		}
		f := deck[i%len(deck)]
		r.fault, r.random = f.name, rand.New(rand.NewPCG(shuffler.Uint64(), 0))
		f.strike(r)
		r.awaitWhole()
		r.load.awaitProgress()
		r.history.Record(history.Event{Kind: history.FaultEnded})
		r.load.goHome()
	}
}

// verdict ends the load and judges the history.
func (r *run) verdict() []history.Violation {
	r.t.Helper()
	r.load.finish(r.nodes)
	return history.Check(r.history.Events())
}

func (r *run) requirePromisesKept() {
	r.t.Helper()
	violations := r.verdict()
	for _, v := range violations[:min(len(violations), shownViolations)] {
		r.t.Error(v)
	}
	r.t.Logf("seed %d: %d messages, %d connections, %d violations", r.seed, r.load.messages.Load(), r.load.connections.Load(), len(violations))
}

// disturb announces that the current fault is about to take some nodes away. Their clients
// may notice. Those of other nodes may only if a queue is left without a majority.
func (r *run) disturb(victims ...*harness.Node) {
	r.t.Helper()
	disturbed := victims
	if len(victims) > 1 && r.holdMajority(victims) {
		disturbed = r.nodes
	}
	r.announce(fmt.Sprint(names(victims)), disturbed)
}

func (r *run) announce(detail string, disturbed []*harness.Node) {
	r.t.Helper()
	r.t.Logf("%s %s %s", time.Now().Format("15:04:05.000"), r.fault, detail)
	r.history.Record(history.Event{Kind: history.FaultBegan, Text: r.fault + " " + detail, Nodes: names(disturbed)})
}

func (r *run) holdMajority(nodes []*harness.Node) bool {
	r.t.Helper()
	return slices.ContainsFunc(r.load.workQueues, func(queue string) bool {
		info, err := r.nodes[0].Queue(queue)
		harness.Check(r.t, err)
		spared := slices.DeleteFunc(slices.Clone(info.Members), func(name string) bool { return slices.Contains(names(nodes), name) })
		return len(spared) <= len(info.Members)/2
	})
}

func names(nodes []*harness.Node) (names []string) {
	for _, n := range nodes {
		names = append(names, n.Name)
	}
	return names
}

// awaitWhole waits until all nodes are ready, and every shard has its replicas and a leader.
func (r *run) awaitWhole() {
	r.t.Helper()
	for _, n := range r.nodes {
		n.WaitReady()
	}
	harness.Eventually(r.t, func() error {
		var members []struct {
			Running           bool
			Replicas, Leaders int
		}
		page, err := r.nodes[0].Get("/api/nodes")
		if err != nil {
			return err
		}
		harness.Check(r.t, json.Unmarshal(page, &members))
		var working, replicas, shards int
		for _, m := range members {
			replicas, shards = replicas+m.Replicas, shards+m.Leaders
			if m.Running && m.Leaders > 0 {
				working++
			}
		}
		if len(members) != len(r.nodes) || working != len(r.nodes) || replicas != shards*replicasPerShard {
			return fmt.Errorf("the cluster is not whole: %+v", members)
		}
		return nil
	})
}

func pick[T any](r *run, choices ...T) T { return choices[r.random.IntN(len(choices))] }

// leader returns the leader of a random queue.
func (r *run) leader() *harness.Node { return r.cluster.Leader(pick(r, r.load.workQueues...)) }

func (r *run) except(some ...*harness.Node) []*harness.Node {
	return slices.DeleteFunc(slices.Clone(r.nodes), func(n *harness.Node) bool { return slices.Contains(some, n) })
}

// minority returns first, and sometimes another node if that still leaves a majority.
func (r *run) minority(first *harness.Node, spared ...*harness.Node) []*harness.Node {
	if second := pick(r, r.except(append(spared, first)...)...); len(r.nodes) >= 5 && pick(r, true, false) {
		return []*harness.Node{first, second}
	}
	return []*harness.Node{first}
}

// linger lets a fault last for up to limit. Its length is part of the fault, not a wait for anything.
func (r *run) linger(limit time.Duration) { time.Sleep(time.Duration(r.random.Int64N(int64(limit)))) }

// outlast lets a silence last. Most end around the election; some around the
// fencing of the silent node, and some around the end of its session.
func (r *run) outlast() {
	time.Sleep(pick[time.Duration](r, 500, 500, 500, 500, 500, 500, 3500, 6500) * time.Millisecond)
	r.linger(1500 * time.Millisecond)
}

func startAll(nodes []*harness.Node) {
	for _, n := range nodes {
		n.Start()
	}
}
