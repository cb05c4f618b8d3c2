package metrics

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warrenmq/warren/amqp/management/stats"
	"github.com/warrenmq/warren/amqp/server"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/fsm/queue"
)

var (
	identity = gauge("rabbitmq_identity_info", "The names of this node and its cluster.", "rabbitmq_node", "rabbitmq_cluster", "rabbitmq_cluster_permanent_id")
	build    = gauge("rabbitmq_build_info", "Warren's version, and that of the RabbitMQ which it stands in for.", "warren_version", "rabbitmq_version")
	ready    = gauge("warren_ready", "1 while this node can serve clients.")
	nodes    = gauge("warren_nodes", "Members of the cluster.")
	lost     = gauge("rabbitmq_unreachable_cluster_peers_count", "Members that this node takes for dead.")

	connections = gauge("rabbitmq_connections", "Connections to this node.")
	channels    = gauge("rabbitmq_channels", "Channels on this node.")
	consumers   = gauge("rabbitmq_consumers", "Consumers connected to this node.")
	received    = counter("rabbitmq_global_messages_received_total", "Messages that this node's clients published.")
	unroutable  = counter("warren_messages_unroutable_total", "Published messages that matched no queue, whether returned or not.")

	memoryUsed  = gauge("warren_memory_used_bytes", "The memory that is compared with the watermark.")
	memoryLimit = gauge("rabbitmq_resident_memory_limit_bytes", "The memory watermark.")
	memoryAlarm = gauge("rabbitmq_alarms_memory_used_watermark", "1 while this node blocks publishers for lack of memory.")
	diskFree    = gauge("rabbitmq_disk_space_available_bytes", "Free space on the data folder's disk.")
	diskLimit   = gauge("rabbitmq_disk_space_available_limit_bytes", "The free space below which publishers are blocked.")
	diskAlarm   = gauge("rabbitmq_alarms_free_disk_space_watermark", "1 while this node's lack of disk space blocks publishers.")

	hasLeader = gauge("warren_shard_has_leader", "1 while this node knows a leader of the shard. Shard 0 is the metadata.", "shard")
	leads     = gauge("warren_shard_leader", "1 while this node leads the shard.", "shard")
	elections = counter("warren_shard_elections_total", "Elections that the shard has held, up to its latest leader: its Raft term.", "shard")
	spare     = gauge("warren_shard_spare_voters", "Voters that the shard can lose and keep its majority.", "shard")
	lag       = gauge("warren_replica_lag_entries", "Committed log entries that a replica lacks, from its leader.", "shard", "replica")
	online    = gauge("warren_replica_online", "1 while a replica answers its leader.", "shard", "replica")

	queues      = gauge("rabbitmq_queues", "Queues of a shard that this node leads.", "shard")
	deadLetters = gauge("warren_dead_letters_pending", "Dead letters and due delayed messages that wait for their target.", "shard")
	shardCounts = newCountSeries(false)
)

// nodeCollector reports a shard's queues only while this node leads it, so that a sum over nodes counts each once.
type nodeCollector struct{ *stats.Collector }

// Describe announces nothing, as which series there are depends on what the node leads.
func (nodeCollector) Describe(chan<- *prometheus.Desc) {}

func (c nodeCollector) Collect(out chan<- prometheus.Metric) {
	node := c.LocalNode()
	identity.report(out, 1, c.Cluster.Name(), c.Broker.ClusterName(), c.Cluster.ID())
	build.report(out, 1, node.Version, server.CompatibleVersion)
	ready.report(out, oneIf(c.Cluster.Ready()))
	connections.report(out, float64(node.Connections))
	channels.report(out, float64(node.Channels))
	consumers.report(out, float64(node.Consumers))
	received.report(out, float64(node.Published))
	unroutable.report(out, float64(node.Unroutable))
	memoryUsed.report(out, float64(node.MemoryUsed))
	memoryLimit.report(out, float64(node.MemoryWatermark))
	memoryAlarm.report(out, oneIf(node.MemoryAlarm))
	diskFree.report(out, float64(node.DiskFree))
	diskLimit.report(out, float64(node.DiskFreeLimit))

	members, down, diskFull := c.Cluster.Nodes(), 0.0, false
	for _, member := range members {
		down += oneIf(!member.Running)
		diskFull = diskFull || member.Name == c.Cluster.Name() && member.DiskFull
	}
	nodes.report(out, float64(len(members)))
	lost.report(out, down)
	diskAlarm.report(out, oneIf(diskFull))

	for _, group := range c.Cluster.Groups() {
		c.collectGroup(out, group)
	}
	for _, shard := range c.Cluster.Links().Led() {
		id, totals := strconv.FormatUint(shard.ID, 10), shard.Machine.Totals()
		queues.report(out, float64(totals.Queues), id)
		deadLetters.report(out, float64(totals.DeadLetters), id)
		shardCounts.report(out, &totals.Counts, id)
		// All reasons are there from the start, or the first drop would not count as an increase.
		for reason := range queue.DropReasons {
			shardCounts.dropped.report(out, float64(totals.Dropped[reason]), id, reason.String())
		}
	}
}

func (c nodeCollector) collectGroup(out chan<- prometheus.Metric, group cluster.GroupInfo) {
	id, led := strconv.FormatUint(group.ID, 10), group.Leader == c.Cluster.Name()
	hasLeader.report(out, oneIf(group.Leader != ""), id)
	leads.report(out, oneIf(led), id)
	elections.report(out, float64(group.Term), id)
	if !led {
		return
	}
	spare.report(out, float64(stats.Spare(group)), id)
	for _, replica := range group.Replicas {
		lag.report(out, float64(replica.Lag), id, replica.Node)
		online.report(out, oneIf(replica.Online), id, replica.Node)
	}
}
