// Package segment is a Raft log that is also the message store: bodies are read
// from the entries that brought them, and outlive those entries in packs.
package segment

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/storage"
	"github.com/warrenmq/warren/storage/disk"
	"github.com/warrenmq/warren/storage/tail"
)

// DefaultSegmentBytes is the size of a segment, from which the other sizes follow.
const DefaultSegmentBytes = 16 << 20

// Options configure a Log.
type Options struct {
	FS disk.FS
	// SegmentBytes defaults to DefaultSegmentBytes.
	SegmentBytes int64
	// OnFailure is told of a failed write or sync. The log refuses all changes afterwards.
	OnFailure func(error)
	// OnDamage is told of damage met after Open.
	OnDamage func(error)
}

// limits are the bounds of a log, in bytes.
type limits struct {
	segment      int64
	firstSegment int64 // keeps a log that is hardly used small
	unsynced     int64 // beyond it, an overlapped append waits for its sync
	tailCache    int64
	readCache    int64
	trailing     int64 // log kept for followers that are a little behind
	retained     int64 // log kept, on top of the live bytes, for one that is further behind
	smallFile    int64 // a file below it is merged with its neighbours
	quietTick    int64 // a log that grows by less in a tick gives up its spares
}

func limitsFor(segment int64) limits {
	return limits{
		segment: segment, firstSegment: segment / 16, unsynced: segment,
		tailCache: segment / 2, readCache: segment / 4,
		trailing: segment / 2, retained: 16 * segment,
		smallFile: segment / 16, quietTick: segment / 16,
	}
}

// Log is a raft.LogStore. Its locks are taken in the order of their declaration.
type Log struct {
	fs                  disk.FS
	dir                 string
	limits              limits
	onFailure, onDamage func(error)
	overlap             atomic.Bool
	lastNumber          atomic.Uint64 // of any file

	syncWake, rollWake, collectWake, tickWake signal
	stop                                      context.CancelFunc
	workers                                   sync.WaitGroup

	writeMu sync.Mutex // appends and truncation
	batch   batch
	headers []header

	layoutMu sync.Mutex // changes to the list of files, and the manifest

	syncMu   sync.Mutex // syncs, and the synced-through mark
	syncing  []*file
	marked   uint64
	markedAt time.Time
	markSlot int

	mu            sync.Mutex // never held during I/O
	err           error      // a failure, or ErrClosed
	files         []*file    // in index order, none of them empty
	active        *file      // takes appends; joins files with its first record
	next          *file      // in the manifest, ready to become active
	spares        []*file
	dirty         []*file
	first, last   uint64 // first is zero when the log holds no entry
	sealedThrough uint64
	durable       uint64
	durableMoved  chan struct{} // nil while nobody waits
	written       int64         // bytes appended since Open
	synced        int64         // of written
	ticking, busy bool
	tail          tail.Cache
	cache         blockCache
	retention     retention
}

// signal wakes a worker. Wake-ups that it has not yet seen are merged.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func newLog(dir string, opts Options) *Log {
	bounds := limitsFor(cmp.Or(opts.SegmentBytes, DefaultSegmentBytes))
	return &Log{
		fs: opts.FS, dir: dir, limits: bounds, onFailure: opts.OnFailure, onDamage: opts.OnDamage,
		syncWake: newSignal(), rollWake: newSignal(), collectWake: newSignal(), tickWake: newSignal(),
		tail: tail.Cache{LimitBytes: bounds.tailCache}, cache: blockCache{limit: bounds.readCache},
	}
}

func (l *Log) start() {
	var ctx context.Context
	ctx, l.stop = context.WithCancel(context.Background())
	work := func(wake signal, job func(context.Context) error) {
		l.workers.Go(func() {
			for {
				select {
				case <-wake:
					l.warn(job(ctx))
				case <-ctx.Done():
					return
				}
			}
		})
	}
	work(l.syncWake, func(context.Context) error { return l.Sync() })
	work(l.rollWake, func(context.Context) error { return l.roll() })
	work(l.collectWake, l.collect)
	work(l.tickWake, l.tickUntilIdle)
}

// warn logs the error of background work, which is tried again at the next
// wake-up. A fatal error has already been reported by fail.
func (l *Log) warn(err error) {
	l.mu.Lock()
	failed := l.err != nil
	l.mu.Unlock()
	if err != nil && !failed && !errors.Is(err, context.Canceled) {
		slog.Warn("log maintenance failed", "dir", l.dir, "error", err)
	}
}

// Close syncs the log and records that it did.
func (l *Log) Close() error {
	l.stop()
	l.workers.Wait()
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	err := l.syncAndMark()
	if errors.Is(err, storage.ErrClosed) {
		return nil
	}
	l.mu.Lock()
	l.busy = false
	l.mu.Unlock()
	l.trimSpares()
	l.closeFiles()
	return err
}

func (l *Log) closeFiles() {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.err = storage.ErrClosed
	l.wakeWaiters()
	for _, f := range l.listed() {
		if f.readers == 0 {
			f.handle.Close()
		}
	}
	l.files, l.active, l.next = nil, nil, nil
}

// fail stops the log if err is not nil. After a failed sync the kernel may have
// dropped the dirty pages, so trying again would report a false success.
func (l *Log) fail(err error) error {
	if err == nil {
		return nil
	}
	l.mu.Lock()
	first := l.err == nil
	if first {
		l.err = err
		l.wakeWaiters()
	}
	l.mu.Unlock()
	if first {
		l.onFailure(err)
	}
	return err
}

// report passes on err, and tells the owner if it is damage.
func (l *Log) report(err error) error {
	if !errors.Is(err, storage.ErrDamaged) {
		return err
	}
	l.mu.Lock()
	closed := errors.Is(l.err, storage.ErrClosed)
	l.mu.Unlock()
	if closed { // and its folder perhaps removed
		return storage.ErrClosed
	}
	l.onDamage(err)
	return err
}

// listed returns the files that belong in the manifest. The caller holds mu.
func (l *Log) listed() []*file {
	files := slices.Clone(l.files)
	if l.active != nil && l.active.empty() {
		files = append(files, l.active)
	}
	if l.next != nil {
		files = append(files, l.next)
	}
	return files
}

// setFiles replaces the list of files. The log proper is the unbroken run of
// segments at its end. The caller holds mu.
func (l *Log) setFiles(files []*file) {
	l.files, l.first = files, 0
	follows := l.last
	for _, f := range slices.Backward(files) {
		if f.isPack || f.last != follows {
			break
		}
		l.first, follows = f.first, f.first-1
	}
}

// fileOf returns the file whose range has index, or nil. The caller holds mu.
func (l *Log) fileOf(index uint64) *file {
	i := sort.Search(len(l.files), func(i int) bool { return l.files[i].last >= index })
	if i == len(l.files) || l.files[i].first > index {
		return nil
	}
	return l.files[i]
}

// FirstIndex returns the oldest entry's index, or zero.
func (l *Log) FirstIndex() (uint64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.first, nil
}

// LastIndex returns the newest entry's index, or zero.
func (l *Log) LastIndex() (uint64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.first == 0 {
		return 0, nil
	}
	return l.last, nil
}

// DiskBytes returns the size of all files.
func (l *Log) DiskBytes() (total int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, f := range append(l.listed(), l.spares...) {
		total += f.size()
	}
	return total
}
