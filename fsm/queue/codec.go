package queue

import (
	"encoding/binary"
	"errors"
)

// ErrMalformed reports bytes that are no batch or no snapshot.
var ErrMalformed = errors.New("malformed shard data")

// encoder appends varints and length-prefixed bytes.
type encoder struct {
	data []byte
}

func bit(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

func (e *encoder) uint(v uint64) { e.data = binary.AppendUvarint(e.data, v) }
func (e *encoder) int(v int64)   { e.data = binary.AppendVarint(e.data, v) }
func (e *encoder) raw(b []byte)  { e.data = append(e.data, b...) }
func (e *encoder) count(n int)   { e.uint(uint64(n)) }

func (e *encoder) uints(values ...uint64) {
	data := e.data
	for _, v := range values {
		data = binary.AppendUvarint(data, v)
	}
	e.data = data
}

func (e *encoder) list(values []uint64) {
	e.count(len(values))
	e.uints(values...)
}

func (e *encoder) bytes(b []byte) {
	e.count(len(b))
	e.raw(b)
}

func (e *encoder) string(s string) {
	e.count(len(s))
	e.data = append(e.data, s...)
}

// decoder reads what an encoder wrote. After a failure it yields only zeros, so
// callers check once, before they act on what they read.
type decoder struct {
	data   []byte
	pos    int
	failed bool
}

func (d *decoder) more() bool { return d.pos < len(d.data) }

func (d *decoder) fail() { d.pos, d.failed = len(d.data), true }

// require fails the decoder unless what was read makes sense.
func (d *decoder) require(ok bool) {
	if !ok {
		d.fail()
	}
}

func (d *decoder) uint() uint64 {
	var v uint64
	for shift := uint(0); d.pos < len(d.data); shift += 7 {
		b := d.data[d.pos]
		d.pos++
		v |= uint64(b&0x7f) << (shift & 63)
		if b < 0x80 {
			return v
		}
	}
	d.failed = true
	return 0
}

func (d *decoder) int() int64 {
	v := d.uint()
	return int64(v>>1) ^ -int64(v&1)
}

func (d *decoder) bool() bool { return d.uint() != 0 }

// count reads a number of items, each of which takes at least one byte.
func (d *decoder) count() int {
	n := d.uint()
	if n > uint64(len(d.data)-d.pos) {
		d.fail()
		return 0
	}
	return int(n)
}

// bytes returns part of the input, not a copy.
func (d *decoder) bytes() []byte {
	n := d.count()
	d.pos += n
	return d.data[d.pos-n : d.pos : d.pos]
}

func (d *decoder) list(buf []uint64) []uint64 {
	for range d.count() {
		buf = append(buf, d.uint())
	}
	return buf
}
