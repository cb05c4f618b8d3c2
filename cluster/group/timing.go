package group

import (
	"context"
	"math/rand/v2"
	"time"
)

const (
	// pulseInterval is how often each node tells every other which groups it leads.
	pulseInterval = 200 * time.Millisecond
	// answerFresh is how long an answer to a pulse stands for a follower's presence.
	answerFresh = 2*pulseInterval + pulseInterval/2
	// leaderExpiry is how long a node is taken for a group's leader after its last claim.
	leaderExpiry = time.Second
	// idleAppendInterval paces the empty appends from which an idle leader learns of a newer term.
	idleAppendInterval = 2 * time.Second

	firstRetryDelay   = 2 * time.Millisecond
	longestRetryDelay = 200 * time.Millisecond
)

// patience holds the timeouts by which a replica judges the others, and its own disk.
type patience struct {
	// suspectAfter is the silence at which followers give up on a leader, and also
	// the time that a candidate is given.
	suspectAfter time.Duration
	// resignAfter is how long a leader goes on without answers from a majority.
	resignAfter time.Duration
	// raftTimeout is Raft's heartbeat, election and lease timeout. Its timers are only
	// a last resort: short ones would wake each group many times a second.
	raftTimeout time.Duration
	// diskStallLimit is how long a write may hang before a leader gives way.
	diskStallLimit time.Duration
	// handoverLimit is how long Promote and Transfer wait for a replica to be caught
	// up, and the longest that a transfer then holds proposals back.
	handoverLimit time.Duration
}

var defaultPatience = patience{
	suspectAfter:   800 * time.Millisecond,
	resignAfter:    1500 * time.Millisecond,
	raftTimeout:    5 * time.Second,
	diskStallLimit: 5 * time.Second,
	handoverLimit:  time.Second,
}

// retrier spaces attempts ever further apart. The zero value is ready.
type retrier struct{ delay time.Duration }

// wait returns when the next attempt is due or sooner is signalled, and reports
// whether ctx still allows one.
func (r *retrier) wait(ctx context.Context, sooner <-chan struct{}) bool {
	r.delay = min(max(2*r.delay, firstRetryDelay), longestRetryDelay)
	// Replicas that lost their leader together should not act in step.
	return sleep(ctx, r.delay-rand.N(r.delay/4), sooner)
}

func sleep(ctx context.Context, d time.Duration, sooner <-chan struct{}) bool {
	select {
	case <-time.After(d):
	case <-sooner:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// until derives a context that also ends when other does.
func until(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(other, func() { cancel(context.Cause(other)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}
