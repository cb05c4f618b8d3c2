package placement

import "slices"

// cost says how bad a shard's set of nodes is, the gravest fault first. Every
// move lowers the sum over all shards, so rebalancing comes to an end.
type cost [3]int

const (
	awayFromHome = iota
	sharedZones
	crowdedNodes
)

func (l Layout) cost(s Shard, nodes []string) (c cost) {
	if !slices.Contains(nodes, s.Home) {
		c[awayFromHome] = 1
	}
	zones := map[string]int{}
	for _, name := range nodes {
		zone := l.node(name).Zone
		c[sharedZones] += zones[zone]
		zones[zone]++
		c[crowdedNodes] += l.expectedLoad(name, s)
	}
	return c
}

// expectedLoad counts the replicas that a node has of other shards than s.
func (l Layout) expectedLoad(name string, s Shard) int {
	others := l.load(name)
	if slices.ContainsFunc(l.Shards, func(known Shard) bool { return known.ID == s.ID && known.holds(name) }) {
		others--
	}
	// Home shards that are yet to be made count too, which lets a new cluster start out even.
	return others + max(0, -l.surplus(l.node(name)))
}

func (c cost) compare(other cost) int { return slices.Compare(c[:], other[:]) }

func (c cost) minus(other cost) cost {
	for i := range c {
		c[i] -= other[i]
	}
	return c
}

// cheapest returns the first of the names with the lowest cost.
func cheapest(names []string, costOf func(string) cost) (best string, lowest cost, ok bool) {
	for _, name := range names {
		if c := costOf(name); !ok || c.compare(lowest) < 0 {
			best, lowest, ok = name, c, true
		}
	}
	return best, lowest, ok
}
