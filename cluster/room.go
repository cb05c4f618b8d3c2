package cluster

import (
	"context"
	"errors"
	"os"

	"github.com/warrenmq/warren/proto/clusterpb"
	"github.com/warrenmq/warren/storage/replica"
)

// lastRoomBytes is the free space at which a transfer stops, so that the logs can still be written.
// It lies below the alarm, because a transfer may be what frees the disk.
const lastRoomBytes = minDiskReserve * 3 / 4

var errNoRoom = errors.New("the disk has no room for the leader's copy of this replica")

// checkRoom stops a transfer short of filling the disk. If the shard can do without
// this node, it first gives up the copy that was set aside, and then the outdated one.
func (c *Cluster) checkRoom(id uint64, outdated *replica.Store) error {
	if free, _, err := c.measureDisk(); err != nil || free >= lastRoomBytes {
		return nil // watchDisk reports the error.
	}
	switch dispensable := c.dispensable(id, outdated.ID()); {
	case dispensable && c.folder.hasSetAside(id):
		return c.deleteSetAside(id)
	case dispensable && outdated.DiskBytes() > lastRoomBytes:
		c.loseReplica(id, errNoRoom)
	default:
		c.logger.Warn("a replica cannot catch up until there is more disk space", "group", groupDirName(id))
	}
	return errNoRoom
}

func (c *Cluster) dispensable(id uint64, replicaID string) bool {
	ctx, cancel := context.WithTimeout(c.ctx, progressTimeout)
	defer cancel()
	progress, err := progressCall().atLeader(ctx, c, id, &clusterpb.ProgressRequest{Group: id, ReplicaId: replicaID})
	return err == nil && progress.Dispensable
}

// makeRoom deletes a copy that was just set aside, if one of its size would not fit beside it.
// All copies that are set aside count, since several replicas may be rebuilt at once.
func (c *Cluster) makeRoom(id uint64) error {
	free, limit, err := c.measureDisk()
	if err != nil || !c.folder.hasSetAside(id) || free > limit && free-limit > c.folder.setAsideBytes() {
		return nil // watchDisk reports the error.
	}
	return c.deleteSetAside(id)
}

func (c *Cluster) deleteSetAside(id uint64) error {
	c.logger.Warn("deleting the unusable copy of a replica, to make room for the new one", "group", groupDirName(id))
	return os.RemoveAll(c.folder.setAsidePath(id))
}
