package management

import (
	"net/http"

	"github.com/warrenmq/warren/amqp/auth"
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/proto/metapb"
)

type queue struct {
	Name       string   `json:"name"`
	Vhost      string   `json:"vhost"`
	Durable    bool     `json:"durable"`
	AutoDelete bool     `json:"auto_delete"`
	Exclusive  bool     `json:"exclusive"`
	Node       string   `json:"node"`
	Leader     string   `json:"leader"`
	Members    []string `json:"members"`
	Online     []string `json:"online"`
}

func (a api) getQueue(w http.ResponseWriter, r *http.Request, user *metapb.User) error {
	vhost := pathValue(r, "vhost")
	if !auth.HasTag(user, auth.Monitoring) {
		if _, err := a.Broker.Enter(user, vhost); err != nil {
			return err
		}
	}
	q := a.Cluster.Meta().Queue(vhost, pathValue(r, "name"))
	if q == nil {
		return wire.Errorf(wire.NotFound, "Not Found")
	}
	leader, members, online := a.Cluster.ShardInfo(q.Shard)
	reply(w, http.StatusOK, queue{
		Name: q.Name, Vhost: q.Vhost, Durable: q.Durable, AutoDelete: q.AutoDelete, Exclusive: q.Owner != nil,
		Node: leader, Leader: leader, Members: members, Online: online,
	})
	return nil
}
