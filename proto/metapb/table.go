// Package metapb holds the commands, records and snapshots of the metadata.
package metapb

import (
	"bytes"
	"slices"
)

// Text returns a string value.
func Text(s string) *Value { return &Value{Kind: &Value_Text{Text: []byte(s)}} }

// Integer returns an integer value.
func Integer(n int64) *Value { return &Value{Kind: &Value_Integer{Integer: n}} }

// Flag returns a boolean value.
func Flag(b bool) *Value { return &Value{Kind: &Value_Flag{Flag: b}} }

// AsText returns the value if it is a string.
func (v *Value) AsText() (string, bool) {
	_, ok := v.GetKind().(*Value_Text)
	return string(v.GetText()), ok
}

// AsInteger returns the value if it is an integer.
func (v *Value) AsInteger() (int64, bool) {
	_, ok := v.GetKind().(*Value_Integer)
	return v.GetInteger(), ok
}

// NewTable returns a table of the given values, or nil if there are none.
func NewTable(values map[string]*Value) *Table {
	if len(values) == 0 {
		return nil
	}
	table := &Table{Fields: make([]*Field, 0, len(values))}
	for name, value := range values {
		table.Fields = append(table.Fields, &Field{Name: []byte(name), Value: value})
	}
	slices.SortFunc(table.Fields, func(a, b *Field) int { return bytes.Compare(a.Name, b.Name) })
	return table
}

// Get returns the named value, or nil if the table has none.
func (t *Table) Get(name string) *Value {
	for _, field := range t.GetFields() {
		if string(field.Name) == name {
			return field.Value
		}
	}
	return nil
}
