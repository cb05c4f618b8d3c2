package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/cluster/group"
	"github.com/warrenmq/warren/fsm/queue"
	"github.com/warrenmq/warren/proto/clusterpb"
	"github.com/warrenmq/warren/storage"
	"github.com/warrenmq/warren/storage/replica"
)

// hosted is one of this node's replicas. Starting its group makes a new one.
type hosted struct {
	id    uint64
	store *replica.Store
	// group is nil while the files wait for the roster to name them.
	group *group.Group
	// blank says that the replica had never been part of a group when it was started.
	blank bool
}

// replicaSet is this node's replicas. After the start only keepReplicas changes
// them, but for the first metadata replica and for noting a loss.
type replicaSet struct {
	mu     sync.Mutex
	hosted map[uint64]*hosted
	losses map[uint64]*loss
}

func (s *replicaSet) put(h *hosted) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hosted[h.id] = h
}

func (s *replicaSet) get(id uint64) *hosted {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hosted[id]
}

func (s *replicaSet) take(id uint64) *hosted {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer delete(s.hosted, id)
	return s.hosted[id]
}

func (s *replicaSet) all() []*hosted {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.hosted))
}

// running returns a replica whose group runs, or nil.
func (s *replicaSet) running(id uint64) *hosted {
	if h := s.get(id); h != nil && h.group != nil {
		return h
	}
	return nil
}

// openReplicas starts what the folder holds without waiting for the metadata,
// so that after a restart of all nodes the groups elect at the same time.
func (c *Cluster) openReplicas() error {
	if c.ID() == "" {
		return nil
	}
	ids, err := c.folder.groups()
	if err != nil {
		return err
	}
	if !slices.Contains(ids, metadataGroup) {
		c.loseReplica(metadataGroup, fmt.Errorf("%s is missing", c.folder.groupDir(metadataGroup)))
	}
	// All are opened before any starts, so that a newer format is refused with nothing written.
	for _, id := range ids {
		switch store, err := replica.Open(c.folder.groupDir(id), c.storeOptions(id)); {
		case errors.Is(err, storage.ErrDamaged):
			c.loseReplica(id, err)
		case err != nil:
			return err
		default:
			c.replicas.put(&hosted{id: id, store: store})
		}
	}
	for _, h := range c.replicas.all() {
		if h.id == metadataGroup || !isBlank(h.store) {
			if err := c.startReplica(h.id, h.store, nil); err != nil {
				return err
			}
		}
	}
	return c.folder.emptyTrash()
}

func (c *Cluster) storeOptions(id uint64) replica.Options {
	return replica.Options{
		FS: c.config.FS, SyncDelay: c.config.SyncDelay,
		// What the disk holds after a failed write is unknown, so nothing more may be promised.
		OnFailure: func(err error) { c.config.Abort(fmt.Errorf("cannot write to the disk: %w", err)) },
		OnDamage:  func(err error) { c.loseReplica(id, err) },
	}
}

func (c *Cluster) createStore(id uint64) (*replica.Store, error) {
	kind := replica.Shard
	if id == metadataGroup {
		kind = replica.Metadata
	}
	store, err := replica.Create(c.folder.groupDir(id), kind, c.Name(), c.storeOptions(id))
	if err == nil {
		c.replicas.put(&hosted{id: id, store: store})
	}
	return store, err
}

// isBlank counts a store that cannot be read as used, which is the safe side.
func isBlank(store *replica.Store) bool {
	used, err := raft.HasExistingState(store.Log(), store.Stable(), store.Snapshots())
	return err == nil && !used
}

