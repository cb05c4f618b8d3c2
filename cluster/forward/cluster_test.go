package forward

import (
	"context"
	"log/slog"
	"net"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/warrenmq/warren/cluster/group"
	"github.com/warrenmq/warren/cluster/transport"
	"github.com/warrenmq/warren/fsm/queue"
	"github.com/warrenmq/warren/proto/shardpb"
	"github.com/warrenmq/warren/storage/replica"
)

const testShard = 1

// catalog is one node's copy of a metadata that only ever gains queues.
type catalog struct {
	changed transport.Signal
	mu      sync.Mutex
	queues  []*shardpb.QueueConfig
	ended   map[uint64]bool
}

func (c *catalog) change(fn func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	fn()
	c.changed.Notify()
}

func (c *catalog) Changed() <-chan struct{}                     { return c.changed.Wait() }
func (c *catalog) DeleteQueues(context.Context, []uint64) error { return nil }

func (c *catalog) Index() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return uint64(len(c.queues))
}

func (c *catalog) SyncSince(_, version uint64) *shardpb.Sync {
	c.mu.Lock()
	defer c.mu.Unlock()
	if version >= uint64(len(c.queues)) {
		return nil
	}
	return &shardpb.Sync{Version: uint64(len(c.queues)), Queues: c.queues[version:]}
}

func (c *catalog) SessionEnded(session uint64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.ended[session]
}

type node struct {
	name    string
	session uint64
	catalog *catalog
	host    *group.Host
	group   *group.Group
	links   *Links
	link    *Link
}

func (n *node) learn(queues ...*shardpb.QueueConfig) {
	n.catalog.change(func() { n.catalog.queues = append(n.catalog.queues, queues...) })
}

type cluster []*node

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startCluster runs one shard on three nodes that all know the queues.
func startCluster(t *testing.T, queues ...*shardpb.QueueConfig) cluster {
	t.Parallel()
	logger := slog.New(slog.DiscardHandler)
	listeners, stores := map[string]net.Listener{}, map[string]*replica.Store{}
	names, ids := []string{"a", "b", "c"}, []string(nil)
	for _, name := range names {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		store, err := replica.Create(filepath.Join(t.TempDir(), name), replica.Shard, name, replica.Options{})
		check(t, err)
		t.Cleanup(func() { check(t, store.Close()) })
		listeners[name], stores[name], ids = listener, store, append(ids, store.ID())
	}
	var c cluster
	for i, name := range names {
		tr := transport.New(transport.Config{Node: name, Listener: listeners[name], Logger: logger,
			Resolve: func(node string) (string, bool) { return listeners[node].Addr().String(), true }})
		n := &node{name: name, session: uint64(i + 1), catalog: &catalog{ended: map[uint64]bool{}}, host: group.NewHost(tr, logger)}
		n.learn(queues...)
		n.links = New(Config{Node: name, Transport: tr, Host: n.host, Catalog: n.catalog, Logger: logger})
		go func() { _ = tr.Serve() }()
		t.Cleanup(func() {
			n.links.Close()
			n.host.Close()
			tr.Close()
		})
		machine := queue.New()
		var err error
		n.group, err = n.host.Start(group.Config{ID: testShard, Store: stores[name], Machine: machine, Bootstrap: ids})
		check(t, err)
		n.links.Host(testShard, n.group, machine, stores[name])
		n.links.SetSession(n.session)
		n.link = n.links.To(testShard)
		c = append(c, n)
	}
	return c
}

// roles waits for a leader and returns it, and then the others.
func (c cluster) roles(t *testing.T) (leader, second, third *node) {
	eventually(t, "a leader", func() bool {
		for i, n := range c {
			if name, _ := n.host.Leader(testShard); name == n.name {
				leader, second, third = n, c[(i+1)%3], c[(i+2)%3]
			}
		}
		return leader != nil
	})
	return leader, second, third
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for ticks := time.Tick(time.Millisecond); !holds(); <-ticks {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
}

// client records all that a link tells a publisher and a consumer.
type client struct {
	acking   bool
	consumer *Consumer

	mu         sync.Mutex
	outcomes   []error
	tags       []uint64
	deliveries []Delivery
	ended      error
}

func (c *client) Confirmed(first, count uint64) {
	for i := range count {
		c.Refused(first+i, nil)
	}
}

func (c *client) Refused(tag uint64, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tags, c.outcomes = append(c.tags, tag), append(c.outcomes, err)
}

func (c *client) Deliver(deliveries []Delivery) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deliveries = append(c.deliveries, deliveries...)
	c.ack(deliveries)
}

func (c *client) ack(deliveries []Delivery) {
	if c.acking && c.consumer != nil {
		for _, d := range deliveries {
			c.consumer.Settle(queue.Ack, d.Number, 1)
			c.consumer.Drained(d.Cost)
		}
		c.consumer.Link().Flush()
	}
}

func (c *client) Ended(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = err
}

func (c *client) await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	eventually(t, what, func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return holds()
	})
}

func (n *node) consume(t *testing.T, id uint64, acking bool) *client {
	c := &client{acking: acking}
	consumer, err := n.link.Consume(t.Context(), queue.Consume{Queue: id}, c)
	check(t, err)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.consumer = consumer
	c.ack(c.deliveries)
	return c
}

func (n *node) publish(t *testing.T, c *client, tag uint64, body []byte, queues ...uint64) {
	check(t, n.link.Publish(t.Context(), &queue.Publish{Queues: queues, Body: body}, c, tag))
	n.link.Flush()
}
