package segment

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/storage"
)

const (
	// markInterval is how often a sync also carries the synced-through mark.
	markInterval = 50 * time.Millisecond
	// tickInterval is how soon after its last write a log settles down.
	tickInterval = time.Second
)

// Sync makes every appended entry durable.
func (l *Log) Sync() error {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	return l.sync(false)
}

// syncAndMark also records on disk that all entries are durable.
func (l *Log) syncAndMark() error {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	if err := l.sync(false); err != nil {
		return err
	}
	return l.sync(true)
}

// sync flushes the dirty segments. The mark that it writes first names only
// what earlier syncs covered, so the disk may reorder the two.
func (l *Log) sync(forceMark bool) error {
	l.mu.Lock()
	l.syncing, l.dirty = l.dirty, l.syncing[:0]
	active, last, written, durable, err := l.active, l.last, l.written, l.durable, l.err
	l.mu.Unlock()
	if err != nil || len(l.syncing) == 0 && !forceMark {
		return err
	}
	if active != nil && l.marked < durable && (forceMark || time.Since(l.markedAt) >= markInterval) {
		l.marked, l.markedAt = durable, time.Now()
		l.markSlot++
		if err := active.writeStamp(markPos(l.markSlot), markKind, durable); err != nil {
			return l.fail(err)
		}
		if !slices.Contains(l.syncing, active) {
			l.syncing = append(l.syncing, active)
		}
	}
	for _, f := range l.syncing {
		if err := f.handle.Sync(); err != nil {
			return l.fail(err)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.durable, l.synced = last, written
	l.wakeWaiters()
	return nil
}

// wakeWaiters makes WaitDurable look again. The caller holds mu.
func (l *Log) wakeWaiters() {
	if l.durableMoved != nil {
		close(l.durableMoved)
		l.durableMoved = nil
	}
}

// WaitDurable returns once the entry of that index and term is synced, or with
// ErrTruncated once the log does not hold it. The term of an entry that has left
// the log for the snapshot is not known, and not compared.
func (l *Log) WaitDurable(ctx context.Context, index, term uint64) error {
	for {
		l.mu.Lock()
		entry := l.tail.Get(index)
		switch {
		case l.err != nil:
			defer l.mu.Unlock()
			return l.err
		case index > l.last, entry != nil && entry.Term != term:
			l.mu.Unlock()
			return storage.ErrTruncated
		case index <= l.durable:
			l.mu.Unlock()
			if entry != nil {
				return nil
			}
			return l.checkColdTerm(ctx, index, term)
		case l.durableMoved == nil:
			l.durableMoved = make(chan struct{})
		}
		moved := l.durableMoved
		l.mu.Unlock()
		select {
		case <-moved:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// checkColdTerm is WaitDurable for a durable index that has left the tail cache.
func (l *Log) checkColdTerm(ctx context.Context, index, term uint64) error {
	var entry raft.Log
	err := l.GetLog(index, &entry)
	l.mu.Lock()
	inSnapshot, stillDurable := index <= l.retention.snapshot, index <= l.durable
	l.mu.Unlock()
	switch missing := errors.Is(err, raft.ErrLogNotFound); {
	case missing && inSnapshot:
		return nil
	case missing, err == nil && entry.Term != term:
		return storage.ErrTruncated
	case err == nil && !stillDurable: // truncated and written again meanwhile
		return l.WaitDurable(ctx, index, term)
	}
	return err
}

// tickUntilIdle runs only while the log is written to, so an idle one never wakes.
func (l *Log) tickUntilIdle(ctx context.Context) error {
	l.mu.Lock()
	written := l.written
	l.busy = true
	l.mu.Unlock()
	for idle := false; !idle; {
		select {
		case <-time.After(tickInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
		l.mu.Lock()
		growth := l.written - written
		written, idle = l.written, growth == 0
		l.ticking, l.busy = !idle, growth >= l.limits.quietTick
		if idle {
			l.tail.Shrink(0)
			l.cache.shrink(0)
		}
		l.mu.Unlock()
		l.trimSpares()
		if growth < l.limits.quietTick {
			l.warn(l.settle())
		}
	}
	return nil
}

// settle finishes what a busy log leaves to its next writes.
func (l *Log) settle() error {
	if err := l.syncAndMark(); err != nil {
		return err
	}
	return l.roll()
}
