// Package replica puts the files of one Raft replica together: its identity and
// vote, its log, and its snapshot.
package replica

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"golang.org/x/time/rate"

	"github.com/warrenmq/warren/storage"
	"github.com/warrenmq/warren/storage/bolt"
	"github.com/warrenmq/warren/storage/disk"
	"github.com/warrenmq/warren/storage/segment"
	"github.com/warrenmq/warren/storage/snapshot"
)

// Kind says which log a replica has.
type Kind string

const (
	// Metadata keeps its log in bolt, always on the operating system's disk.
	Metadata Kind = "metadata"
	// Shard keeps its log, and with it the message bodies, in segments.
	Shard Kind = "shard"
)

const (
	boltName       = "log.db"
	logPrefix      = "log-"
	snapshotPrefix = "snapshot-"
	partPrefix     = "part-"

	maxNodeNameBytes    = 255
	idSuffixLetters     = 12
	scrubBytesPerSecond = 32 << 20
	scrubBurstBytes     = 1 << 20
)

// Options configure a Store. The zero value is right for production but for the callbacks.
type Options struct {
	// FS defaults to the operating system's.
	FS disk.FS
	// SyncDelay is added to every sync but bolt's, to imitate a slower disk.
	SyncDelay time.Duration
	// OnFailure is told, once, of a failed write or sync, and should end the
	// process. The default panics.
	OnFailure func(error)
	// OnDamage is told, once, of damage met after Open. It must not block.
	OnDamage func(error)
	// SegmentBytes scales the sizes of files and caches. It defaults to 16 MiB.
	SegmentBytes int64
}

func (o Options) monitor() *disk.Monitor {
	return disk.NewMonitor(cmp.Or[disk.FS](o.FS, disk.OS{}), o.SyncDelay)
}

// Store is one replica's files.
type Store struct {
	dir                   string
	opts                  Options
	fs                    *disk.Monitor
	id                    string
	state                 *stateFile
	failOnce, damagedOnce sync.Once
	closed                atomic.Bool
	lastNumber            atomic.Uint64 // of any snapshot or log folder

	// One of these is set. A received snapshot replaces the segments.
	metadata *metadataLog
	segments atomic.Pointer[segment.Log]

	commitMu sync.Mutex // held while the snapshot or the staged import changes
	staged   *stagedImport
	newest   atomic.Pointer[raft.SnapshotMeta] // never nil; its Index is zero without a snapshot

	overlapMu sync.Mutex
	overlap   bool

	parts    partSet
	schedule schedule
}

