package management

import (
	"github.com/warrenmq/warren/amqp/management/stats"
	"github.com/warrenmq/warren/amqp/server"
)

type consumer struct {
	Tag         string          `json:"consumer_tag"`
	Queue       consumerQueue   `json:"queue"`
	Channel     consumerChannel `json:"channel_details"`
	AckRequired bool            `json:"ack_required"`
	Exclusive   bool            `json:"exclusive"`
	Prefetch    int             `json:"prefetch_count"`
	TimeoutMs   int64           `json:"consumer_timeout"`
	Arguments   table           `json:"arguments"`
	// Active is left out where the queue has a single active consumer: only its shard knows which.
	Active bool `json:"active,omitempty"`
}

type consumerQueue struct {
	Name  string `json:"name"`
	Vhost string `json:"vhost"`
}

type consumerChannel struct {
	peer
	Number     uint16 `json:"number"`
	Connection string `json:"connection_name"`
	Node       string `json:"node"`
	User       string `json:"user"`
}

func (r *request) showConsumers(c *stats.Connection, ch *server.ChannelInfo) []consumer {
	on := consumerChannel{peerOf(c, channelName(c, ch)), ch.Number, c.Name, c.Node, c.User}
	return mapped(ch.Consumers, func(info server.ConsumerInfo) consumer {
		q := r.meta.Queue(c.Vhost, info.Queue)
		return consumer{
			Tag: info.Tag, Queue: consumerQueue{info.Queue, c.Vhost}, Channel: on, AckRequired: !info.NoAck, Exclusive: info.Exclusive,
			Prefetch: info.Prefetch, TimeoutMs: info.Timeout.Milliseconds(), Arguments: table{info.Arguments.Proto()},
			Active: !q.GetArguments().Get("x-single-active-consumer").GetFlag(),
		}
	})
}

// consumers lists those of all users, as they belong to queues that the user sees.
func (r *request) consumers(selection stats.Selection) []consumer {
	all := []consumer{}
	for _, c := range visible(r, r.Stats.Connections(r.ctx, selection), func(c stats.Connection) string { return c.Vhost }) {
		for i := range c.Channels {
			all = append(all, r.showConsumers(&c, &c.Channels[i])...)
		}
	}
	return all
}

func (r *request) listConsumers() error {
	return replyList(r, r.consumers(r.selection()), func(c consumer) string { return c.Tag }, itself)
}
