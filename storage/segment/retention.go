package segment

import (
	"iter"
	"slices"

	"github.com/warrenmq/warren/storage"
)

const (
	// exportRetainFactor multiplies the retention limit during a transfer, which
	// would have to be repeated if the log after it were lost.
	exportRetainFactor = 4
	// busySnapshotSegments is how many segments a busy log fills between snapshots.
	busySnapshotSegments = 2
	// logPerTalliedExtent is how many bytes of log pay for going through one extent of an old file.
	// The wait is never for more than is live, so the files at most double.
	logPerTalliedExtent = 1024
)

// Extents yields what a snapshot needs of the log. It may leave out the entries before from.
type Extents func(from uint64) iter.Seq[storage.Extent]

// retention is what decides which files may go. Log.mu guards it.
type retention struct {
	snapshot uint64  // index of the newest durable snapshot
	extents  Extents // its extents, until the collector takes them
	tallied  bool    // some snapshot's extents were given since Open
	wishes   []uint64
	exported uint64 // index of the latest export
	exports  int
	pinned   int64 // bytes of files that only the snapshot's extents keep

	earlier [2]uint64 // indexes of the two snapshots before, the older first
	// thoroughAt is the count of written bytes from which a tally looks at all files again.
	thoroughAt int64
}

// Release says that a snapshot at index is durable and refers to extents. The
// rest of the log up to there is freed in the background. Unless thorough is set,
// older files may keep what an earlier snapshot needed, until it pays to look at them.
func (l *Log) Release(index uint64, extents Extents, thorough bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := &l.retention
	r.earlier = [2]uint64{r.earlier[1], r.snapshot}
	r.snapshot, r.extents = index, extents
	if thorough {
		r.thoroughAt = 0
	}
	r.tallied, r.pinned = true, 0
	l.collectWake.raise()
}

// Retain asks that the log be kept from each follower's index on, in place of earlier
// wishes. One that is too far behind is given up without harm to the others.
func (l *Log) Retain(indexes ...uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := &l.retention
	for _, old := range r.wishes {
		if old <= r.snapshot && !slices.Contains(indexes, old) {
			l.collectWake.raise()
		}
	}
	r.wishes = append(r.wishes[:0], indexes...)
}

// keepFrom returns the lowest index that stays in the log. The caller holds mu.
func (l *Log) keepFrom() uint64 {
	r := &l.retention
	from := r.snapshot + 1
	var trailing, live int64
	for _, f := range slices.Backward(l.files) {
		if trailing < l.limits.trailing && f.first >= l.first && !f.isPack {
			from = min(from, f.first)
			trailing += f.recordBytes()
		} else if f.live != nil && f.live.whole {
			live += f.recordBytes()
		}
	}
	keep := func(wish uint64, limit int64) {
		if wish != 0 && wish+1 >= l.first && l.bytesAfter(wish)-l.bytesAfter(r.snapshot) <= limit+live {
			from = min(from, wish)
		}
	}
	for _, wish := range r.wishes {
		keep(wish, l.limits.retained)
	}
	if r.exports > 0 {
		keep(r.exported, exportRetainFactor*l.limits.retained)
	}
	return from
}

// bytesAfter returns the size of the records above index, to within a block.
// The caller holds mu.
func (l *Log) bytesAfter(index uint64) (total int64) {
	for _, f := range slices.Backward(l.files) {
		if f.last <= index {
			break
		}
		total += f.recordBytes()
		if ref, ok := f.locate(key{index: index + 1}); ok {
			total -= ref.pos - recordsPos
		}
	}
	return total
}

// collectable returns the sealed files that hold nothing of the log to keep.
// The caller holds mu.
func (l *Log) collectable() []*file {
	from, n := l.keepFrom(), 0
	for n < len(l.files) && l.files[n].sealed && l.files[n].last < from {
		n++
	}
	return slices.Clone(l.files[:n])
}

// bytesOutsideLog returns the size of the collectable files. The caller holds mu.
func (l *Log) bytesOutsideLog() (total int64) {
	for _, f := range l.collectable() {
		total += f.size()
	}
	return total
}

// Usage is what a new snapshot would change.
type Usage struct {
	// Entries and Bytes measure the log after the snapshot.
	Entries uint64
	Bytes   int64
	// Pinned is the size of the files kept only for the snapshot's extents.
	Pinned int64
	// Unexamined means that those extents are not known: there has been no Release since Open.
	Unexamined bool
	// Worthwhile is the least number of bytes worth a snapshot. It is lower
	// when the log is quiet.
	Worthwhile int64
}

// Usage is cheap enough to call for every entry.
func (l *Log) Usage() Usage {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := &l.retention
	usage := Usage{Entries: l.last - r.snapshot, Bytes: l.bytesAfter(r.snapshot), Pinned: r.pinned, Unexamined: !r.tallied, Worthwhile: l.limits.trailing}
	if l.busy {
		usage.Worthwhile = busySnapshotSegments * l.limits.segment
	}
	return usage
}
