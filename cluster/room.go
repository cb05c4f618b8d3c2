package cluster

import (
	"errors"

	"github.com/warrenmq/warren/storage/replica"
)

// lastRoomBytes is the free space at which a transfer stops, so that the logs can still be written.
// It lies below the alarm, because a transfer may be what frees the disk.
const lastRoomBytes = minDiskReserve * 3 / 4

var errNoRoom = errors.New("the disk has no room for the leader's copy of this replica")

// checkRoom stops a transfer short of filling the disk. If the outdated copy is
// in the way and the shard can do without it, that copy is given up for a rebuild.
func (c *Cluster) checkRoom(id uint64, outdated *replica.Store) error {
	if free, _, err := c.measureDisk(); err != nil || free >= lastRoomBytes {
		return nil // watchDisk reports the error.
	}
	if outdated.DiskBytes() > lastRoomBytes && c.othersAreAMajority(id) {
		c.loseReplica(id, errNoRoom)
	} else {
		c.logger.Warn("a replica cannot catch up until there is more disk space", "group", groupDirName(id))
	}
	return errNoRoom
}

func (c *Cluster) othersAreAMajority(shard uint64) bool {
	voters, others := 0, 0
	for _, r := range c.machine.Roster().Shard(shard).GetReplicas() {
		if r.Voter {
			voters++
		}
		if r.Voter && r.Node != c.Name() && !c.unresponsive(r.Node) {
			others++
		}
	}
	return others > voters/2
}

// makeRoom deletes a copy that was just set aside, if its replacement would not fit beside it.
// All copies that are set aside count, since several replicas may be rebuilt at once.
func (c *Cluster) makeRoom(id uint64, cause error) error {
	free, limit, err := c.measureDisk()
	if err != nil || !errors.Is(cause, errNoRoom) && free > limit && free-limit > c.folder.setAsideBytes() {
		return nil // watchDisk reports the error.
	}
	c.logger.Warn("deleting the unusable copy of a replica, to make room for the new one", "group", groupDirName(id))
	return c.folder.deleteSetAside(id)
}
