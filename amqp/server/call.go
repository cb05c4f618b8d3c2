package server

import (
	"slices"

	"github.com/warrenmq/warren/amqp/wire"
)

// Beyond these bounds on a connection's calls, the reader waits for the cluster itself.
const (
	maxCalls = 32
	// maxCallsWithGet is lower because each get may bring the largest message, and none counts as unread until then.
	maxCallsWithGet = 3
)

// A call is a method that waits for the cluster on a goroutine of its own, so
// that the connection's other channels go on. Until the reader joins the call,
// that goroutine has all that the channel marks as the reader's.

// mayCall reports whether a method can run as a call, and would gain by it.
func (c *connection) mayCall(method wire.MethodID) bool {
	switch method {
	case wire.IDBasicGet:
		return len(c.channels) > 1 && c.runningCalls.Load() < maxCallsWithGet
	case wire.IDBasicConsume, wire.IDBasicCancel, wire.IDTxCommit,
		wire.IDExchangeDeclare, wire.IDExchangeDelete, wire.IDExchangeBind, wire.IDExchangeUnbind,
		wire.IDQueueDeclare, wire.IDQueueBind, wire.IDQueueUnbind, wire.IDQueuePurge, wire.IDQueueDelete:
		return len(c.channels) > 1 && c.runningCalls.Load() < maxCalls
	}
	return false
}

func (ch *channel) startCall(m wire.Method) {
	c, outcome := ch.conn, make(chan error, 1)
	ch.call = outcome
	c.calling = append(c.calling, ch)
	c.runningCalls.Add(1)
	go func() {
		err := ch.handleMethod(m)
		c.runningCalls.Add(-1)
		outcome <- err
		if err != nil {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.interruptLocked()
		}
	}()
}

// joinCall waits for the channel's call, and acts on its failure. An error ends the connection.
func (ch *channel) joinCall() error {
	c := ch.conn
	if len(ch.call) == 0 {
		c.flush()
	}
	err := <-ch.call
	ch.call = nil
	i := slices.Index(c.calling, ch)
	c.calling = slices.Delete(c.calling, i, i+1)
	if err != nil {
		return ch.fail(err, ch.method)
	}
	return nil
}

// joinCalls joins the calls that have ended, or all of them.
func (c *connection) joinCalls(all bool) error {
	for _, ch := range slices.Clone(c.calling) {
		if all || len(ch.call) > 0 {
			if err := ch.joinCall(); err != nil {
				return err
			}
		}
	}
	return nil
}

// awaitCalls is for a connection that is ending, whose client will hear of no failure.
func (c *connection) awaitCalls() {
	for _, ch := range c.calling {
		<-ch.call
	}
	c.calling = nil
}
