package broker

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/cluster/forward"
	"github.com/warrenmq/warren/fsm/queue"
)

// stagedMessage is a routed message that waits for its transaction's commit.
type stagedMessage struct {
	command queue.Publish
	stores  []store
	replies []string
}

// Stage keeps a copy of the message under way for the next Commit, and returns
// the memory that this takes.
func (ch *Channel) Stage(body []byte) (sizeBytes int64) {
	const overheadBytes, queueBytes = 256, 8
	m := stagedMessage{ch.command, slices.Clone(ch.route.stores), ch.route.replies}
	m.command.Head, m.command.DedupKey, m.command.Body = bytes.Clone(m.command.Head), bytes.Clone(m.command.DedupKey), bytes.Clone(body)
	size := overheadBytes + len(m.command.Head) + len(body)
	for i, s := range m.stores {
		m.stores[i].queues = slices.Clone(s.queues)
		size += queueBytes * len(s.queues)
	}
	ch.staged = append(ch.staged, m)
	ch.forgetMessage()
	return int64(size)
}

// Rollback drops the staged messages.
func (ch *Channel) Rollback() { ch.staged = nil }

// Commit publishes the staged messages and makes the settlements: all at once
// within each shard, and one shard after another. It stops at a refusal, and
// shards with settlements go last, so that no input is acked whose result was refused.
func (ch *Channel) Commit(ctx context.Context, settlements []Settlement) error {
	staged := ch.staged
	ch.staged = nil
	parts := transactions{}
	defer parts.discard()
	settling := map[*forward.Link]bool{}
	for _, s := range settlements {
		link := s.Consumer.source.Link()
		settling[link] = true
		if !parts.on(link).Settle(s.Consumer.source, s.Kind, s.First, s.Count) {
			return wire.Errorf(wire.PreconditionFailed, "nothing was committed: %v was unavailable, and has requeued its deliveries", queueResource(s.Consumer.queue))
		}
	}
	for _, m := range staged {
		for _, s := range m.stores {
			p := s.address(m.command, m.command.Body)
			if err := parts.on(s.link).Publish(ctx, &p); err != nil {
				return err
			}
		}
	}
	for _, settles := range []bool{false, true} {
		for link, tx := range parts {
			if settling[link] != settles {
				continue
			}
			if err := tx.Commit(ctx); errors.Is(err, forward.ErrRejected) {
				return wire.Errorf(wire.PreconditionFailed, "partial tx completion: a queue refused a message")
			} else if err != nil {
				return err
			}
			delete(parts, link)
		}
	}
	for _, m := range staged {
		if len(m.replies) > 0 {
			if err := ch.client.broker.replies.send(ctx, m.replies, slices.Concat(m.command.Head, m.command.Body)); err != nil {
				return err
			}
		}
	}
	return nil
}

// transactions holds the uncommitted part of a transaction on each shard.
type transactions map[*forward.Link]*forward.Tx

func (t transactions) on(link *forward.Link) *forward.Tx {
	if t[link] == nil {
		t[link] = link.Begin()
	}
	return t[link]
}

func (t transactions) discard() {
	for _, tx := range t {
		tx.Discard()
	}
}
