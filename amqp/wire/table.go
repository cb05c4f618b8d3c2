package wire

import (
	"iter"
	"math"
)

// MaxNesting is how deep tables and arrays may lie within one another.
const MaxNesting = 512

// Table is a field table in its wire encoding, without the length before it.
// The zero value is empty. Readers stop at the first malformed field, so
// Validate a table that comes from outside.
type Table []byte

// cutField splits off the first field of a table.
func cutField(t []byte) (name []byte, v Value, rest []byte, ok bool) {
	if len(t) == 0 || len(t) <= int(t[0]) {
		return nil, Value{}, nil, false
	}
	end := 1 + int(t[0])
	v, rest, ok = cutValue(t[end:])
	return t[1:end], v, rest, ok
}

// All yields the fields in their order on the wire, repeated names too.
func (t Table) All() iter.Seq2[[]byte, Value] {
	return func(yield func([]byte, Value) bool) {
		for rest := t; ; {
			name, v, after, ok := cutField(rest)
			if !ok || !yield(name, v) {
				return
			}
			rest = after
		}
	}
}

// Get returns the first field of that name.
func (t Table) Get(name string) (Value, bool) {
	for n, v := range t.All() {
		if string(n) == name {
			return v, true
		}
	}
	return Value{}, false
}

// Append adds a field at the end. Like the built-in append it may write into
// t's spare room, so it is for building a table; With is for editing one.
func (t Table) Append(name string, v Value) Table { return v.appendTo(appendShort(t, name)) }

// With returns a copy in which name has the value v.
func (t Table) With(name string, v Value) Table { return t.Without(name).Append(name, v) }

// Without returns a copy that lacks every field of that name. The other fields
// keep their exact bytes.
func (t Table) Without(name string) Table {
	out := make(Table, 0, len(t))
	for n, v := range t.All() {
		if string(n) != name {
			out = v.appendTo(appendShort(out, n))
		}
	}
	return out
}

// Validate checks every field, at any depth. It also respells the tag 'L' in
// place as 'l', as RabbitMQ does: some clients write it but few can read it.
func (t Table) Validate() error { return validateFields(t, 1) }

func validateFields(t []byte, depth int) (err error) {
	for len(t) > 0 && err == nil {
		end := 1 + int(t[0])
		if end > len(t) {
			return Errorf(SyntaxError, "field table is cut short")
		}
		t, err = validateValue(t[end:], t[1:end], depth)
	}
	return err
}

// validateValue checks the value at the start of b, which belongs to the named field.
func validateValue(b, name []byte, depth int) (rest []byte, err error) {
	v, rest, ok := cutValue(b)
	if !ok {
		if len(b) > 0 && valueBytes(b[0]) == unknownSize {
			return nil, Errorf(SyntaxError, "field '%s' has the unknown type %q", string(name), b[0])
		}
		return nil, Errorf(SyntaxError, "field '%s' is cut short", string(name))
	}
	switch v.tag {
	case tagInt64Alias:
		b[0] = tagInt64
	case tagFloat32, tagFloat64:
		if f, _ := v.Float(); math.IsNaN(f) || math.IsInf(f, 0) {
			err = Errorf(SyntaxError, "field '%s' is not a finite number", string(name))
		}
	case tagTable, tagArray:
		if depth >= MaxNesting {
			return nil, Errorf(SyntaxError, "field '%s' is nested more than %d deep", string(name), MaxNesting)
		}
		if v.tag == tagTable {
			return rest, validateFields(v.data, depth+1)
		}
		for items := v.data; len(items) > 0 && err == nil; {
			items, err = validateValue(items, name, depth+1)
		}
	}
	return rest, err
}
