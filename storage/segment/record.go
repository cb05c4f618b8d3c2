package segment

import (
	"cmp"
	"encoding/binary"
	"io"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/storage"
	"github.com/warrenmq/warren/storage/envelope"
)

const (
	// MaxEntryBytes bounds an entry's data and extensions together.
	MaxEntryBytes = 64 << 20
	// headerBytes is the fixed part of a record. A checksum for each page of the
	// payload follows it, and then the payload.
	headerBytes = 36
	// pageBytes is the least that must be read to check one byte of a payload.
	pageBytes = 4096
	// copyBelowBytes is the payload size under which a copy costs less than an iovec.
	copyBelowBytes = 2048
)

// key orders the records of a file.
type key struct {
	index  uint64
	offset uint32
}

func (k key) compare(other key) int {
	return cmp.Or(cmp.Compare(k.index, other.index), cmp.Compare(k.offset, other.offset))
}

// header describes a record: a whole entry in a segment, or in a pack the part
// of an entry's data that starts at offset.
type header struct {
	key
	term       uint64
	length     uint32 // of the payload: the data, then the extensions
	extensions uint32
	kind       raft.LogType
}

type record struct {
	header
	payload []byte
}

func fragment(index uint64, offset uint32, data []byte) record {
	return record{header{key: key{index, offset}, length: uint32(len(data))}, data}
}

func entryRecord(entry *raft.Log) record {
	payload := entry.Data
	if len(entry.Extensions) > 0 {
		payload = slices.Concat(entry.Data, entry.Extensions)
	}
	r := fragment(entry.Index, 0, payload)
	r.term, r.kind, r.extensions = entry.Term, entry.Type, uint32(len(entry.Extensions))
	return r
}

func (r *record) data() []byte {
	n := r.length - r.extensions
	return r.payload[:n:n]
}

func (r *record) entry() raft.Log {
	entry := raft.Log{Index: r.index, Term: r.term, Type: r.kind, Data: r.data()}
	if r.extensions > 0 {
		entry.Extensions = r.payload[len(entry.Data):]
	}
	return entry
}

// span returns where e lies in the payload, if it does.
func (h *header) span(e storage.Extent) (from, to int, ok bool) {
	from = int(e.Offset) - int(h.offset)
	to = from + int(e.Length)
	return from, to, h.index == e.Index && from >= 0 && to <= int(h.length-h.extensions)
}

// prefixBytes is the size of everything in a record before its payload.
func prefixBytes(payloadBytes uint32) int {
	return headerBytes + 4*((int(payloadBytes)+pageBytes-1)/pageBytes)
}

func (h *header) size() int64 { return int64(prefixBytes(h.length)) + int64(h.length) }

// appendPrefix encodes the header and page checksums. The salt keeps records
// from an earlier use of the same file from passing as new ones.
func (r *record) appendPrefix(b []byte, salt uint32) []byte {
	start := len(b)
	b = binary.LittleEndian.AppendUint32(b, 0)
	b = binary.LittleEndian.AppendUint32(b, r.length)
	b = binary.LittleEndian.AppendUint64(b, r.index)
	b = binary.LittleEndian.AppendUint64(b, r.term)
	b = binary.LittleEndian.AppendUint32(b, r.offset)
	b = binary.LittleEndian.AppendUint32(b, r.extensions)
	b = binary.LittleEndian.AppendUint32(b, uint32(r.kind))
	for page := range slices.Chunk(r.payload, pageBytes) {
		b = binary.LittleEndian.AppendUint32(b, envelope.Checksum(0, page))
	}
	binary.LittleEndian.PutUint32(b[start:], envelope.Checksum(salt, b[start+4:]))
	return b
}

// payloadLength reads the length from a header that has not been checked yet.
func payloadLength(b []byte) uint32 { return binary.LittleEndian.Uint32(b[4:]) }

