package forward

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/warrenmq/warren/cluster/transport"
	"github.com/warrenmq/warren/fsm/queue"
)

const (
	// fullBatchBytes is the size at which a batch takes no more commands.
	fullBatchBytes = 256 << 10
	// maxPendingBytes is how much of a link may be unanswered before publishes
	// wait. Other commands never wait: the deliveries that they answer bound them.
	maxPendingBytes = 4 << 20
	// minCommandBytes makes tiny messages count for the bookkeeping that they need.
	minCommandBytes = 128
	// maxBatchesInFlight is how many batches may be unanswered before commands
	// are left to gather in the next one.
	maxBatchesInFlight = 4
	// patientIndex, as a batch's metadata index, says that it holds only acks that nothing waits for.
	patientIndex = 0
)

// Link is one node's ordered stream of commands to one shard. Any goroutine may use it.
type Link struct {
	links *Links
	shard uint64
	// wake tells the sending goroutine that there may be something to send.
	wake chan struct{}
	// room is notified when pendingBytes falls.
	room transport.Signal

	// receiving is held while callbacks run, so that none follows the one that
	// ends its consumer or publish. It is taken before mu, and guards touched.
	receiving sync.Mutex
	touched   []*Consumer

	mu sync.Mutex
	epochState
	// open gathers the commands numbered after sealedSeq.
	open queue.Batch
	// lastID is the newest consumer, stage or upload.
	lastID uint64
}

// epochState is all that a link forgets when it restarts.
type epochState struct {
	epoch uint64
	// ended is closed when the epoch is.
	ended chan struct{}

	// sealed holds the unanswered batches, of which the current leader has been sent the first sent.
	sealed       []sealedBatch
	sent         int
	sealedSeq    uint64
	pendingBytes int
	// flushed says that the open batch is to go as soon as it may.
	flushed bool
	// patient counts the commands in the open batch that nothing waits for.
	patient int
	// flushedAt is when it was first told so.
	flushedAt time.Time

	applied                 uint64
	eventsSeen, eventsAcked uint64
	// waiters is ordered by command number.
	waiters   []waiter
	consumers map[uint64]*Consumer
}

type sealedBatch struct {
	data    []byte
	lastSeq uint64
	cost    int
	patient bool
	since   time.Time
}

func newEpoch(epoch uint64) epochState {
	return epochState{epoch: epoch, ended: make(chan struct{}), consumers: map[uint64]*Consumer{}}
}

func newLink(links *Links, shard, session uint64) *Link {
	return &Link{links: links, shard: shard, wake: make(chan struct{}, 1), epochState: newEpoch(firstEpoch(session))}
}

// Shard returns the shard that the link leads to.
func (l *Link) Shard() uint64 { return l.shard }

// Flush sends the commands added so far. It does not block.
func (l *Link) Flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flushLocked()
}

func (l *Link) flushLocked() {
	if l.flushed = l.open.Count() > 0; l.flushed && l.flushedAt.IsZero() {
		l.flushedAt = time.Now()
	}
	if l.sendable() {
		nudge(l.wake)
	}
}

func (l *Link) sendable() bool {
	return l.sent < len(l.sealed) ||
		l.flushed && (len(l.sealed) == 0 || len(l.sealed) < maxBatchesInFlight && !l.openIsPatient())
}

func (l *Link) openIsPatient() bool { return l.patient == l.open.Count() }

// lastSeq numbers the newest command.
func (l *Link) lastSeq() uint64 { return l.sealedSeq + uint64(l.open.Count()) }

func (l *Link) newID() uint64 {
	l.lastID++
	return l.lastID
}

// unlockAdded ends a change that added a command.
func (l *Link) unlockAdded() {
	if l.openCost() >= fullBatchBytes {
		l.seal()
		nudge(l.wake)
	}
	l.mu.Unlock()
}

func (l *Link) openCost() int { return max(l.open.Len(), l.open.Count()*minCommandBytes) }

