package placement

import (
	"cmp"
	"slices"
)

// Locator is a policy for choosing the node that leads a new queue.
type Locator string

// The locators, by RabbitMQ's names.
const (
	ClientLocal Locator = "client-local"
	Balanced    Locator = "balanced"
	Random      Locator = "random"
)

// ParseLocator reads a locator's name. "min-masters" and "least-leaders" are older names of Balanced.
func ParseLocator(name string) (Locator, bool) {
	switch locator := Locator(name); locator {
	case ClientLocal, Balanced, Random:
		return locator, true
	case "min-masters", "least-leaders":
		return Balanced, true
	default:
		return "", false
	}
}

// Queue describes a queue that needs a shard.
type Queue struct {
	Locator Locator
	// Client is the node of the declaring connection.
	Client string
	// Replicas is the group size asked for, or 0.
	Replicas int
	// Dice is a random number, for Random and for ties.
	Dice uint32
}

// Locate picks a queue's home and the size of its shard, and then the emptiest
// working shard of that kind. The shard is 0 if there is none yet, and the home
// is empty if no node is available. queues counts the queues of each shard.
func Locate(l Layout, q Queue, queues map[uint64]int) (shard uint64, home string, size int) {
	size = max(DefaultSize, min(q.Replicas, len(l.staying()), MaxSize))
	usable := func(home string) []Shard {
		return slices.DeleteFunc(slices.Clone(l.Shards), func(s Shard) bool {
			return s.Home != home || s.Size != size || !s.Founded || !l.HasMajority(s.Voters())
		})
	}
	nodes := l.available()
	if size == DefaultSize {
		nodes = slices.DeleteFunc(nodes, func(n Node) bool { return len(usable(n.Name)) == 0 })
	}
	if len(nodes) == 0 {
		return 0, "", size
	}
	home = l.pickHome(nodes, q, queues)
	if shards := usable(home); len(shards) > 0 {
		shard = slices.MinFunc(shards, func(a, b Shard) int { return cmp.Compare(queues[a.ID], queues[b.ID]) }).ID
	}
	return shard, home, size
}

func (l Layout) pickHome(nodes []Node, q Queue, queues map[uint64]int) string {
	first := int(q.Dice % uint32(len(nodes)))
	if q.Locator == Random {
		return nodes[first].Name
	}
	if q.Locator != Balanced && slices.ContainsFunc(nodes, func(n Node) bool { return n.Name == q.Client }) {
		return q.Client
	}
	led := map[string]int{}
	for _, s := range l.Shards {
		led[s.Home] += queues[s.ID]
	}
	// Ties fall at random, so that declares made at the same moment spread out.
	rotated := slices.Concat(nodes[first:], nodes[:first])
	return slices.MinFunc(rotated, func(a, b Node) int { return cmp.Compare(led[a.Name], led[b.Name]) }).Name
}
