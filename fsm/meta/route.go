package meta

import (
	"slices"
	"strconv"

	"github.com/warrenmq/warren/fsm/routing"
	"github.com/warrenmq/warren/proto/metapb"
)

// DelayHeader holds the milliseconds for which a Delayed exchange keeps a message.
const DelayHeader = "x-delay"

// Targets is where a message goes. Reusing one for the next message saves allocations.
type Targets struct {
	// Shards names each queue once.
	Shards []ShardTargets
	// Held lists the holding queues of the delayed-message exchanges reached.
	// Each is to get the message with DelayMs as its time to live.
	Held    []Held
	DelayMs int64
	// ByContent says that headers or properties had a part in the outcome, so
	// another message with the same keys may go elsewhere.
	ByContent bool

	content watchedContent
	matches []*destination
	// pending holds the exchanges reached, in order, and reached all of them but the first.
	pending []*exchange
	reached map[*exchange]struct{}
}

// ShardTargets is the queues that a message goes to on one shard.
type ShardTargets struct {
	Shard  uint64
	Queues []uint64
}

// Held is the holding queue of a delayed-message exchange.
type Held struct{ Shard, Queue uint64 }

// Empty reports whether the message is unroutable.
func (t *Targets) Empty() bool { return len(t.Shards) == 0 && len(t.Held) == 0 }

// Route fills t with the queues that a message reaches from an exchange, and
// reports whether that exchange exists. keys is the routing key, then those
// of CC and BCC. content is asked only if an exchange needs it.
func (m *Machine) Route(vhost, exchange string, keys [][]byte, content routing.Content, t *Targets) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return t.route(m.vhost(vhost).exchanges[exchange], keys, content, true)
}

// RouteDue is Route for a message that has served its time in a holding queue.
// No exchange holds it again. It reports whether the queue's exchange still exists.
func (m *Machine) RouteDue(holdingQueue uint64, keys [][]byte, content routing.Content, t *Targets) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	var from *exchange
	if q := m.queuesByID[holdingQueue]; q != nil && q.record.Holding {
		from = q.vhost.exchanges[q.record.Name]
	}
	return t.route(from, keys, content, false)
}

func (t *Targets) route(from *exchange, keys [][]byte, content routing.Content, mayHold bool) bool {
	t.Shards, t.Held, t.DelayMs, t.ByContent = t.Shards[:0], t.Held[:0], 0, false
	if from == nil {
		return false
	}
	t.content = watchedContent{Content: content}
	t.pending = append(t.pending[:0], from)
	for i := 0; i < len(t.pending); i++ {
		if e := t.pending[i]; !mayHold || !t.hold(e) {
			t.follow(e, keys)
		}
	}
	for i := range t.Shards {
		slices.Sort(t.Shards[i].Queues)
		t.Shards[i].Queues = slices.Compact(t.Shards[i].Queues)
	}
	t.ByContent, t.content = t.content.read, watchedContent{}
	if len(t.pending) > 1 {
		clear(t.reached)
	}
	clear(t.pending) // an idle publisher must not keep deleted exchanges alive
	return true
}

// hold stops a message at an exchange that is to delay it.
func (t *Targets) hold(e *exchange) bool {
	if e.record.HoldingQueue == 0 {
		return false
	}
	delayMs := delayOf(t.content.Headers().Get(DelayHeader))
	if delayMs <= 0 {
		return false
	}
	t.Held, t.DelayMs = append(t.Held, Held{e.record.HoldingShard, e.record.HoldingQueue}), delayMs
	return true
}

// delayOf also takes the strings and floats that loosely typed clients send.
func delayOf(header *metapb.Value) int64 {
	const longest = 1 << 62
	switch value := header.GetKind().(type) {
	case *metapb.Value_Real:
		return int64(max(min(value.Real, longest), 0))
	case *metapb.Value_Text:
		delayMs, _ := strconv.ParseInt(string(value.Text), 10, 64) // 0 if it is no number
		return min(delayMs, longest)
	}
	return min(header.GetInteger(), longest)
}

func (t *Targets) follow(e *exchange, keys [][]byte) {
	if e.record.Name == "" {
		for _, key := range keys {
			if q := e.vhost.queues[string(key)]; q != nil {
				t.addQueue(q.record)
			}
		}
		return
	}
	t.matches = t.matches[:0]
	for _, key := range keys {
		t.matches = e.matcher.Match(key, &t.content, t.matches)
		if !e.everyKey {
			break
		}
	}
	for _, d := range t.matches {
		if d.queue != nil {
			t.addQueue(d.queue.record)
		} else {
			t.reach(d.exchange)
		}
	}
	if len(t.matches) == 0 {
		t.reach(e.alternate())
	}
	clear(t.matches)
}

// reach visits each exchange once, which ends cycles.
func (t *Targets) reach(e *exchange) {
	if _, seen := t.reached[e]; seen || e == nil || e == t.pending[0] {
		return
	}
	if t.reached == nil {
		t.reached = map[*exchange]struct{}{}
	}
	t.reached[e] = struct{}{}
	t.pending = append(t.pending, e)
}

func (t *Targets) addQueue(q *metapb.Queue) {
	at := slices.IndexFunc(t.Shards, func(s ShardTargets) bool { return s.Shard == q.Shard })
	if at < 0 {
		// Growing in place keeps the slice of queues that an earlier message left there.
		at = len(t.Shards)
		t.Shards = slices.Grow(t.Shards, 1)[:at+1]
		t.Shards[at] = ShardTargets{q.Shard, t.Shards[at].Queues[:0]}
	}
	t.Shards[at].Queues = append(t.Shards[at].Queues, q.Id)
}

// watchedContent notes whether anything has looked at a message's content.
type watchedContent struct {
	routing.Content
	read bool
}

func (c *watchedContent) Headers() *metapb.Table {
	c.read = true
	return c.Content.Headers()
}

func (c *watchedContent) Property(name string) []byte {
	c.read = true
	return c.Content.Property(name)
}
