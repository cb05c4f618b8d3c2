package placement

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// world plays the cluster around the planner, and checks that each step is safe.
type world struct {
	Layout
	t      *testing.T
	rng    *rand.Rand
	joined int
}

func (w *world) join(zone string, homes int) {
	w.joined++
	w.Nodes = append(w.Nodes, Node{Name: fmt.Sprint("n", w.joined), Zone: zone, Homes: homes, Online: true})
}

func (w *world) take(step Step) {
	if step.Action == AddShard {
		s := Shard{ID: uint64(len(w.Shards) + 1), Home: step.Node, Size: step.Size}
		for _, node := range step.Replicas {
			s.Replicas = append(s.Replicas, Replica{Node: node})
		}
		w.Shards = append(w.Shards, s)
		return
	}
	s := &w.Shards[step.Shard-1]
	switch node := w.node(step.Node); {
	case step.Action != RetireReplica && (!node.Online || node.Leaving):
		w.t.Fatalf("%v, which is not available: %+v", step, w.Layout)
	case step.Action == SetHome:
		s.Home = step.Node
	case step.Action == AddReplica:
		if s.holds(step.Node) {
			w.t.Fatalf("%v, which holds it: %+v", step, w.Layout)
		}
		s.Replicas = append(s.Replicas, Replica{Node: step.Node})
	default:
		r := &s.Replicas[slices.Index(s.nodes(), step.Node)]
		rest := without(s.Voters(), step.Node)
		if r.Voter && (!w.HasMajority(rest) || len(rest) < min(s.Size, len(w.staying()))) {
			w.t.Fatalf("%v leaves too few: %+v", step, w.Layout)
		}
		if r.Retiring = true; !s.Founded {
			s.Replicas = slices.DeleteFunc(s.Replicas, func(r Replica) bool { return r.Retiring })
		}
	}
}

// work lets one shard carry out what was asked of it, if it can.
func (w *world) work() bool {
	for _, i := range w.rng.Perm(len(w.Shards)) {
		s := &w.Shards[i]
		before := slices.Clone(s.Replicas)
		if !s.Founded && !slices.ContainsFunc(s.nodes(), func(name string) bool { return !w.node(name).Online }) || w.HasMajority(s.Voters()) {
			s.Replicas = slices.DeleteFunc(s.Replicas, func(r Replica) bool { return r.Retiring })
			for j, r := range s.Replicas {
				s.Replicas[j].Voter = r.Voter || w.node(r.Node).Online
			}
			s.Founded = len(s.Replicas) > 0
		}
		if !slices.Equal(before, s.Replicas) {
			return true
		}
	}
	return false
}

// run interleaves planning and work for a number of rounds, and reports whether both came to an end.
func (w *world) run(rounds int) (rested bool) {
	for range rounds {
		w.Nodes = slices.DeleteFunc(w.Nodes, func(n Node) bool {
			return n.Leaving && w.load(n.Name) == 0 && !slices.ContainsFunc(w.Shards, func(s Shard) bool { return s.Home == n.Name })
		})
		if step, ok := Next(w.Layout); ok && w.rng.IntN(2) == 0 {
			w.take(step)
		} else if !w.work() && !ok {
			return true
		}
	}
	return false
}

func (w *world) disturb(zones, homes int) {
	n := &w.Nodes[w.rng.IntN(len(w.Nodes))]
	switch w.rng.IntN(5) {
	case 0, 1:
		if len(w.Nodes) < 8 {
			w.join(fmt.Sprint("z", w.rng.IntN(zones)), homes)
		}
	case 2:
		n.Online = !n.Online
	case 3:
		n.Leaving = n.Leaving || CheckRemoval(w.Layout, MetadataVoters(w.Layout, nil), n.Name) == nil
	default:
		if n.Online && !n.Leaving && len(w.staying()) >= 5 && w.rng.IntN(3) == 0 {
			w.take(NewShard(w.Layout, n.Name, 5))
		}
	}
}

