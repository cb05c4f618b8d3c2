package cluster

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/cluster/transport"
	"github.com/warrenmq/warren/fsm/meta"
)

// fenceAfter is how long after its last answered renewal a node closes its clients.
// It is well short of silenceLimit, so they are gone before their queues are released.
const fenceAfter = 4500 * time.Millisecond

// standing is this process's right to serve clients: its session and its routing lease.
type standing struct {
	epoch    time.Time
	session  atomic.Uint64
	leaseEnd atomic.Int64 // nanoseconds since epoch
	// renewed fires with each lease, and when serving ends.
	renewed transport.Signal

	mu sync.Mutex
	// serving is nil before the first lease. It ends with the reason why clients cannot be served.
	serving     context.Context
	stopServing context.CancelCauseFunc
	fence       *time.Timer
	fenceAt     time.Time
	resigned    bool
}

func (s *standing) leased() bool { return int64(time.Since(s.epoch)) < s.leaseEnd.Load() }

// current returns the serving context, which may be nil or over.
func (s *standing) current() context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.serving
}

// inTouch reports whether the node has heard from the metadata leader lately, and applied what it had.
func (s *standing) inTouch() bool {
	serving := s.current()
	return serving != nil && serving.Err() == nil
}

// extendLease starts or prolongs the serving of clients. A lease that ran out on
// its way still shows that the majority is there: overload pauses clients, but does not close them.
func (c *Cluster) extendLease(asked time.Time, length time.Duration) {
	s := &c.standing
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.resigned {
		return
	}
	s.leaseEnd.Store(max(s.leaseEnd.Load(), int64(asked.Sub(s.epoch)+length)))
	if s.serving == nil || s.serving.Err() != nil {
		if s.serving != nil {
			c.logger.Info("in touch with the majority again")
		}
		s.serving, s.stopServing = context.WithCancelCause(c.ctx)
		c.changed.Notify()
	}
	if s.fence == nil {
		s.fence = time.AfterFunc(fenceAfter, c.fenceIfDue)
	}
	s.fenceAt = asked.Add(fenceAfter)
	s.fence.Reset(time.Until(s.fenceAt))
	s.renewed.Notify()
}

func (c *Cluster) fenceIfDue() {
	s := &c.standing
	s.mu.Lock()
	due := !time.Now().Before(s.fenceAt)
	s.mu.Unlock()
	if due && c.endServing(ErrFenced) {
		c.logger.Warn("closing clients: this node cannot reach a majority of the cluster")
	}
}

// endServing drops the lease, and reports whether clients were being served.
func (c *Cluster) endServing(cause error) (wasServing bool) {
	s := &c.standing
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leaseEnd.Store(0)
	if s.serving != nil {
		wasServing = s.serving.Err() == nil
		s.fence.Stop()
		s.stopServing(cause)
	}
	s.renewed.Notify()
	return wasServing
}

// Session returns the number of this process's registration, or 0 while it has none.
func (c *Cluster) Session() uint64 { return c.standing.session.Load() }

// AwaitLease returns at once while this node may route by its metadata.
// Otherwise it waits for that, or until the node stops serving.
func (c *Cluster) AwaitLease(ctx context.Context) error {
	for !c.standing.leased() {
		renewed := c.standing.renewed.Wait()
		if serving := c.standing.current(); serving != nil && serving.Err() != nil {
			return context.Cause(serving)
		}
		if c.standing.leased() {
			break
		}
		if err := c.awaitNews(ctx, renewed); err != nil {
			return err
		}
	}
	return nil
}

// Serving waits until clients can be served. The context that it returns ends
// when they no longer can, with ErrFenced, ErrSessionLost or ErrClosed as its cause.
func (c *Cluster) Serving(ctx context.Context) (context.Context, error) {
	for {
		news := c.standing.renewed.Wait()
		if serving := c.standing.current(); serving != nil && serving.Err() == nil {
			// Before a new cluster has its first user, logins would be refused as wrong.
			if news = c.machine.Changed(); c.machine.Seeded() {
				return serving, nil
			}
		}
		if err := c.awaitNews(ctx, news); err != nil {
			return nil, err
		}
	}
}

func (c *Cluster) awaitNews(ctx context.Context, news <-chan struct{}) error {
	select {
	case <-news:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-c.ctx.Done():
		return ErrClosed
	}
}

// currentRoster returns the roster, or nil if it may be too old to act on.
func (c *Cluster) currentRoster() *meta.Roster {
	if !c.standing.inTouch() {
		return nil
	}
	return c.machine.Roster()
}
