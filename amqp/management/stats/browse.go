package stats

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/amqp/broker"
	"github.com/warrenmq/warren/cluster/forward"
	"github.com/warrenmq/warren/proto/metapb"
)

// MaxPageBytes is the size of the stored messages at which a page of them ends early.
const MaxPageBytes = 16 << 20

const browseCall call[browseQuery, []Browsed] = "stats.browse.1"

// Browsed is a message as a consumer would get it, but for a body that may be cut short.
type Browsed struct {
	broker.Message
	BodyBytes   int
	Redelivered bool
	// Behind counts the ready messages that follow it.
	Behind uint64
}

// Open reads a delivery, keeping up to truncate bytes of its body.
func Open(d *forward.Delivery, behind uint64, truncate int) (Browsed, error) {
	b := Browsed{Redelivered: d.Redelivered, Behind: behind}
	err := b.Open(d)
	b.BodyBytes, b.Body, b.BCC = len(b.Body), b.Body[:min(len(b.Body), truncate)], nil
	return b, err
}

type browseQuery struct {
	Shard, Queue            uint64
	Offset, Count, Truncate int
}

// Browse returns a queue's ready messages in the order of delivery, and changes nothing.
func (c *Collector) Browse(ctx context.Context, q *metapb.Queue, offset, count, truncate int) (page []Browsed, err error) {
	query := browseQuery{q.Shard, q.Id, offset, count, min(truncate, MaxPageBytes)}
	for attempt := 0; ; attempt++ {
		err = errors.New("it has no leader")
		if leader, _, _ := c.Cluster.ShardInfo(q.Shard); leader != "" {
			if page, err = browseCall.ask(ctx, c, leader, query); err == nil {
				return page, nil
			}
		}
		if attempt == leaderRetries || !pause(ctx, leaderRetryDelay) {
			return nil, fmt.Errorf("cannot read queue '%s': %w", q.Name, err)
		}
	}
}

func (c *Collector) browse(query browseQuery) (page []Browsed, err error) {
	led := c.Cluster.Links().Led()
	at := slices.IndexFunc(led, func(s *forward.Shard) bool { return s.ID == query.Shard })
	if at < 0 {
		return nil, errors.New("its leader is changing")
	}
	shard, readBytes := led[at], 0
	stats, _ := shard.Machine.Stats(query.Queue)
	for i, found := range shard.Machine.Browse(query.Queue, query.Offset, query.Count) {
		// Browsing must not push what consumers are reading out of the cache.
		record, err := shard.Record(found.Ref, found.Chunks, false)
		if err != nil {
			return nil, err
		}
		behind := max(stats.Ready-int64(query.Offset+i+1), 0)
		message, err := Open(&forward.Delivery{Record: record, Redelivered: found.Redelivered, DeliveryCount: found.DeliveryCount}, uint64(behind), query.Truncate)
		if err != nil {
			return nil, err
		}
		page = append(page, message)
		if readBytes += len(record); readBytes >= MaxPageBytes {
			break
		}
	}
	return page, nil
}
