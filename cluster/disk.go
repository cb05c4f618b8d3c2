package cluster

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warrenmq/warren/proto/clusterpb"
)

const (
	// Without a configured limit, a tenth of the disk stays free, within these
	// bounds. Acks, snapshots and compaction need it while publishers are blocked.
	minDiskReserve = 64 << 20
	maxDiskReserve = 1 << 30
	// The disk is looked at before writes at this rate could reach the limit, within these bounds.
	fastestWriteBytesPerMilli = 1 << 20
	minDiskPause              = 50 * time.Millisecond
	maxDiskPause              = 2 * time.Second
)

// DiskAlarm reports whether any running node is short of disk space. The
// channel is closed when that may have changed.
func (c *Cluster) DiskAlarm() (raised bool, changed <-chan struct{}) {
	changed = c.changed.Wait()
	return c.diskFull.Load() || slices.ContainsFunc(c.machine.Roster().Nodes, func(n *clusterpb.Node) bool {
		return n.Condition.GetDiskFull()
	}), changed
}

// DiskSpace returns this node's free bytes when it last looked, and the limit that raises the alarm.
func (c *Cluster) DiskSpace() (free, limit uint64) { return c.diskFree.Load(), c.diskLimit.Load() }

func (c *Cluster) watchDisk(ctx context.Context) {
	for sleep(ctx, c.checkDisk()) {
	}
}

func (c *Cluster) measureDisk() (free, limit uint64, err error) {
	var stat unix.Statfs_t
	err = unix.Statfs(c.folder.dir, &stat)
	free, total := stat.Bavail*uint64(stat.Bsize), stat.Blocks*uint64(stat.Bsize)
	return free, cmp.Or(c.config.DiskFreeLimit, min(max(total/10, minDiskReserve), maxDiskReserve)), err
}

// checkDisk raises or clears this node's alarm, and says when to look again.
func (c *Cluster) checkDisk() time.Duration {
	free, limit, err := c.measureDisk()
	if err != nil {
		c.logger.Warn("cannot read the free disk space", "cause", err)
		return reminderInterval
	}
	c.diskFree.Store(free)
	c.diskLimit.Store(limit)
	threshold := limit
	if c.diskFull.Load() {
		threshold += limit / 8 // so that the alarm does not flap
	}
	full := free < threshold
	if c.diskFull.Swap(full) != full {
		if full {
			c.logger.Warn("disk space is low; blocking publishers", "free_mib", free>>20, "limit_mib", limit>>20)
		} else {
			c.logger.Info("there is disk space again", "free_mib", free>>20)
		}
		c.changed.Notify()
	}
	headroom := max(free, threshold) - min(free, threshold)
	return min(max(time.Duration(headroom/fastestWriteBytesPerMilli)*time.Millisecond, minDiskPause), maxDiskPause)
}
