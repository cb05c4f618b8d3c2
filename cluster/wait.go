package cluster

import (
	"context"
	"time"
)

// The pause before another try doubles from the first to the last.
const (
	firstRetryPause = 2 * time.Millisecond
	lastRetryPause  = 250 * time.Millisecond
)

// repeat runs a step after every change, and again soon while it says that it has more to do.
func (c *Cluster) repeat(ctx context.Context, step func(context.Context) (more bool)) {
	for pause := firstRetryPause; ctx.Err() == nil; {
		changed := c.changed.Wait()
		var retry <-chan time.Time
		if step(ctx) {
			retry = time.After(pause)
		}
		select {
		case <-ctx.Done():
		case <-changed:
			pause = firstRetryPause
		case <-retry:
			pause = min(2*pause, lastRetryPause)
		}
	}
}

// until tries a condition after every change, and now and then, until it holds or ctx ends.
func (c *Cluster) until(ctx context.Context, holds func() bool) error {
	tries, succeed := context.WithCancel(ctx)
	defer succeed()
	held := false
	c.repeat(tries, func(context.Context) bool {
		if held = holds(); held || c.ctx.Err() != nil {
			succeed()
		}
		return true
	})
	switch {
	case held:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	default:
		return ErrClosed
	}
}

// awaitIndex waits until this node has applied the metadata up to an index.
func (c *Cluster) awaitIndex(ctx context.Context, index uint64) error {
	for c.machine.Index() < index {
		applied := c.machine.Changed()
		if c.machine.Index() >= index {
			break
		}
		select {
		case <-applied:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// reminderInterval spaces the lines that say what a node is waiting for.
const reminderInterval = 10 * time.Second

// reminder times the log lines of one wait, from the first call of due.
type reminder struct{ last time.Time }

func (r *reminder) due() bool {
	switch {
	case r.last.IsZero():
		r.last = time.Now()
	case time.Since(r.last) > reminderInterval:
		r.last = time.Now()
		return true
	}
	return false
}
