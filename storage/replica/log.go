package replica

import (
	"context"
	"errors"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/storage"
)

// entryLog is what the two kinds of log have in common.
type entryLog interface {
	raft.LogStore
	WaitDurable(ctx context.Context, index, term uint64) error
	Scrub(pace func(bytes int) error) error
	DiskBytes() int64
	Close() error
}

func (s *Store) log() entryLog {
	if s.metadata != nil {
		return s.metadata
	}
	return s.segments.Load()
}

// Log returns the Raft log. It is monotonic, and has its own cache.
func (s *Store) Log() raft.LogStore { return logStore{s} }

// logStore follows the log through received snapshots, and saves the term
// before any change to it.
type logStore struct{ s *Store }

func (l logStore) IsMonotonic() bool           { return true }
func (l logStore) FirstIndex() (uint64, error) { return l.s.log().FirstIndex() }
func (l logStore) LastIndex() (uint64, error)  { return l.s.log().LastIndex() }

func (l logStore) GetLog(index uint64, entry *raft.Log) error { return l.s.log().GetLog(index, entry) }

func (l logStore) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

func (l logStore) StoreLogs(entries []*raft.Log) error {
	if err := l.s.state.flush(); err != nil {
		return err
	}
	return l.s.log().StoreLogs(entries)
}

func (l logStore) DeleteRange(from, to uint64) error {
	if err := l.s.state.flush(); err != nil {
		return err
	}
	return l.s.log().DeleteRange(from, to)
}

// SetOverlap lets a shard's StoreLogs return before a batch of commands is
// synced. Whoever turns it on must pass WaitDurable before acknowledging an entry.
func (s *Store) SetOverlap(on bool) {
	s.overlapMu.Lock()
	defer s.overlapMu.Unlock()
	s.overlap = on
	if log := s.segments.Load(); log != nil {
		log.SetOverlap(on)
	}
}

// WaitDurable returns once the entry of that index and term is synced, or with
// storage.ErrTruncated if the log does not hold it.
func (s *Store) WaitDurable(ctx context.Context, index, term uint64) error {
	log := s.log()
	err := log.WaitDurable(ctx, index, term)
	if errors.Is(err, storage.ErrClosed) && log != s.log() {
		return storage.ErrTruncated
	}
	return err
}

// Read returns the checked bytes of e, which must not be changed. With cache
// set, what had to be read with them is kept for the reads that follow.
func (s *Store) Read(e storage.Extent, cache bool) ([]byte, error) {
	for log := s.segments.Load(); log != nil; log = s.segments.Load() {
		if data, err := log.Read(e, cache); err == nil || log == s.segments.Load() {
			return data, err
		}
	}
	return nil, storage.ErrFreed
}

// Retain asks a shard to keep its log from each index on, within a disk limit, for
// followers that are behind. It replaces the wishes of the call before.
func (s *Store) Retain(indexes ...uint64) {
	if log := s.segments.Load(); log != nil {
		log.Retain(indexes...)
	}
}
