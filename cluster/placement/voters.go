package placement

import (
	"errors"
	"fmt"
	"slices"
)

// MaxMetadataVoters is how many nodes vote on the metadata. The others only follow it.
const MaxMetadataVoters = 5

// MetadataVoters returns the nodes that should vote on the metadata: those that
// do and are staying, then more from the zones that have the fewest.
func MetadataVoters(l Layout, current []string) []string {
	voters := slices.DeleteFunc(slices.Clone(current), func(name string) bool { return l.node(name).Leaving })
	zoneCost := func(names []string) cost { return cost{sharedZones: l.cost(Shard{}, names)[sharedZones]} }
	var others []string
	for _, n := range l.available() {
		if !slices.Contains(voters, n.Name) {
			others = append(others, n.Name)
		}
	}
	for len(others) > 0 {
		next, _, _ := cheapest(others, func(name string) cost { return zoneCost(with(voters, name)) })
		voters, others = append(voters, next), without(others, next)
	}
	// Ties drop the newest, so a full set changes only for a better spread over zones.
	for len(voters) > MaxMetadataVoters {
		newestFirst := slices.Clone(voters)
		slices.Reverse(newestFirst)
		worst, _, _ := cheapest(newestFirst, func(name string) cost { return zoneCost(without(voters, name)) })
		voters = without(voters, worst)
	}
	return voters
}

// CheckRemoval says why a node cannot be taken out of the cluster now, or returns nil.
func CheckRemoval(l Layout, metadataVoters []string, name string) error {
	if !slices.ContainsFunc(l.available(), func(n Node) bool { return n.Name != name }) {
		return errors.New("no other node is running and staying")
	}
	if !l.survivesWithout(metadataVoters, name) {
		return errors.New("the metadata would be left without a running majority")
	}
	for _, s := range l.Shards {
		if s.Founded && s.holds(name) && !l.survivesWithout(s.Voters(), name) {
			return fmt.Errorf("shard %d would be left without a running majority", s.ID)
		}
	}
	return nil
}

// survivesWithout reports whether a group works now, and still does once a
// node's vote has gone to another node, or just gone if there is no other.
func (l Layout) survivesWithout(voters []string, name string) bool {
	after := without(voters, name)
	for _, n := range l.available() {
		if n.Name != name && !slices.Contains(after, n.Name) && len(after) < len(voters) {
			after = append(after, n.Name)
		}
	}
	return l.HasMajority(voters) && l.HasMajority(after)
}
