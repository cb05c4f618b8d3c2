package wire

import (
	"iter"
	"math"
)

// The type tags as RabbitMQ and its clients use them, which is not quite as
// the specification has them.
const (
	tagBool       = 't'
	tagInt8       = 'b'
	tagUint8      = 'B'
	tagInt16      = 's'
	tagUint16     = 'u'
	tagInt32      = 'I'
	tagUint32     = 'i'
	tagInt64      = 'l'
	tagInt64Alias = 'L'
	tagFloat32    = 'f'
	tagFloat64    = 'd'
	tagDecimal    = 'D'
	tagText       = 'S'
	tagBinary     = 'x'
	tagArray      = 'A'
	tagTimestamp  = 'T'
	tagTable      = 'F'
	tagVoid       = 'V'
)

// Sizes that are not a fixed number of bytes.
const (
	longPrefixed  = -1
	shortPrefixed = -2
	unknownSize   = -3
)

func valueBytes(tag byte) int {
	switch tag {
	case tagVoid:
		return 0
	case tagBool, tagInt8, tagUint8:
		return 1
	case tagInt16, tagUint16:
		return 2
	case tagInt32, tagUint32, tagFloat32:
		return 4
	case tagDecimal:
		return 5
	case tagInt64, tagInt64Alias, tagFloat64, tagTimestamp:
		return 8
	case tagText, tagBinary, tagArray, tagTable:
		return longPrefixed
	}
	return unknownSize
}

// cutSized splits off a field of the given size, without its length prefix.
func cutSized(b []byte, size int) (field, rest []byte, ok bool) {
	switch {
	case size == shortPrefixed && len(b) >= 1:
		size, b = int(b[0]), b[1:]
	case size == longPrefixed && len(b) >= 4:
		size, b = int(be.Uint32(b)), b[4:]
	}
	if size < 0 || size > len(b) {
		return nil, nil, false
	}
	return b[:size:size], b[size:], true
}

func appendSized(dst, field []byte, size int) []byte {
	switch size {
	case shortPrefixed:
		return appendShort(dst, field)
	case longPrefixed:
		return appendLong(dst, field)
	}
	return append(dst, field...)
}

// Value is a view of one value of a table or array. The zero value is void.
// Each accessor reports whether the value is of its kind.
type Value struct {
	tag  byte
	data []byte // without a length prefix
}

func cutValue(b []byte) (v Value, rest []byte, ok bool) {
	if len(b) == 0 {
		return Value{}, nil, false
	}
	data, rest, ok := cutSized(b[1:], valueBytes(b[0]))
	return Value{b[0], data}, rest, ok
}

func (v Value) appendTo(dst []byte) []byte {
	if v.tag == 0 {
		return append(dst, tagVoid)
	}
	return appendSized(append(dst, v.tag), v.data, valueBytes(v.tag))
}

// BoolValue returns a boolean.
func BoolValue(b bool) Value {
	if b {
		return Value{tagBool, []byte{1}}
	}
	return Value{tagBool, []byte{0}}
}

// IntValue returns a signed 64-bit integer.
func IntValue(n int64) Value { return Value{tagInt64, be.AppendUint64(nil, uint64(n))} }

// TimestampValue returns a time in seconds since 1970.
func TimestampValue(seconds uint64) Value {
	return Value{tagTimestamp, be.AppendUint64(nil, seconds)}
}

// TextValue returns a long string.
func TextValue[S ~string | ~[]byte](s S) Value { return Value{tagText, []byte(s)} }

// TableValue returns a nested table.
func TableValue(t Table) Value { return Value{tagTable, t} }

// ArrayValue returns an array.
func ArrayValue(items ...Value) Value {
	var data []byte
	for _, item := range items {
		data = item.appendTo(data)
	}
	return Value{tagArray, data}
}

// Bool reads a boolean.
func (v Value) Bool() (value, ok bool) {
	return v.tag == tagBool && v.data[0] != 0, v.tag == tagBool
}

// Int reads an integer of any width.
func (v Value) Int() (int64, bool) {
	switch v.tag {
	case tagInt8:
		return int64(int8(v.data[0])), true
	case tagUint8:
		return int64(v.data[0]), true
	case tagInt16:
		return int64(int16(be.Uint16(v.data))), true
	case tagUint16:
		return int64(be.Uint16(v.data)), true
	case tagInt32:
		return int64(int32(be.Uint32(v.data))), true
	case tagUint32:
		return int64(be.Uint32(v.data)), true
	case tagInt64, tagInt64Alias:
		return int64(be.Uint64(v.data)), true
	}
	return 0, false
}

// Float reads a floating-point number of either width.
func (v Value) Float() (float64, bool) {
	switch v.tag {
	case tagFloat32:
		return float64(math.Float32frombits(be.Uint32(v.data))), true
	case tagFloat64:
		return math.Float64frombits(be.Uint64(v.data)), true
	}
	return 0, false
}

// Text reads a long string, which need not be UTF-8.
func (v Value) Text() ([]byte, bool) { return v.dataOf(tagText) }

// Table reads a nested table.
func (v Value) Table() (Table, bool) { return v.dataOf(tagTable) }

// IsArray reports whether the value is an array.
func (v Value) IsArray() bool { return v.tag == tagArray }

// Items yields the items of an array, and nothing for another kind.
func (v Value) Items() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for rest, _ := v.dataOf(tagArray); ; {
			item, after, ok := cutValue(rest)
			if !ok || !yield(item) {
				return
			}
			rest = after
		}
	}
}

// Bytes returns the encoding of a value of any kind, without tag or length.
func (v Value) Bytes() []byte { return v.data }

func (v Value) dataOf(tag byte) ([]byte, bool) {
	if v.tag != tag {
		return nil, false
	}
	return v.data, true
}
