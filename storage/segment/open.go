package segment

import (
	"errors"
	"io"
	"path/filepath"
	"slices"

	"github.com/warrenmq/warren/storage"
	"github.com/warrenmq/warren/storage/disk"
	"github.com/warrenmq/warren/storage/envelope"
)

// Create makes the files of an empty log in the new folder dir. The caller
// syncs the folder above.
func Create(fsys disk.FS, dir string) error {
	if err := fsys.Mkdir(dir); err != nil {
		return err
	}
	return manifest{}.write(fsys, dir)
}

// Open recovers the log in dir, whose newest durable snapshot is at
// snapshotIndex. It reads only the entries that Raft will replay, and changes
// nothing unless they are sound.
func Open(dir string, snapshotIndex uint64, opts Options) (*Log, error) {
	l := newLog(dir, opts)
	l.retention.snapshot = snapshotIndex
	// Until the log is handed out, a failed write is just an error.
	l.onFailure = func(error) {}
	if err := l.recover(); err != nil {
		l.closeFiles()
		return nil, err
	}
	l.onFailure = opts.OnFailure
	l.start()
	return l, nil
}

func (l *Log) recover() error {
	m, err := readManifest(l.fs, l.dir)
	if err != nil {
		return err
	}
	l.sealedThrough, l.last = m.sealedThrough, m.sealedThrough
	for _, item := range m.files {
		f, err := item.open(l.fs, l.dir)
		if err != nil {
			return err
		}
		l.files = append(l.files, f)
		l.lastNumber.Store(max(l.lastNumber.Load(), f.number))
	}
	if err := l.checkReplayed(); err != nil {
		return err
	}
	mark, err := l.scanOpenSegments()
	if err != nil {
		return err
	}
	if l.last < l.retention.snapshot {
		return envelope.Blame(filepath.Join(l.dir, manifestName), storage.Damaged("the log ends at %d, before its snapshot at %d", l.last, l.retention.snapshot))
	}

	if err := l.rewriteAbove(mark); err != nil {
		return err
	}
	return l.sealRecovered()
}

// sealRecovered closes the recovered segments to appends, because old records
// could come back from behind a cut, and removes the files that hold nothing.
func (l *Log) sealRecovered() error {
	// A killed process may have left the manifest's name unsynced. Sweeping
	// comes before writing the next, to make room on a full disk.
	if err := l.fs.SyncDir(l.dir); err != nil {
		return err
	}
	if err := l.sweep(); err != nil {
		return err
	}
	changed := slices.ContainsFunc(l.files, func(f *file) bool { return !f.sealed })
	l.setFiles(slices.DeleteFunc(l.files, func(f *file) bool {
		if f.empty() {
			f.handle.Close()
		}
		return f.empty()
	}))
	l.durable, l.marked = l.last, l.last
	if changed {
		if _, err := l.sealFinished(); err != nil {
			return err
		}
		if err := l.saveManifest(nil); err != nil {
			return err
		}
	}
	l.retention.pinned = l.bytesOutsideLog()
	return l.sweep()
}

// sweep removes every file that is not part of the log.
func (l *Log) sweep() error {
	listed := map[string]bool{manifestName: true}
	for _, f := range l.files {
		listed[fileName(f.number)] = true
	}
	return disk.Sweep(l.fs, l.dir, func(name string) bool { return !listed[name] })
}

// checkReplayed reads the sealed entries after the snapshot, because Raft
// panics if it cannot load one of them.
func (l *Log) checkReplayed() error {
	for _, f := range l.files {
		if !f.sealed || f.last <= l.retention.snapshot {
			continue
		}
		var err error
		if f.blocks, err = f.readIndex(); err != nil {
			return err
		}
		if err := f.each(f.end, f.last, func(record) error { return nil }); err != nil {
			return err
		}
	}
	return nil
}

// scanOpenSegments finds the end of the log. What follows the first bad record
// is a torn tail, unless a mark says that it had been synced.
func (l *Log) scanOpenSegments() (mark uint64, err error) {
	var suspect *file
	for _, f := range l.files {
		if f.sealed {
			continue
		}
		mark = max(mark, f.readMark())
		size, err := f.handle.Size()
		if err != nil {
			return 0, err
		}
		for records := f.scanner(size); ; {
			r, err := records.next()
			torn := errors.Is(err, storage.ErrDamaged) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
			if err != nil && !torn {
				return 0, f.blame(err)
			}
			if torn || r.index != l.last+1 {
				break
			}
			f.note(&r.header)
			l.last++
		}
		if suspect == nil || suspect.end >= suspect.allocated {
			suspect = f // the first segment that stops before it is full
		}
	}
	if l.last < mark {
		return 0, suspect.blame(storage.Damaged("entry %d is unreadable, but the log was synced through %d", l.last+1, mark))
	}
	return mark, nil
}

// rewriteAbove writes the entries above mark again. If a failed sync ended the
// last process, the kernel still serves their pages but no longer counts them as dirty.
func (l *Log) rewriteAbove(mark uint64) error {
	for _, f := range l.files {
		if f.sealed || f.last <= mark {
			continue
		}
		ref, _ := f.locate(key{index: max(mark+1, f.first)})
		data, err := ref.read(0, f.end-ref.pos)
		if err == nil {
			err = f.handle.Write(ref.pos, data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
