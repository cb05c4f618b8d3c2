package server

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/amqp/broker"
	"github.com/warrenmq/warren/amqp/wire"
)

// maxConcurrentWaits bounds the goroutines that wait on shards for one channel's consumers.
const maxConcurrentWaits = 256

// channel is one of a connection's channels.
type channel struct {
	conn *connection
	id   uint16

	// call yields the outcome of the channel's call. It is nil if the reader has joined the last.
	call chan error

	// The reader's own.
	messages *broker.Channel
	method   wire.MethodID // the latest, which content frames belong to
	content  content
	// closing says that the server has sent channel.close and awaits the answer.
	closing   bool
	unflushed bool
	lastQueue string
	// publishTag numbers the latest publish since confirm.select.
	publishTag uint64
	getters    map[uint64]*consumer

	published atomic.Uint64

	// The rest is guarded by the connection's mu. The reader may read
	// consumers, the modes and the prefetches without it, as only it changes them.
	consumers map[string]*consumer
	// holders holds all that must be released: consumers, getters, and
	// cancelled consumers with unsettled deliveries.
	holders                  map[*consumer]struct{}
	confirmMode              bool
	tx                       *transaction
	prefetch, globalPrefetch uint16

	confirms       confirmTracker
	confirmsQueued bool

	deliveryTag uint64
	ledger      ledger
	unacked     int
	settled     uint64
	// timeout fires at timeoutAt, unless that is 0.
	timeout   *time.Timer
	timeoutAt time.Duration

	// held sums the held of the consumers that global prefetch limits.
	held      int
	grants    uint64
	adjusting bool
	adjuster  sync.WaitGroup

	// stopped says that no more is delivered, and closed that nothing more is sent.
	stopped, closed bool
}

