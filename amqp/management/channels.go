package management

import (
	"fmt"
	"strings"

	"github.com/warrenmq/warren/amqp/management/stats"
	"github.com/warrenmq/warren/amqp/server"
)

type peer struct {
	Name     string `json:"name"`
	PeerHost string `json:"peer_host"`
	PeerPort uint16 `json:"peer_port"`
}

func peerOf(c *stats.Connection, name string) peer {
	host, port := hostAndPort(c.Peer)
	return peer{name, host, port}
}

func channelName(c *stats.Connection, ch *server.ChannelInfo) string {
	return fmt.Sprintf("%s (%d)", c.Name, ch.Number)
}

type channel struct {
	Name            string       `json:"name"`
	Number          uint16       `json:"number"`
	Node            string       `json:"node"`
	User            string       `json:"user"`
	Vhost           string       `json:"vhost"`
	State           string       `json:"state"`
	Connection      peer         `json:"connection_details"`
	Confirm         bool         `json:"confirm"`
	Transactional   bool         `json:"transactional"`
	Prefetch        uint16       `json:"prefetch_count"`
	GlobalPrefetch  uint16       `json:"global_prefetch_count"`
	Consumers       int          `json:"consumer_count"`
	Unacked         int          `json:"messages_unacknowledged"`
	MessageStats    messageStats `json:"message_stats"`
	ConsumerDetails []consumer   `json:"consumer_details,omitzero"`
}

func showChannel(c *stats.Connection, i int) channel {
	ch, rates := &c.Channels[i], c.ChannelRates[i]
	return channel{
		Name: channelName(c, ch), Number: ch.Number, Node: c.Node, User: c.User, Vhost: c.Vhost, State: "running", Connection: peerOf(c, c.Name),
		Confirm: ch.Confirms, Transactional: ch.Transactional, Prefetch: ch.Prefetch, GlobalPrefetch: ch.GlobalPrefetch,
		Consumers: len(ch.Consumers), Unacked: ch.Unacked,
		MessageStats: messageStats{
			int64(ch.Published), detailsOf(rates.Publish), int64(ch.Delivered), detailsOf(rates.Deliver),
			int64(ch.Delivered), detailsOf(rates.Deliver), int64(ch.Settled), detailsOf(rates.Settle),
		},
	}
}

func (r *request) listChannels() error {
	connections, err := r.connections(r.selection())
	if err != nil {
		return err
	}
	var channels []channel
	for _, c := range connections {
		for i := range c.Channels {
			channels = append(channels, showChannel(&c, i))
		}
	}
	return replyList(r, channels, func(ch channel) string { return ch.Name }, itself)
}

func (r *request) getChannel() error {
	name, _, _ := strings.Cut(r.path["channel"], " (")
	connections, err := r.connections(stats.Selection{Name: name})
	if err != nil {
		return err
	}
	for _, c := range connections {
		for i := range c.Channels {
			if shown := showChannel(&c, i); shown.Name == r.path["channel"] {
				shown.ConsumerDetails = r.showConsumers(&c, &c.Channels[i])
				return reply(r, shown)
			}
		}
	}
	return errNotFound
}
