package group

import (
	"errors"
	"io"
	"runtime"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/storage"
)

// logStore chooses when the leader's fsync may overlap its followers', and stops
// the replica at the first failure, which Raft would retry for ever or panic on.
type logStore struct {
	raft.LogStore
	in *instance
}

func (s logStore) IsMonotonic() bool {
	monotonic, ok := s.LogStore.(raft.MonotonicLogStore)
	return ok && monotonic.IsMonotonic()
}

// StoreLogs may return before the sync only where a commit needs a follower's
// answer, because follower.append holds that answer back until the sync is done.
func (s logStore) StoreLogs(entries []*raft.Log) error {
	in := s.in
	<-in.started
	in.g.config.Store.SetOverlap(in.raft.State() == raft.Leader && len(in.voters()) > 1)
	return s.check(s.LogStore.StoreLogs(entries))
}

func (s logStore) DeleteRange(first, last uint64) error {
	return s.check(s.LogStore.DeleteRange(first, last))
}

// GetLog does not return from a failure, since Raft answers one with a panic. Its
// goroutines clean up in deferred calls, so ending the caller is an orderly stop.
func (s logStore) GetLog(index uint64, entry *raft.Log) error {
	err := s.LogStore.GetLog(index, entry)
	// A log is closed under a former leader's replication when a snapshot replaces it.
	if !errors.Is(err, raft.ErrLogNotFound) && !errors.Is(err, storage.ErrClosed) && s.check(err) != nil {
		runtime.Goexit()
	}
	return err
}

func (s logStore) check(err error) error {
	if err != nil {
		s.in.g.Fail(err)
	}
	return err
}

// snapshotStore lets the machine learn the index of the snapshot that it is restored from.
type snapshotStore struct {
	raft.SnapshotStore
	g *Group
}

type openSnapshot struct {
	io.ReadCloser
	index uint64
}

func (s snapshotStore) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, reader, err := s.SnapshotStore.Open(id)
	if err != nil {
		s.g.failIfUnreadable(err)
		return nil, nil, err
	}
	return meta, openSnapshot{ReadCloser: reader, index: meta.Index}, nil
}

func (g *Group) diskHangs() bool { return g.config.Store.Stalled() > g.host.diskStallLimit }
