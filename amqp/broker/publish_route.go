package broker

import (
	"bytes"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/cluster/forward"
	"github.com/warrenmq/warren/fsm/meta"
	"github.com/warrenmq/warren/fsm/queue"
	"github.com/warrenmq/warren/proto/metapb"
)

// store is one copy of a message: the queues of one shard that get it.
type store struct {
	link   *forward.Link
	queues []uint64
	// delayMs, unless 0, makes it a stay in the holding queue of a delayed-message exchange.
	delayMs int64
}

// address completes the command that makes this copy.
func (s *store) address(p queue.Publish, body []byte) queue.Publish {
	p.Queues, p.Body = s.queues, body
	if s.delayMs > 0 {
		p.HasTTL, p.TTL = true, s.delayMs
	}
	return p
}

// route is where a channel's latest message went. Publishers repeat themselves,
// so it serves the next one too while the metadata stays as it is.
type route struct {
	stores  []store
	replies []string

	// reusable says that the exchange and the key alone decided, at index.
	reusable bool
	index    uint64
	exchange string
	key      []byte

	keys    [][]byte
	content routedContent
	targets meta.Targets
}

func (r *route) find(c *Client, m *Message) error {
	index := c.broker.meta.Index()
	r.keys = m.appendKeys(r.keys[:0])
	defer clear(r.keys)
	if r.reusable && r.index == index && len(r.keys) == 1 && r.exchange == string(m.Exchange) && bytes.Equal(r.key, m.RoutingKey) {
		return nil
	}
	r.reusable = false
	if r.exchange != string(m.Exchange) {
		r.exchange = string(m.Exchange)
	}
	if err := c.checkPublish(r.exchange, r.keys...); err != nil {
		return err
	}
	r.content = routedContent{properties: m.Properties}
	c.broker.meta.Route(c.vhost, r.exchange, r.keys, &r.content, &r.targets)
	r.content = routedContent{}

	links := c.broker.cluster.Links()
	r.stores, r.replies = r.stores[:0], nil
	for _, target := range r.targets.Shards {
		r.stores = append(r.stores, store{link: links.To(target.Shard), queues: target.Queues})
	}
	for _, held := range r.targets.Held {
		r.stores = append(r.stores, store{link: links.To(held.Shard), queues: []uint64{held.Queue}, delayMs: r.targets.DelayMs})
	}
	for _, key := range r.keys {
		if r.exchange == "" && bytes.HasPrefix(key, []byte(replyPrefix)) {
			r.replies = append(r.replies, c.replyKey(string(key)))
		}
	}
	r.reusable, r.index, r.key = len(r.keys) == 1 && !r.targets.ByContent, index, append(r.key[:0], m.RoutingKey...)
	return nil
}

// routedContent shows exchanges the properties that they route by, decoded on demand.
type routedContent struct {
	properties wire.Properties
	headers    *metapb.Table
}

func (c *routedContent) Headers() *metapb.Table {
	if c.headers == nil {
		c.headers = c.properties.Headers().Proto()
	}
	return c.headers
}

func (c *routedContent) Property(name string) []byte {
	for property := range wire.PropertyCount {
		if property.String() == name {
			value, _ := c.properties.Get(property)
			return value
		}
	}
	return nil
}
