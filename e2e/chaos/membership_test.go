//go:build chaos

package chaos

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/warrenmq/warren/e2e/harness"
)

var membershipFaults = []fault{
	{"add a node during a partition", addDuringPartition},
	{"remove a node during a partition", removeDuringPartition},
}

// added returns the member that is no founder, or nil.
func (r *run) added() *harness.Node {
	if len(r.nodes) == len(r.load.nodes) {
		return nil
	}
	return r.nodes[len(r.nodes)-1]
}

func addDuringPartition(r *run) {
	if old := r.added(); old != nil {
		r.remove(old, r.nodes[0])
		r.awaitWhole()
	}
	victim := pick(r, r.nodes...)
	r.nodes = append(r.nodes, r.cluster.Add())
	r.isolate(victim)
	r.added().Start()
	r.healLater()
	r.stockAdded()
}

// stockAdded puts messages on the new node's own shard, for its removal to move.
func (r *run) stockAdded() {
	r.awaitWhole()
	queue := r.load.addBacklog(r.added(), "")
	r.load.once(r.added(), func(s *session) (err error) {
		for i := 0; err == nil && i < 20; i++ {
			_, err = s.send(direct(queue), smallWords)
		}
		return err
	})
}

// removeDuringPartition cuts off either the node that leaves or one that stays.
func removeDuringPartition(r *run) {
	if r.added() == nil {
		r.nodes = append(r.nodes, r.cluster.Add())
		r.added().Start()
		r.stockAdded()
	}
	leaving := r.added()
	victim := pick(r, leaving, pick(r, r.load.nodes...))
	through := pick(r, r.except(victim, leaving)...)
	r.isolate(victim)
	// This may be refused as unsafe, or wait for the partition to end.
	early := make(chan error, 1)
	go func() { early <- askToRemove(leaving, through) }()
	r.healLater()
	r.t.Logf("the removal during the partition gave: %v", harness.Receive(r.t, early))
	r.remove(leaving, through)
}

func (r *run) remove(n, through *harness.Node) {
	harness.Eventually(r.t, func() error { return askToRemove(n, through) })
	n.Stop()
	n.Wipe()
	r.nodes = r.except(n)
}

func askToRemove(n, through *harness.Node) error {
	status, reply, err := through.Request(http.MethodDelete, "/api/nodes/"+n.Name, nil)
	if err == nil && status != http.StatusNoContent && status != http.StatusNotFound {
		err = fmt.Errorf("remove %s: %d %s", n.Name, status, strings.TrimSpace(string(reply)))
	}
	return err
}
