package replica

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/storage"
	"github.com/warrenmq/warren/storage/bolt"
	"github.com/warrenmq/warren/storage/envelope"
	"github.com/warrenmq/warren/storage/tail"
)

const (
	metadataCacheBytes = 1 << 20
	// markDelay is how long after a write the state file learns how far the log reaches.
	markDelay = 250 * time.Millisecond
)

// metadataLog is a bolt log with a synced-through mark. Bolt answers damage to
// its newest root page by silently going back one transaction; the mark shows it.
type metadataLog struct {
	*bolt.Log
	store *Store
	last  atomic.Uint64

	mu      sync.Mutex // orders changes and marks
	marking *time.Timer

	cacheMu sync.Mutex // never held during I/O
	cache   tail.Cache
}

func openMetadataLog(s *Store) (*metadataLog, error) {
	log, err := bolt.Open(s.path(boltName))
	if err != nil {
		return nil, err
	}
	m := &metadataLog{Log: log, store: s, cache: tail.Cache{LimitBytes: metadataCacheBytes}}
	if err := m.reconcile(s.newest.Load()); err != nil {
		log.Close()
		return nil, err
	}
	return m, nil
}

// reconcile checks the log against the mark and the snapshot, and clears a log
// that a crash left behind a received snapshot.
func (m *metadataLog) reconcile(newest *raft.SnapshotMeta) error {
	first, err := m.FirstIndex()
	if err != nil {
		return err
	}
	last, err := m.LastIndex()
	if err != nil {
		return err
	}
	if mark := m.store.state.get().SyncedThrough; max(last, newest.Index) < mark || first > newest.Index+1 {
		return envelope.Blame(m.store.path(boltName), storage.Damaged(
			"it holds entries %d to %d, but the snapshot is at %d and the log was synced through %d", first, last, newest.Index, mark))
	}
	m.last.Store(last)
	if last == 0 || first == newest.Index+1 {
		return nil
	}
	var entry raft.Log
	if m.Log.GetLog(newest.Index, &entry) == nil && entry.Term == newest.Term {
		return nil
	}
	return m.DeleteRange(first, last)
}

func (m *metadataLog) GetLog(index uint64, entry *raft.Log) error {
	if m.getCached(index, entry) {
		return nil
	}
	err := m.Log.GetLog(index, entry)
	m.store.damaged(err)
	return err
}

func (m *metadataLog) getCached(index uint64, entry *raft.Log) bool {
	m.cacheMu.Lock()
	defer m.cacheMu.Unlock()
	cached := m.cache.Get(index)
	if cached != nil {
		*entry = *cached
	}
	return cached != nil
}

func (m *metadataLog) StoreLog(entry *raft.Log) error { return m.StoreLogs([]*raft.Log{entry}) }

func (m *metadataLog) StoreLogs(entries []*raft.Log) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.marking == nil {
		m.marking = time.AfterFunc(markDelay, func() { _ = m.mark() }) // a failure reaches OnFailure
	}
	if err := m.change(func() error { return m.Log.StoreLogs(entries) }); err != nil {
		return err
	}
	m.cacheMu.Lock()
	defer m.cacheMu.Unlock()
	for _, entry := range entries {
		m.cache.Add(entry)
	}
	return nil
}

func (m *metadataLog) DeleteRange(from, to uint64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if to >= m.last.Load() {
		err := m.store.state.update(func(s *state) { s.SyncedThrough = min(s.SyncedThrough, max(from, 1)-1) })
		if err != nil {
			return err
		}
	}
	m.cacheMu.Lock()
	m.cache.Truncate(0)
	m.cacheMu.Unlock()
	return m.change(func() error { return m.Log.DeleteRange(from, to) })
}

func (m *metadataLog) change(write func() error) error {
	if err := m.store.fs.Watch(write); err != nil {
		m.store.fail(err)
		return err
	}
	last, err := m.LastIndex()
	m.last.Store(last)
	return err
}

func (m *metadataLog) mark() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.marking == nil {
		return nil
	}
	m.marking.Stop()
	m.marking = nil
	return m.store.state.update(func(s *state) { s.SyncedThrough = m.last.Load() })
}

// WaitDurable never waits, because bolt syncs before it returns.
func (m *metadataLog) WaitDurable(_ context.Context, index, term uint64) error {
	if index == 0 {
		return nil
	}
	var entry raft.Log
	err := m.GetLog(index, &entry)
	switch missing := errors.Is(err, raft.ErrLogNotFound); {
	case missing && index <= m.store.newest.Load().Index:
		return nil
	case missing, err == nil && entry.Term != term:
		return storage.ErrTruncated
	}
	return err
}

func (m *metadataLog) Close() error { return cmp.Or(m.mark(), m.Log.Close()) }