func (w *world) requireIdeal(zoned bool) {
	zones := map[string]bool{}
	var loads, surpluses []int
	for _, n := range w.Nodes {
		if n.Leaving {
			w.t.Fatalf("%s never left: %+v", n.Name, w.Layout)
		}
		zones[n.Zone] = true
		loads, surpluses = append(loads, w.load(n.Name)), append(surpluses, w.surplus(n))
	}
	for _, s := range w.Shards {
		spread := map[string]bool{}
		for _, name := range s.nodes() {
			spread[w.node(name).Zone] = true
		}
		if !s.settled() || !s.holds(s.Home) || len(s.Replicas) != min(s.Size, len(w.Nodes)) || len(spread) != min(len(s.Replicas), len(zones)) {
			w.t.Fatalf("shard %d is misplaced: %+v", s.ID, w.Layout)
		}
	}
	if slices.Min(surpluses) < 0 || slices.Max(surpluses)-slices.Min(surpluses) > 1 {
		w.t.Fatalf("homes are uneven: %+v", w.Layout)
	}
	if !zoned && slices.Max(loads)-slices.Min(loads) > 1 {
		w.t.Fatalf("replicas are uneven: %v in %+v", loads, w.Layout)
	}
	if !Provided(w.Layout) {
		w.t.Fatalf("an ideal layout does not count as provided: %+v", w.Layout)
	}
}

func TestAnyHistoryEndsInTheIdealLayout(t *testing.T) {
	for seed := range uint64(150) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := &world{t: t, rng: rand.New(rand.NewPCG(seed, 0))}
			zones, homes := []int{1, 1, 2, 3, 4}[seed%5], 1+w.rng.IntN(2)
			w.join("z0", homes)
			for range w.rng.IntN(30) {
				w.disturb(zones, homes)
				w.run(w.rng.IntN(20))
			}
			for i := range w.Nodes {
				w.Nodes[i].Online = true
			}
			if !w.run(5000) {
				t.Fatalf("the planner never rests: %+v", w.Layout)
			}
			w.requireIdeal(zones > 1)
		})
	}
}

func founded(t *testing.T, nodes int) *world {
	w := &world{t: t, rng: rand.New(rand.NewPCG(1, 0))}
	for range nodes {
		w.join("", 1)
	}
	w.run(1000)
	return w
}

func TestNothingMovesWhileANodeIsDown(t *testing.T) {
	w := founded(t, 4)
	w.Nodes[0].Online = false
	if step, ok := Next(w.Layout); ok {
		t.Errorf("a node went down, and the planner wants to %v", step)
	}
}

func TestNothingMovesOntoAFullDisk(t *testing.T) {
	w := founded(t, 3)
	w.join("", 1)
	w.Nodes[3].Full = true
	if w.run(1000); w.load("n4") != 1 {
		t.Errorf("n4 holds more than its home shard: %+v", w.Layout)
	}
}

func TestRemovalKeepsAMajority(t *testing.T) {
	for _, c := range []struct {
		nodes  int
		down   []int
		remove string
		safe   bool
	}{
		{1, nil, "n1", false},
		{2, nil, "n1", true},
		{2, []int{0}, "n1", false},
		{3, []int{0}, "n1", true},
		{3, []int{0}, "n2", false},
		{4, []int{0}, "n2", true},
		{5, []int{0, 1, 2}, "n1", false},
	} {
		w := founded(t, c.nodes)
		voters := MetadataVoters(w.Layout, nil)
		for _, i := range c.down {
			w.Nodes[i].Online = false
		}
		if err := CheckRemoval(w.Layout, voters, c.remove); (err == nil) != c.safe {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestMetadataVotersChangeOnlyForAReason(t *testing.T) {
	w := founded(t, 7)
	current := []string{"n7", "n6", "n5", "n4", "n3"}
	expect := func(why string, want ...string) {
		t.Helper()
		if current = MetadataVoters(w.Layout, current); !slices.Equal(current, want) {
			t.Errorf("%s: got %v, want %v", why, current, want)
		}
	}
	w.Nodes[6].Online = false
	expect("a voter is down", "n7", "n6", "n5", "n4", "n3")
	w.Nodes[6].Leaving = true
	expect("a voter leaves", "n6", "n5", "n4", "n3", "n1")
	w.Nodes[1].Zone = "elsewhere"
	expect("a zone has no voter", "n6", "n5", "n4", "n3", "n2")
}
