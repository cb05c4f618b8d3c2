package segment

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"sort"

	"github.com/warrenmq/warren/storage"
	"github.com/warrenmq/warren/storage/disk"
	"github.com/warrenmq/warren/storage/envelope"
)

const (
	// A file starts with its header and two slots for the synced-through mark,
	// each in a sector of its own. Records start on the next page.
	sectorBytes = 512
	markSlots   = 2
	recordsPos  = 4096

	// blockBytes bounds a block of several records. A larger block is one record.
	blockBytes        = 16 << 10
	encodedBlockBytes = 16
	scanBufferBytes   = 64 << 10

	headerKind envelope.Kind = "WSEG"
	markKind   envelope.Kind = "WMRK"
	indexKind  envelope.Kind = "WIDX"
)

// block is where a run of records starts. Only blocks are indexed, so the index
// stays small however small the entries are.
type block struct {
	index       uint64
	offset, pos uint32
}

// file is a segment or a pack. Log.mu guards the fields below handle.
type file struct {
	path   string
	number uint64
	salt   uint32
	isPack bool // holds what was still live of entries that have left the log
	handle disk.File

	sealed      bool   // until then it has no index on disk, and more than the manifest knows
	first, last uint64 // records above last were truncated away
	end         int64  // of the records; a sealed file's index starts here
	allocated   int64
	blockCount  int
	blocks      []block // nil until a sealed file is first read
	live        *liveSet
	readers     int
	dropped     bool // no longer in the manifest; disposed of by its last reader
}

func fileName(number uint64) string { return fmt.Sprintf("%010d.seg", number) }

func createFile(fsys disk.FS, dir string, number uint64, isPack bool) (*file, error) {
	f := &file{path: filepath.Join(dir, fileName(number)), number: number, salt: rand.Uint32(), isPack: isPack, sealed: isPack, end: recordsPos}
	var err error
	f.handle, err = fsys.Create(f.path)
	return f, err
}

// recycled returns an empty segment in f's place. Overwriting blocks that are
// already written and cached costs half as much as filling new ones.
func (f *file) recycled() *file {
	return &file{path: f.path, number: f.number, salt: f.salt + 1, handle: f.handle, end: recordsPos, allocated: f.allocated}
}

func (f *file) remove(fsys disk.FS) {
	// The next Open sweeps up whatever is left.
	_ = cmp.Or(f.handle.Close(), fsys.Remove(f.path))
}

func (f *file) blame(err error) error { return envelope.Blame(f.path, err) }

func (f *file) empty() bool { return f.end == recordsPos }

func (f *file) recordBytes() int64 { return f.end - recordsPos }

// size is the least that the file must measure.
func (f *file) size() int64 {
	if !f.sealed {
		return max(f.allocated, f.end)
	}
	return max(f.allocated, f.end+envelope.Overhead+int64(f.blockCount)*encodedBlockBytes)
}

// note accounts for a record written at the end.
func (f *file) note(h *header) {
	if f.empty() {
		f.first = h.index
	}
	if f.empty() || f.end+h.size()-int64(f.blocks[len(f.blocks)-1].pos) > blockBytes {
		f.blocks = append(f.blocks, block{h.index, h.offset, uint32(f.end)})
		f.blockCount++
	}
	f.last = h.index
	f.end += h.size()
}

// locate returns the block that would hold k. The index must be loaded.
func (f *file) locate(k key) (blockRef, bool) {
	after := sort.Search(len(f.blocks), func(i int) bool {
		return key{f.blocks[i].index, f.blocks[i].offset}.compare(k) > 0
	})
	if after == 0 {
		return blockRef{}, false
	}
	ref := blockRef{f, int64(f.blocks[after-1].pos), f.end}
	if after < len(f.blocks) {
		ref.end = int64(f.blocks[after].pos)
	}
	return ref, true
}

// writeStamp stores a number that is valid only for this use of the file.
func (f *file) writeStamp(pos int64, kind envelope.Kind, value uint64) error {
	payload := binary.LittleEndian.AppendUint32(nil, f.salt)
	return f.handle.Write(pos, envelope.Wrap(kind, binary.LittleEndian.AppendUint64(payload, value)))
}

func (f *file) readStamp(pos int64, kind envelope.Kind) (uint64, error) {
	payload, err := envelope.ReadAt(f.handle, pos, kind, sectorBytes-envelope.Overhead)
	if err != nil {
		return 0, err
	}
	if len(payload) != 12 || binary.LittleEndian.Uint32(payload) != f.salt {
		return 0, storage.Damaged("it is not the file that the manifest lists")
	}
	return binary.LittleEndian.Uint64(payload[4:]), nil
}

func (f *file) writeHeader() error { return f.writeStamp(0, headerKind, f.number) }

// checkFrame checks the header and the size.
func (f *file) checkFrame() error {
	size := f.size()
	actual, err := f.handle.Size()
	if err == nil && actual < size {
		err = storage.Damaged("the file is truncated to %d of %d bytes", actual, size)
	}
	if err == nil {
		_, err = f.readStamp(0, headerKind)
	}
	return f.blame(err)
}

func markPos(slot int) int64 { return int64(1+slot%markSlots) * sectorBytes }

// readMark returns the highest index that the file records as synced. A slot may
// be torn, or blank.
func (f *file) readMark() (mark uint64) {
	for slot := range markSlots {
		if index, err := f.readStamp(markPos(slot), markKind); err == nil {
			mark = max(mark, index)
		}
	}
	return mark
}

// writeIndex completes a file that gets no more records.
func (f *file) writeIndex() error {
	payload := make([]byte, 0, len(f.blocks)*encodedBlockBytes)
	for _, b := range f.blocks {
		payload = binary.LittleEndian.AppendUint64(payload, b.index)
		payload = binary.LittleEndian.AppendUint32(payload, b.offset)
		payload = binary.LittleEndian.AppendUint32(payload, b.pos)
	}
	return f.handle.Write(f.end, envelope.Wrap(indexKind, payload))
}

func (f *file) readIndex() ([]block, error) {
	payload, err := envelope.ReadAt(f.handle, f.end, indexKind, f.blockCount*encodedBlockBytes)
	if err != nil {
		return nil, f.blame(err)
	}
	if len(payload) != f.blockCount*encodedBlockBytes {
		return nil, f.blame(storage.Damaged("the index has the wrong size"))
	}
	blocks := make([]block, f.blockCount)
	previous := int64(recordsPos - 1)
	for i := range blocks {
		b := payload[i*encodedBlockBytes:]
		blocks[i] = block{binary.LittleEndian.Uint64(b), binary.LittleEndian.Uint32(b[8:]), binary.LittleEndian.Uint32(b[12:])}
		pos := int64(blocks[i].pos)
		if pos <= previous || pos >= f.end {
			return nil, f.blame(storage.Damaged("the index is out of order"))
		}
		previous = pos
	}
	return blocks, nil
}

func (f *file) scanner(end int64) *scanner {
	section := io.NewSectionReader(f.handle, recordsPos, end-recordsPos)
	return &scanner{r: bufio.NewReaderSize(section, scanBufferBytes), salt: f.salt}
}

// each checks and visits the records before end, up to the entry at last.
func (f *file) each(end int64, last uint64, visit func(record) error) error {
	records := f.scanner(end)
	for pos := int64(recordsPos); pos < end; {
		r, err := records.next()
		if err != nil {
			return f.blame(err)
		}
		if r.index > last {
			break
		}
		if err := visit(r); err != nil {
			return err
		}
		pos += r.size()
	}
	return nil
}
