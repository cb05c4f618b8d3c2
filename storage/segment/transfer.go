package segment

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/warrenmq/warren/storage"
	"github.com/warrenmq/warren/storage/envelope"
)

// A transfer is an envelope with the snapshot's index, then fragments in order,
// then an empty record.
const (
	transferKind       envelope.Kind = "WXFR"
	transferWriteBytes               = 256 << 10
)

// Export holds the bodies of a snapshot in place while they are sent.
type Export struct {
	log     *Log
	index   uint64
	sources []source
}

// source is a pinned file as it was when the export began.
type source struct {
	file *file
	end  int64
	last uint64
	live *liveSet
}

// Export pins the bodies of the newest snapshot, which must be at index, and
// retains the log after it. The caller closes the result.
func (l *Log) Export(index uint64) (*Export, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return nil, l.err
	}
	if index != l.retention.snapshot {
		return nil, fmt.Errorf("the newest snapshot is at %d, not at %d", l.retention.snapshot, index)
	}
	e := &Export{log: l, index: index}
	for _, f := range l.files {
		if f.first <= index && (f.live == nil || !f.live.dead()) {
			f.readers++
			e.sources = append(e.sources, source{f, f.end, f.last, f.live})
		}
	}
	if l.retention.exports++; l.retention.exports == 1 {
		l.retention.exported = index
	}
	return e, nil
}

// WriteTo sends the bodies. A file that is mostly live is sent whole.
func (e *Export) WriteTo(w io.Writer) (int64, error) {
	out := bufio.NewWriterSize(w, transferWriteBytes)
	var total int64
	send := func(b []byte) error {
		for chunk := range slices.Chunk(b, transferWriteBytes) {
			n, err := out.Write(chunk)
			if total += int64(n); err != nil {
				return err
			}
		}
		return nil
	}
	var prefix []byte
	sendRecord := func(r record) error {
		prefix = r.appendPrefix(prefix[:0], 0)
		return cmp.Or(send(prefix), send(r.payload))
	}
	sendData := func(r record) error {
		if len(r.data()) == 0 {
			return nil
		}
		return sendRecord(fragment(r.index, r.offset, r.data()))
	}

	err := send(envelope.Wrap(transferKind, binary.LittleEndian.AppendUint64(nil, e.index)))
	for _, s := range e.sources {
		switch {
		case err != nil:
		case s.live == nil || s.live.whole:
			err = s.file.each(s.end, min(s.last, e.index), sendData)
		default:
			err = e.log.eachLive(s.file, s.live.ranges, sendData)
		}
	}
	if err == nil {
		err = cmp.Or(sendRecord(record{}), out.Flush())
	}
	return total - int64(out.Buffered()), e.log.report(err)
}

// Close unpins the bodies.
func (e *Export) Close() error {
	l := e.log
	if l == nil {
		return nil
	}
	for _, s := range e.sources {
		l.unpin(s.file)
	}
	*e = Export{}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.retention.exports--
	l.collectWake.raise()
	return nil
}

// Import makes a log in the new folder dir from what an Export of the snapshot
// at index wrote: its bodies, and no entries. It reads nothing beyond that. The
// caller syncs the folder above, or removes dir after an error.
func Import(dir string, index uint64, r io.Reader, opts Options) error {
	if err := opts.FS.Mkdir(dir); err != nil {
		return err
	}
	w := packWriter{log: newLog(dir, opts)}
	if err := receive(r, index, w.add); err != nil {
		w.abort()
		if errors.Is(err, storage.ErrDamaged) {
			// The stream is at fault, and this replica is as sound as before.
			err = errors.New(err.Error())
		}
		return fmt.Errorf("receive the bodies of snapshot %d: %w", index, err)
	}
	packs, err := w.finish()
	if err != nil {
		return err
	}
	m := manifest{sealedThrough: index}
	for _, f := range packs {
		m.files = append(m.files, f.listing())
		f.handle.Close()
	}
	return m.write(opts.FS, dir)
}

func receive(r io.Reader, index uint64, visit func(record) error) error {
	head, err := envelope.Read(r, transferKind, sectorBytes)
	if err != nil {
		return err
	}
	if len(head) != 8 || binary.LittleEndian.Uint64(head) != index {
		return errors.New("they belong to another snapshot")
	}
	for records := (scanner{r: r}); ; {
		next, err := records.next()
		if err != nil || next.length == 0 {
			return err
		}
		if next.index == 0 || next.index > index {
			return fmt.Errorf("entry %d is not in the snapshot", next.index)
		}
		if err := visit(next); err != nil {
			return err
		}
	}
}