// startReplica runs a group on a store, with founders as its first members if it is blank.
func (c *Cluster) startReplica(id uint64, store *replica.Store, founders []string) error {
	h := &hosted{id: id, store: store, blank: isBlank(store)}
	config := group.Config{ID: id, Store: store, Machine: c.machine, Bootstrap: founders}
	config.OnFailure = func(err error) {
		if err := c.replicaFailed(id, err); err != nil {
			c.stop(err)
		}
	}
	var shard *queue.Machine
	if id != metadataGroup {
		shard = queue.New()
		config.Machine = shard
		config.DiskLow = c.diskFull.Load
		config.CheckRoom = func() error { return c.checkRoom(id, store) }
		config.Preferred = func() string { return c.machine.Roster().Shard(id).GetHome() }
	}
	var err error
	if h.group, err = c.host.Start(config); err != nil {
		return c.replicaFailed(id, err)
	}
	c.replicas.put(h)
	if shard == nil {
		h.group.Lead(func(ctx context.Context) { c.leadMetadata(ctx, h) })
	} else {
		h.group.Lead(func(ctx context.Context) { c.leadGroup(ctx, h) })
		c.links.Host(id, h.group, shard, store)
	}
	c.changed.Notify()
	return nil
}

// replicaFailed hands damage over for repair, and returns any other error.
func (c *Cluster) replicaFailed(id uint64, err error) error {
	if errors.Is(err, storage.ErrDamaged) {
		c.loseReplica(id, err)
		return nil
	}
	return err
}

func (c *Cluster) closeReplica(id uint64) error {
	h := c.replicas.take(id)
	if h == nil {
		return nil
	}
	if h.group != nil {
		c.host.Stop(id)
	}
	return h.store.Close()
}

func (c *Cluster) closeReplicas() (err error) {
	for _, h := range c.replicas.all() {
		err = errors.Join(err, c.closeReplica(h.id))
	}
	return err
}

// keepReplicas makes, starts, repairs and deletes replicas as the roster says.
func (c *Cluster) keepReplicas(ctx context.Context) {
	c.repeat(ctx, func(ctx context.Context) (more bool) {
		more, err := c.repairReplicas(ctx)
		if roster := c.currentRoster(); err == nil && roster != nil {
			err = c.dropUnassigned(roster)
			for _, shard := range roster.Shards {
				if assigned := roster.Replica(shard.Id, c.Name()); err == nil && assigned != nil {
					var unfinished bool
					unfinished, err = c.provide(ctx, shard, assigned)
					more = more || unfinished
				}
			}
		}
		if err != nil {
			c.stop(err)
		}
		return more
	})
}

// provide takes an assigned replica as far as it can go now: files, then a claim, then a running group.
func (c *Cluster) provide(ctx context.Context, shard *clusterpb.Shard, assigned *clusterpb.Replica) (more bool, err error) {
	h := c.replicas.get(shard.Id)
	switch {
	case assigned.Retiring || c.replicas.loss(shard.Id) != nil:
		return false, nil
	case h == nil && assigned.Voter:
		c.loseReplica(shard.Id, fmt.Errorf("%s is missing", c.folder.groupDir(shard.Id)))
		return false, nil
	case h == nil:
		_, err = c.createStore(shard.Id)
		return true, err
	case h.store.ID() != assigned.Id && h.group != nil:
		c.loseReplica(shard.Id, fmt.Errorf("%s holds a replica that the cluster has replaced", c.folder.groupDir(shard.Id)))
		return false, nil
	case h.store.ID() != assigned.Id:
		claim := &clusterpb.ClaimReplica{Shard: shard.Id, Node: c.Name(), Id: h.store.ID()}
		ctx, cancel := context.WithTimeout(ctx, progressTimeout) // Repairs must not wait long behind it.
		defer cancel()
		// The next round sees whether it went through.
		_ = c.changeRoster(ctx, &clusterpb.MembershipCommand{Change: &clusterpb.MembershipCommand_ClaimReplica{ClaimReplica: claim}})
		return true, nil
	case h.group != nil || len(shard.Founders) == 0:
		return false, nil
	case slices.Contains(shard.Founders, assigned.Id):
		return false, c.startReplica(shard.Id, h.store, shard.Founders)
	default:
		return false, c.startReplica(shard.Id, h.store, nil)
	}
}
