package chaos

import (
	"slices"
	"testing"
	"time"

	"github.com/warrenmq/warren/e2e/harness"
)

// A killed node stays down for up to this long, which is to either side of the release of what its clients held.
const longestDowntime = 1500 * time.Millisecond

var processFaults = []fault{
	{"kill the leader", func(r *run) { r.kill(r.leader()) }},
	{"kill any", func(r *run) { r.kill(r.minority(pick(r, r.nodes...))...) }},
	{"kill all", killAll},
	{"freeze", freeze},
	{"rolling restart", rollingRestart},
}

func TestFaultsThatNeedNoRoot(t *testing.T) {
	t.Parallel()
	deck := slices.Concat(processFaults, damageFaults)
	r := newRun(t, 1, nil, frequentScrubs)
	r.endure(deck, len(deck))
	r.requirePromisesKept()
}

func (r *run) kill(victims ...*harness.Node) {
	r.disturb(victims...)
	for _, n := range victims {
		n.Kill()
	}
	r.linger(longestDowntime)
	startAll(victims)
}

func killAll(r *run) {
	r.disturb(r.nodes...)
	r.cluster.KillAll()
	startAll(r.nodes)
}

func freeze(r *run) {
	victim := r.leader()
	r.disturb(victim)
	victim.Freeze()
	r.outlast()
	victim.Thaw()
}

// rollingRestart goes on as soon as a node says that it is ready, as an orchestrator does.
func rollingRestart(r *run) {
	for _, i := range r.random.Perm(len(r.nodes)) {
		r.disturb(r.nodes[i])
		r.nodes[i].Stop()
		r.nodes[i].Restart()
	}
}
