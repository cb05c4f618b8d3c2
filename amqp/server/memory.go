package server

import (
	"cmp"
	"context"
	"errors"
	"math"
	"runtime"
	"runtime/metrics"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/warrenmq/warren/amqp/wire"
)

const (
	// Incoming messages that cannot go to a shard yet may take an eighth of the
	// memory limit, and all that waits for sockets a quarter.
	heldShare    = 8
	backlogShare = 4

	// maxStall is how long a client may read nothing while the backlog is over its share.
	maxStall = time.Second
	// maxBacklogWait is how long a new consumer or get waits for the backlog to fall.
	maxBacklogWait = 2 * maxStall

	// Publishers measure memory this often; an idle node never does.
	memoryCheckInterval = 20 * time.Millisecond
	// While they are blocked, it takes a collection to see memory fall.
	alarmCheckInterval = time.Second
	// alarmClearRatio keeps the alarm from flapping around the watermark.
	alarmClearRatio = 0.9
)

var errStalled = errors.New("the client has stopped reading, and the node needs the memory that waits for it")

func availableMemory() int64 {
	limit, err := memlimit.ApplyFallback(memlimit.FromCgroup, memlimit.FromSystem)()
	if err != nil {
		return math.MaxInt64
	}
	return int64(min(limit, math.MaxInt64))
}

// MemoryUsed returns the bytes that a garbage collection would not free, as of the last one.
func MemoryUsed() int64 {
	return readMetrics("/gc/heap/live:bytes", "/memory/classes/heap/stacks:bytes", "/memory/classes/metadata/other:bytes")
}

// readMetrics returns the sum of some of the runtime's counters.
func readMetrics(names ...string) (sum int64) {
	samples := make([]metrics.Sample, len(names))
	for i, name := range names {
		samples[i].Name = name
	}
	metrics.Read(samples)
	for _, sample := range samples {
		sum += int64(sample.Value.Uint64())
	}
	return sum
}

// memory keeps clients within the node's memory limit.
type memory struct {
	heldBytes    atomic.Int64
	backlogBytes atomic.Int64
	shedding     atomic.Bool
	// garbageBytes estimates what has been used and let go since the last trim.
	garbageBytes atomic.Int64

	alarmMu   sync.Mutex
	nextCheck time.Duration
	// alarmCleared is nil unless the alarm is raised.
	alarmCleared chan struct{}
}

// MemoryWatermark returns the use of memory above which publishers are blocked.
func (s *Server) MemoryWatermark() int64 {
	return int64(s.config.MemoryWatermark * float64(s.config.MemoryLimitBytes))
}

// MemoryAlarm reports whether publishers are blocked for lack of memory.
func (s *Server) MemoryAlarm() bool { return s.memoryAlarm() != nil }

// memoryAlarm returns nil, or a channel that is closed when the alarm ends.
func (s *Server) memoryAlarm() <-chan struct{} {
	s.alarmMu.Lock()
	defer s.alarmMu.Unlock()
	if now := s.now(); s.alarmCleared == nil && now >= s.nextCheck {
		s.nextCheck = now + memoryCheckInterval
		if used := MemoryUsed(); used > s.MemoryWatermark() {
			s.config.Logger.Warn("memory is above the watermark: publishers are blocked", "used", used, "watermark", s.MemoryWatermark())
			s.alarmCleared = make(chan struct{})
			go s.clearMemoryAlarm()
		}
	}
	return s.alarmCleared
}

func (s *Server) clearMemoryAlarm() {
	for {
		runtime.GC()
		if float64(MemoryUsed()) < alarmClearRatio*float64(s.MemoryWatermark()) {
			break
		}
		if !sleep(s.ctx, alarmCheckInterval) {
			return
		}
	}
	s.config.Logger.Info("memory is below the watermark again")
	s.alarmMu.Lock()
	defer s.alarmMu.Unlock()
	close(s.alarmCleared)
	s.alarmCleared = nil
}

// awaitAlarms blocks a publisher while memory or disk is short.
func (c *connection) awaitAlarms() error {
	for {
		memoryCleared := c.server.memoryAlarm()
		diskFull, diskChanged := c.server.broker.DiskAlarm()
		switch {
		case memoryCleared != nil:
			c.setBlocked(true, &wire.ConnectionBlocked{Reason: "low on memory"})
		case diskFull:
			c.setBlocked(true, &wire.ConnectionBlocked{Reason: "low on disk"})
		default:
			c.setBlocked(false, &wire.ConnectionUnblocked{})
			c.admitted = true
			return nil
		}
		if err := c.pause(memoryCleared, diskChanged); err != nil {
			return err
		}
	}
}

func (c *connection) setBlocked(blocked bool, notice wire.Method) {
	if c.blocked == blocked {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.blocked = blocked
	if c.hearsBlocked {
		c.sendLocked(0, notice)
	}
}

// hold accounts for incoming bytes that must stay in memory, if there is room for them.
func (s *Server) hold(bytes int64) bool {
	if s.heldBytes.Add(bytes) > s.config.MemoryLimitBytes/heldShare {
		s.heldBytes.Add(-bytes)
		return false
	}
	return true
}

func (s *Server) excessBacklog() int64 {
	return s.backlogBytes.Load() - s.config.MemoryLimitBytes/backlogShare
}

func (s *Server) addBacklog(bytes int) {
	if bytes == 0 {
		return
	}
	s.backlogBytes.Add(int64(bytes))
	if s.excessBacklog() > 0 && s.shedding.CompareAndSwap(false, true) {
		go s.shed()
	}
}

// shed closes clients that have stopped reading, the costliest first, until
// the backlog fits its share of memory.
func (s *Server) shed() {
	defer s.shedding.Store(false)
	type stalled struct {
		conn  *connection
		bytes int64
	}
	for sleep(s.ctx, stallCheckInterval) && s.excessBacklog() > 0 {
		excess := s.excessBacklog()
		patience := maxStall
		if excess > s.config.MemoryLimitBytes/backlogShare {
			patience = stallCheckInterval
		}
		var candidates []stalled
		for _, c := range s.allConnections() {
			c.mu.Lock()
			if c.ending {
				excess -= int64(c.backlogBytes)
			} else if c.stalledFor >= patience {
				candidates = append(candidates, stalled{c, int64(c.backlogBytes)})
			}
			c.mu.Unlock()
		}
		slices.SortFunc(candidates, func(a, b stalled) int { return cmp.Compare(b.bytes, a.bytes) })
		for ; len(candidates) > 0 && excess > 0; candidates = candidates[1:] {
			excess -= candidates[0].bytes
			candidates[0].conn.terminate(errStalled)
		}
	}
}

// awaitBacklog slows down requests for more deliveries while the node sheds.
func (c *connection) awaitBacklog() {
	for waited := time.Duration(0); c.server.excessBacklog() > 0 && waited < maxBacklogWait; waited += stallCheckInterval {
		sleep(c.ctx, stallCheckInterval)
	}
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