// Create makes a blank replica with a new id in dir, which must be absent or
// empty. A crash leaves all of it or none.
func Create(dir string, kind Kind, node string, opts Options) (*Store, error) {
	if len(node) > maxNodeNameBytes {
		return nil, fmt.Errorf("the node name has %d bytes; the limit is %d", len(node), maxNodeNameBytes)
	}
	fsys, dir := opts.monitor(), filepath.Clean(dir)
	if names, err := fsys.List(dir); len(names) > 0 {
		return nil, &fs.PathError{Op: "create replica", Path: dir, Err: fs.ErrExist}
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	draft := dir + ".new"
	initial := state{ID: node + "#" + strings.ToLower(rand.Text()[:idSuffixLetters]), Kind: kind}
	for _, step := range []func() error{
		func() error { return disk.MakeDirs(fsys, filepath.Dir(dir)) },
		func() error { return fsys.Remove(draft) },
		func() error { return fsys.Mkdir(draft) },
		func() error { return createLog(fsys, draft, kind) },
		func() error { return createState(fsys, draft, initial) },
		func() error { return fsys.Remove(dir) },
		func() error { return fsys.Rename(draft, dir) },
	} {
		if err := step(); err != nil {
			return nil, fmt.Errorf("create replica %s: %w", dir, err)
		}
	}
	return Open(dir, opts)
}

func createLog(fsys disk.FS, dir string, kind Kind) error {
	if kind == Metadata {
		return bolt.Create(filepath.Join(dir, boltName))
	}
	return segment.Create(fsys, filepath.Join(dir, logName(0)))
}

func logName(number uint64) string      { return fmt.Sprint(logPrefix, number) }
func snapshotName(number uint64) string { return fmt.Sprint(snapshotPrefix, number) }

// Open recovers the replica in dir. It returns fs.ErrNotExist if dir is absent or
// empty, and storage.ErrDamaged or storage.ErrNewerFormat with a file's name.
func Open(dir string, opts Options) (*Store, error) {
	s := &Store{dir: filepath.Clean(dir), opts: opts, fs: opts.monitor()}
	names, err := s.fs.List(dir)
	if err == nil && len(names) == 0 {
		err = &fs.PathError{Op: "open replica", Path: dir, Err: fs.ErrNotExist}
	}
	if err != nil {
		return nil, err
	}
	if s.state, err = openState(s.fs, dir, s.fail); err != nil {
		return nil, err
	}
	if err := s.recover(); err != nil {
		s.state.file.Close()
		return nil, err
	}
	return s, nil
}

func (s *Store) recover() error {
	current := s.state.get()
	s.id = current.ID
	s.lastNumber.Store(max(current.Snapshot, current.Log))
	// A killed process may have left these unsynced, and what follows builds on them.
	if err := cmp.Or(s.state.save(current), s.fs.SyncDir(filepath.Dir(s.dir))); err != nil {
		return err
	}
	var newest raft.SnapshotMeta
	var parts []string
	if current.Snapshot != 0 {
		var reader *snapshot.Reader
		var err error
		if newest, reader, err = snapshot.Open(s.fs, s.path(snapshotName(current.Snapshot)), func(error) {}); err != nil {
			return err
		}
		defer reader.Close()
		if newest.Size, err = reader.Drain(func(int) error { return nil }); err != nil {
			return err
		}
		parts = slices.Sorted(slices.Values(reader.Parts))
	}
	s.newest.Store(&newest)
	s.parts.adopt(parts)
	s.schedule.costBytes = newest.Size

	if current.Kind == Metadata {
		var err error
		if s.metadata, err = openMetadataLog(s); err != nil {
			return err
		}
	} else {
		log, err := segment.Open(s.path(logName(current.Log)), newest.Index, s.segmentOptions())
		if err != nil {
			return err
		}
		s.segments.Store(log)
	}
	err := disk.Sweep(s.fs, s.dir, func(name string) bool {
		_, included := slices.BinarySearch(parts, name)
		return strings.HasPrefix(name, logPrefix) && name != logName(current.Log) ||
			strings.HasPrefix(name, partPrefix) && !included ||
			strings.HasPrefix(name, snapshotPrefix) && name != snapshotName(current.Snapshot)
	})
	if err != nil {
		s.log().Close()
	}
	return err
}

func (s *Store) path(name string) string { return filepath.Join(s.dir, name) }

func (s *Store) segmentOptions() segment.Options {
	return segment.Options{FS: s.fs, SegmentBytes: s.opts.SegmentBytes, OnFailure: s.fail, OnDamage: s.damaged}
}

func (s *Store) fail(err error) {
	s.failOnce.Do(func() {
		if s.opts.OnFailure == nil {
			panic(err)
		}
		s.opts.OnFailure(err)
	})
}

func (s *Store) damaged(err error) {
	if s.opts.OnDamage != nil && !s.closed.Load() && errors.Is(err, storage.ErrDamaged) {
		s.damagedOnce.Do(func() { s.opts.OnDamage(err) })
	}
}

// ID returns the Raft id, "node#random", that was made with the files.
func (s *Store) ID() string { return s.id }

// Stalled returns the age of the oldest pending write or sync, or zero.
func (s *Store) Stalled() time.Duration { return s.fs.Stalled() }

// DiskBytes returns the size of the log and the snapshot.
func (s *Store) DiskBytes() int64 { return s.log().DiskBytes() + s.newest.Load().Size }

// Scrub reads and checks every file once, at a bounded rate.
func (s *Store) Scrub(ctx context.Context) error {
	limiter := rate.NewLimiter(scrubBytesPerSecond, scrubBurstBytes)
	var owed int
	pace := func(bytes int) error {
		for owed += bytes; owed >= scrubBurstBytes; owed -= scrubBurstBytes {
			if err := limiter.WaitN(ctx, scrubBurstBytes); err != nil {
				return err
			}
		}
		return ctx.Err()
	}
	log := s.log()
	err := log.Scrub(pace)
	if log != s.log() {
		err = nil // replaced by a received snapshot, and removed meanwhile
	}
	if err == nil {
		err = s.state.scrub()
	}
	if err == nil {
		err = s.scrubSnapshot(pace)
	}
	s.damaged(err)
	return err
}

// Close syncs and closes the files. Raft must have stopped.
func (s *Store) Close() error {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	if s.closed.Swap(true) {
		return nil
	}
	s.discardStaged()
	return cmp.Or(s.log().Close(), s.state.close())
}
