package management

import (
	"cmp"

	"github.com/warrenmq/warren/amqp/broker"
	"github.com/warrenmq/warren/proto/metapb"
)

type vhostMetadata struct {
	Description      *string `json:"description"`
	Tags             tags    `json:"tags"`
	DefaultQueueType string  `json:"default_queue_type"`
}

// vhostDefinition says everything twice, as RabbitMQ's versions differ in where they look.
type vhostDefinition struct {
	Name string `json:"name"`
	vhostMetadata
	Metadata vhostMetadata `json:"metadata"`
}

func defineVhost(v *metapb.Vhost) vhostDefinition {
	metadata := vhostMetadata{&v.Description, v.Tags, broker.QueueTypeName(v.DefaultQueueType)}
	return vhostDefinition{v.Name, metadata, metadata}
}

// record takes what the definition leaves out from the vhost as it is, which may be nil.
func (v vhostDefinition) record(current *metapb.Vhost) (*metapb.Vhost, error) {
	record := &metapb.Vhost{Name: v.Name, Description: *cmp.Or(v.Description, v.Metadata.Description, new(current.GetDescription())), Tags: current.GetTags()}
	for _, given := range []tags{v.Metadata.Tags, v.Tags} {
		if given != nil {
			record.Tags = given
		}
	}
	var err error
	record.DefaultQueueType, err = broker.ParseQueueType(cmp.Or(v.DefaultQueueType, v.Metadata.DefaultQueueType), current.GetDefaultQueueType())
	if err != nil {
		return nil, badRequest("vhost '%s': invalid 'default_queue_type': %v", v.Name, err)
	}
	return record, nil
}

type vhost struct {
	vhostDefinition
	depth
	MessageStats queueStats        `json:"message_stats"`
	Tracing      bool              `json:"tracing"`
	ClusterState map[string]string `json:"cluster_state"`
}

func (r *request) showVhosts(records []*metapb.Vhost) []vhost {
	states := map[string]string{}
	for _, node := range r.cluster.Nodes() {
		if states[node.Name] = "running"; !node.Running {
			states[node.Name] = "nodedown"
		}
	}
	sums := r.Stats.Vhosts(r.ctx)
	return mapped(records, func(v *metapb.Vhost) vhost {
		sum := sums[v.Name]
		return vhost{vhostDefinition: defineVhost(v), depth: depthOf(&sum), MessageStats: queueStatsOf(&sum), ClusterState: states}
	})
}

// vhosts lists the path's vhost, or all that the user sees.
func (r *request) vhosts() []*metapb.Vhost {
	if v := r.meta.Vhost(r.path["vhost"]); v != nil {
		return []*metapb.Vhost{v}
	} else if r.path["vhost"] != "" {
		return nil
	}
	return visible(r, r.meta.Vhosts(), (*metapb.Vhost).GetName)
}

func (r *request) listVhosts() error {
	return listing[*metapb.Vhost, vhost]{records: r.vhosts(), name: (*metapb.Vhost).GetName, show: r.showVhosts}.reply(r)
}

func (r *request) getVhost() error {
	shown := r.showVhosts(r.vhosts())
	if len(shown) == 0 {
		return errNotFound
	}
	return reply(r, shown[0])
}

func (r *request) putVhost() error {
	body, err := readBody[vhostDefinition](r, maxBodyBytes)
	if err != nil {
		return err
	}
	body.Name = r.path["name"]
	record, err := body.record(r.meta.Vhost(body.Name))
	if err != nil {
		return err
	}
	return r.stored(r.admin().PutVhost(r.ctx, record))
}

func (r *request) deleteVhost() error {
	return r.deleted(r.admin().DeleteVhost(r.ctx, r.path["name"]))
}
