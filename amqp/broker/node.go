package broker

import (
	"context"
	"encoding/json"
)

// Serving waits until this node can serve clients, and returns a context that
// ends, with the cause, when it no longer can.
func (b *Broker) Serving(ctx context.Context) (context.Context, error) {
	return b.cluster.Serving(ctx)
}

// DiskAlarm reports whether publishers must wait for disk space.
func (b *Broker) DiskAlarm() (raised bool, changed <-chan struct{}) { return b.cluster.DiskAlarm() }

// ClusterName returns the name that an administrator has given the cluster, or a default.
func (b *Broker) ClusterName() string {
	var name string
	if json.Unmarshal(b.meta.Parameter("cluster_name").GetJson(), &name) != nil {
		return "warren"
	}
	return name
}
