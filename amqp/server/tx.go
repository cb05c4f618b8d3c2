package server

import (
	"github.com/warrenmq/warren/amqp/broker"
	"github.com/warrenmq/warren/amqp/wire"
)

// transaction is what a channel has done since its last commit, apart from the
// messages, which the broker has staged.
type transaction struct {
	settlements []broker.Settlement
	// taken is what the settlements took from the ledger.
	taken     []run
	returns   []*broker.Message
	heldBytes int64
}

func (ch *channel) selectTransactions() error {
	if ch.confirmMode {
		return wire.Errorf(wire.PreconditionFailed, "cannot switch from confirm to tx mode")
	}
	if ch.tx == nil {
		ch.conn.mu.Lock()
		ch.tx = &transaction{}
		ch.conn.mu.Unlock()
	}
	return ch.reply(&wire.TxSelectOk{}, false)
}

func (ch *channel) stage(body []byte, returned *broker.Message) error {
	s, tx := ch.conn.server, ch.tx
	ch.endContent()
	if returned != nil {
		tx.returns, body = append(tx.returns, returned), nil
	}
	size := ch.messages.Stage(body)
	if returned != nil {
		size += int64(len(returned.Properties) + len(returned.Body))
	}
	if tx.heldBytes+size > s.config.MaxTransactionBytes {
		return wire.Errorf(wire.PreconditionFailed, "the uncommitted transaction is larger than the limit of %d bytes", s.config.MaxTransactionBytes)
	}
	if !s.hold(size) {
		return errNoMemory
	}
	tx.heldBytes += size
	return nil
}

var errNotTransactional = wire.Errorf(wire.PreconditionFailed, "channel is not transactional")

func (ch *channel) commit() error {
	c, tx := ch.conn, ch.tx
	if tx == nil {
		return errNotTransactional
	}
	defer ch.endTransaction()
	if err := ch.messages.Commit(c.ctx, tx.settlements); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	ch.countSettled(tx.taken)
	ch.share()
	for _, m := range tx.returns {
		ch.sendReturn(m)
	}
	c.sendLocked(ch.id, &wire.TxCommitOk{})
	return nil
}

func (ch *channel) rollback() error {
	c, tx := ch.conn, ch.tx
	if tx == nil {
		return errNotTransactional
	}
	defer ch.endTransaction()
	c.mu.Lock()
	defer c.mu.Unlock()
	ch.ledger.restore(tx.taken)
	for _, r := range tx.taken {
		ch.watchTimeout(r.sent + r.consumer.timeout)
	}
	c.sendLocked(ch.id, &wire.TxRollbackOk{})
	return nil
}

func (ch *channel) endTransaction() {
	ch.messages.Rollback()
	ch.conn.server.heldBytes.Add(-ch.tx.heldBytes)
	*ch.tx = transaction{}
}
