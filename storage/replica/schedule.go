package replica

import "sync"

const (
	// These bound the entries that a restart replays.
	metadataSnapshotEntries = 4096
	shardSnapshotEntries    = 1 << 17
	// metadataEntryBytes is roughly what one entry adds to the metadata.
	metadataEntryBytes = 256
	// logPerSnapshotByte keeps snapshots to a third of all that a shard writes.
	logPerSnapshotByte = 2
	// logPerBacklogByte replaces it for a backlog, whose messages take a few bytes of a
	// snapshot each unless they are in parts. The log still grows no larger than the backlog.
	logPerBacklogByte = 32
	// drainSteps is the fraction of a large backlog whose consumption frees disk.
	drainSteps = 8
)

// schedule remembers how much was live, to notice when a backlog has drained.
type schedule struct {
	mu sync.Mutex
	// costBytes is what the newest snapshot holds outside its parts.
	costBytes int64
	peak      int64 // since a snapshot was last asked for to free old files
	// asked is set from when a snapshot is first due until it is taken.
	asked *request
}

type request struct {
	freesOld  bool
	liveBytes int64
}

// restart notes a snapshot, and reports whether it was taken for more than the log's growth.
func (c *schedule) restart(costBytes int64) (freesOld bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	asked := c.asked
	if c.asked, c.costBytes = nil, costBytes; asked != nil && asked.freesOld {
		c.peak = asked.liveBytes
	}
	return asked == nil || asked.freesOld
}

// SnapshotDue reports whether a snapshot would now be worth its cost, given how
// many bytes the machine refers to. It is cheap. Ask after applying entries, and
// also now and then while idle, because a quiet shard settles for a smaller gain.
func (s *Store) SnapshotDue(liveBytes int64) bool {
	newest := s.newest.Load()
	if s.metadata != nil {
		return s.metadata.last.Load() >= newest.Index+max(metadataSnapshotEntries, uint64(newest.Size/metadataEntryBytes))
	}
	usage := s.segments.Load().Usage()
	c := &s.schedule
	c.mu.Lock()
	defer c.mu.Unlock()
	c.peak = max(c.peak, liveBytes)
	paidFor := max(logPerSnapshotByte*c.costBytes, min(logPerBacklogByte*c.costBytes, liveBytes))
	grown := usage.Bytes >= paidFor && (usage.Bytes >= usage.Worthwhile || usage.Entries >= shardSnapshotEntries)
	drop := c.peak - liveBytes
	drained := drop > 0 && drop >= c.peak/2 || drop >= max(c.peak/drainSteps, usage.Worthwhile, logPerSnapshotByte*newest.Size)
	// After a restart or an import nothing says how much of the old files is live.
	stale := usage.Unexamined && liveBytes <= usage.Pinned/2
	freesOld := drained && usage.Pinned+usage.Bytes >= max(usage.Worthwhile, c.costBytes) || stale && usage.Pinned >= usage.Worthwhile
	if (grown || freesOld) && c.asked == nil {
		c.asked = &request{freesOld, liveBytes}
	}
	return grown || freesOld
}
