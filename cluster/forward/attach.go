package forward

import (
	"context"
	"errors"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/cluster/transport"
	"github.com/warrenmq/warren/proto/linkpb"
)

const (
	// A broken stream is tried again after these delays, or at once on news of another leader.
	firstRetryDelay = 2 * time.Millisecond
	maxRetryDelay   = 200 * time.Millisecond

	watchInterval = time.Second
	// patienceIntervals is for how many watch intervals commands may go unanswered.
	// Counting intervals leaves out the time for which this process was paused.
	patienceIntervals = 10
)

var errMoved = errors.New("the shard has another leader, or the link another epoch")

// run keeps the link attached to the shard's leader.
func (l *Link) run(ctx context.Context) {
	delay := firstRetryDelay
	for ctx.Err() == nil {
		started := time.Now()
		if errors.Is(l.follow(ctx, delay), errMoved) || time.Since(started) > 2*maxRetryDelay {
			delay = firstRetryDelay
		} else {
			delay = min(2*delay, maxRetryDelay)
		}
	}
}

// follow attaches to the current leader until that fails and the delay is over, or something moves.
func (l *Link) follow(ctx context.Context, retryDelay time.Duration) error {
	l.mu.Lock()
	hello := &linkpb.Hello{Shard: l.shard, Epoch: l.epoch, EventsSeen: l.eventsSeen}
	ended := l.ended
	l.sent = 0
	l.mu.Unlock()
	node, term := l.links.config.Host.Leader(l.shard)

	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return l.awaitMove(ctx, node, term, ended) })
	if node != "" && hello.Epoch != 0 {
		tasks.Go(func() error {
			err := l.attach(ctx, node, hello)
			sleep(ctx, retryDelay)
			return err
		})
	}
	return tasks.Wait()
}

func (l *Link) awaitMove(ctx context.Context, node string, term uint64, ended <-chan struct{}) error {
	host := l.links.config.Host
	for {
		changed := host.Changed()
		// The old leader is worth keeping for as long as no other is known.
		if now, nowTerm := host.Leader(l.shard); now != "" && (now != node || nowTerm != term) {
			return errMoved
		}
		select {
		case <-changed:
		case <-ended:
			return errMoved
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// attach exchanges batches and reports with a leader. It always ends in an error.
func (l *Link) attach(ctx context.Context, node string, hello *linkpb.Hello) error {
	next := func(ctx context.Context) ([]byte, error) { return l.awaitBatch(ctx, hello.Epoch) }
	receive := func(r *report) error { return l.receive(hello.Epoch, r) }
	tasks, ctx := errgroup.WithContext(ctx)
	if node == l.links.config.Node {
		a, err := l.links.accept(ctx, node, hello)
		if err != nil {
			return err
		}
		defer a.close()
		tasks.Go(func() error { return relay(a.ctx, next, a.submit) })
		tasks.Go(func() error {
			defer a.close()
			return relay(a.ctx, a.nextReport, receive)
		})
		return tasks.Wait()
	}

	stream, err := linkpb.NewLinksClient(l.links.config.Transport.Conn(node, transport.Data)).Attach(ctx)
	if err == nil {
		err = stream.Send(hello)
	}
	if err != nil {
		return err
	}
	tasks.Go(func() error {
		return relay(ctx, next, func(batch []byte) error { return stream.SendMsg(&transport.Frame{Data: batch}) })
	})
	tasks.Go(func() error {
		reports := reportReader{stream: stream}
		return relay(ctx, reports.next, receive)
	})
	return tasks.Wait()
}

// relay passes values on until either side fails.
func relay[T []byte | *report](ctx context.Context, next func(context.Context) (T, error), send func(T) error) error {
	for {
		value, err := next(ctx)
		if err == nil {
			err = send(value)
		}
		if err != nil {
			return err
		}
	}
}

func (l *Link) awaitBatch(ctx context.Context, epoch uint64) ([]byte, error) {
	for {
		if batch := l.nextBatch(epoch); batch != nil {
			return batch, nil
		}
		select {
		case <-l.wake:
			runtime.Gosched() // Other connections with input add their commands first.
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// watch gives up on a shard that does not answer, and acknowledges the events
// that no command has come to acknowledge.
func (l *Link) watch(ctx context.Context) {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	type position struct{ epoch, applied, eventsSeen uint64 }
	var last position
	stalled := 0
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		l.mu.Lock()
		now := position{l.epoch, l.applied, l.eventsSeen}
		waiting := l.applied < l.lastSeq()
		if !waiting && l.eventsAcked < l.eventsSeen {
			// A command that does nothing, to be resent like any other until it is applied.
			l.open.Discard(0)
		}
		l.flushLocked()
		l.mu.Unlock()

		if !waiting || now != last {
			last, stalled = now, 0
		} else if stalled++; stalled == patienceIntervals {
			l.abandon(now.epoch, ErrUnavailable)
		}
	}
}

// sleep reports whether the whole delay passed.
func sleep(ctx context.Context, delay time.Duration) bool {
	select {
	case <-time.After(delay):
		return true
	case <-ctx.Done():
		return false
	}
}
