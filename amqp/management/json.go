package management

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/proto/metapb"
)

// maxTableNesting keeps a table well within what the metadata's encoding reads back.
const maxTableNesting = 64

// decodeJSON reads text with any byte order mark, and says where it is wrong.
func decodeJSON[T any](data []byte, value *T) error {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return badRequest("unreadable text: %v", err)
	}
	// The decoder would turn such bytes into other characters, and so rename things.
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return badRequest("the text is not UTF-8, nor UTF-16 with a byte order mark: save it as UTF-8")
	}
	err = json.Unmarshal(text, value)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return badRequest("malformed JSON in line %d: %v", 1+bytes.Count(text[:syntax.Offset], []byte("\n")), err)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mismatch.Field == "" {
			return badRequest("expected a JSON object, got %s", mismatch.Value)
		}
		return badRequest("the field '%s' must be %s, got %s", mismatch.Field, expectation(mismatch.Type), mismatch.Value)
	}
	return err
}

func expectation(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Bool:
		return "true or false"
	case reflect.Int64:
		return "a whole number"
	case reflect.String:
		return "a string"
	case reflect.Slice:
		return "a list"
	}
	return "an object"
}

// mismatch is the error to which the decoder adds the field's name.
func mismatch[T any](got string) error {
	const shownBytes = 64
	return &json.UnmarshalTypeError{Value: got[:min(len(got), shownBytes)], Type: reflect.TypeFor[T]()}
}

// flag is a boolean that may be written in quotes.
type flag bool

func (f *flag) UnmarshalJSON(data []byte) error {
	switch strings.Trim(string(data), `"`) {
	case "true":
		*f = true
	case "false", "null":
		*f = false
	default:
		return mismatch[flag](string(data))
	}
	return nil
}

// number is an integer that may be written in quotes.
type number int64

func (n *number) UnmarshalJSON(data []byte) error {
	parsed, err := strconv.ParseInt(strings.Trim(string(data), `"`), 10, 64)
	if err != nil && string(data) != "null" {
		return mismatch[number](string(data))
	}
	*n = number(parsed)
	return nil
}

// tags is a list that may be written as one string with commas. It is nil only if it was not given.
type tags []string

func (t *tags) UnmarshalJSON(data []byte) error {
	list := make([]string, 1)
	if json.Unmarshal(data, &list[0]) != nil && json.Unmarshal(data, &list) != nil {
		return mismatch[tags](string(data))
	}
	*t = tags{}
	for tag := range strings.SplitSeq(strings.Join(list, ","), ",") {
		if tag = strings.TrimSpace(tag); tag != "" {
			*t = append(*t, tag)
		}
	}
	return nil
}

func (t tags) MarshalJSON() ([]byte, error) { return json.Marshal(orEmpty(t)) }

// table is arguments, headers or a policy's definition. Erlang writes an empty one as [].
type table struct{ fields *metapb.Table }

func (t *table) UnmarshalJSON(data []byte) error {
	var document any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&document); err != nil {
		return err
	}
	value, err := valueOf(document, 0)
	if err != nil {
		return err
	}
	if t.fields = value.GetTable(); t.fields == nil && value.Kind != nil && (value.GetList() == nil || len(value.GetList().Values) > 0) {
		return mismatch[table](string(data))
	}
	if len(t.fields.GetFields()) == 0 {
		t.fields = nil
	}
	return nil
}

func valueOf(document any, depth int) (*metapb.Value, error) {
	if depth > maxTableNesting {
		return nil, mismatch[table]("one nested more than " + strconv.Itoa(maxTableNesting) + " deep")
	}
	switch v := document.(type) {
	case bool:
		return metapb.Flag(v), nil
	case string:
		return metapb.Text(v), nil
	case json.Number:
		if n, err := v.Int64(); err == nil {
			return metapb.Integer(n), nil
		}
		f, err := v.Float64()
		if err != nil {
			return nil, mismatch[table]("one with the oversized number " + v.String())
		}
		return &metapb.Value{Kind: &metapb.Value_Real{Real: f}}, nil
	case []any:
		list := &metapb.List{Values: make([]*metapb.Value, len(v))}
		for i, item := range v {
			var err error
			if list.Values[i], err = valueOf(item, depth+1); err != nil {
				return nil, err
			}
		}
		return &metapb.Value{Kind: &metapb.Value_List{List: list}}, nil
	case map[string]any:
		values := map[string]*metapb.Value{}
		for name, item := range v {
			if len(name) > wire.MaxShortString {
				return nil, mismatch[table]("one with a key of more than 255 bytes")
			}
			var err error
			if values[name], err = valueOf(item, depth+1); err != nil {
				return nil, err
			}
		}
		return &metapb.Value{Kind: &metapb.Value_Table{Table: &metapb.Table{Fields: metapb.NewTable(values).GetFields()}}}, nil
	}
	return &metapb.Value{}, nil
}

func (t table) MarshalJSON() ([]byte, error) { return json.Marshal(t.document()) }

func (t table) document() map[string]any {
	document := map[string]any{}
	for _, field := range t.fields.GetFields() {
		document[string(field.Name)] = plain(field.Value)
	}
	return document
}

func (t table) wire() wire.Table { return wire.TableFromProto(t.fields) }

// with returns a copy in which name has a value.
func (t table) with(name string, value *metapb.Value) table {
	values := map[string]*metapb.Value{}
	for _, field := range t.fields.GetFields() {
		values[string(field.Name)] = field.Value
	}
	values[name] = value
	return table{metapb.NewTable(values)}
}

func plain(value *metapb.Value) any {
	switch kind := value.GetKind().(type) {
	case *metapb.Value_Flag:
		return kind.Flag
	case *metapb.Value_Integer:
		return kind.Integer
	case *metapb.Value_Real:
		return kind.Real
	case *metapb.Value_Text:
		return printable(kind.Text)
	case *metapb.Value_Binary:
		return printable(kind.Binary)
	case *metapb.Value_Timestamp:
		return kind.Timestamp
	case *metapb.Value_Decimal:
		return float64(kind.Decimal.GetDigits()) / math.Pow10(int(kind.Decimal.GetScale()))
	case *metapb.Value_List:
		return mapped(kind.List.GetValues(), plain)
	case *metapb.Value_Table:
		return table{kind.Table}.document()
	}
	return nil
}

// printable returns text as it is, and other bytes in RabbitMQ's wording.
func printable(data []byte) string {
	if utf8.Valid(data) {
		return string(data)
	}
	return "Not UTF-8, base64 is: " + base64.StdEncoding.EncodeToString(data)
}

// orEmpty makes a list marshal as [] rather than null.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

func mapped[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}
