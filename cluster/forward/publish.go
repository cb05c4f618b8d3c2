package forward

import (
	"context"
	"slices"

	"github.com/warrenmq/warren/fsm/queue"
)

// chunkBytes is the most of a message that one command carries, so that a large
// message lets other commands through.
const chunkBytes = 256 << 10

// Confirmer learns what became of publishes, in the order of their link. Its
// methods must not block, nor need a lock that is held during Publish.
type Confirmer interface {
	// Confirmed reports that count messages from firstTag on are on a majority's disks.
	Confirmed(firstTag, count uint64)
	// Refused reports ErrRejected, ErrUnavailable or ErrExpired.
	Refused(tag uint64, err error)
}

// Publish waits for room and copies a message into the link, to go with the next
// Flush. Unless it returns an error, to (which may be nil) hears of the tag once.
func (l *Link) Publish(ctx context.Context, p *queue.Publish, to Confirmer, tag uint64) error {
	return l.publish(ctx, anyEpoch, p, to, tag)
}

func (l *Link) publish(ctx context.Context, epoch uint64, p *queue.Publish, to Confirmer, tag uint64) error {
	if len(p.Head)+len(p.Body) > chunkBytes {
		upload := Upload{l.hold(epoch)}
		return upload.Publish(ctx, p, to, tag)
	}
	if err := l.lockWithRoom(ctx, epoch); err != nil {
		return err
	}
	defer l.unlockAdded()
	l.open.Publish(p)
	if to != nil {
		l.awaitConfirm(to, tag)
	}
	return nil
}

// held is something that the shard keeps for a link until it is used or discarded.
type held struct {
	link      *Link
	epoch, id uint64
}

func (l *Link) hold(epoch uint64) held {
	l.mu.Lock()
	defer l.mu.Unlock()
	if epoch == anyEpoch {
		epoch = l.epoch
	}
	return held{link: l, epoch: epoch, id: l.newID()}
}

// Discard lets the shard forget it.
func (h held) Discard() {
	if h.link.lock(h.epoch) == nil {
		defer h.link.unlockAdded()
		h.link.open.Discard(h.id)
		h.link.flushLocked()
	}
}

// Upload is a large message on its way to the shard, piece by piece.
type Upload struct{ held }

// Upload starts a message whose record is not at hand all at once.
func (l *Link) Upload() *Upload { return &Upload{l.hold(anyEpoch)} }

// Write waits for room and adds the next bytes of the record.
func (u *Upload) Write(ctx context.Context, data []byte) error {
	for chunk := range slices.Chunk(data, chunkBytes) {
		if err := u.link.lockWithRoom(ctx, u.epoch); err != nil {
			return err
		}
		u.link.open.Chunk(u.id, chunk)
		u.link.unlockAdded()
	}
	return nil
}

// Publish is Link.Publish for the record written so far, followed by p's Head
// and Body. The upload is over afterwards, also if it fails.
func (u *Upload) Publish(ctx context.Context, p *queue.Publish, to Confirmer, tag uint64) error {
	err := u.publish(ctx, *p, to, tag)
	if err != nil {
		u.Discard()
	}
	return err
}

func (u *Upload) publish(ctx context.Context, p queue.Publish, to Confirmer, tag uint64) error {
	if len(p.Head)+len(p.Body) > chunkBytes {
		early := max(len(p.Body)-chunkBytes, 0)
		for _, part := range [][]byte{p.Head, p.Body[:early]} {
			if err := u.Write(ctx, part); err != nil {
				return err
			}
		}
		p.Head, p.Body = nil, p.Body[early:]
	}
	p.Upload = u.id
	return u.link.publish(ctx, u.epoch, &p, to, tag)
}

// Tx is a set of publishes and settlements that take effect together.
type Tx struct{ held }

// Begin starts a transaction, which ends with Commit or Discard.
func (l *Link) Begin() *Tx { return &Tx{l.hold(anyEpoch)} }

// Publish waits for room and adds a message to the transaction.
func (tx *Tx) Publish(ctx context.Context, p *queue.Publish) error {
	staged := *p
	staged.Stage = tx.id
	return tx.link.publish(ctx, tx.epoch, &staged, nil, 0)
}

// Settle adds the end of deliveries to the transaction. It reports false if
// the link has restarted since they were made, which has requeued them.
func (tx *Tx) Settle(c *Consumer, kind queue.SettleKind, first, count uint64) bool {
	if c.epoch != tx.epoch {
		return false
	}
	c.settle(queue.Settle{Kind: kind, First: first, Count: count, Stage: tx.id})
	return true
}

// Commit runs the transaction. It returns ErrRejected if a queue refused one of its messages.
func (tx *Tx) Commit(ctx context.Context) error {
	_, err := tx.link.call(ctx, tx.epoch, nil, func(b *queue.Batch) { b.Commit(tx.id) })
	return err
}
