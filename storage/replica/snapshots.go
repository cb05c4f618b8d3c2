package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/storage"
	"github.com/warrenmq/warren/storage/segment"
	"github.com/warrenmq/warren/storage/snapshot"
)

// Snapshots returns the snapshot store. It keeps only the newest: the bodies
// that an older one refers to may be gone.
func (s *Store) Snapshots() raft.SnapshotStore { return snapshotStore{s} }

// Keep marks a sink of this store as a local snapshot that refers to extents.
// They are walked in the background, after the sink is closed. A shard's sink
// without Keep holds a received snapshot, and needs an Import.
func (s *Store) Keep(to raft.SnapshotSink, extents segment.Extents) { to.(*sink).extents = extents }

type snapshotStore struct{ s *Store }

func (st snapshotStore) List() ([]*raft.SnapshotMeta, error) {
	meta := *st.s.newest.Load()
	if meta.ID == "" {
		return nil, nil
	}
	return []*raft.SnapshotMeta{&meta}, nil
}

func (st snapshotStore) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, reader, err := st.s.openSnapshot()
	if err != nil {
		return nil, nil, err
	}
	if meta.ID != id {
		reader.Close()
		return nil, nil, fmt.Errorf("%s has been replaced by %s", id, meta.ID)
	}
	return &meta, reader, nil
}

var errNoSnapshot = errors.New("there is no snapshot")

func (s *Store) openSnapshot() (raft.SnapshotMeta, *snapshotReader, error) {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	meta := *s.newest.Load()
	if meta.ID == "" {
		return meta, nil, errNoSnapshot
	}
	_, reader, err := snapshot.Open(s.fs, s.path(meta.ID), s.damaged)
	if s.damaged(err); err != nil {
		return meta, nil, err
	}
	parts := s.parts.useAll()
	return meta, &snapshotReader{reader, sync.OnceFunc(func() { s.releaseParts(parts) })}, nil
}

func (s *Store) scrubSnapshot(pace func(bytes int) error) error {
	_, reader, err := s.openSnapshot()
	if errors.Is(err, errNoSnapshot) {
		return nil
	}
	if err != nil {
		return err
	}
	defer reader.Close()
	_, err = reader.Drain(pace)
	return err
}

func (st snapshotStore) Create(version raft.SnapshotVersion, index, term uint64,
	configuration raft.Configuration, configurationIndex uint64, _ raft.Transport,
) (raft.SnapshotSink, error) {
	k := &sink{store: st.s, number: st.s.lastNumber.Add(1), partsByID: map[uint64]*part{}}
	k.meta = raft.SnapshotMeta{
		Version: version, ID: snapshotName(k.number), Index: index, Term: term,
		Configuration: configuration, ConfigurationIndex: configurationIndex,
	}
	var err error
	if k.Writer, err = snapshot.Create(st.s.fs, st.s.path(k.meta.ID), k.meta); err != nil {
		return nil, err
	}
	return k, nil
}

type sink struct {
	*snapshot.Writer
	store   *Store
	number  uint64
	meta    raft.SnapshotMeta
	extents segment.Extents // nil in a received snapshot
	ended   bool
	err     error

	parts     []*part
	partsByID map[uint64]*part
	partBytes int64
}

func (k *sink) ID() string { return k.meta.ID }

func (k *sink) Cancel() error {
	if k.ended {
		return nil
	}
	k.ended, k.err = true, errors.New("the snapshot was cancelled")
	return k.discard()
}

func (k *sink) discard() error {
	k.store.releaseParts(k.parts)
	return k.Abort()
}

// Close makes this the replica's snapshot. Raft may call it twice.
func (k *sink) Close() error {
	if k.ended {
		return k.err
	}
	k.ended = true
	if k.meta.Size, k.err = k.Finish(); k.err != nil {
		_ = k.discard() // the next Open sweeps up whatever is left
		return k.err
	}
	k.err = k.store.commit(k)
	return k.err
}

// commit switches to a finished snapshot, and to its imported bodies if it was
// received, with one write of the state file.
func (s *Store) commit(k *sink) error {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	if err := s.admit(k); err != nil {
		_ = k.discard()
		return err
	}
	log := s.segments.Load()
	var imported *stagedImport
	if log != nil && k.extents == nil {
		// From here on only the state file says whether these files are garbage.
		imported, s.staged = s.staged, nil
	}
	var replaced state
	err := s.state.update(func(next *state) {
		replaced, next.Snapshot = *next, k.number
		if imported != nil {
			next.Log = imported.number
		}
	})
	if err != nil {
		if imported != nil {
			imported.log.Close()
		}
		return err
	}
	meta := k.meta // a copy, so that the sink and its extents can be collected
	s.newest.Store(&meta)
	freesOld := s.schedule.restart(meta.Size - k.partBytes)
	replacedParts := s.parts.replace(k)

	// The next Open sweeps up whatever these removals leave.
	if imported != nil {
		s.overlapMu.Lock()
		imported.log.SetOverlap(s.overlap)
		s.segments.Store(imported.log)
		s.overlapMu.Unlock()
		_ = cmp.Or(log.Close(), s.fs.Remove(s.path(logName(replaced.Log))))
	} else if log != nil {
		log.Release(meta.Index, k.extents, freesOld)
	}
	if replaced.Snapshot != 0 {
		_ = s.fs.Remove(s.path(snapshotName(replaced.Snapshot)))
	}
	s.releaseParts(replacedParts)
	return nil
}

// admit checks that everything a snapshot refers to is durable.
func (s *Store) admit(k *sink) error {
	log, index := s.segments.Load(), k.meta.Index
	switch newest := s.newest.Load().Index; {
	case s.closed.Load():
		return storage.ErrClosed
	case index < newest:
		return fmt.Errorf("the snapshot at %d is older than the one at %d", index, newest)
	case log == nil:
		return nil
	case k.extents != nil:
		return log.WaitDurable(context.Background(), index, k.meta.Term)
	case s.staged == nil || s.staged.index != index:
		return fmt.Errorf("the bodies of the snapshot at %d have not been imported", index)
	}
	return nil
}
