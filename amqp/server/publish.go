package server

import (
	"bytes"
	"errors"

	"github.com/warrenmq/warren/amqp/broker"
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/cluster/forward"
)

const (
	// streamBytes is how much of an unfinished body gathers before it goes on to its shards.
	streamBytes = 64 << 10
	// freeHeadBytes is how much of a message's properties is held without accounting.
	freeHeadBytes = 4 << 10
	// maxUnsentConfirms may gather in a tracker; more count as unread answers.
	maxUnsentConfirms = 1024
)

type contentStage uint8

const (
	awaitingMethod contentStage = iota
	awaitingHeader
	awaitingBody
)

// content is the message that a channel is receiving.
type content struct {
	stage contentStage
	// message has its own copy of the exchange and the key, and of the
	// properties if it is to be returned. Its Body gathers what is not streamed.
	message   broker.Message
	mandatory bool
	routing   broker.Routing
	// sizeBytes is the declared size, of which missingBytes have not arrived.
	sizeBytes, missingBytes int64
	// heldBytes is its part of the node's held memory.
	heldBytes int64
}

func (m *content) returned() bool { return m.mandatory && !m.routing.Routed() }

func (ch *channel) handlePublish(payload []byte) error {
	var publish wire.BasicPublish
	if err := publish.Decode(payload); err != nil {
		return err
	}
	if publish.Immediate {
		return wire.Errorf(wire.NotImplemented, "immediate=true")
	}
	m := &ch.content
	m.stage, m.mandatory = awaitingHeader, publish.Mandatory
	m.message.Exchange = append(m.message.Exchange[:0], publish.Exchange...)
	m.message.RoutingKey = append(m.message.RoutingKey[:0], publish.RoutingKey...)
	return nil
}

func (ch *channel) handleHeader(payload []byte) error {
	c, m := ch.conn, &ch.content
	if m.stage != awaitingHeader {
		return wire.Errorf(wire.UnexpectedFrame, "content header without a basic.publish before it")
	}
	size, properties, err := wire.ParseContentHeader(payload)
	if err != nil {
		return err
	}
	config := &c.server.config
	if size > uint64(config.MaxMessageBytes) {
		return wire.Errorf(wire.PreconditionFailed, "message size %d is larger than configured max size %d", size, config.MaxMessageBytes)
	}
	m.stage, m.sizeBytes, m.missingBytes = awaitingBody, int64(size), int64(size)
	if c.partialBytes += m.sizeBytes; c.partialBytes > config.MaxPartialBytes {
		return wire.Errorf(wire.ContentTooLarge, "this connection's unfinished messages exceed %d bytes", config.MaxPartialBytes)
	}
	ch.touch()
	m.routing, err = ch.messages.Route(c.ctx, broker.Message{Exchange: m.message.Exchange, RoutingKey: m.message.RoutingKey, Properties: properties}, size)
	if err != nil {
		return err
	}
	if m.returned() {
		m.message.Properties = bytes.Clone(properties)
	}
	if size == 0 {
		return ch.finishMessage(nil)
	}
	if m.routing.HeadBytes > freeHeadBytes && !ch.holdContent(m.routing.HeadBytes) {
		return errNoMemory
	}
	return nil
}

var errNoMemory = wire.Errorf(wire.ContentTooLarge, "the node has no memory left for unfinished messages and transactions; try again later")

func (ch *channel) holdContent(bytes int) bool {
	if !ch.conn.server.hold(int64(bytes)) {
		return false
	}
	ch.content.heldBytes += int64(bytes)
	return true
}

func (ch *channel) handleBody(part []byte) error {
	m := &ch.content
	if m.stage != awaitingBody {
		return wire.Errorf(wire.UnexpectedFrame, "content body without a content header before it")
	}
	if m.missingBytes -= int64(len(part)); m.missingBytes < 0 {
		return wire.Errorf(wire.UnexpectedFrame, "content body is longer than the %d bytes that its header declared", m.sizeBytes)
	}
	gathered := m.message.Body
	if m.missingBytes == 0 {
		if len(gathered) > 0 {
			part = append(gathered, part...)
		}
		return ch.finishMessage(part)
	}
	// A body stays whole only if it is needed here: to return it, to reply, or until a commit.
	streams := !m.returned() && !m.routing.Reply && ch.tx == nil
	if (!streams || len(gathered)+len(part) < streamBytes) && ch.holdContent(len(part)) {
		m.message.Body = append(gathered, part...)
		return nil
	}
	if !streams {
		return errNoMemory
	}
	ch.touch()
	ch.conn.server.heldBytes.Add(-int64(len(gathered)))
	m.message.Body, m.heldBytes = nil, m.heldBytes-int64(len(gathered))
	if len(gathered) > 0 {
		part = append(gathered, part...)
	}
	return ch.messages.Stream(ch.conn.ctx, part)
}

