package transport

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/proto/raftpb"
)

const (
	// watchInterval is how often silence is measured. It also keeps the awake clock going.
	watchInterval = 200 * time.Millisecond
	// pingAfter is the silence at which a node is asked for a sign of life.
	pingAfter = 250 * time.Millisecond
	// redialAfter is the silence at which connections are replaced. After a
	// partition, TCP would take far longer to retransmit on the old ones.
	redialAfter = 3 * time.Second
	// longestTick is the most that the awake clock advances between two readings.
	longestTick = watchInterval + 100*time.Millisecond
)

// Gone reports that a node's process is dead: its connection broke, and the
// address at which it listened now refuses new ones.
func (t *Transport) Gone(node string) bool {
	p, err := t.peer(node)
	return err == nil && p.gone.Load()
}

// Silent tells for how long a node has answered nothing, counted from the first
// use of its name and on the Awake clock. A healthy node stays under half a second.
func (t *Transport) Silent(node string) time.Duration {
	p, err := t.peer(node)
	if err != nil {
		return t.Awake()
	}
	return p.silent()
}

// Changed returns a channel that is closed when next a node is found Gone, or connects.
func (t *Transport) Changed() <-chan struct{} { return t.changed.Wait() }

// Awake reads a clock that leaves out the time for which this process was paused.
// It is for judging others' silence, and must not be used for leases.
func (t *Transport) Awake() time.Duration { return t.clock.now() }

func (p *peer) silent() time.Duration {
	heard := time.Duration(p.heard.Load())
	return max(0, p.t.Awake()-heard)
}

func (t *Transport) watchSilence() {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-t.ctx.Done():
			return
		}
		now := t.Awake()
		t.mu.RLock()
		for _, p := range t.peers {
			silent := p.silent()
			if silent > redialAfter {
				p.dropSockets(now)
			}
			if silent > pingAfter && p.pinging.CompareAndSwap(false, true) {
				t.tasks.Go(p.ping)
			}
		}
		t.mu.RUnlock()
	}
}

func (p *peer) ping() {
	defer p.pinging.Store(false)
	// An answer is noted by the lane, and the lack of one shows as silence.
	_, _ = raftpb.NewLivenessClient(p.t.Conn(p.node, Control)).Ping(p.t.ctx, &raftpb.Nothing{})
}

// dropSockets fails the calls that hang on a silent node, unless its connection is new.
func (p *peer) dropSockets(now time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now-p.dialedAt > redialAfter {
		p.closeSockets()
	}
}

type liveness struct {
	raftpb.UnimplementedLivenessServer
}

func (liveness) Ping(context.Context, *raftpb.Nothing) (*raftpb.Nothing, error) {
	return &raftpb.Nothing{}, nil
}

// awakeClock is read at least every watchInterval, so a longer gap between two
// readings means that the process did not run.
type awakeClock struct {
	start time.Time
	last  atomic.Pointer[clockReading]
}

type clockReading struct{ elapsed, paused time.Duration }

func (c *awakeClock) now() time.Duration {
	for {
		var last clockReading
		stored := c.last.Load()
		if stored != nil {
			last = *stored
		}
		elapsed := time.Since(c.start)
		gap := elapsed - last.elapsed
		// Most readings store nothing, so that busy callers share no cache line.
		if gap < longestTick-watchInterval {
			return elapsed - last.paused
		}
		next := &clockReading{elapsed: elapsed, paused: last.paused + max(0, gap-longestTick)}
		if c.last.CompareAndSwap(stored, next) {
			return elapsed - next.paused
		}
	}
}
