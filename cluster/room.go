package cluster

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/warrenmq/warren/proto/clusterpb"
	"github.com/warrenmq/warren/storage/replica"
)

// lastRoomBytes is the free space at which a transfer stops, so that the logs can still be written.
// It lies below the alarm, because a transfer may be what frees the disk.
const lastRoomBytes = minDiskReserve * 3 / 4

var errNoRoom = errors.New("the disk has no room for the leader's copy of this replica")

// checkRoom stops a transfer short of filling the disk. Of the groups that can do without
// this node, it first gives up the copies that were set aside, and then the outdated one.
func (c *Cluster) checkRoom(id uint64, outdated *replica.Store) error {
	if free, _, err := c.measureDisk(); err != nil || free >= lastRoomBytes {
		return nil // watchDisk reports the error.
	}
	for _, aside := range c.folder.setAsideGroups() {
		if c.dispensable(aside) {
			return c.deleteSetAside(aside)
		}
	}
	if outdated.DiskBytes() > lastRoomBytes && c.dispensable(id) {
		c.loseReplica(id, errNoRoom)
	} else {
		c.logger.Warn("a replica cannot catch up until there is more disk space", "group", groupDirName(id))
	}
	return errNoRoom
}

func (c *Cluster) dispensable(id uint64) bool {
	request := &clusterpb.ProgressRequest{Group: id}
	if h := c.replicas.get(id); h != nil {
		request.ReplicaId = h.store.ID()
	}
	ctx, cancel := context.WithTimeout(c.ctx, progressTimeout)
	defer cancel()
	progress, err := progressCall().atLeader(ctx, c, id, request)
	return err == nil && progress.Dispensable
}

// makeRoom deletes a copy that was just set aside, if one of its size would not fit beside it.
// All copies that are set aside count, since several replicas may be rebuilt at once.
func (c *Cluster) makeRoom(id uint64) error {
	free, limit, err := c.measureDisk()
	if err != nil || !slices.Contains(c.folder.setAsideGroups(), id) || free > limit && free-limit > c.folder.setAsideBytes() {
		return nil // watchDisk reports the error.
	}
	return c.deleteSetAside(id)
}

func (c *Cluster) deleteSetAside(id uint64) error {
	c.logger.Warn("deleting the unusable copy of a replica, to make room for the new one", "group", groupDirName(id))
	return os.RemoveAll(c.folder.setAsidePath(id))
}
