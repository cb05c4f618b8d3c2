package wire

import (
	"bytes"
	"math"
	"slices"

	"github.com/warrenmq/warren/proto/metapb"
)

// Proto copies a valid table into the form the metadata keeps: sorted by name,
// with the first value of a repeated name. An empty table is nil.
func (t Table) Proto() *metapb.Table {
	if len(t) == 0 {
		return nil
	}
	return &metapb.Table{Fields: t.protoFields()}
}

func (t Table) protoFields() []*metapb.Field {
	var fields []*metapb.Field
	for name, v := range t.All() {
		fields = append(fields, &metapb.Field{Name: bytes.Clone(name), Value: v.Proto()})
	}
	slices.SortStableFunc(fields, func(a, b *metapb.Field) int { return bytes.Compare(a.Name, b.Name) })
	return slices.CompactFunc(fields, func(a, b *metapb.Field) bool { return bytes.Equal(a.Name, b.Name) })
}

// Proto copies the value into the form the metadata keeps.
func (v Value) Proto() *metapb.Value {
	out := new(metapb.Value)
	if n, ok := v.Int(); ok {
		out.Kind = &metapb.Value_Integer{Integer: n}
	} else if f, ok := v.Float(); ok {
		out.Kind = &metapb.Value_Real{Real: f}
	} else if b, ok := v.Bool(); ok {
		out.Kind = &metapb.Value_Flag{Flag: b}
	}
	switch v.tag {
	case tagText:
		out.Kind = &metapb.Value_Text{Text: bytes.Clone(v.data)}
	case tagBinary:
		out.Kind = &metapb.Value_Binary{Binary: bytes.Clone(v.data)}
	case tagTimestamp:
		out.Kind = &metapb.Value_Timestamp{Timestamp: be.Uint64(v.data)}
	case tagDecimal:
		out.Kind = &metapb.Value_Decimal{Decimal: &metapb.Decimal{Scale: uint32(v.data[0]), Digits: int32(be.Uint32(v.data[1:]))}}
	case tagTable:
		out.Kind = &metapb.Value_Table{Table: &metapb.Table{Fields: Table(v.data).protoFields()}}
	case tagArray:
		list := new(metapb.List)
		for item := range v.Items() {
			list.Values = append(list.Values, item.Proto())
		}
		out.Kind = &metapb.Value_List{List: list}
	}
	return out
}

// TableFromProto encodes a table, with its numbers in 64 bits.
func TableFromProto(t *metapb.Table) Table {
	var out Table
	for _, field := range t.GetFields() {
		out = out.Append(string(field.GetName()), valueFromProto(field.GetValue()))
	}
	return out
}

func valueFromProto(v *metapb.Value) Value {
	switch kind := v.GetKind().(type) {
	case *metapb.Value_Flag:
		return BoolValue(kind.Flag)
	case *metapb.Value_Integer:
		return IntValue(kind.Integer)
	case *metapb.Value_Real:
		return Value{tagFloat64, be.AppendUint64(nil, math.Float64bits(kind.Real))}
	case *metapb.Value_Text:
		return TextValue(kind.Text)
	case *metapb.Value_Binary:
		return Value{tagBinary, kind.Binary}
	case *metapb.Value_Timestamp:
		return TimestampValue(kind.Timestamp)
	case *metapb.Value_Decimal:
		return Value{tagDecimal, be.AppendUint32([]byte{byte(kind.Decimal.GetScale())}, uint32(kind.Decimal.GetDigits()))}
	case *metapb.Value_Table:
		return TableValue(TableFromProto(kind.Table))
	case *metapb.Value_List:
		var items []Value
		for _, item := range kind.List.GetValues() {
			items = append(items, valueFromProto(item))
		}
		return ArrayValue(items...)
	}
	return Value{}
}