func (l *Link) seal() {
	batch := sealedBatch{lastSeq: l.lastSeq(), cost: l.openCost(), since: cmp.Or(l.flushedAt, time.Now()), patient: l.openIsPatient()}
	metaIndex := uint64(patientIndex)
	if !batch.patient {
		metaIndex = l.links.config.Catalog.Index()
	}
	batch.data = l.open.Seal(queue.BatchHeader{
		Node:        l.links.config.Node,
		Epoch:       l.epoch,
		FirstSeq:    l.sealedSeq + 1,
		EventsAcked: l.eventsSeen,
		MetaIndex:   metaIndex,
	})
	l.sealed = append(l.sealed, batch)
	l.sealedSeq, l.eventsAcked, l.flushed = batch.lastSeq, l.eventsSeen, false
	l.flushedAt, l.patient = time.Time{}, 0
	l.pendingBytes += batch.cost
}

// nextBatch returns what is to be sent next in an epoch, or nil.
func (l *Link) nextBatch(epoch uint64) []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.epoch != epoch || !l.sendable() {
		return nil
	}
	if l.sent == len(l.sealed) {
		l.seal()
	}
	l.sent++
	return l.sealed[l.sent-1].data
}

// forget drops the batches that the shard has applied.
func (l *Link) forget(applied uint64) {
	l.applied = max(l.applied, applied)
	n := 0
	for n < len(l.sealed) && l.sealed[n].lastSeq <= l.applied {
		l.pendingBytes -= l.sealed[n].cost
		if observe := l.links.onAnswered.Load(); observe != nil && !l.sealed[n].patient {
			(*observe)(time.Since(l.sealed[n].since))
		}
		n++
	}
	if n == 0 {
		return
	}
	clear(l.sealed[:n])
	l.sealed, l.sent = l.sealed[n:], max(0, l.sent-n)
	l.room.Notify()
	if l.sendable() {
		nudge(l.wake)
	}
}

// anyEpoch stands for whichever epoch is current.
const anyEpoch = ^uint64(0)

// lock takes mu, unless the epoch is over.
func (l *Link) lock(epoch uint64) error {
	l.mu.Lock()
	if l.epoch != 0 && (epoch == l.epoch || epoch == anyEpoch) {
		return nil
	}
	defer l.mu.Unlock()
	if l.epoch != 0 && sessionOf(epoch) == sessionOf(l.epoch) {
		return ErrUnavailable
	}
	return ErrExpired
}

// lockWithRoom is lock for a command that carries a message.
func (l *Link) lockWithRoom(ctx context.Context, epoch uint64) error {
	for {
		if err := l.lock(epoch); err != nil {
			return err
		}
		if l.pendingBytes < maxPendingBytes {
			return nil
		}
		room := l.room.Wait()
		l.mu.Unlock()
		// The caller would have flushed its other links before blocking, had it known.
		l.links.flushAll()
		select {
		case <-room:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// restart ends the epoch with cause for all that was under way, unless next returns the same one.
func (l *Link) restart(cause error, next func(epoch uint64) uint64) {
	l.receiving.Lock()
	defer l.receiving.Unlock()
	l.mu.Lock()
	old := l.epochState
	epoch := next(old.epoch)
	if epoch == old.epoch {
		l.mu.Unlock()
		return
	}
	l.epochState = newEpoch(epoch)
	l.open.Reset()
	for _, c := range old.consumers {
		c.returnCredit()
	}
	l.mu.Unlock()

	close(old.ended)
	l.room.Notify()
	for _, w := range old.waiters {
		w.fail(cause)
	}
	for _, c := range old.consumers {
		c.end(cause)
	}
}

// abandon moves on from an epoch, if it is still the current one.
func (l *Link) abandon(epoch uint64, cause error) {
	l.links.config.Logger.Warn("link to shard restarted", "shard", l.shard, "cause", cause)
	l.restart(cause, func(current uint64) uint64 {
		if current == epoch {
			return current + 1
		}
		return current
	})
}
