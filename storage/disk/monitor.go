package disk

import (
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Monitor is an FS that knows how long its writes and syncs have been pending.
type Monitor struct {
	FS
	syncDelay time.Duration

	mu      sync.Mutex
	pending []time.Time // oldest first
}

// NewMonitor watches fsys, and makes each sync take syncDelay longer.
func NewMonitor(fsys FS, syncDelay time.Duration) *Monitor {
	return &Monitor{FS: fsys, syncDelay: syncDelay}
}

// Stalled returns the age of the oldest pending operation, or zero.
func (m *Monitor) Stalled() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.pending) == 0 {
		return 0
	}
	return time.Since(m.pending[0])
}

// Watch counts op as pending while it runs.
func (m *Monitor) Watch(op func() error) error {
	m.mu.Lock()
	start := time.Now()
	m.pending = append(m.pending, start)
	m.mu.Unlock()
	defer func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		i := slices.Index(m.pending, start)
		m.pending = slices.Delete(m.pending, i, i+1)
	}()
	return op()
}

func (m *Monitor) watchSync(sync func() error) error {
	return m.Watch(func() error {
		// Block a thread, as a slow disk does: time.Sleep can be a millisecond late.
		deadline := time.Now().Add(m.syncDelay)
		for left := m.syncDelay; left > 0; left = time.Until(deadline) {
			timeout := unix.NsecToTimeval(int64(left))
			_, _ = unix.Select(0, nil, nil, nil, &timeout)
		}
		return sync()
	})
}

func (m *Monitor) SyncDir(dir string) error {
	return m.watchSync(func() error { return m.FS.SyncDir(dir) })
}

func (m *Monitor) Rename(from, to string) error {
	return m.Watch(func() error { return m.FS.Rename(from, to) })
}

func (m *Monitor) Create(path string) (File, error) { return m.open(m.FS.Create, path) }
func (m *Monitor) Open(path string) (File, error)   { return m.open(m.FS.Open, path) }

func (m *Monitor) open(open func(string) (File, error), path string) (File, error) {
	var file File
	err := m.Watch(func() (err error) {
		file, err = open(path)
		return err
	})
	if err != nil {
		return nil, err
	}
	return &monitoredFile{File: file, monitor: m}, nil
}

type monitoredFile struct {
	File
	monitor *Monitor
}

func (f *monitoredFile) Write(pos int64, parts ...[]byte) error {
	return f.monitor.Watch(func() error { return f.File.Write(pos, parts...) })
}

func (f *monitoredFile) Allocate(size int64) error {
	return f.monitor.Watch(func() error { return f.File.Allocate(size) })
}

func (f *monitoredFile) Sync() error { return f.monitor.watchSync(f.File.Sync) }
