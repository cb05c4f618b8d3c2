package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/warrenmq/warren/fsm/meta"
	"github.com/warrenmq/warren/proto/clusterpb"
	"github.com/warrenmq/warren/storage"
)

const (
	// hopelessGrace keeps a node up after it has found every copy lost, so that the others can find the same.
	hopelessGrace = time.Second
	// firstScrubAfter is short because whatever stopped a node may have harmed its files,
	// and may strike the other copies next.
	firstScrubAfter = time.Second
)

// loss is a replica whose files are damaged, missing or outdated. It neither serves nor votes.
type loss struct {
	cause error
	// The rest belongs to keepReplicas.
	alsoLost map[string]bool // the nodes that have reported the same group lost
	hopeless time.Time
	logged   time.Time
}

// loseReplica notes the first cause. It does not block, and leaves the work to keepReplicas.
func (c *Cluster) loseReplica(id uint64, cause error) {
	c.replicas.mu.Lock()
	defer c.replicas.mu.Unlock()
	if c.replicas.losses[id] == nil {
		c.replicas.losses[id] = &loss{cause: cause, alsoLost: map[string]bool{}, logged: time.Now()}
		if h := c.replicas.hosted[id]; h != nil && h.group != nil {
			h.group.Fail(fmt.Errorf("%w: %w", storage.ErrDamaged, cause))
		}
		c.logger.Warn("a replica cannot be used", "group", groupDirName(id), "cause", cause)
		c.changed.Notify()
	}
}

func (s *replicaSet) loss(id uint64) *loss {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.losses[id]
}

func (s *replicaSet) forgetLoss(id uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.losses, id)
}

func (s *replicaSet) lostGroups() []uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.losses))
}

// repairReplicas rebuilds each lost replica once the rest of its group is seen to work without it.
func (c *Cluster) repairReplicas(ctx context.Context) (more bool, err error) {
	lost := c.replicas.lostGroups()
	for _, id := range lost {
		if err := c.closeReplica(id); err != nil {
			c.logger.Warn("closing a lost replica", "group", groupDirName(id), "cause", err)
		}
	}
	for _, id := range lost {
		if c.worksWithoutUs(ctx, id) {
			err = c.rebuild(id)
		} else {
			err = c.checkForHope(ctx, id, c.replicas.loss(id))
		}
		if err != nil {
			break
		}
	}
	return len(lost) > 0, err
}

// worksWithoutUs reports whether another node leads a majority of a group that this node does not run.
func (c *Cluster) worksWithoutUs(ctx context.Context, id uint64) bool {
	ctx, cancel := context.WithTimeout(ctx, progressTimeout)
	defer cancel()
	_, err := progressCall().atAnyLeader(ctx, c, id, &clusterpb.ProgressRequest{Group: id})
	return err == nil
}

// rebuild gives a lost replica new files, and so a new id. Its leader fills them.
func (c *Cluster) rebuild(id uint64) error {
	c.logger.Info("rebuilding a replica from the other nodes", "group", groupDirName(id))
	if err := c.folder.setAside(id); err != nil {
		return err
	}
	if err := c.makeRoom(id); err != nil {
		return err
	}
	store, err := c.createStore(id)
	if err != nil {
		return err
	}
	c.replicas.forgetLoss(id)
	switch {
	case id != metadataGroup:
		return nil
	case c.machine.Index() > 0:
		// The layers above hold the machine, and it cannot go back to the start of the log.
		return ErrRestart
	default:
		return c.startReplica(id, store, nil)
	}
}

// checkForHope returns an error once no other node can have a healthy copy of a group.
func (c *Cluster) checkForHope(ctx context.Context, id uint64, l *loss) error {
	for _, answer := range c.probeMembers(ctx) {
		l.alsoLost[answer.Announcement.Process.Node] = slices.Contains(answer.LostGroups, id)
	}
	switch copies, known := c.otherCopies(id, l); {
	case !known || copies > 0:
		l.hopeless = time.Time{}
		if time.Since(l.logged) > reminderInterval {
			l.logged = time.Now()
			c.logger.Error("a replica cannot be rebuilt until a majority of its group runs; if none ever will, use `warren recover`",
				"group", groupDirName(id), "cause", l.cause)
		}
		return nil
	case l.hopeless.IsZero():
		l.hopeless = time.Now()
	}
	if len(l.alsoLost) > 0 && time.Since(l.hopeless) < hopelessGrace {
		return nil
	}
	return fmt.Errorf("%w; no node has a healthy copy: restore a backup, or run `warren recover` to go on without it", l.cause)
}

// otherCopies counts the other nodes' copies of a group that are not known to be lost.
func (c *Cluster) otherCopies(id uint64, l *loss) (copies int, known bool) {
	if id == metadataGroup {
		copies = max(len(c.folder.identity().Peers), len(c.config.Peers)-1)
		for _, lost := range l.alsoLost {
			if lost {
				copies--
			}
		}
		return copies, true
	}
	roster := c.currentRoster()
	if roster == nil || roster.Replica(id, c.Name()) == nil {
		return 0, false
	}
	for _, r := range roster.Shard(id).Replicas {
		if r.Node != c.Name() && r.Voter && !l.alsoLost[r.Node] {
			copies++
		}
	}
	return copies, true
}

// dropUnassigned deletes the replicas that their groups have let go.
func (c *Cluster) dropUnassigned(roster *meta.Roster) error {
	ids := c.replicas.lostGroups()
	for _, h := range c.replicas.all() {
		ids = append(ids, h.id)
	}
	for _, id := range ids {
		if id == metadataGroup || roster.Replica(id, c.Name()) != nil {
			continue
		}
		drop := c.folder.discard
		if roster.Shard(id) == nil { // Nothing says that there is another copy.
			drop = c.folder.keepLastCopy
		}
		if err := errors.Join(c.closeReplica(id), drop(id)); err != nil {
			return err
		}
		c.replicas.forgetLoss(id)
		c.logger.Info("dropped a replica that has moved to another node", "group", groupDirName(id))
	}
	return nil
}

// scrub finds rot in files that nothing reads, while the other copies are still good.
func (c *Cluster) scrub(ctx context.Context) {
	for pause := min(firstScrubAfter, c.config.ScrubInterval); sleep(ctx, pause); pause = c.config.ScrubInterval {
		for _, h := range c.replicas.all() {
			// The store reports damage itself, and a replica may be closed under the scrub.
			err := h.store.Scrub(ctx)
			if err != nil && !errors.Is(err, storage.ErrDamaged) && ctx.Err() == nil && c.replicas.get(h.id) == h {
				c.logger.Warn("could not check a replica's files", "group", groupDirName(h.id), "cause", err)
			}
		}
	}
}
