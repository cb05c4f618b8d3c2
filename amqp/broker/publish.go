package broker

import (
	"context"
	"errors"
	"slices"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/cluster/forward"
	"github.com/warrenmq/warren/fsm/queue"
)

// maxKeptHeadBytes bounds the scratch space that an idle channel keeps.
const maxKeptHeadBytes = 4 << 10

// Channel is a client's ordered stream of publishes and settlements. One
// goroutine uses it. Each message goes through Route, any number of Streams,
// and one of Send, Stage and Abort.
type Channel struct {
	client *Client
	route  route
	// leased says that the routing lease was seen since the last Flush, and
	// so after the client sent what is now being published.
	leased bool

	// The message under way.
	command queue.Publish
	uploads []*forward.Upload

	// unflushed is part of unsynced.
	unflushed, unsynced []*forward.Link
	replyTo             *replyAddress
	staged              []stagedMessage

	// These join the broker's counts at the next Flush.
	published, unroutable uint64
}

// Routing says where a message is going.
type Routing struct {
	// Stores is how many answers the Confirmer given to Send will get.
	Stores int
	// Reply says that it goes to a direct reply-to address, and cannot be streamed.
	Reply bool
	// HeadBytes is the memory that it holds until it is sent.
	HeadBytes int
}

// Routed reports whether the message goes anywhere.
func (r Routing) Routed() bool { return r.Stores > 0 || r.Reply }

// NewChannel returns a stream of messages for the client.
func (c *Client) NewChannel() *Channel { return &Channel{client: c} }

// Route checks a message and decides where it goes. The body need not have
// arrived, and nothing of m is kept.
func (ch *Channel) Route(ctx context.Context, m Message, bodySize uint64) (Routing, error) {
	if !ch.leased {
		if err := ch.client.broker.cluster.AwaitLease(ctx); err != nil {
			return Routing{}, err
		}
		ch.leased = true
	}
	if err := ch.admit(&m); err != nil {
		return Routing{}, err
	}
	var err error
	address := m
	if len(m.Exchange) == 0 {
		if origin, moved := m.Properties.Headers().Get(MovedFromHeader); moved {
			if address, err = ch.client.restoreOrigin(&m, origin); err != nil {
				return Routing{}, err
			}
		}
	}
	if err := ch.route.find(ch.client, &address); err != nil {
		return Routing{}, err
	}
	if ch.command, err = m.command(ch.command.Head); err != nil {
		return Routing{}, err
	}
	ch.command.Body, ch.command.BodySize = nil, bodySize
	headBytes := len(ch.command.Head)
	if key := ch.command.DedupKey; key != nil {
		// The key lies in the caller's buffer, so its copy goes behind the head.
		joined := append(ch.command.Head, key...)
		ch.command.Head, ch.command.DedupKey = joined[:headBytes], joined[headBytes:]
	}
	routing := Routing{Stores: len(ch.route.stores), Reply: len(ch.route.replies) > 0, HeadBytes: headBytes}
	ch.published++
	if !routing.Routed() {
		ch.unroutable++
	}
	return routing, nil
}

// admit checks the properties that the broker acts on, and rewrites some.
func (ch *Channel) admit(m *Message) error {
	if id, ok := m.Properties.Get(wire.UserID); ok {
		if err := ch.client.checkUserID(id); err != nil {
			return err
		}
	}
	if to, _ := m.Properties.Get(wire.ReplyTo); string(to) == ReplyQueue {
		if ch.replyTo == nil || ch.replyTo.closed.Load() {
			return wire.Errorf(wire.PreconditionFailed, "fast reply consumer does not exist")
		}
		m.Properties = m.Properties.With(wire.ReplyTo, []byte(ch.replyTo.name))
	}
	headers := m.Properties.Headers()
	hidden := false
	for name, value := range headers.All() {
		if string(name) != headerCC && string(name) != headerBCC {
			continue
		}
		if !value.IsArray() {
			return wire.Errorf(wire.PreconditionFailed, "invalid message: header '%s' must be an array of routing keys", string(name))
		}
		if string(name) == headerBCC {
			m.BCC, hidden = appendTexts(m.BCC, value), true
		}
	}
	if hidden {
		m.Properties = m.Properties.With(wire.Headers, headers.Without(headerBCC))
	}
	return nil
}