// finishMessage publishes the message, given the part of its body that has not been streamed.
func (ch *channel) finishMessage(body []byte) error {
	c, m := ch.conn, &ch.content
	defer ch.endContent()
	ch.published.Add(1)
	var returned *broker.Message
	if m.returned() {
		returned = &broker.Message{
			Exchange:   bytes.Clone(m.message.Exchange),
			RoutingKey: bytes.Clone(m.message.RoutingKey),
			Properties: m.message.Properties,
			Body:       bytes.Clone(body),
		}
	}
	if ch.tx != nil {
		return ch.stage(body, returned)
	}
	var confirmer forward.Confirmer
	if ch.confirmMode {
		ch.publishTag++
		confirmer = ch
	}
	if returned != nil || ch.confirmMode && m.routing.Stores != 1 {
		ch.announce(returned, m.routing.Stores)
	}
	// An earlier ack may free the key that this message is deduplicated by.
	c.settle()
	ch.touch()
	return ch.messages.Send(c.ctx, body, confirmer, ch.publishTag)
}

// announce prepares for a publish that will not get exactly one answer.
func (ch *channel) announce(returned *broker.Message, answers int) {
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	if returned != nil {
		ch.sendReturn(returned)
	}
	if ch.confirmMode && answers == 0 {
		ch.answer(ch.publishTag, 1, false)
	} else if ch.confirmMode {
		ch.confirms.split(ch.publishTag, answers)
	}
}

func (ch *channel) sendReturn(m *broker.Message) {
	ch.sendContent(&wire.BasicReturn{Code: wire.NoRoute, Text: wire.NoRoute.String(), Exchange: m.Exchange, RoutingKey: m.RoutingKey}, m)
}

func (ch *channel) sendContent(method wire.Method, m *broker.Message) {
	if c := ch.conn; !c.sealed {
		out := c.output()
		out.frames = wire.AppendMethod(out.frames, ch.id, method)
		out.content(ch.id, m, c.frameMax)
		c.kick()
	}
}

func (ch *channel) endContent() {
	m := &ch.content
	ch.conn.partialBytes -= m.sizeBytes
	if m.heldBytes > 0 {
		ch.conn.server.heldBytes.Add(-m.heldBytes)
	}
	m.stage, m.sizeBytes, m.heldBytes, m.message.Properties, m.message.Body = awaitingMethod, 0, 0, nil, nil
}

func (ch *channel) selectConfirms(m *wire.ConfirmSelect) error {
	if ch.tx != nil {
		return wire.Errorf(wire.PreconditionFailed, "cannot switch from tx to confirm mode")
	}
	ch.conn.mu.Lock()
	ch.confirmMode = true
	ch.conn.mu.Unlock()
	return ch.reply(&wire.ConfirmSelectOk{}, m.NoWait)
}

// Confirmed implements forward.Confirmer.
func (ch *channel) Confirmed(firstTag, count uint64) {
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	ch.answer(firstTag, count, false)
}

// Refused implements forward.Confirmer.
func (ch *channel) Refused(tag uint64, err error) {
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	if errors.Is(err, forward.ErrExpired) {
		ch.conn.terminateLocked(refusalFor(err))
	}
	ch.answer(tag, 1, true)
}

func (ch *channel) answer(firstTag, count uint64, refused bool) {
	c := ch.conn
	if ch.closed || c.sealed {
		return
	}
	ch.confirms.answer(firstTag, count, refused)
	if len(ch.confirms.ordered) > maxUnsentConfirms {
		ch.encodeConfirms()
	}
	if !ch.confirmsQueued {
		ch.confirmsQueued = true
		c.confirming = append(c.confirming, ch)
	}
	c.kick()
}

func (ch *channel) encodeConfirms() {
	for _, due := range ch.confirms.drain() {
		out := ch.conn.output()
		if due.nack {
			out.frames = (&wire.BasicNack{DeliveryTag: due.tag}).AppendFrame(out.frames, ch.id)
		} else {
			out.frames = (&wire.BasicAck{DeliveryTag: due.tag, Multiple: due.multiple}).AppendFrame(out.frames, ch.id)
		}
	}
}
