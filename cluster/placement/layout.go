// Package placement decides where queues, replicas and leaders belong. It is
// pure: it is shown a layout and answers with a choice.
package placement

import "slices"

const (
	// DefaultSize is how many replicas a shard has unless a queue asks for more.
	DefaultSize = 3
	// MaxSize bounds what a queue may ask for: beyond it, replicas only slow writes down.
	MaxSize = 9
)

// Layout is the cluster's nodes and shards.
type Layout struct {
	Nodes  []Node
	Shards []Shard
}

// Node is a member of the cluster.
type Node struct {
	Name string
	Zone string
	// Homes is how many shards of the default size it wants to lead.
	Homes   int
	Online  bool
	Leaving bool
	// Full says that its disk is nearly full.
	Full bool
}

// Shard is a Raft group that hosts queues.
type Shard struct {
	ID   uint64
	Home string
	Size int
	// Founded is false until every first replica has made its files.
	Founded  bool
	Replicas []Replica
}

// Replica is a shard's copy on one node.
type Replica struct {
	Node     string
	Voter    bool
	Retiring bool
}

// node returns the named node. One that is unknown counts as leaving.
func (l Layout) node(name string) Node {
	if i := slices.IndexFunc(l.Nodes, func(n Node) bool { return n.Name == name }); i >= 0 {
		return l.Nodes[i]
	}
	return Node{Name: name, Leaving: true}
}

func (l Layout) staying() []Node {
	return slices.DeleteFunc(slices.Clone(l.Nodes), func(n Node) bool { return n.Leaving })
}

// available returns the nodes that can take on more.
func (l Layout) available() []Node {
	return slices.DeleteFunc(l.staying(), func(n Node) bool { return !n.Online })
}

// load counts a node's replicas.
func (l Layout) load(node string) (replicas int) {
	for _, s := range l.Shards {
		if s.holds(node) {
			replicas++
		}
	}
	return replicas
}

// surplus is how many more shards of the default size call the node home than it wants.
func (l Layout) surplus(n Node) int {
	homes := 0
	for _, s := range l.Shards {
		if s.Home == n.Name && s.Size == DefaultSize {
			homes++
		}
	}
	return homes - n.Homes
}

// settled reports whether no replica is on its way in or out.
func (s Shard) settled() bool {
	return s.Founded && !slices.ContainsFunc(s.Replicas, func(r Replica) bool { return !r.Voter || r.Retiring })
}

func (s Shard) holds(node string) bool {
	return slices.ContainsFunc(s.Replicas, func(r Replica) bool { return r.Node == node })
}

func (s Shard) nodes() []string {
	names := make([]string, len(s.Replicas))
	for i, r := range s.Replicas {
		names[i] = r.Node
	}
	return names
}

// Voters returns the nodes whose replicas vote.
func (s Shard) Voters() (names []string) {
	for _, r := range s.Replicas {
		if r.Voter {
			names = append(names, r.Node)
		}
	}
	return names
}

// HasMajority reports whether more than half of the voters are online.
func (l Layout) HasMajority(voters []string) bool {
	online := 0
	for _, name := range voters {
		if l.node(name).Online {
			online++
		}
	}
	return online > len(voters)/2
}

func without(names []string, name string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(n string) bool { return n == name })
}

func with(names []string, name string) []string {
	return append(slices.Clone(names), name)
}
