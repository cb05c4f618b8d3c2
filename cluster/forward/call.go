package forward

import (
	"context"
	"errors"

	"github.com/warrenmq/warren/fsm/queue"
)

// waiter awaits the fate of the commands numbered first to last: a run of
// publishes with consecutive tags, or one call.
type waiter struct {
	first, last uint64
	confirmer   Confirmer
	firstTag    uint64
	call        *call
}

// call is a command whose caller waits for the outcome.
type call struct {
	// then, if set, sees the outcome before any later event is handled.
	then    func(*event)
	done    chan struct{}
	outcome event
	err     error
}

func (w waiter) count() uint64 { return w.last - w.first + 1 }

func (w waiter) succeed() {
	if w.call != nil {
		close(w.call.done)
		return
	}
	w.confirmer.Confirmed(w.firstTag, w.count())
}

func (w waiter) fail(err error) {
	if w.call != nil {
		w.call.err = err
		close(w.call.done)
		return
	}
	for i := range w.count() {
		w.confirmer.Refused(w.firstTag+i, err)
	}
}

func (w waiter) answer(outcome *event) {
	if w.call != nil {
		w.call.outcome = *outcome
		if w.call.then != nil {
			w.call.then(outcome)
		}
	}
	if err := refusal(outcome.Status); err != nil {
		w.fail(err)
		return
	}
	w.succeed()
}

// awaitConfirm notes who is to hear of the publish just added.
func (l *Link) awaitConfirm(to Confirmer, tag uint64) {
	seq := l.lastSeq()
	if n := len(l.waiters); n > 0 {
		if w := &l.waiters[n-1]; w.confirmer == to && w.last+1 == seq && w.firstTag+w.count() == tag {
			w.last = seq
			return
		}
	}
	l.waiters = append(l.waiters, waiter{first: seq, last: seq, confirmer: to, firstTag: tag})
}

// takeWaiter removes the oldest waiter, or as much of it as lies at or below seq.
func (l *Link) takeWaiter(seq uint64) (waiter, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiters) == 0 || l.waiters[0].first > seq {
		return waiter{}, false
	}
	oldest := &l.waiters[0]
	taken := *oldest
	if taken.last > seq {
		taken.last = seq
		oldest.first, oldest.firstTag = seq+1, taken.firstTag+taken.count()
	} else {
		*oldest = waiter{}
		l.waiters = l.waiters[1:]
	}
	return taken, true
}

// call sends the command that add adds under mu, and waits for its outcome.
func (l *Link) call(ctx context.Context, epoch uint64, then func(*event), add func(*queue.Batch)) (*event, error) {
	if err := l.lock(epoch); err != nil {
		return nil, err
	}
	add(&l.open)
	c := &call{then: then, done: make(chan struct{})}
	if seq := l.lastSeq(); seq > l.applied || len(l.waiters) > 0 {
		l.waiters = append(l.waiters, waiter{first: seq, last: seq, call: c})
	} else {
		close(c.done)
	}
	l.flushLocked()
	l.unlockAdded()
	select {
	case <-c.done:
		return &c.outcome, c.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Sync waits until every command added so far has been applied and answered.
func (l *Link) Sync(ctx context.Context) error {
	return l.Run(ctx, func(*queue.Batch) {})
}

// Counts are a queue's ready messages and its consumers.
type Counts struct{ Messages, Consumers uint64 }

func (l *Link) count(ctx context.Context, add func(*queue.Batch)) (Counts, error) {
	outcome, err := l.call(ctx, anyEpoch, nil, add)
	if err != nil {
		return Counts{}, err
	}
	return Counts{Messages: outcome.Messages, Consumers: outcome.Consumers}, nil
}

// Inspect counts a queue, after all earlier commands. With renew it also restarts x-expires.
func (l *Link) Inspect(ctx context.Context, id uint64, renew bool) (Counts, error) {
	return l.count(ctx, func(b *queue.Batch) { b.Inspect(id, renew) })
}

// Purge removes a queue's ready messages and returns their number.
func (l *Link) Purge(ctx context.Context, id uint64) (uint64, error) {
	counts, err := l.count(ctx, func(b *queue.Batch) { b.Purge(id) })
	return counts.Messages, err
}

// Delete ends a queue on its shard and returns the number of messages lost with it.
func (l *Link) Delete(ctx context.Context, id uint64, ifUnused, ifEmpty bool) (uint64, error) {
	counts, err := l.count(ctx, func(b *queue.Batch) { b.Delete(id, ifUnused, ifEmpty) })
	return counts.Messages, err
}

// Run sends the commands that add adds, which must have no outcome, and waits until they are applied.
func (l *Link) Run(ctx context.Context, add func(*queue.Batch)) error {
	_, err := l.call(ctx, anyEpoch, nil, add)
	if errors.Is(err, ErrRejected) || errors.Is(err, ErrNotFound) {
		// That answers the last command before these, a publish or a pause that no one awaited.
		return nil
	}
	return err
}
