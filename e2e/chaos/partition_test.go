//go:build chaos

package chaos

import (
	"fmt"
	"testing"

	"github.com/warrenmq/warren/e2e/chaos/lab"
	"github.com/warrenmq/warren/e2e/harness"
)

var partitionFaults = []fault{
	{"partition, leader in the minority", func(r *run) { r.isolate(r.minority(r.leader())...); r.healLater() }},
	{"partition, leader in the majority", partitionAwayFromLeader},
	{"partition without a majority", shatter},
	{"one-way partition", oneWay},
	{"bridge", bridge},
}

func (r *run) isolate(victims ...*harness.Node) {
	r.disturb(victims...)
	r.lab.Split(victims, r.except(victims...))
}

func (r *run) healLater() {
	r.outlast()
	r.lab.Heal()
}

func partitionAwayFromLeader(r *run) {
	leader := r.leader()
	r.isolate(r.minority(pick(r, r.except(leader)...), leader)...)
	r.healLater()
}

func shatter(r *run) {
	r.disturb(r.nodes...)
	for i := 1; i < len(r.nodes); i++ {
		r.lab.Split(r.nodes[:i], r.nodes[i:])
	}
	r.healLater()
}

// oneWay leaves a leader either unheard or deaf.
func oneWay(r *run) {
	victim := r.leader()
	from, to := []*harness.Node{victim}, r.except(victim)
	if pick(r, true, false) {
		from, to = to, from
	}
	r.announce(fmt.Sprint("from ", names(from), " to ", names(to)), []*harness.Node{victim})
	r.lab.Drop(from, to)
	r.healLater()
}

// bridge splits all nodes but one into halves. That one reaches every leader, so its clients must notice nothing.
func bridge(r *run) {
	sides := r.except(pick(r, r.nodes...))
	r.random.Shuffle(len(sides), func(a, b int) { sides[a], sides[b] = sides[b], sides[a] })
	left, right := sides[:len(sides)/2], sides[len(sides)/2:]
	r.announce(fmt.Sprint("between ", names(left), " and ", names(right)), sides)
	r.lab.Split(left, right)
	r.healLater()
}

func TestCutOffNodeFencesItselfAndIsReleased(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	c := harness.Start(t, 3, l.Host)
	victim := c.Nodes[0]
	held := holdThrough(t, victim, c.Nodes[1])
	l.Split(c.Nodes[:1], c.Nodes[1:])
	requireFenced(t, victim, held.holder)
	held.requireReleased(t)
	l.Heal()
	victim.WaitReady()
	harness.Connect(t, victim.URL()).Put(held.queue, "after")
}
