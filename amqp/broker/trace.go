package broker

import (
	"context"
	"slices"

	"github.com/warrenmq/warren/fsm/meta"
)

// Trace names the queues that a message would reach if the client published it,
// and says whether an exchange would delay it on the way.
func (c *Client) Trace(ctx context.Context, m Message) (queues []string, delayed bool, err error) {
	if err := c.broker.cluster.AwaitLease(ctx); err != nil {
		return nil, false, err
	}
	bcc, _ := m.Properties.Headers().Get(headerBCC)
	keys, content := appendTexts(m.appendKeys(nil), bcc), &routedContent{properties: m.Properties}
	if err := c.checkPublish(string(m.Exchange), keys...); err != nil {
		return nil, false, err
	}
	metadata := c.broker.meta
	var targets meta.Targets
	collect := func() {
		for _, shard := range targets.Shards {
			for _, id := range shard.Queues {
				if q := metadata.QueueByID(id); q != nil {
					queues = append(queues, q.Name)
				}
			}
		}
	}
	metadata.Route(c.vhost, string(m.Exchange), keys, content, &targets)
	collect()
	for _, held := range slices.Clone(targets.Held) {
		metadata.RouteDue(held.Queue, keys, content, &targets)
		collect()
		delayed = true
	}
	slices.Sort(queues)
	return slices.Compact(queues), delayed, nil
}
