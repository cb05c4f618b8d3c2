package management

import (
	"net/http"

	"github.com/warrenmq/warren/proto/metapb"
)

// Node is a member of the cluster. Replicas and Leaders count shards.
type Node struct {
	Name          string `json:"name"`
	Running       bool   `json:"running"`
	DiskFreeAlarm bool   `json:"disk_free_alarm"`
	Zone          string `json:"zone"`
	Leaving       bool   `json:"leaving"`
	Replicas      int    `json:"replicas"`
	Leaders       int    `json:"leaders"`
}

func (a api) listNodes(w http.ResponseWriter, _ *http.Request, _ *metapb.User) error {
	nodes := []Node{}
	for _, n := range a.Cluster.Nodes() {
		nodes = append(nodes, Node{
			Name: n.Name, Running: n.Running, DiskFreeAlarm: n.DiskFull,
			Zone: n.Zone, Leaving: n.Leaving, Replicas: n.Replicas, Leaders: n.Leaders,
		})
	}
	reply(w, http.StatusOK, nodes)
	return nil
}

// removeNode answers once the node's replicas have moved, which takes as long as copying them.
func (a api) removeNode(w http.ResponseWriter, r *http.Request, _ *metapb.User) error {
	if err := a.Cluster.RemoveNode(r.Context(), pathValue(r, "name")); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
