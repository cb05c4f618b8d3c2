package cluster

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/cluster/transport"
	"github.com/warrenmq/warren/fsm/meta"
)

// fenceAfter is how long after its last lease a node closes its clients. It is
// well short of silenceLimit, so they are gone before their queues are released.
const fenceAfter = 3500 * time.Millisecond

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
	resigned    bool
}

func (s *standing) leased() bool { return int64(time.Since(s.epoch)) < s.leaseEnd.Load() }

// current returns the serving context, which may be nil or over.
func (s *standing) current() context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.serving
}

// extendLease starts or prolongs the serving of clients.
func (c *Cluster) extendLease(end time.Time) {
	s := &c.standing
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.resigned || !time.Now().Before(end) {
		return
	}
	lapsed := !s.leased()
	s.leaseEnd.Store(max(s.leaseEnd.Load(), int64(end.Sub(s.epoch))))
	if s.serving == nil || s.serving.Err() != nil {
		if s.serving != nil {
			c.logger.Info("in touch with the majority again")
		}
		s.serving, s.stopServing = context.WithCancelCause(c.ctx)
	}
	if s.fence == nil {
		s.fence = time.AfterFunc(fenceAfter, c.fenceIfLapsed)
	}
	s.fence.Reset(time.Until(end) + fenceAfter)
	s.renewed.Notify()
	if lapsed {
		c.changed.Notify()
	}
}

func (c *Cluster) fenceIfLapsed() {
	if !c.standing.leased() && c.endServing(ErrFenced) {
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
	if !c.standing.leased() {
		return nil
	}
	return c.machine.Roster()
}
