package broker

import (
	"context"
	"sync"

	"github.com/warrenmq/warren/amqp/auth"
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/fsm/meta"
	"github.com/warrenmq/warren/fsm/routing"
	"github.com/warrenmq/warren/proto/metapb"
)

const (
	// defaultExchangeAlias stands for the default exchange in permissions.
	defaultExchangeAlias = "amq.default"
	// maxDecisions bounds what one client remembers. Past it, all is forgotten.
	maxDecisions = 256
)

// The kinds of resource, as refusals name them.
const (
	kindQueue    = "queue"
	kindExchange = "exchange"
)

// decisions remembers what a client may do, until access next changes.
type decisions struct {
	mu      sync.Mutex
	index   uint64
	allowed map[use]bool
}

type use struct {
	access auth.Access
	name   string
}

func (c *Client) allows(access auth.Access, name string) bool {
	d, m := &c.decisions, c.broker.meta
	d.mu.Lock()
	defer d.mu.Unlock()
	if index := m.AccessIndex(); index != d.index || d.allowed == nil {
		d.index, d.allowed = index, map[use]bool{}
	}
	allowed, known := d.allowed[use{access, name}]
	if !known {
		if len(d.allowed) >= maxDecisions {
			clear(d.allowed)
		}
		allowed = auth.Allows(m.Permission(c.vhost, c.user), access, name) && c.Revoked() == nil
		d.allowed[use{access, name}] = allowed
	}
	return allowed
}

// check is the one place that decides whether a client may use a queue or an exchange.
func (c *Client) check(access auth.Access, kind, name string) error {
	if name == "" && kind == kindExchange {
		name = defaultExchangeAlias
	}
	if c.allows(access, name) {
		return nil
	}
	if err := c.Revoked(); err != nil {
		return err
	}
	return wire.Errorf(wire.AccessRefused, "%s access to %s '%s' in vhost '%s' refused for user '%s'", access, kind, name, c.vhost, c.user)
}

// checkNow is check, once this node's metadata is known to be current.
func (c *Client) checkNow(ctx context.Context, access auth.Access, kind, name string) error {
	if err := c.broker.cluster.AwaitLease(ctx); err != nil {
		return err
	}
	return c.check(access, kind, name)
}

// checkForwarding covers dead-letter and alternate exchanges: the broker will
// read from one resource and write to the exchange on the client's behalf.
func (c *Client) checkForwarding(kind, name string, exchange *metapb.Value) error {
	to, ok := exchange.AsText()
	if !ok {
		return nil
	}
	if err := c.check(auth.Read, kind, name); err != nil {
		return err
	}
	return c.check(auth.Write, kindExchange, to)
}

// checkTopic applies topic permissions. The exchange may be nil.
func (c *Client) checkTopic(access auth.Access, exchange *metapb.Exchange, keys ...[]byte) error {
	if meta.RoutingType(exchange) != routing.Topic {
		return nil
	}
	permission := c.broker.meta.TopicPermission(c.vhost, c.user, exchange.Name)
	if permission == nil {
		return nil
	}
	for _, key := range keys {
		if !auth.AllowsTopic(permission, access, string(key)) {
			return wire.Errorf(wire.AccessRefused, "%s access to topic '%s' in exchange '%s' in vhost '%s' refused for user '%s'",
				access, string(key), exchange.Name, c.vhost, c.user)
		}
	}
	return nil
}

// checkPublish says whether the client may publish to an exchange under each of
// the keys. The answer stands for as long as the metadata's index does.
func (c *Client) checkPublish(exchange string, keys ...[]byte) error {
	if err := c.check(auth.Write, kindExchange, exchange); err != nil {
		return err
	}
	record := c.broker.meta.Exchange(c.vhost, exchange)
	switch {
	case record == nil:
		return c.missing(kindExchange, exchange)
	case record.Internal:
		return wire.Errorf(wire.AccessRefused, "cannot publish to internal exchange '%s' in vhost '%s'", exchange, c.vhost)
	}
	return c.checkTopic(auth.Write, record, keys...)
}

// CheckRead says whether the client may read from a queue.
func (c *Client) CheckRead(queue string) error { return c.check(auth.Read, kindQueue, queue) }

func (c *Client) missing(kind, name string) error {
	return wire.Errorf(wire.NotFound, "%s", meta.Missing(kind, c.vhost, name))
}

// Watch has fn called now and after each change to users, vhosts or permissions,
// so that it can look at Revoked and CheckRead. fn must not block.
func (c *Client) Watch(fn func()) {
	c.broker.connections.mu.Lock()
	c.watcher = fn
	c.broker.connections.mu.Unlock()
	fn()
}

func (b *Broker) watchAccess() {
	for seen := uint64(0); ; {
		changed := b.meta.Changed()
		if index := b.meta.AccessIndex(); index != seen {
			seen = index
			for _, watcher := range b.connections.watchers() {
				watcher()
			}
		}
		select {
		case <-changed:
		case <-b.life.Done():
			return
		}
	}
}

func (cs *connections) watchers() (all []func()) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for c := range cs.clients {
		if c.watcher != nil {
			all = append(all, c.watcher)
		}
	}
	return all
}
