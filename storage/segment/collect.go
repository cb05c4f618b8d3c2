package segment

import (
	"context"
	"math"
	"slices"

	"github.com/warrenmq/warren/storage"
)

// collect frees and compacts files by the extents of the newest snapshot. It
// alone removes files at or below that snapshot, so it reads them without pins.
func (l *Log) collect(ctx context.Context) error {
	for ctx.Err() == nil {
		if err := l.tallySnapshot(ctx); err != nil {
			return err
		}
		l.mu.Lock()
		files := l.collectable()
		l.mu.Unlock()

		// Freeing comes first: it needs no space, and makes some.
		var packs []*file
		old := slices.DeleteFunc(slices.Clone(files), func(f *file) bool { return f.live == nil || !f.live.dead() })
		if len(old) == 0 {
			if old = l.sparseRun(files); len(old) == 0 {
				break
			}
			var err error
			if packs, err = l.compact(old); err != nil {
				return l.report(err)
			}
		}
		if err := l.replace(old, packs); err != nil {
			return err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.retention.extents == nil {
		l.retention.pinned = l.bytesOutsideLog()
	}
	return nil
}

// tallySnapshot gives a liveSet to the finished files that a new snapshot covers: to all, or only the recent ones.
func (l *Log) tallySnapshot(ctx context.Context) error {
	t := tally{maxRanges: maxTalliedRanges}
	var files []*file
	l.mu.Lock()
	extents := l.retention.extents
	thorough := l.written >= l.retention.thoroughAt
	l.retention.extents = nil
	for _, f := range l.files {
		if extents == nil || f == l.active || f.last > l.retention.snapshot {
			break
		}
		if !thorough && len(files) == 0 && f.last <= l.retention.earlier[0] && (f.live != nil || f.isPack) {
			continue
		}
		wholeAbove := f.recordBytes() / 2
		if l.small(f) {
			wholeAbove = math.MaxInt64
		}
		files = append(files, f)
		t.files = append(t.files, &fileTally{first: f.first, last: f.last, wholeAbove: wholeAbove})
	}
	l.mu.Unlock()
	if len(files) == 0 {
		return nil
	}
	if err := t.run(ctx, extents(files[0].first)); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	var keptBytes int64
	for i, f := range files {
		if f.live = &t.files[i].liveSet; f.live.whole {
			keptBytes += f.recordBytes()
		}
		keptBytes += f.live.bytes
	}
	// A snapshot that came meanwhile may have asked to be thorough.
	if thorough && l.retention.extents == nil {
		l.retention.thoroughAt = l.written + min(logPerTalliedExtent*t.seen, keptBytes)
	}
	return nil
}

func (l *Log) small(f *file) bool { return f.recordBytes() < l.limits.smallFile }

// sparseRun returns the first neighbouring files that are worth one pack.
func (l *Log) sparseRun(files []*file) []*file {
	for len(files) > 0 {
		var n int
		var live int64
		for n < len(files) && files[n].live != nil && !files[n].live.whole && live < l.limits.segment/2 {
			live += files[n].live.bytes
			n++
		}
		if n > 1 || n == 1 && (!files[0].isPack || live <= files[0].recordBytes()/2) {
			return files[:n]
		}
		files = files[1:]
	}
	return nil
}

// compact copies what is live in files to durable packs.
func (l *Log) compact(files []*file) ([]*file, error) {
	w := packWriter{log: l}
	for _, f := range files {
		if err := l.eachLive(f, f.live.ranges, w.add); err != nil {
			w.abort()
			return nil, err
		}
	}
	return w.finish()
}

// eachLive reads ranges from f, sparing the read cache.
func (l *Log) eachLive(f *file, ranges []storage.Extent, visit func(record) error) error {
	if err := l.loadIndex(f); err != nil {
		return err
	}
	var loaded blockRef
	var records []record
	for _, e := range ranges {
		k := key{e.Index, e.Offset}
		ref, ok := f.locate(k)
		var data []byte
		var err error
		switch {
		case !ok:
			err = storage.ErrFreed
		case ref.size() > blockBytes:
			data, err = ref.readPart(e)
		default:
			if ref != loaded {
				if records, err = ref.load(); err != nil {
					return err
				}
				loaded = ref
			}
			data, err = floor(records, k).slice(e)
		}
		if err == nil {
			err = visit(fragment(e.Index, e.Offset, data))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// replace commits packs in place of old.
func (l *Log) replace(old, packs []*file) error {
	gone := make(map[*file]bool, len(old))
	for _, f := range old {
		gone[f] = true
	}
	l.layoutMu.Lock()
	l.mu.Lock()
	at := slices.Index(l.files, old[0])
	kept := slices.DeleteFunc(l.files, func(f *file) bool { return gone[f] })
	l.setFiles(slices.Insert(kept, at, packs...))
	l.mu.Unlock()
	err := l.saveManifest(nil)
	l.layoutMu.Unlock()
	if err == nil {
		l.drop(old) // slow for many files, so appends must be able to roll meanwhile
	}
	return err
}