// parsePrefix checks the record prefix that b starts with.
func parsePrefix(b []byte, salt uint32) (h header, pageSums []byte, err error) {
	if len(b) < headerBytes || len(b) < prefixBytes(payloadLength(b)) {
		return h, nil, storage.Damaged("bad record length")
	}
	b = b[:prefixBytes(payloadLength(b))]
	h = header{
		key:        key{binary.LittleEndian.Uint64(b[8:]), binary.LittleEndian.Uint32(b[24:])},
		term:       binary.LittleEndian.Uint64(b[16:]),
		length:     payloadLength(b),
		extensions: binary.LittleEndian.Uint32(b[28:]),
		kind:       raft.LogType(binary.LittleEndian.Uint32(b[32:])),
	}
	if envelope.Checksum(salt, b[4:]) != binary.LittleEndian.Uint32(b) || h.extensions > h.length {
		return h, nil, storage.Damaged("bad record header")
	}
	return h, b[headerBytes:], nil
}

func (h *header) checkPages(pages, sums []byte) error {
	for page := range slices.Chunk(pages, pageBytes) {
		if envelope.Checksum(0, page) != binary.LittleEndian.Uint32(sums) {
			return storage.Damaged("bad checksum in entry %d", h.index)
		}
		sums = sums[4:]
	}
	return nil
}

// parseRecords checks and splits b, which the records go on pointing into.
func parseRecords(b []byte, salt uint32) ([]record, error) {
	var records []record
	for len(b) > 0 {
		h, sums, err := parsePrefix(b, salt)
		if err != nil {
			return nil, err
		}
		if h.size() > int64(len(b)) {
			return nil, storage.Damaged("entry %d overruns its block", h.index)
		}
		payload := b[prefixBytes(h.length):h.size():h.size()]
		if err := h.checkPages(payload, sums); err != nil {
			return nil, err
		}
		records, b = append(records, record{h, payload}), b[h.size():]
	}
	return records, nil
}

// scanner reads records one after another, and nothing beyond them.
type scanner struct {
	r               io.Reader
	salt            uint32
	prefix, payload []byte
}

// next returns a checked record, whose payload is valid until the next call.
func (s *scanner) next() (record, error) {
	var err error
	if s.prefix, err = s.extend(s.prefix[:0], headerBytes); err != nil {
		return record{}, err
	}
	length := payloadLength(s.prefix)
	if length > MaxEntryBytes {
		return record{}, storage.Damaged("bad record length")
	}
	if s.prefix, err = s.extend(s.prefix, prefixBytes(length)); err != nil {
		return record{}, err
	}
	h, sums, err := parsePrefix(s.prefix, s.salt)
	if err != nil {
		return record{}, err
	}
	if s.payload, err = s.extend(s.payload[:0], int(length)); err != nil {
		return record{}, err
	}
	return record{h, s.payload}, h.checkPages(s.payload, sums)
}

func (s *scanner) extend(b []byte, size int) ([]byte, error) {
	have := len(b)
	b = slices.Grow(b, size-have)[:size]
	_, err := io.ReadFull(s.r, b[have:])
	return b, err
}

// batch gathers records for one write without copying large payloads.
type batch struct {
	scratch []byte
	listed  int // how much of scratch is in parts
	parts   [][]byte
}

func (b *batch) add(r record, salt uint32) {
	b.scratch = r.appendPrefix(b.scratch, salt)
	if len(r.payload) < copyBelowBytes {
		b.scratch = append(b.scratch, r.payload...)
		return
	}
	b.parts = append(b.parts, b.scratch[b.listed:], r.payload)
	b.listed = len(b.scratch)
}

// flush writes the records at pos in f and empties the batch.
func (b *batch) flush(f *file, pos int64) error {
	if b.listed < len(b.scratch) {
		b.parts = append(b.parts, b.scratch[b.listed:])
	}
	err := f.handle.Write(pos, b.parts...)
	clear(b.parts)
	*b = batch{scratch: b.scratch[:0], parts: b.parts[:0]}
	return err
}
