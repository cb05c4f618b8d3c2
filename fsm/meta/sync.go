package meta

import (
	"slices"
	"sort"

	"github.com/google/btree"

	"github.com/warrenmq/warren/proto/metapb"
	"github.com/warrenmq/warren/proto/shardpb"
)

// maxDeletions bounds the deletions listed for one shard. A shard that is
// further behind is told which queues to keep instead.
const maxDeletions = 4096

// shard is what it takes to bring one shard in step with the metadata.
type shard struct {
	// queues is ordered by id, which is also the order of creation.
	queues *btree.BTreeG[*queue]
	// deletions holds every deletion after the index forgotten, oldest first.
	deletions []*metapb.Deletion
	forgotten uint64
}

func (s *state) shard(id uint64) *shard {
	if s.shards[id] == nil {
		s.shards[id] = &shard{queues: btree.NewG(treeDegree, func(a, b *queue) bool { return a.record.Id < b.record.Id })}
	}
	return s.shards[id]
}

// noteDeletion forgets whole indexes only, so that the order in which one
// command deletes its queues leaves no trace.
func (sh *shard) noteDeletion(index, queue uint64) {
	if index <= sh.forgotten {
		return
	}
	sh.deletions = append(sh.deletions, &metapb.Deletion{Index: index, Queue: queue})
	if len(sh.deletions) > maxDeletions {
		sh.forget(sh.deletions[maxDeletions/2].Index)
	}
}

func (sh *shard) forget(through uint64) {
	sh.forgotten, sh.deletions = through, slices.Clone(sh.deletionsAfter(through))
}

func (sh *shard) deletionsAfter(index uint64) []*metapb.Deletion {
	return sh.deletions[sort.Search(len(sh.deletions), func(i int) bool { return sh.deletions[i].Index > index }):]
}

// SyncSince returns what brings a shard from a version of the metadata to the
// current one, or nil if nothing that concerns it has changed.
func (m *Machine) SyncSince(shard, version uint64) *shardpb.Sync {
	sync, stale := m.changesSince(shard, version)
	if sync == nil {
		return nil
	}
	// Patterns may be slow, so they are matched without the lock.
	for _, s := range stale {
		sync.Queues = append(sync.Queues, s.settings().Config)
	}
	return sync
}

func (m *Machine) changesSince(id, version uint64) (*shardpb.Sync, []subject) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	sh := m.shards[id]
	if sh == nil || version >= m.index {
		return nil, nil
	}
	complete := version < sh.forgotten
	everyQueue := complete || version < m.policiesChanged
	var stale []subject
	var keep, deleted []uint64
	sh.queues.Descend(func(q *queue) bool {
		if complete || q.record.Created > version || q.vhost.policies.changed > version {
			stale = append(stale, q.subject())
		}
		if complete {
			keep = append(keep, q.record.Id)
		}
		return everyQueue || q.record.Created > version
	})
	if !complete {
		for _, deletion := range sh.deletionsAfter(version) {
			deleted = append(deleted, deletion.Queue)
		}
		if len(stale) == 0 && len(deleted) == 0 {
			return nil, nil
		}
	}
	slices.Reverse(stale)
	slices.Reverse(keep)
	slices.Sort(deleted)
	return &shardpb.Sync{Version: m.index, Complete: complete, Keep: keep, Deleted: deleted}, stale
}

// QueueCounts returns the number of queues on each shard that has any.
func (m *Machine) QueueCounts() map[uint64]int {
	m.mu.RLock()
	defer m.mu.RUnlock()
	counts := make(map[uint64]int, len(m.shards))
	for id, sh := range m.shards {
		if sh.queues.Len() > 0 {
			counts[id] = sh.queues.Len()
		}
	}
	return counts
}
