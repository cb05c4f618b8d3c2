package management

import (
	"maps"
	"slices"

	"github.com/warrenmq/warren/amqp/management/stats"
	"github.com/warrenmq/warren/amqp/server"
	"github.com/warrenmq/warren/fsm/meta"
	"github.com/warrenmq/warren/fsm/routing"
)

const productName = "Warren"

type overview struct {
	ManagementVersion string         `json:"management_version"`
	RabbitMQVersion   string         `json:"rabbitmq_version"`
	ProductName       string         `json:"product_name"`
	ProductVersion    string         `json:"product_version"`
	ClusterName       string         `json:"cluster_name"`
	Node              string         `json:"node"`
	RatesMode         string         `json:"rates_mode"`
	ExchangeTypes     []exchangeType `json:"exchange_types"`
	MessageStats      overviewStats  `json:"message_stats"`
	QueueTotals       depth          `json:"queue_totals"`
	ObjectTotals      objectTotals   `json:"object_totals"`
	Listeners         []listener     `json:"listeners,omitzero"`
}

type overviewStats struct {
	queueStats
	Unroutable uint64 `json:"drop_unroutable"`
}

type objectTotals struct {
	Connections int   `json:"connections"`
	Channels    int   `json:"channels"`
	Consumers   int64 `json:"consumers"`
	Exchanges   int   `json:"exchanges"`
	Queues      int   `json:"queues"`
}

type exchangeType struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Enabled     bool   `json:"enabled"`
}

var exchangeTypes = []exchangeType{
	{routing.Direct, "To the bindings with the routing key", true},
	{routing.Fanout, "To every binding", true},
	{routing.Headers, "To the bindings whose arguments match the headers", true},
	{routing.Topic, "To the bindings whose pattern matches the routing key", true},
	{routing.ConsistentHash, "To one binding, chosen by a hash", true},
	{meta.Delayed, "After the delay in the x-delay header", true},
}

type listener struct {
	Node     string `json:"node"`
	Protocol string `json:"protocol"`
	Address  string `json:"ip_address"`
	Port     int    `json:"port"`
	TLS      bool   `json:"tls"`
}

// getOverview sums up the cluster for a monitor, and for others their own vhosts and connections.
func (r *request) getOverview() error {
	o := overview{
		ManagementVersion: server.CompatibleVersion, RabbitMQVersion: server.CompatibleVersion, ProductName: productName, ProductVersion: r.Stats.Version,
		ClusterName: r.broker.ClusterName(), Node: r.cluster.Name(), RatesMode: "basic", ExchangeTypes: exchangeTypes,
	}
	var total stats.Figures
	if r.hasTag(monitor) {
		total = r.Stats.Total(r.ctx)
		o.addNodes(r.Stats.Nodes(r.ctx))
	} else {
		for vhost, sum := range r.Stats.Vhosts(r.ctx) {
			if r.sees(vhost) {
				total.Add(sum)
			}
		}
		for _, c := range r.Stats.Connections(r.ctx, stats.Selection{User: r.user.Name}) {
			o.ObjectTotals.Connections++
			o.ObjectTotals.Channels += len(c.Channels)
		}
	}
	for _, vhost := range r.vhosts() {
		_, queues := r.meta.Queues(vhost.Name, 0, 0)
		o.ObjectTotals.Queues += queues
	}
	o.ObjectTotals.Exchanges, o.ObjectTotals.Consumers = len(r.exchanges()), total.Value[stats.Consumers]
	o.MessageStats.queueStats, o.QueueTotals = queueStatsOf(&total), depthOf(&total)
	return reply(r, o)
}

func (o *overview) addNodes(nodes map[string]stats.Node) {
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		node := nodes[name]
		o.ObjectTotals.Connections += node.Connections
		o.ObjectTotals.Channels += node.Channels
		o.MessageStats.Unroutable += node.Unroutable
		for _, l := range node.Listeners {
			o.Listeners = append(o.Listeners, listener{name, l.Protocol, l.Address, l.Port, l.TLS})
		}
	}
}

func (r *request) getVersion() error { return reply(r, server.CompatibleVersion) }

type featureFlag struct {
	Name        string `json:"name"`
	Description string `json:"desc"`
	State       string `json:"state"`
	Stability   string `json:"stability"`
	ProvidedBy  string `json:"provided_by"`
}

// featureFlags holds the flags of RabbitMQ that clients look for before they start.
var featureFlags = map[string]string{
	"detailed_queues_endpoint":  "Queues are also listed at /api/queues/detailed",
	"implicit_default_bindings": "Every queue is bound to the default exchange",
	"quorum_queue":              "Queues are replicated",
	"stream_queue":              "Listed for clients that refuse to start without it; streams are not supported",
	"user_limits":               "Users can be limited in connections and channels",
	"virtual_host_metadata":     "Vhosts have a description, tags and a default queue type",
}

func (r *request) listFeatureFlags() error {
	return replyList(r, slices.Sorted(maps.Keys(featureFlags)), itself, func(name string) featureFlag {
		return featureFlag{name, featureFlags[name], "enabled", "required", "rabbit"}
	})
}

// enableFeatureFlag has nothing to change: a flag is always enabled, or unknown.
func (r *request) enableFeatureFlag() error {
	if featureFlags[r.path["name"]] == "" {
		return badRequest("the feature flag '%s' is not supported", r.path["name"])
	}
	return r.done(nil)
}
