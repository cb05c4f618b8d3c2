package management

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/amqp/broker"
	"github.com/warrenmq/warren/amqp/management/stats"
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/proto/metapb"
)

const queueTypeArgument = "x-queue-type"

// queueDefinition is what a client says of a queue.
type queueDefinition struct {
	Name       string `json:"name"`
	Vhost      string `json:"vhost,omitempty"`
	Type       string `json:"type,omitempty"`
	Durable    flag   `json:"durable"`
	AutoDelete flag   `json:"auto_delete"`
	Arguments  table  `json:"arguments"`
}

func defineQueue(q *metapb.Queue) queueDefinition {
	queueType := broker.QueueTypeName(q.Type)
	return queueDefinition{q.Name, q.Vhost, queueType, flag(q.Durable), flag(q.AutoDelete), table{q.Arguments}.with(queueTypeArgument, metapb.Text(queueType))}
}

// arguments includes the type, which some exports give only beside them.
func (q queueDefinition) arguments() table {
	if q.Type == "" || q.Arguments.fields.Get(queueTypeArgument) != nil {
		return q.Arguments
	}
	return q.Arguments.with(queueTypeArgument, metapb.Text(q.Type))
}

type queue struct {
	queueDefinition
	policiesInForce
	Exclusive bool     `json:"exclusive"`
	State     string   `json:"state"`
	Shard     uint64   `json:"shard"`
	Node      string   `json:"node"`
	Leader    string   `json:"leader"`
	Members   []string `json:"members"`
	Online    []string `json:"online"`
	// DeliveryLimit is a number or "unlimited".
	DeliveryLimit any `json:"delivery_limit"`
	// queueCounts is nil while the queue is down: a zero would tell an autoscaler that there is no work.
	*queueCounts
	ConsumerDetails []consumer `json:"consumer_details,omitzero"`
}

type queueCounts struct {
	depth
	Delayed      int64      `json:"messages_delayed"`
	Bytes        int64      `json:"message_bytes"`
	ReadyBytes   int64      `json:"message_bytes_ready"`
	UnackedBytes int64      `json:"message_bytes_unacknowledged"`
	Consumers    int64      `json:"consumers"`
	MessageStats queueStats `json:"message_stats"`
}

func (r *request) showQueues(records []*metapb.Queue) []queue {
	figures := make([]*stats.Figures, len(records))
	counted := r.query("disable_stats") != "true" || r.query("enable_queue_totals") == "true"
	if counted && len(records) > 0 {
		figures = r.Stats.Queues(r.ctx, records)
	}
	shown := make([]queue, len(records))
	for i, record := range records {
		settings := r.meta.Settings(record)
		q := queue{
			queueDefinition: defineQueue(record), policiesInForce: showInForce(settings.InForce),
			Exclusive: record.Owner != nil, State: "running", Shard: record.Shard, DeliveryLimit: "unlimited",
		}
		q.Leader, q.Members, q.Online = r.cluster.ShardInfo(record.Shard)
		q.Node, q.Members, q.Online = q.Leader, orEmpty(q.Members), orEmpty(q.Online)
		if limit := settings.Config.DeliveryLimit; limit != nil && *limit >= 0 {
			q.DeliveryLimit = *limit
		}
		if f := figures[i]; f != nil {
			q.queueCounts = &queueCounts{
				depthOf(f), f.Value[stats.Delayed], f.Value[stats.Bytes], f.Value[stats.ReadyBytes], f.Value[stats.UnackedBytes],
				f.Value[stats.Consumers], queueStatsOf(f),
			}
		} else if counted || q.Leader == "" {
			q.State = "down"
		}
		shown[i] = q
	}
	return shown
}

// queueKeys gives the columns that people sort by without showing every queue.
func (r *request) queueKeys(records []*metapb.Queue, column string) []sortKey {
	name, rate := strings.CutSuffix(column, "_details.rate")
	if figure, ok := figureColumns[name]; ok {
		ranks := r.Stats.Rank(r.ctx, records, stats.Column{Figure: figure, Rate: rate})
		return mapped(ranks, func(rank float64) sortKey { return sortKey{number: rank} })
	}
	leaders := map[uint64]string{}
	for _, group := range r.cluster.Groups() {
		leaders[group.ID] = group.Leader
	}
	leader := func(q *metapb.Queue) string { return leaders[q.Shard] }
	text := map[string]func(*metapb.Queue) string{
		"name": (*metapb.Queue).GetName, "vhost": (*metapb.Queue).GetVhost, "node": leader, "leader": leader,
		"type":    func(q *metapb.Queue) string { return broker.QueueTypeName(q.Type) },
		"durable": func(q *metapb.Queue) string { return strconv.FormatBool(q.Durable) },
	}[column]
	if text == nil {
		return nil
	}
	return mapped(records, func(q *metapb.Queue) sortKey { return sortKey{text: text(q)} })
}

// queues lists those of the path's vhost, or of all that the user sees.
func (r *request) queues() []*metapb.Queue {
	records, _ := r.meta.Queues(r.path["vhost"], 0, math.MaxInt)
	return visible(r, records, (*metapb.Queue).GetVhost)
}

func (r *request) listQueues() error {
	return listing[*metapb.Queue, queue]{r.queues(), (*metapb.Queue).GetName, r.showQueues, r.queueKeys}.reply(r)
}

func (r *request) getQueue() error {
	record := r.meta.Queue(r.path["vhost"], r.path["queue"])
	if record == nil {
		return errNotFound
	}
	q := r.showQueues([]*metapb.Queue{record})[0]
	q.ConsumerDetails = []consumer{}
	if q.queueCounts != nil && q.Consumers > 0 {
		all := r.consumers(stats.Selection{Vhost: record.Vhost, Queue: record.Name})
		q.ConsumerDetails = slices.DeleteFunc(all, func(c consumer) bool { return c.Queue.Name != record.Name })
	}
	return reply(r, q)
}

func (r *request) putQueue(client *broker.Client) error {
	q, err := readBody[queueDefinition](r, maxBodyBytes)
	if err != nil {
		return err
	}
	if strings.Trim(r.path["queue"], "\r\n") == "" {
		return badRequest("a queue needs a name") // or the broker would make one up
	}
	declared, err := client.DeclareQueue(r.ctx, &wire.QueueDeclare{
		Queue: r.path["queue"], Durable: bool(q.Durable), AutoDelete: bool(q.AutoDelete), Arguments: q.arguments().wire(),
	})
	return r.stored(declared.Existed, err)
}

func (r *request) deleteQueue(client *broker.Client) error {
	_, existed, err := client.DeleteQueue(r.ctx, &wire.QueueDelete{
		Queue: r.path["queue"], IfEmpty: r.query("if-empty") == "true", IfUnused: r.query("if-unused") == "true",
	})
	return r.deleted(existed, err)
}

func (r *request) purgeQueue(client *broker.Client) error {
	_, err := client.PurgeQueue(r.ctx, r.path["queue"])
	return r.done(err)
}
