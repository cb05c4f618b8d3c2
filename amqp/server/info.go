package server

import (
	"cmp"
	"crypto/tls"
	"net"
	"slices"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
)

// ConnectionInfo describes an open connection. Its counters only grow.
type ConnectionInfo struct {
	// Name is "peer address -> local address".
	Name        string
	Peer, Local net.Addr
	TLS         bool
	Connected   time.Time
	User, Vhost string
	Mechanism   string
	// ClientProperties must not be changed.
	ClientProperties         wire.Table
	Tuning                   wire.Tuning
	Blocked                  bool
	BytesReceived, BytesSent uint64
	Channels                 []ChannelInfo
}

// ChannelInfo describes an open channel.
type ChannelInfo struct {
	Number                   uint16
	Confirms, Transactional  bool
	Prefetch, GlobalPrefetch uint16
	Unacked                  int
	// Settled counts the deliveries that were acked, nacked or rejected.
	Published, Delivered, Settled uint64
	Consumers                     []ConsumerInfo
}

// ConsumerInfo describes a consumer.
type ConsumerInfo struct {
	Tag, Queue       string
	NoAck, Exclusive bool
	Prefetch         int
	Timeout          time.Duration
	// Arguments must not be changed.
	Arguments wire.Table
}

// Connections lists this node's open connections by name, with their channels and consumers.
func (s *Server) Connections() []ConnectionInfo {
	var list []ConnectionInfo
	for _, c := range s.allConnections() {
		if info, open := c.info(); open {
			list = append(list, info)
		}
	}
	slices.SortFunc(list, func(a, b ConnectionInfo) int { return cmp.Compare(a.Name, b.Name) })
	return list
}

// CloseConnection closes the connection of that name with 320, and reports whether there is one.
func (s *Server) CloseConnection(name, reason string) bool {
	for _, c := range s.allConnections() {
		if c.name() == name {
			c.terminate(wire.Errorf(wire.ConnectionForced, "%s", reason))
			return true
		}
	}
	return false
}

func (c *connection) info() (info ConnectionInfo, open bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.open || c.ending {
		return info, false
	}
	_, secure := c.socket.(*tls.Conn)
	info = ConnectionInfo{
		Name: c.name(), Peer: c.socket.RemoteAddr(), Local: c.socket.LocalAddr(), TLS: secure, Connected: c.connected,
		User: c.user, Vhost: c.vhost, Mechanism: c.mechanism, ClientProperties: c.properties, Tuning: c.tuning,
		Blocked: c.blocked, BytesReceived: c.reader.BytesRead(), BytesSent: c.bytesWritten.Load(),
	}
	for _, ch := range c.channels {
		if !ch.stopped {
			info.Channels = append(info.Channels, ch.info())
		}
	}
	slices.SortFunc(info.Channels, func(a, b ChannelInfo) int { return cmp.Compare(a.Number, b.Number) })
	return info, true
}

func (ch *channel) info() ChannelInfo {
	info := ChannelInfo{
		Number: ch.id, Confirms: ch.confirmMode, Transactional: ch.tx != nil, Prefetch: ch.prefetch, GlobalPrefetch: ch.globalPrefetch,
		Unacked: ch.unacked, Published: ch.published.Load(), Delivered: ch.deliveryTag, Settled: ch.settled,
	}
	for tag, c := range ch.consumers {
		info.Consumers = append(info.Consumers, ConsumerInfo{
			Tag: tag, Queue: c.request.Queue, NoAck: c.noAck, Exclusive: c.request.Exclusive,
			Prefetch: c.prefetch, Timeout: c.timeout, Arguments: c.request.Arguments,
		})
	}
	slices.SortFunc(info.Consumers, func(a, b ConsumerInfo) int { return cmp.Compare(a.Tag, b.Tag) })
	return info
}
