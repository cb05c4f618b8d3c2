package broker

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/fsm/meta"
)

const (
	usageCall = "broker.usage"
	// usageTimeout is how long a node has to report. One that does not counts as empty.
	usageTimeout = time.Second
)

// connections is this node's connected clients, and what they use of their limits.
type connections struct {
	mu      sync.Mutex
	lastID  uint64
	clients map[*Client]struct{}

	ofVhost, ofUser, channelsOfUser tally
}

// tally holds no zeros, so that it forgets those who have left.
type tally map[string]int64

func (t *tally) add(name string, n int64) {
	if *t == nil {
		*t = tally{}
	}
	if (*t)[name] += n; (*t)[name] == 0 {
		delete(*t, name)
	}
}

type usageQuery struct{ Vhost, User string }

type usage struct{ VhostConnections, UserConnections, UserChannels int64 }

func (cs *connections) usageLocked(vhost, user string) usage {
	return usage{cs.ofVhost[vhost], cs.ofUser[user], cs.channelsOfUser[user]}
}

// add numbers a client and returns this node's usage, the client included.
func (cs *connections) add(c *Client) usage {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.clients == nil {
		cs.clients = map[*Client]struct{}{}
	}
	cs.lastID++
	c.id, cs.clients[c] = cs.lastID, struct{}{}
	cs.ofVhost.add(c.vhost, 1)
	cs.ofUser.add(c.user, 1)
	return cs.usageLocked(c.vhost, c.user)
}

func (cs *connections) remove(c *Client) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if _, connected := cs.clients[c]; !connected {
		return
	}
	delete(cs.clients, c)
	cs.ofVhost.add(c.vhost, -1)
	cs.ofUser.add(c.user, -1)
	cs.channelsOfUser.add(c.user, -c.channels)
}

func (cs *connections) addChannels(c *Client, n int64) usage {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if _, connected := cs.clients[c]; connected {
		c.channels += n
		cs.channelsOfUser.add(c.user, n)
	}
	return cs.usageLocked(c.vhost, c.user)
}

func (b *Broker) answerUsage(_ context.Context, request []byte) ([]byte, error) {
	var query usageQuery
	if err := json.Unmarshal(request, &query); err != nil {
		return nil, err
	}
	b.connections.mu.Lock()
	defer b.connections.mu.Unlock()
	return json.Marshal(b.connections.usageLocked(query.Vhost, query.User))
}

// clusterUsage adds the other nodes' usage to this one's. Each node counts a
// newcomer before it asks, so two that race cannot both take the last place.
func (c *Client) clusterUsage(ctx context.Context, total usage) usage {
	ctx, cancel := context.WithTimeout(ctx, usageTimeout)
	defer cancel()
	cluster := c.broker.cluster
	request, _ := json.Marshal(usageQuery{c.vhost, c.user}) // strings always marshal
	nodes := cluster.Nodes()
	reports := make([]usage, len(nodes))
	var asking sync.WaitGroup
	for i, node := range nodes {
		if node.Running && node.Name != cluster.Name() {
			asking.Go(func() {
				if reply, err := cluster.Call(ctx, node.Name, usageCall, request); err == nil {
					_ = json.Unmarshal(reply, &reports[i])
				}
			})
		}
	}
	asking.Wait()
	for _, report := range reports {
		total.VhostConnections += report.VhostConnections
		total.UserConnections += report.UserConnections
		total.UserChannels += report.UserChannels
	}
	return total
}

func (c *Client) checkConnectionLimits(ctx context.Context, local usage) error {
	vhostLimit, vhostLimited := meta.Limit(c.broker.meta.Vhost(c.vhost).GetLimits(), meta.MaxConnections)
	userLimit, userLimited := meta.Limit(c.broker.meta.User(c.user).GetLimits(), meta.MaxConnections)
	if !vhostLimited && !userLimited {
		return nil
	}
	switch used := c.clusterUsage(ctx, local); {
	case vhostLimited && used.VhostConnections > vhostLimit:
		return wire.Errorf(wire.NotAllowed,
			"access to vhost '%s' refused for user '%s': connection limit (%d) is reached", c.vhost, c.user, vhostLimit)
	case userLimited && used.UserConnections > userLimit:
		return wire.Errorf(wire.NotAllowed,
			"connection refused for user '%s': user connection limit (%d) is reached", c.user, userLimit)
	}
	return nil
}

// OpenChannel counts a channel against the user's limit, or refuses it.
func (c *Client) OpenChannel(ctx context.Context) error {
	local := c.broker.connections.addChannels(c, 1)
	limit, limited := meta.Limit(c.broker.meta.User(c.user).GetLimits(), meta.MaxChannels)
	if limited && c.clusterUsage(ctx, local).UserChannels > limit {
		c.CloseChannel()
		return wire.Errorf(wire.NotAllowed,
			"number of channels opened for user '%s' has reached the maximum allowed user limit of (%d)", c.user, limit)
	}
	return nil
}

// CloseChannel undoes one OpenChannel. Close undoes them all.
func (c *Client) CloseChannel() { c.broker.connections.addChannels(c, -1) }
