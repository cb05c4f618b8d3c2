package queue

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"math"

	"github.com/warrenmq/warren/storage"
)

// frameBytes is the size from which a snapshot's frame ends at the next item.
// Frames let a snapshot of any size pass through a small buffer.
const frameBytes = 64 << 10

// stream is one direction of the snapshot format. A writer reads the fields it
// is given and a reader fills them in, so each layout is stated only once.
type stream interface {
	// number passes a value through: a writer returns v, a reader what it reads.
	number(v uint64) uint64
	blob(b []byte) []byte
	// length is number, for a list that lies within one frame.
	length(n int) int
	// reading says whether fields are to be filled in. Those of a capture are
	// shared, and must not be assigned even their own values.
	reading() bool
}

type integer interface {
	~uint8 | ~int32 | ~uint32 | ~int64 | ~uint64
}

func numbers[T integer](s stream, fields ...*T) {
	for _, field := range fields {
		if v := s.number(uint64(*field)); s.reading() {
			*field = T(v)
		}
	}
}

// times is numbers for fields that are often never, which it stores in one byte.
func times(s stream, fields ...*int64) {
	for _, field := range fields {
		if v := s.number(uint64(*field+1) & math.MaxInt64); s.reading() {
			*field = int64((v - 1) & math.MaxInt64)
		}
	}
}

func flags(s stream, fields ...*bool) {
	var bits uint64
	for i, field := range fields {
		bits |= bit(*field) << i
	}
	if bits = s.number(bits); s.reading() {
		for i, field := range fields {
			*field = bits>>i&1 != 0
		}
	}
}

func text[T string | []byte](s stream, field *T) {
	if b := s.blob([]byte(*field)); s.reading() && len(b) > 0 {
		*field = T(b)
	}
}

func list[T any](s stream, field *[]T, layout func(stream, *T)) {
	if n := s.length(len(*field)); s.reading() && n > 0 {
		*field = make([]T, n)
	}
	for i := range *field {
		layout(s, &(*field)[i])
	}
}

func extentLayout(s stream, x *storage.Extent) {
	numbers(s, &x.Index)
	numbers(s, &x.Offset, &x.Length)
}

type frameWriter struct {
	encoder
	out io.Writer
	err error
}

func (w *frameWriter) reading() bool { return false }

func (w *frameWriter) number(v uint64) uint64 {
	w.uint(v)
	return v
}

func (w *frameWriter) blob(b []byte) []byte {
	w.bytes(b)
	return b
}

func (w *frameWriter) length(n int) int {
	w.count(n)
	return n
}

// item starts an item of a list that may span frames.
func (w *frameWriter) item() {
	w.endFullFrame()
	w.uint(1)
}

func (w *frameWriter) endFullFrame() {
	if len(w.data) >= frameBytes {
		w.flush()
	}
}

// end ends such a list.
func (w *frameWriter) end() { w.uint(0) }

func (w *frameWriter) flush() {
	if len(w.data) == 0 {
		return
	}
	w.write(binary.AppendUvarint(nil, uint64(len(w.data))))
	w.write(w.data)
	w.data = w.data[:0]
}

func (w *frameWriter) write(b []byte) {
	if w.err == nil {
		_, w.err = w.out.Write(b)
	}
}

type frameReader struct {
	decoder
	in    *bufio.Reader
	frame bytes.Buffer
	err   error
}

func (r *frameReader) reading() bool        { return true }
func (r *frameReader) number(uint64) uint64 { return r.uint() }
func (r *frameReader) blob([]byte) []byte   { return bytes.Clone(r.bytes()) }
func (r *frameReader) length(int) int       { return r.count() }

// item reports whether a list has another item.
func (r *frameReader) item() bool {
	return r.unmarkedItem() && r.bool()
}

// unmarkedItem is item for a list whose items never start with 0, and so need no mark.
func (r *frameReader) unmarkedItem() bool {
	if !r.more() && !r.failed {
		r.load()
	}
	return r.more() && r.data[r.pos] != 0 || r.bool()
}

// load reads a frame into a buffer that grows only as its bytes arrive.
func (r *frameReader) load() {
	r.frame.Reset()
	var size uint64
	if size, r.err = binary.ReadUvarint(r.in); r.err == nil {
		_, r.err = io.CopyN(&r.frame, r.in, int64(size))
	}
	r.data, r.pos = r.frame.Bytes(), 0
	r.require(r.err == nil)
}
