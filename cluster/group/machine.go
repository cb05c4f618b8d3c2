package group

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/fsm"
	"github.com/warrenmq/warren/storage/replica"
)

// snapshotRetryDelay is the wait after a snapshot that could not be taken.
const snapshotRetryDelay = time.Second

// machine connects a group's machine to one Raft instance. The machine outlives the
// instance, so whatever it has already been given is skipped.
type machine struct {
	g  *Group
	in *instance
	// fed is the index at which this instance believes the machine to be.
	fed uint64
}

var _ raft.BatchingFSM = (*machine)(nil)

func (m *machine) Apply(entry *raft.Log) any {
	g := m.g
	m.fed = entry.Index
	if entry.Index <= g.Applied() || g.ctx.Err() != nil {
		return nil
	}
	var result []byte
	if entry.Type == raft.LogCommand && len(entry.Data) > 0 {
		var err error
		if result, err = g.config.Machine.Apply(entry.Index, entry.Data); err != nil {
			g.Fail(fmt.Errorf("applying entry %d: %w", entry.Index, err))
			return nil
		}
	}
	g.applied.Store(entry.Index)
	if l := g.leadership.Load(); l != nil && l.term == entry.Term && entry.Type == raft.LogCommand {
		l.complete(entry, result)
	}
	return nil
}

func (m *machine) ApplyBatch(entries []*raft.Log) []any {
	for _, entry := range entries {
		m.Apply(entry)
	}
	m.g.advanced.Notify()
	m.in.checkSnapshot()
	return make([]any, len(entries))
}

func (m *machine) Restore(source io.ReadCloser) error {
	g := m.g
	m.fed = source.(raft.ReadCloserWrapper).WrappedReadCloser().(openSnapshot).index
	if m.fed <= g.Applied() {
		return nil
	}
	if err := g.config.Machine.Restore(m.fed, source); err != nil {
		g.Fail(fmt.Errorf("restoring the snapshot at %d: %w", m.fed, err))
		return err
	}
	g.applied.Store(m.fed)
	g.advanced.Notify()
	return nil
}

func (m *machine) Snapshot() (raft.FSMSnapshot, error) {
	// Raft would label the snapshot with its own index, and later replay entries that it contains.
	if m.fed != m.g.Applied() {
		return nil, errors.New("the machine is not at the log's position")
	}
	return capture{state: m.g.config.Machine.Snapshot(), store: m.g.config.Store}, nil
}

type capture struct {
	state fsm.Snapshot
	store *replica.Store
}

func (c capture) Persist(sink raft.SnapshotSink) error {
	c.store.Keep(sink, c.state.Extents)
	return c.state.Write(sink)
}

func (capture) Release() {}

func (in *instance) snapshotIsDue() bool {
	return in.g.config.Store.SnapshotDue(in.g.config.Machine.LiveBytes())
}

func (in *instance) checkSnapshot() {
	if len(in.snapshotDue) == 0 && in.snapshotIsDue() {
		wake(in.snapshotDue)
	}
}

func (in *instance) takeSnapshots() {
	for in.await(in.snapshotDue) {
		// The wake-up may date from before the last snapshot ended. Raft logs failures.
		if in.snapshotIsDue() && in.raft.Snapshot().Error() != nil {
			sleep(in.ctx, snapshotRetryDelay, nil)
		}
	}
}
