package segment

import (
	"fmt"
	"slices"

	"github.com/hashicorp/raft"
)

// SetOverlap lets StoreLogs return before its sync ends. Whoever turns it on
// must pass WaitDurable before acknowledging an entry.
func (l *Log) SetOverlap(on bool) { l.overlap.Store(on) }

// StoreLog appends one entry.
func (l *Log) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

// StoreLogs appends entries, which must continue the log. It keeps their data.
func (l *Log) StoreLogs(entries []*raft.Log) error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	overlap := l.overlap.Load()
	for i, entry := range entries {
		if want := l.last + 1 + uint64(i); entry.Index != want {
			return fmt.Errorf("entry %d does not continue the log, which needs %d", entry.Index, want)
		}
		if size := len(entry.Data) + len(entry.Extensions); size > MaxEntryBytes {
			return fmt.Errorf("entry %d has %d bytes; the limit is %d", entry.Index, size, MaxEntryBytes)
		}
		// Raft acts on a new configuration at once, with no acknowledgement to hold back.
		overlap = overlap && entry.Type == raft.LogCommand
	}
	for len(entries) > 0 {
		f, err := l.segmentWithRoom()
		if err != nil {
			return err
		}
		n, err := l.write(f, entries)
		if err != nil {
			return l.fail(err)
		}
		unsynced := l.publish(f, entries[:n])
		overlap = overlap && unsynced <= l.limits.unsynced
		entries = entries[n:]
	}
	if overlap {
		l.syncWake.raise()
		return nil
	}
	return l.Sync()
}

// write stores entries until f is full, and returns how many. The last one may
// make the file grow, so that no space is wasted.
func (l *Log) write(f *file, entries []*raft.Log) (int, error) {
	l.headers = l.headers[:0]
	for end := f.end; end < f.allocated && len(l.headers) < len(entries); {
		r := entryRecord(entries[len(l.headers)])
		l.batch.add(r, f.salt)
		l.headers = append(l.headers, r.header)
		end += r.size()
	}
	return len(l.headers), l.batch.flush(f, f.end)
}

// publish shows written entries to readers, and returns the unsynced bytes.
func (l *Log) publish(f *file, entries []*raft.Log) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if f.empty() {
		l.files = append(l.files, f)
	}
	if l.first == 0 {
		l.first = entries[0].Index
	}
	before := f.end
	for i, entry := range entries {
		f.note(&l.headers[i])
		l.tail.Add(entry)
	}
	l.last = f.last
	l.written += f.end - before
	if !slices.Contains(l.dirty, f) {
		l.dirty = append(l.dirty, f)
	}
	if half := (recordsPos + f.allocated) / 2; before < half && f.end >= half {
		l.rollWake.raise()
	}
	if !l.ticking {
		l.ticking = true
		l.tickWake.raise()
	}
	return l.written - l.synced
}

// DeleteRange removes a conflicting suffix, durably. It leaves entries that the
// snapshot covers: those go when their segments do, by bytes and not by count.
func (l *Log) DeleteRange(from, to uint64) error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	l.mu.Lock()
	from = max(from, l.retention.snapshot+1)
	l.mu.Unlock()
	switch {
	case from > min(to, l.last):
		return nil
	case to < l.last:
		return fmt.Errorf("entries %d to %d are neither in a snapshot nor at the end of the log", from, to)
	}
	return l.truncate(from - 1)
}

// truncate makes last the last entry. The segment that holds it is sealed and
// the manifest hides the rest, so no record is ever overwritten.
func (l *Log) truncate(last uint64) error {
	l.layoutMu.Lock()
	defer l.layoutMu.Unlock()
	if err := l.Sync(); err != nil {
		return err
	}
	l.syncMu.Lock()
	l.mu.Lock()
	l.active = nil
	l.mu.Unlock()
	l.syncMu.Unlock()
	if _, err := l.sealFinished(); err != nil {
		return err
	}

	l.syncMu.Lock()
	l.mu.Lock()
	keep := len(l.files)
	for keep > 0 && l.files[keep-1].first > last {
		keep--
	}
	if keep > 0 {
		l.files[keep-1].last = min(l.files[keep-1].last, last)
	}
	dropped := slices.Clone(l.files[keep:])
	l.last, l.sealedThrough, l.durable, l.marked = last, last, last, last
	l.setFiles(l.files[:keep])
	l.tail.Truncate(last)
	l.wakeWaiters()
	l.mu.Unlock()
	l.syncMu.Unlock()
	if err := l.saveManifest(nil); err != nil {
		return err
	}
	l.drop(dropped)
	return nil
}
