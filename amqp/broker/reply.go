package broker

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/cluster/forward"
	"github.com/warrenmq/warren/cluster/transport"
	"github.com/warrenmq/warren/fsm/queue"
)

// ReplyQueue is the name that a client consumes from, and gives as reply-to,
// to get replies without a queue. Such replies are not stored.
const ReplyQueue = "amq.rabbitmq.reply-to"

const (
	// An address is replyPrefix, its node's name and a secret.
	replyPrefix = ReplyQueue + "."

	callDeliverReplies = "replies.deliver"
	callFindReply      = "replies.find"
	replyCallTimeout   = 5 * time.Second

	// maxOutgoingReplyBytes may gather for one node; beyond it, repliers wait.
	maxOutgoingReplyBytes = 1 << 20
	// maxUnreadReplyBytes may wait for one client's socket; beyond it, replies are dropped.
	maxUnreadReplyBytes = 32 << 20
)

// replyKey is how an address is looked up, so that it means nothing in another vhost.
func (c *Client) replyKey(address string) string { return address + "\x00" + c.vhost }

// replyAddress is where one channel's replies arrive.
type replyAddress struct {
	name, key   string
	sink        forward.Sink
	unreadBytes atomic.Int64
	closed      atomic.Bool
}

// replies carries direct replies to their consumers, on this node or another.
type replies struct {
	cluster *cluster.Cluster
	// room is notified when a node's outgoing replies have been taken.
	room transport.Signal

	mu        sync.Mutex
	addresses map[string]*replyAddress
	// outgoing holds pairs of address and record for each node that a goroutine is sending to.
	outgoing map[string][]byte
}

func newReplies(c *cluster.Cluster) *replies {
	r := &replies{cluster: c, addresses: map[string]*replyAddress{}, outgoing: map[string][]byte{}}
	c.Handle(callDeliverReplies, r.receive)
	c.Handle(callFindReply, func(_ context.Context, name []byte) ([]byte, error) {
		if r.address(string(name)) == nil {
			return nil, nil
		}
		return name, nil
	})
	return r
}

func (r *replies) open(c *Client, sink forward.Sink) *replyAddress {
	node := base64.RawURLEncoding.EncodeToString([]byte(r.cluster.Name()))
	a := &replyAddress{name: replyPrefix + node + "." + rand.Text(), sink: sink}
	a.key = c.replyKey(a.name)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.addresses[a.key] = a
	return a
}

func (r *replies) close(a *replyAddress) {
	a.closed.Store(true)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.addresses, a.key)
}

func (r *replies) address(key string) *replyAddress {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.addresses[key]
}

// nodeOf returns the member of the cluster that an address names.
func (r *replies) nodeOf(address string) (string, bool) {
	encoded, _, _ := strings.Cut(strings.TrimPrefix(address, replyPrefix), ".")
	node, err := base64.RawURLEncoding.DecodeString(encoded)
	return string(node), err == nil && r.cluster.Meta().Roster().Node(string(node)) != nil
}

// send passes a record, which it keeps, on to each address.
func (r *replies) send(ctx context.Context, addresses []string, record []byte) error {
	for _, address := range addresses {
		if node, ok := r.nodeOf(address); node == r.cluster.Name() {
			r.deliver(address, record)
		} else if ok {
			if err := r.enqueue(ctx, node, address, record); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *replies) enqueue(ctx context.Context, node, address string, record []byte) error {
	for {
		r.mu.Lock()
		batch, sending := r.outgoing[node]
		if len(batch) < maxOutgoingReplyBytes {
			r.outgoing[node] = appendField(appendField(batch, []byte(address)), record)
			r.mu.Unlock()
			if !sending {
				go r.forward(node)
			}
			return nil
		}
		room := r.room.Wait()
		r.mu.Unlock()
		select {
		case <-room:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// forward sends a node its replies, one batch at a time to keep their order.
func (r *replies) forward(node string) {
	for {
		r.mu.Lock()
		batch := r.outgoing[node]
		if len(batch) == 0 {
			delete(r.outgoing, node)
			r.mu.Unlock()
			return
		}
		r.outgoing[node] = nil
		r.mu.Unlock()
		r.room.Notify()

		ctx, cancel := context.WithTimeout(context.Background(), replyCallTimeout)
		// A node that cannot be reached has lost the clients that were waiting.
		_, _ = r.cluster.Call(ctx, node, callDeliverReplies, batch)
		cancel()
	}
}

func (r *replies) receive(_ context.Context, batch []byte) ([]byte, error) {
	reader := recordReader{rest: batch}
	for len(reader.rest) > 0 {
		if address, record := reader.field(), reader.field(); reader.err == nil {
			r.deliver(string(address), record)
		}
	}
	return nil, reader.err
}

func (r *replies) deliver(address string, record []byte) {
	a := r.address(address)
	if a == nil || a.unreadBytes.Load() >= maxUnreadReplyBytes {
		return
	}
	cost := len(record) + queue.EventOverhead
	a.unreadBytes.Add(int64(cost))
	a.sink.Deliver([]forward.Delivery{{Record: record, Cost: cost}})
}

// IsReplyQueue reports whether a queue name belongs to direct reply-to.
func IsReplyQueue(name string) bool {
	return name == ReplyQueue || strings.HasPrefix(name, replyPrefix)
}

// CheckReplyQueue fails unless a consumer waits at a direct reply-to address.
func (c *Client) CheckReplyQueue(ctx context.Context, name string) error {
	if name == ReplyQueue {
		return nil
	}
	if node, ok := c.broker.replies.nodeOf(name); ok {
		ctx, cancel := context.WithTimeout(ctx, replyCallTimeout)
		defer cancel()
		if found, _ := c.broker.cluster.Call(ctx, node, callFindReply, []byte(c.replyKey(name))); len(found) > 0 {
			return nil
		}
	}
	return c.missing(kindQueue, name)
}
