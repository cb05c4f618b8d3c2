package segment

import (
	"cmp"

	"github.com/warrenmq/warren/storage"
)

// packBufferBytes is how much a packWriter gathers for one write.
const packBufferBytes = 256 << 10

// packWriter writes fragments, in order, to as many packs as they need. A failed
// write here harms nothing that is committed, so it is an error and not a failure.
type packWriter struct {
	log    *Log
	packs  []*file
	open   *file
	buffer []byte // ends at open.end
	after  key    // where the previous fragment ended
}

func (w *packWriter) add(r record) error {
	if r.compare(w.after) < 0 || int64(r.offset)+int64(r.length) > MaxEntryBytes {
		return storage.Damaged("part of entry %d is out of order", r.index)
	}
	// Files are found by index, so one entry's fragments stay together.
	if w.open != nil && w.open.recordBytes() >= w.log.limits.segment && r.index != w.after.index {
		if err := w.seal(); err != nil {
			return err
		}
	}
	if w.open == nil {
		f, err := createFile(w.log.fs, w.log.dir, w.log.lastNumber.Add(1), true)
		if err != nil {
			return err
		}
		w.open, w.packs = f, append(w.packs, f)
	}
	w.buffer = append(r.appendPrefix(w.buffer, w.open.salt), r.payload...)
	w.open.note(&r.header)
	w.after = key{r.index, r.offset + r.length}
	if len(w.buffer) < packBufferBytes {
		return nil
	}
	return w.flush()
}

func (w *packWriter) flush() error {
	err := w.open.handle.Write(w.open.end-int64(len(w.buffer)), w.buffer)
	w.buffer = w.buffer[:0]
	return err
}

func (w *packWriter) seal() error {
	err := cmp.Or(w.flush(), w.open.writeHeader(), w.open.writeIndex(), w.open.handle.Sync())
	w.open = nil
	return err
}

// finish returns the packs, durable and ready for the manifest.
func (w *packWriter) finish() ([]*file, error) {
	if w.open == nil {
		return nil, nil
	}
	if err := cmp.Or(w.seal(), w.log.fs.SyncDir(w.log.dir)); err != nil {
		w.abort()
		return nil, err
	}
	return w.packs, nil
}

func (w *packWriter) abort() {
	for _, f := range w.packs {
		f.remove(w.log.fs)
	}
}
