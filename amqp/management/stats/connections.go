package stats

import (
	"cmp"
	"context"
	"encoding/gob"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/amqp/server"
)

const (
	connectionsCall call[Selection, []Connection] = "stats.connections.1"
	closeCall       call[closing, nothing]        = "stats.close.1"
)

func init() { gob.Register(&net.TCPAddr{}) }

// Selection picks connections. An empty field picks any.
type Selection struct {
	Name, User, Vhost string
	// Queue picks those that consume from a queue of this name.
	Queue string
}

func (s Selection) picks(c *server.ConnectionInfo) bool {
	if cmp.Or(s.Name, c.Name) != c.Name || cmp.Or(s.User, c.User) != c.User || cmp.Or(s.Vhost, c.Vhost) != c.Vhost {
		return false
	}
	return s.Queue == "" || slices.ContainsFunc(c.Channels, func(ch server.ChannelInfo) bool {
		return slices.ContainsFunc(ch.Consumers, func(consumer server.ConsumerInfo) bool { return consumer.Queue == s.Queue })
	})
}

// Connection is an open connection on some node.
type Connection struct {
	server.ConnectionInfo
	Node                  string
	ReceiveRate, SendRate float64
	// ChannelRates runs parallel to Channels.
	ChannelRates []ChannelRates
}

// ChannelRates counts messages in a second.
type ChannelRates struct{ Publish, Deliver, Settle float64 }

// trafficHistory remembers two earlier listings. Connections are looked at only
// when someone asks, so their rates are averages since then, or since they opened.
type trafficHistory struct {
	mu           sync.Mutex
	older, newer listing
}

type listing struct {
	taken time.Time
	// connections is ordered by name.
	connections []server.ConnectionInfo
}

// baseline notes a listing, and returns the one to compare it with.
func (h *trafficHistory) baseline(now listing) listing {
	h.mu.Lock()
	defer h.mu.Unlock()
	if now.taken.Sub(h.newer.taken) >= sampleInterval {
		h.older, h.newer = h.newer, now
	}
	return h.older
}

func (l listing) compare(now *server.ConnectionInfo) Connection {
	then, window := server.ConnectionInfo{}, time.Since(now.Connected)
	at, found := slices.BinarySearchFunc(l.connections, now.Name, func(c server.ConnectionInfo, name string) int { return cmp.Compare(c.Name, name) })
	if found && l.connections[at].Connected.Equal(now.Connected) {
		then, window = l.connections[at], time.Since(l.taken)
	}
	// A counter that has fallen belongs to a new channel with an old number.
	growth := func(now, then uint64) float64 { return rate(int64(now-min(now, then)), window) }
	c := Connection{ConnectionInfo: *now, ReceiveRate: growth(now.BytesReceived, then.BytesReceived), SendRate: growth(now.BytesSent, then.BytesSent)}
	for _, ch := range now.Channels {
		var past server.ChannelInfo
		if at, found := slices.BinarySearchFunc(then.Channels, ch.Number, func(c server.ChannelInfo, n uint16) int { return cmp.Compare(c.Number, n) }); found {
			past = then.Channels[at]
		}
		c.ChannelRates = append(c.ChannelRates, ChannelRates{growth(ch.Published, past.Published), growth(ch.Delivered, past.Delivered), growth(ch.Settled, past.Settled)})
	}
	return c
}

func (c *Collector) reportConnections(selection Selection) (picked []Connection, _ error) {
	now := listing{time.Now(), c.Server.Connections()}
	past := c.traffic.baseline(now)
	for i := range now.connections {
		if info := &now.connections[i]; selection.picks(info) {
			picked = append(picked, past.compare(info))
		}
	}
	return picked, nil
}

// Connections lists connections by name, from the nodes that answer.
func (c *Collector) Connections(ctx context.Context, selection Selection) []Connection {
	var all []Connection
	for node, connections := range connectionsCall.survey(ctx, c, selection) {
		for _, connection := range connections {
			connection.Node = node
			all = append(all, connection)
		}
	}
	slices.SortFunc(all, func(a, b Connection) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Node, b.Node)) })
	return all
}

type closing struct {
	Selection Selection
	Reason    string
}

func (c *Collector) closeConnections(request closing) (nothing, error) {
	for _, info := range c.Server.Connections() {
		if request.Selection.picks(&info) {
			c.Server.CloseConnection(info.Name, request.Reason)
		}
	}
	return false, nil
}

// Close closes connections on the nodes that answer.
func (c *Collector) Close(ctx context.Context, selection Selection, reason string) {
	closeCall.survey(ctx, c, closing{selection, reason})
}
