package placement

import (
	"cmp"
	"fmt"
	"slices"
)

// Action is a kind of change to the layout.
type Action int

// The actions of a Step.
const (
	AddShard Action = iota + 1
	SetHome
	AddReplica
	RetireReplica
)

// Step is one change to the layout.
type Step struct {
	Action Action
	Shard  uint64 // 0 for AddShard
	Node   string // the home, or the replica's node
	// Size and Replicas describe a new shard.
	Size     int
	Replicas []string
}

func (s Step) String() string {
	switch s.Action {
	case AddShard:
		return fmt.Sprintf("make a shard at %s on %v", s.Node, s.Replicas)
	case SetHome:
		return fmt.Sprintf("make %s the home of shard %d", s.Node, s.Shard)
	case AddReplica:
		return fmt.Sprintf("copy shard %d to %s", s.Shard, s.Node)
	default:
		return fmt.Sprintf("take shard %d off %s", s.Shard, s.Node)
	}
}

// Next returns a step towards the ideal layout, if one is safe now. In that
// layout every node has its home shards, and every shard has its number of
// replicas: one at home, the others over as many zones as possible, and then
// as evenly over the nodes as possible. A replica moves by an addition and,
// once the new one votes, a retirement, so a shard never runs short of copies.
func Next(l Layout) (Step, bool) {
	for _, plan := range []func() (Step, bool){l.planHomes, l.planCounts, l.planMove} {
		if step, ok := plan(); ok {
			return step, true
		}
	}
	return Step{}, false
}

// Provided reports whether every node that is online has its home shards, and
// every shard is founded and has been given the replicas that it can get now.
func Provided(l Layout) bool {
	_, homesDue := l.planHomes()
	return !homesDue && !slices.ContainsFunc(l.Shards, func(s Shard) bool {
		_, possible := l.bestAddition(s)
		return !s.Founded || len(s.Replicas) < s.Size && possible
	})
}

// NewShard returns the step that makes a shard at a home.
func NewShard(l Layout, home string, size int) Step {
	s := Shard{Home: home, Size: size, Replicas: []Replica{{Node: home}}}
	for len(s.Replicas) < size {
		node, ok := l.bestAddition(s)
		if !ok {
			break
		}
		s.Replicas = append(s.Replicas, Replica{Node: node})
	}
	return Step{Action: AddShard, Node: home, Size: size, Replicas: s.nodes()}
}

// planHomes gives the node most short of homes a shard that another node can spare, or else a new one.
func (l Layout) planHomes() (Step, bool) {
	nodes := l.available()
	if len(nodes) == 0 {
		return Step{}, false
	}
	neediest := slices.MinFunc(nodes, func(a, b Node) int { return cmp.Compare(l.surplus(a), l.surplus(b)) })
	for _, s := range l.Shards {
		if l.node(s.Home).Leaving {
			return Step{Action: SetHome, Shard: s.ID, Node: neediest.Name}, true
		}
	}
	for _, s := range l.Shards {
		spare := l.surplus(l.node(s.Home))
		if s.Size == DefaultSize && spare > 0 && spare > l.surplus(neediest)+1 {
			return Step{Action: SetHome, Shard: s.ID, Node: neediest.Name}, true
		}
	}
	if l.surplus(neediest) < 0 {
		return NewShard(l, neediest.Name, DefaultSize), true
	}
	return Step{}, false
}

// planCounts brings each shard to its number of replicas, none of them on a leaving node.
func (l Layout) planCounts() (Step, bool) {
	for _, s := range l.Shards {
		wanted := min(s.Size, len(l.staying()))
		if node, ok := l.stuckReplica(s, wanted); ok {
			return Step{Action: RetireReplica, Shard: s.ID, Node: node}, true
		}
		retiring := slices.ContainsFunc(s.Replicas, func(r Replica) bool { return r.Retiring })
		kept := slices.DeleteFunc(s.nodes(), func(name string) bool { return l.node(name).Leaving })
		if len(kept) < wanted && !retiring {
			if node, ok := l.bestAddition(s); ok {
				return Step{Action: AddReplica, Shard: s.ID, Node: node}, true
			}
		}
		if s.settled() && len(kept) >= wanted && len(s.Replicas) > wanted {
			if node, ok := l.bestRetirement(s); ok {
				return Step{Action: RetireReplica, Shard: s.ID, Node: node}, true
			}
		}
	}
	return Step{}, false
}

// stuckReplica finds a replica that has no vote yet and is not worth waiting for.
func (l Layout) stuckReplica(s Shard, wanted int) (string, bool) {
	for _, r := range s.Replicas {
		node := l.node(r.Node)
		dispensable := !s.Founded || len(s.Voters()) >= wanted
		if !r.Voter && !r.Retiring && (node.Leaving || !node.Online && dispensable) {
			return r.Node, true
		}
	}
	return "", false
}

// planMove starts the most useful move. Moves are optional and copy whole
// shards, so there is one at a time, and only in a cluster that is all there.
func (l Layout) planMove() (Step, bool) {
	busy := slices.ContainsFunc(l.Shards, func(s Shard) bool { return !s.settled() || len(s.Replicas) > s.Size })
	if busy || len(l.available()) < len(l.Nodes) {
		return Step{}, false
	}
	var best Step
	var bestChange cost
	for _, s := range l.Shards {
		for _, to := range l.Nodes {
			if change, ok := l.bestSwap(s, to.Name); ok && !to.Full && change.compare(bestChange) < 0 {
				best, bestChange = Step{Action: AddReplica, Shard: s.ID, Node: to.Name}, change
			}
		}
	}
	return best, best.Action != 0
}

// bestSwap returns how the cost changes if a shard gains a replica on a node and loses its worst one.
func (l Layout) bestSwap(s Shard, to string) (change cost, ok bool) {
	if s.holds(to) {
		return cost{}, false
	}
	_, after, ok := cheapest(s.nodes(), func(from string) cost { return l.cost(s, with(without(s.nodes(), from), to)) })
	return after.minus(l.cost(s, s.nodes())), ok
}

func (l Layout) bestAddition(s Shard) (string, bool) {
	var candidates []string
	for _, n := range l.available() {
		if !s.holds(n.Name) {
			candidates = append(candidates, n.Name)
		}
	}
	node, _, ok := cheapest(candidates, func(name string) cost { return l.cost(s, with(s.nodes(), name)) })
	return node, ok
}

// bestRetirement considers only the replicas that the online voters can do without.
func (l Layout) bestRetirement(s Shard) (string, bool) {
	candidates := slices.DeleteFunc(s.nodes(), func(name string) bool { return !l.HasMajority(without(s.Voters(), name)) })
	if slices.ContainsFunc(s.nodes(), func(name string) bool { return l.node(name).Leaving }) {
		candidates = slices.DeleteFunc(candidates, func(name string) bool { return !l.node(name).Leaving })
	}
	node, _, ok := cheapest(candidates, func(name string) cost { return l.cost(s, without(s.nodes(), name)) })
	return node, ok
}
