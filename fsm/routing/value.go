package routing

import (
	"bytes"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/proto/metapb"
)

// lookup returns the named field's value, which is nil or has no kind if void.
func lookup(t *metapb.Table, name []byte) (*metapb.Value, bool) {
	fields := t.GetFields()
	i, ok := slices.BinarySearchFunc(fields, name, func(f *metapb.Field, name []byte) int {
		return bytes.Compare(f.GetName(), name)
	})
	if !ok {
		return nil, false
	}
	return fields[i].GetValue(), true
}

// As in RabbitMQ, values match whatever type a client library chose for them:
// text equals the same bytes, and 1 equals 1.0.

func asBytes(v *metapb.Value) ([]byte, bool) {
	switch kind := v.GetKind().(type) {
	case *metapb.Value_Text:
		return kind.Text, true
	case *metapb.Value_Binary:
		return kind.Binary, true
	}
	return nil, false
}

func asWhole(v *metapb.Value) (int64, bool) {
	switch kind := v.GetKind().(type) {
	case *metapb.Value_Integer:
		return kind.Integer, true
	case *metapb.Value_Timestamp:
		return int64(kind.Timestamp), true
	case *metapb.Value_Real:
		if kind.Real == math.Trunc(kind.Real) && math.Abs(kind.Real) < math.MaxInt64 {
			return int64(kind.Real), true
		}
	}
	return 0, false
}

func equal(a, b *metapb.Value) bool {
	if x, ok := asBytes(a); ok {
		y, ok := asBytes(b)
		return ok && bytes.Equal(x, y)
	}
	if x, ok := asWhole(a); ok {
		y, ok := asWhole(b)
		return ok && x == y
	}
	return proto.Equal(a, b)
}

// hashValue is the same for equal values, and zero for void. Like mix it must
// never change: consistent-hash exchanges would move keys to other queues.
func hashValue(v *metapb.Value) uint64 {
	if b, ok := asBytes(v); ok {
		return xxhash.Sum64(b)
	}
	if n, ok := asWhole(v); ok {
		return combine(1, uint64(n))
	}
	var h uint64
	switch kind := v.GetKind().(type) {
	case *metapb.Value_Flag:
		if h = 2; kind.Flag {
			h = 3
		}
	case *metapb.Value_Real:
		h = combine(4, math.Float64bits(kind.Real))
	case *metapb.Value_Decimal:
		h = combine(5, uint64(kind.Decimal.GetScale())<<32|uint64(uint32(kind.Decimal.GetDigits())))
	case *metapb.Value_List:
		h = 6
		for _, item := range kind.List.GetValues() {
			h = combine(h, hashValue(item))
		}
	case *metapb.Value_Table:
		h = 7
		for _, field := range kind.Table.GetFields() {
			h = combine(h, hashField(field.GetName(), field.GetValue()))
		}
	}
	return h
}

func hashField(name []byte, v *metapb.Value) uint64 {
	return combine(xxhash.Sum64(name), hashValue(v))
}

func combine(a, b uint64) uint64 { return mix(mix(a) + b) }

// mix is the finalizer of SplitMix64: each bit of x affects every bit of the result.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
