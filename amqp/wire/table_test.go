package wire

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/proto/metapb"
)

// everyType has a field of each type, named after its tag.
const everyType = "\x01tt\x01" + "\x01bb\xff" + "\x01BB\xff" + "\x01ss\xff\xfe" + "\x01uu\xff\xfe" + "\x01II\xff\xff\xff\xfd" + "\x01ii\xff\xff\xff\xfd" +
	"\x01ll\x00\x00\x01\x00\x00\x00\x00\x00" + "\x01ff\x3f\xc0\x00\x00" + "\x01dd\x40\x04\x00\x00\x00\x00\x00\x00" + "\x01DD\x02\xff\xff\xff\xff" +
	"\x01SS\x00\x00\x00\x01a" + "\x01xx\x00\x00\x00\x01\xff" + "\x01TT\x00\x00\x00\x00\x00\x00\x00\x09" + "\x01VV" +
	"\x01AA\x00\x00\x00\x03b\x01V" + "\x01FF\x00\x00\x00\x03\x01vV"

func TestTableToProto(t *testing.T) {
	integer := func(n int64) *metapb.Value { return &metapb.Value{Kind: &metapb.Value_Integer{Integer: n}} }
	want := map[string]*metapb.Value{
		"b": integer(-1), "B": integer(255), "s": integer(-2), "u": integer(65534), "I": integer(-3), "i": integer(1<<32 - 3), "l": integer(1 << 40),
		"t": {Kind: &metapb.Value_Flag{Flag: true}},
		"f": {Kind: &metapb.Value_Real{Real: 1.5}},
		"d": {Kind: &metapb.Value_Real{Real: 2.5}},
		"D": {Kind: &metapb.Value_Decimal{Decimal: &metapb.Decimal{Scale: 2, Digits: -1}}},
		"S": {Kind: &metapb.Value_Text{Text: []byte("a")}},
		"x": {Kind: &metapb.Value_Binary{Binary: []byte{0xff}}},
		"T": {Kind: &metapb.Value_Timestamp{Timestamp: 9}},
		"V": {},
		"A": {Kind: &metapb.Value_List{List: &metapb.List{Values: []*metapb.Value{integer(1), {}}}}},
		"F": {Kind: &metapb.Value_Table{Table: &metapb.Table{Fields: []*metapb.Field{{Name: []byte("v"), Value: &metapb.Value{}}}}}},
	}
	table := Table(everyType).Append("S", TextValue("a repeated name keeps its first value"))
	must(t, table.Validate())
	var names []byte
	for _, field := range table.Proto().Fields {
		names = append(names, field.Name...)
		if !proto.Equal(field.Value, want[string(field.Name)]) {
			t.Errorf("field %s is %v", field.Name, field.Value)
		}
	}
	same(t, string(names), "ABDFISTVbdfilstux")
}

func TestEditsKeepOtherFieldsExactly(t *testing.T) {
	original := Table("\x03oldV" + everyType + "\x03oldt\x01")
	same(t, string(original.Without("old")), everyType)
	same(t, string(original.With("old", BoolValue(false))), everyType+"\x03oldt\x00")
	same(t, string(original), "\x03oldV"+everyType+"\x03oldt\x01")
}

func TestValidateRespellsLongsAtAnyDepth(t *testing.T) {
	const long = "\x00\x00\x00\x00\x00\x00\x00L"
	table := Table("\x01LL" + long + "\x01aA\x00\x00\x00\x09L" + long)
	must(t, table.Validate())
	same(t, string(table), "\x01Ll"+long+"\x01aA\x00\x00\x00\x09l"+long)
}

func nested(depth int) Table {
	var v Value
	for i := 1; i < depth; i++ {
		if i%2 == 0 {
			v = ArrayValue(v)
		} else {
			v = TableValue(Table{}.Append("in", v))
		}
	}
	return Table{}.Append("deep", v)
}

func TestMalformedTablesAreRefused(t *testing.T) {
	must(t, nested(MaxNesting).Validate())
	for want, table := range map[string]Table{
		"table is cut short":   Table("\x05ab"),
		"'a' is cut short":     Table("\x01a"),
		"'b' is cut short":     Table("\x01bS\xff\xff\xff\xffx"),
		"'c' is cut short":     Table("\x01cA\x00\x00\x00\x02I\x00"),
		"'f' is not a finite":  Table("\x01ff\x7f\xc0\x00\x00"),
		"'d' is not a finite":  Table("\x01dd\x7f\xf0\x00\x00\x00\x00\x00\x00"),
		"'u' has the unknown":  Table("\x01tF\x00\x00\x00\x03\x01u?"),
		"nested more than 512": nested(MaxNesting + 1),
	} {
		if err := table.Validate(); codeOf(err) != SyntaxError || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

// The metadata must be able to read back whatever arguments were accepted.
func TestDeepestTableFitsProtobuf(t *testing.T) {
	encoded, err := proto.Marshal(nested(MaxNesting).Proto())
	must(t, err)
	must(t, proto.Unmarshal(encoded, new(metapb.Table)))
}

func TestPropertyEditsAgreeWithAMap(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	var props Properties
	model := map[Property][]byte{}
	for range 2000 {
		earlier, copied := props, bytes.Clone(props)
		prop := Property(rng.IntN(int(PropertyCount)))
		value := bytes.Repeat([]byte{byte(rng.Uint32())}, rng.IntN(3)*127)
		if prop == Headers {
			value = Table{}.Append("h", TextValue(value))
		}
		switch {
		case rng.IntN(2) == 0:
			props = props.Without(prop)
			delete(model, prop)
		case prop.size() > 0:
			props = props.WithNumber(prop, 77)
			model[prop] = append(make([]byte, prop.size()-1), 77)
		default:
			props, model[prop] = props.With(prop, value), value
		}
		must(t, props.Validate())
		same(t, string(earlier), string(copied))
		for prop := range PropertyCount {
			got, ok := props.Get(prop)
			want, present := model[prop]
			same(t, []any{string(got), ok}, []any{string(want), present})
		}
	}
}

func TestMalformedContentHeadersAreRefused(t *testing.T) {
	const head = "\x00\x3c\x00\x00\x00\x00\x00\x00\x00\x00\x00\x01"
	for payload, want := range map[string]Code{
		head[:11]:                               FrameError,
		head:                                    FrameError,
		"\x00\x32" + head[2:] + "\x00\x00":      UnexpectedFrame,
		head + "\x00\x01":                       SyntaxError,
		head + "\x80\x00\x05ab":                 SyntaxError,
		head + "\x00\x00extra":                  SyntaxError,
		head + "\x20\x00\x00\x00\x00\x03\x01a?": SyntaxError,
	} {
		if _, _, err := ParseContentHeader([]byte(payload)); codeOf(err) != want {
			t.Errorf("%q: want %s, got %v", payload, want, err)
		}
	}
}

func FuzzTable(f *testing.F) {
	f.Add([]byte(everyType))
	f.Add([]byte(nested(5)))
	f.Fuzz(func(t *testing.T, data []byte) {
		table := Table(bytes.Clone(data))
		converted := table.Proto()
		if table.Validate() != nil {
			return
		}
		var rebuilt Table
		for name, v := range table.All() {
			rebuilt = rebuilt.Append(string(name), v)
		}
		same(t, string(rebuilt), string(table))
		back := TableFromProto(converted)
		must(t, back.Validate())
		if !proto.Equal(back.Proto(), converted) {
			t.Fatalf("%v came back as %v", converted, back.Proto())
		}
	})
}