func (c *connection) openChannel(frame wire.Frame) error {
	if frame.Type != wire.FrameMethod || c.method != wire.IDChannelOpen {
		return wire.Errorf(wire.ChannelError, "expected 'channel.open' on channel %d", frame.Channel)
	}
	if len(c.channels) >= int(c.tuning.ChannelMax) {
		return wire.Errorf(wire.NotAllowed, "number of channels opened (%d) has reached the negotiated channel_max (%d)", len(c.channels), c.tuning.ChannelMax)
	}
	if err := c.client.OpenChannel(c.ctx); err != nil {
		return refusalFor(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.channels[frame.Channel] = &channel{
		conn:      c,
		id:        frame.Channel,
		messages:  c.client.NewChannel(),
		consumers: map[string]*consumer{},
		holders:   map[*consumer]struct{}{},
	}
	c.sendLocked(frame.Channel, &wire.ChannelOpenOk{})
	return nil
}

func (ch *channel) handle(frame wire.Frame) error {
	switch {
	case ch.closing:
		ch.handleClosing(frame)
		return nil
	case frame.Type == wire.FrameHeader:
		return ch.handleHeader(frame.Payload)
	case frame.Type == wire.FrameBody:
		return ch.handleBody(frame.Payload)
	}
	ch.method = ch.conn.method
	if ch.content.stage != awaitingMethod {
		return wire.Errorf(wire.UnexpectedFrame, "expected the rest of a message, got %s", ch.method)
	}
	switch ch.method {
	case wire.IDBasicPublish:
		return ch.handlePublish(frame.Payload)
	case wire.IDBasicAck, wire.IDBasicNack, wire.IDBasicReject:
		return ch.handleSettlement(frame.Payload)
	}
	asCall := ch.conn.mayCall(ch.method)
	if asCall {
		frame.Payload = bytes.Clone(frame.Payload)
	}
	m, err := wire.ParseMethod(frame.Payload)
	if err != nil {
		return err
	}
	// These may wait for the cluster, and must come after all that preceded them.
	ch.conn.flush()
	if asCall {
		ch.startCall(m)
		return nil
	}
	return ch.handleMethod(m)
}

func (ch *channel) handleMethod(m wire.Method) error {
	switch m := m.(type) {
	case *wire.ChannelOpen:
		return wire.Errorf(wire.ChannelError, "second 'channel.open' seen")
	case *wire.ChannelClose:
		ch.close(&wire.ChannelCloseOk{})
		ch.forget()
		return nil
	case *wire.ChannelFlow:
		if !m.Active {
			return wire.Errorf(wire.NotImplemented, "active=false")
		}
		return ch.reply(&wire.ChannelFlowOk{Active: true}, false)
	case *wire.AccessRequest:
		return ch.reply(&wire.AccessRequestOk{Ticket: 1}, false)
	case *wire.BasicQos:
		return ch.setPrefetch(m)
	case *wire.BasicConsume:
		return ch.consume(m)
	case *wire.BasicCancel:
		return ch.cancel(m)
	case *wire.BasicCancelOk:
		// Some clients answer the server's cancel although it asks for no answer.
		return nil
	case *wire.BasicGet:
		return ch.get(m)
	case *wire.BasicRecover:
		return ch.recover(m.Requeue, false)
	case *wire.BasicRecoverAsync:
		return ch.recover(m.Requeue, true)
	case *wire.ConfirmSelect:
		return ch.selectConfirms(m)
	case *wire.TxSelect:
		return ch.selectTransactions()
	case *wire.TxCommit:
		return ch.commit()
	case *wire.TxRollback:
		return ch.rollback()
	}
	return ch.handleTopology(m)
}

func (ch *channel) reply(m wire.Method, noWait bool) error {
	if !noWait {
		ch.conn.send(ch.id, m)
	}
	return nil
}

// touch has the channel flushed before the next read.
func (ch *channel) touch() {
	if !ch.unflushed {
		ch.unflushed = true
		ch.conn.unflushed = append(ch.conn.unflushed, ch)
	}
}

func (ch *channel) flush() {
	ch.unflushed = false
	if ch.globalPrefetch > 0 {
		ch.conn.mu.Lock()
		ch.share()
		ch.conn.mu.Unlock()
	}
	ch.messages.Flush()
}

// fail closes the channel over an error, or returns it if it is the connection's.
func (ch *channel) fail(err error, cause wire.MethodID) error {
	c := ch.conn
	refusal := refusalFor(err)
	if refusal.Connection || c.ctx.Err() != nil {
		c.method = cause
		return refusal
	}
	if !ch.closed {
		c.server.config.Logger.Info("channel closed by an error", "connection", c.name(), "channel", ch.id, "user", c.user, "reason", refusal)
		ch.close(&wire.ChannelClose{CloseReason: refusal.Reason(cause)})
		ch.closing = true
	}
	return nil
}

// handleClosing drops the frames that the client sent before it saw the close.
func (ch *channel) handleClosing(frame wire.Frame) {
	if frame.Type != wire.FrameMethod {
		return
	}
	switch ch.conn.method {
	case wire.IDChannelClose:
		ch.conn.send(ch.id, &wire.ChannelCloseOk{})
	case wire.IDChannelCloseOk:
		ch.forget()
	}
}

func (ch *channel) forget() {
	c := ch.conn
	c.client.CloseChannel()
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.channels, ch.id)
}

// close sends the channel's last method once all that it did has landed.
func (ch *channel) close(last wire.Method) {
	c := ch.conn
	c.flush()
	c.mu.Lock()
	ch.stopDeliveries()
	c.mu.Unlock()
	ch.abandonWork()
	ch.release(c.ctx)
	// If the connection ended meanwhile, it may not have landed.
	if c.ctx.Err() == nil {
		c.send(ch.id, last)
	}
}

func (ch *channel) stopDeliveries() {
	ch.stopped = true
	if ch.timeout != nil {
		ch.timeout.Stop()
	}
	// What the client's other consumers requeue would be lost on its way to these.
	for _, c := range ch.consumers {
		if c.noAck {
			c.source.Pause()
		}
	}
}

// abandonWork drops a half-received message and an open transaction.
func (ch *channel) abandonWork() {
	ch.messages.Abort()
	ch.endContent()
	if ch.tx != nil {
		ch.endTransaction()
	}
}

// release returns the channel's deliveries to their queues and sends its last confirms.
func (ch *channel) release(ctx context.Context) {
	c := ch.conn
	ch.adjuster.Wait()
	var calls errgroup.Group
	calls.SetLimit(maxConcurrentWaits)
	for _, holder := range ch.allHolders() {
		calls.Go(func() error { return holder.release(ctx) })
	}
	// A link that fails has nacked its publishes, and releases its consumers itself.
	_ = ch.messages.Sync(ctx)
	_ = calls.Wait()

	c.mu.Lock()
	defer c.mu.Unlock()
	if ch.confirmsQueued && !c.sealed {
		ch.encodeConfirms()
	}
	clear(ch.consumers)
	ch.closed, ch.ledger, ch.unacked = true, ledger{}, 0
}

func (ch *channel) allHolders() []*consumer {
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	return slices.Collect(maps.Keys(ch.holders))
}
