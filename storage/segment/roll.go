package segment

import (
	"cmp"
	"errors"
	"slices"

	"github.com/warrenmq/warren/storage"
)

// usualSpares is how many freed segments any busy log may keep for reuse.
const usualSpares = 8

// maxSpares grows with a backlog, which spaces the snapshots so that each frees
// more. The caller holds mu.
func (l *Log) maxSpares() int {
	if !l.busy {
		return 0
	}
	return max(usualSpares, len(l.files))
}

// segmentWithRoom returns the segment to append to. The caller holds writeMu.
func (l *Log) segmentWithRoom() (*file, error) {
	for {
		l.mu.Lock()
		if l.next != nil && (l.active == nil || l.active.end >= l.active.allocated) {
			l.active, l.next = l.next, nil
		}
		f, err := l.active, l.err
		l.mu.Unlock()
		if err != nil || f != nil && f.end < f.allocated {
			return f, err
		}
		if err := l.rollFor(true); err != nil {
			return nil, l.fail(err)
		}
	}
}

// roll seals finished segments and, once the active one is half full, prepares
// the next, so that an append seldom waits for either.
func (l *Log) roll() error { return l.rollFor(false) }

func (l *Log) rollFor(waitingAppend bool) error {
	l.layoutMu.Lock()
	defer l.layoutMu.Unlock()
	sealed, err := l.sealFinished()
	if err != nil {
		return err
	}
	l.mu.Lock()
	size, wanted := l.limits.firstSegment, waitingAppend
	if f := l.active; f != nil {
		size, wanted = l.limits.segment, f.end >= (recordsPos+f.allocated)/2
	}
	wanted = wanted && l.next == nil
	l.mu.Unlock()

	var next *file
	if wanted {
		next, err = l.prepare(recordsPos + size)
	}
	if next == nil && !sealed {
		return err
	}
	if err := l.saveManifest(next); err != nil {
		return err
	}
	if next != nil {
		l.mu.Lock()
		l.next = next
		l.mu.Unlock()
	}
	l.collectWake.raise() // an older segment may have stopped being the trailing log
	return err
}

// prepare returns a durable empty segment.
func (l *Log) prepare(size int64) (*file, error) {
	var f *file
	var err error
	l.mu.Lock()
	if n := len(l.spares); n > 0 {
		f, l.spares = l.spares[n-1].recycled(), l.spares[:n-1]
	}
	l.mu.Unlock()
	if f == nil {
		if f, err = createFile(l.fs, l.dir, l.lastNumber.Add(1), false); err != nil {
			return nil, err
		}
		f.allocated = size
		err = cmp.Or(f.handle.Allocate(size), l.fs.SyncDir(l.dir))
	}
	if err := cmp.Or(err, f.writeHeader(), f.handle.Sync()); err != nil {
		f.remove(l.fs)
		return nil, err
	}
	return f, nil
}

// sealFinished gives an index to each open segment but the active one. The
// caller holds layoutMu, and saves the manifest if there was any.
func (l *Log) sealFinished() (bool, error) {
	var finished []*file
	l.mu.Lock()
	for i := len(l.files); i > 0 && !l.files[i-1].sealed; i-- {
		if f := l.files[i-1]; f != l.active {
			finished = append(finished, f)
		}
	}
	l.mu.Unlock()
	if len(finished) == 0 {
		return false, nil
	}
	for _, f := range finished {
		if err := f.writeIndex(); err != nil {
			return false, l.fail(err)
		}
	}
	l.mu.Lock()
	l.dirty = append(l.dirty, finished...)
	l.mu.Unlock()
	if err := l.Sync(); err != nil {
		return false, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, f := range finished {
		f.sealed = true
		l.sealedThrough = max(l.sealedThrough, f.last)
	}
	return true, nil
}

// drop lets go of files that a durable manifest no longer lists.
func (l *Log) drop(files []*file) {
	for _, f := range files {
		l.mu.Lock()
		f.readers++
		f.dropped = true
		l.mu.Unlock()
		l.unpin(f)
	}
}

// unpin ends a read. A file is closed, removed or reused only when it has no readers.
func (l *Log) unpin(f *file) {
	l.mu.Lock()
	f.readers--
	unused := f.readers == 0
	remove, closeOnly := unused && f.dropped, unused && errors.Is(l.err, storage.ErrClosed)
	if remove && l.err == nil && len(l.spares) < l.maxSpares() && f.allocated == recordsPos+l.limits.segment {
		f.blocks, f.live = nil, nil
		l.spares, remove = append(l.spares, f), false
	}
	l.mu.Unlock()
	switch {
	case closeOnly: // the folder may have a new owner, who sweeps it
		f.handle.Close()
	case remove:
		f.remove(l.fs)
	}
}

// trimSpares removes the spares that the log may no longer keep.
func (l *Log) trimSpares() {
	l.mu.Lock()
	keep := min(len(l.spares), l.maxSpares())
	spares := slices.Clone(l.spares[keep:])
	l.spares = slices.Delete(l.spares, keep, len(l.spares))
	l.mu.Unlock()
	for _, f := range spares {
		f.remove(l.fs)
	}
}
