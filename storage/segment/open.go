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
	listed := map[string]bool{manifestName: true}
	for _, item := range m.files {
		f, err := item.open(l.fs, l.dir)
		if err != nil {
			return err
		}
		l.files = append(l.files, f)
		l.lastNumber.Store(max(l.lastNumber.Load(), f.number))
		listed[fileName(f.number)] = true
	}
	if err := l.checkReplayed(); err != nil {
		return err
	}
	if err := l.scanOpenSegments(); err != nil {
		return err
	}
	if l.last < l.retention.snapshot {
		return envelope.Blame(filepath.Join(l.dir, manifestName), storage.Damaged("the log ends at %d, before its snapshot at %d", l.last, l.retention.snapshot))
	}

	// A killed process may have left the manifest's name unsynced.
	if err := l.fs.SyncDir(l.dir); err != nil {
		return err
	}
	if err := disk.Sweep(l.fs, l.dir, func(name string) bool { return !listed[name] }); err != nil {
		return err
	}
	// Nothing is ever appended behind a cut, where old records could come back.
	blank := slices.DeleteFunc(slices.Clone(l.files), func(f *file) bool { return !f.empty() })
	l.setFiles(slices.DeleteFunc(l.files, (*file).empty))
	l.durable, l.marked = l.last, l.last
	sealed, err := l.sealFinished()
	if err == nil && (sealed || len(blank) > 0) {
		err = l.saveManifest(nil)
	}
	for _, f := range blank {
		if err == nil {
			f.remove(l.fs)
		} else {
			f.handle.Close()
		}
	}
	l.retention.pinned = l.bytesOutsideLog()
	return err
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
func (l *Log) scanOpenSegments() error {
	var mark uint64
	var suspect *file
	for _, f := range l.files {
		if f.sealed {
			continue
		}
		mark = max(mark, f.readMark())
		size, err := f.handle.Size()
		if err != nil {
			return err
		}
		for records := f.scanner(size); ; {
			r, err := records.next()
			torn := errors.Is(err, storage.ErrDamaged) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
			if err != nil && !torn {
				return f.blame(err)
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
		return suspect.blame(storage.Damaged("entry %d is unreadable, but the log was synced through %d", l.last+1, mark))
	}
	return nil
}
