package cluster

import (
	"fmt"
	"slices"
	"testing"

	"github.com/warrenmq/warren/cluster/group"
)

// reseat carries out seat changes for as long as there are any, and lists them.
func reseat(seats []seat, members []group.Member, away ...string) (steps []string, settled bool) {
	for {
		for i, m := range members {
			members[i].Online = !slices.Contains(away, m.ID)
			members[i].CaughtUp = members[i].Online
		}
		change, settled := nextSeatChange(seats, members)
		if change == nil {
			return steps, settled
		}
		steps = append(steps, fmt.Sprint(change.action, " ", change.id))
		switch i := slices.IndexFunc(members, func(m group.Member) bool { return m.ID == change.id }); change.action {
		case addNonvoter:
			members = append(members, group.Member{ID: change.id, Node: group.NodeOf(change.id)})
		case remove:
			members = slices.Delete(members, i, i+1)
		default:
			members[i].Voter = change.action == promote
		}
	}
}

func TestSeatChanges(t *testing.T) {
	for name, c := range map[string]struct {
		wanted, away, steps []string
		settled             bool
	}{
		"nothing to do":  {[]string{"a#1", "b#1", "c#1"}, []string{"c#1"}, nil, true},
		"a move":         {[]string{"a#1", "b#1", "d#1"}, nil, []string{"add d#1", "promote d#1", "demote c#1", "remove c#1"}, true},
		"a stalled move": {[]string{"a#1", "b#1", "d#1"}, []string{"d#1"}, []string{"add d#1"}, false},
		"a rebuild":      {[]string{"a#1", "b#1", "c#2"}, []string{"c#1"}, []string{"remove c#1", "add c#2", "promote c#2"}, true},
		"a needed voter": {[]string{"a#1", "b#1"}, []string{"b#1"}, nil, false},
		"a dead leaver":  {[]string{"a#1", "b#1"}, []string{"c#1"}, []string{"demote c#1", "remove c#1"}, true},
	} {
		var seats []seat
		for _, id := range c.wanted {
			seats = append(seats, seat{id, group.NodeOf(id), true})
		}
		members := []group.Member{{ID: "a#1", Node: "a", Voter: true}, {ID: "b#1", Node: "b", Voter: true}, {ID: "c#1", Node: "c", Voter: true}}
		if steps, settled := reseat(seats, members, c.away...); !slices.Equal(steps, c.steps) || settled != c.settled {
			t.Errorf("%s: got %q, settled %t", name, steps, settled)
		}
	}
}