func (c *Client) impersonates() bool {
	return slices.Contains(c.broker.meta.User(c.user).GetTags(), "impersonator")
}

func (c *Client) checkUserID(id []byte) error {
	if string(id) == c.user || c.impersonates() {
		return nil
	}
	return wire.Errorf(wire.PreconditionFailed, "user_id property set to '%s' but authenticated user was '%s'", string(id), c.user)
}

// Stream passes the next part of the body on to the shards, so that a large
// message is never whole in this node's memory.
func (ch *Channel) Stream(ctx context.Context, part []byte) error {
	if ch.uploads == nil && len(ch.route.stores) > 0 {
		for _, s := range ch.route.stores {
			ch.uploads = append(ch.uploads, s.link.Upload())
		}
		head := ch.command.Head
		ch.command.Head = nil
		if err := ch.Stream(ctx, head); err != nil {
			return err
		}
	}
	for i, upload := range ch.uploads {
		ch.touch(ch.route.stores[i].link)
		// A link that fails here fails again in Send, which tells the publisher.
		if err := upload.Write(ctx, part); err != nil && !linkFailed(err) {
			return err
		}
	}
	return nil
}

// Send publishes the message with the rest of its body, at the next Flush. The
// Confirmer, which may be nil, hears of the tag once for each of Routing.Stores.
func (ch *Channel) Send(ctx context.Context, body []byte, to forward.Confirmer, tag uint64) error {
	for i := range ch.route.stores {
		s := &ch.route.stores[i]
		p := s.address(ch.command, body)
		ch.touch(s.link)
		var err error
		if ch.uploads == nil {
			err = s.link.Publish(ctx, &p, to, tag)
		} else {
			err = ch.uploads[i].Publish(ctx, &p, to, tag)
		}
		if err == nil {
			continue
		}
		if !errors.Is(err, forward.ErrUnavailable) {
			return err
		}
		if to != nil {
			to.Refused(tag, err)
		}
	}
	if len(ch.route.replies) > 0 {
		if err := ch.client.broker.replies.send(ctx, ch.route.replies, slices.Concat(ch.command.Head, body)); err != nil {
			return err
		}
	}
	ch.forgetMessage()
	return nil
}

// Abort gives up the message under way, if there is one.
func (ch *Channel) Abort() {
	for _, upload := range ch.uploads {
		upload.Discard()
	}
	ch.forgetMessage()
}

func (ch *Channel) forgetMessage() {
	ch.uploads = nil
	if cap(ch.command.Head) > maxKeptHeadBytes {
		ch.command = queue.Publish{}
	}
}

func linkFailed(err error) bool {
	return errors.Is(err, forward.ErrUnavailable) || errors.Is(err, forward.ErrExpired)
}

func (ch *Channel) touch(link *forward.Link) {
	if !slices.Contains(ch.unflushed, link) {
		ch.unflushed = append(ch.unflushed, link)
		if !slices.Contains(ch.unsynced, link) {
			ch.unsynced = append(ch.unsynced, link)
		}
	}
}

// Flush sends what has been added. Call it before reading more from the client.
func (ch *Channel) Flush() {
	for _, link := range ch.unflushed {
		link.Flush()
	}
	ch.unflushed, ch.leased = ch.unflushed[:0], false
	if ch.published > 0 {
		b := ch.client.broker
		b.published.Add(ch.published)
		b.unroutable.Add(ch.unroutable)
		ch.published, ch.unroutable = 0, 0
	}
}

// Traffic counts the messages that clients have published through this node,
// and those of them that went nowhere.
func (b *Broker) Traffic() (published, unroutable uint64) {
	return b.published.Load(), b.unroutable.Load()
}

// Sync waits until all that has been added is committed, or has failed.
func (ch *Channel) Sync(ctx context.Context) error {
	ch.Flush()
	var failure error
	for _, link := range ch.unsynced {
		failure = errors.Join(failure, link.Sync(ctx))
	}
	ch.unsynced = ch.unsynced[:0]
	return failure
}
