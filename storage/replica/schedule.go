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
	// snapshot each and must all be walked. The log still grows no larger than the backlog.
	logPerBacklogByte = 32
	// drainSteps is the fraction of a large backlog whose consumption frees disk.
	drainSteps = 8
)

// schedule remembers how much was live, to notice when a backlog has drained.
type schedule struct {
	mu   sync.Mutex
	peak int64 // since the last snapshot was asked for
	// asked is set from when a snapshot is first due until it is taken.
	asked     bool
	askedLive int64
}

func (c *schedule) restart() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.asked {
		c.peak, c.asked = c.askedLive, false
	}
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
	paidFor := max(logPerSnapshotByte*newest.Size, min(logPerBacklogByte*newest.Size, liveBytes))
	grown := usage.Bytes >= paidFor && (usage.Bytes >= usage.Worthwhile || usage.Entries >= shardSnapshotEntries)
	drop := c.peak - liveBytes
	drained := drop > 0 && drop >= c.peak/2 || drop >= max(c.peak/drainSteps, usage.Worthwhile, logPerSnapshotByte*newest.Size)
	// After a restart or an import nothing says how much of the old files is live.
	stale := usage.Unexamined && liveBytes <= usage.Pinned/2
	due := grown || drained && usage.Pinned+usage.Bytes >= max(usage.Worthwhile, newest.Size) || stale && usage.Pinned >= usage.Worthwhile
	if due && !c.asked {
		c.asked, c.askedLive = true, liveBytes
	}
	return due
}
