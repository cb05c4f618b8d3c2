package routing

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/proto/metapb"
)

const matchArgument = "x-match"

type matchMode struct {
	any   bool // one field is enough
	withX bool // fields named x-... count too
}

var matchModes = map[string]matchMode{
	"all":        {},
	"any":        {any: true},
	"all-with-x": {withX: true},
	"any-with-x": {any: true, withX: true},
}

func parseMatchMode(arguments *metapb.Table) (matchMode, error) {
	v, given := lookup(arguments, []byte(matchArgument))
	mode, ok := matchModes[string(v.GetText())]
	if given && !ok {
		return mode, errors.New("invalid x-match: expected 'all', 'any', 'all-with-x' or 'any-with-x'")
	}
	return mode, nil
}

// headers files each binding under hashes of the fields that it asks for, so
// that a message is tried only against bindings that share a field with it.
type headers[T comparable] struct {
	rules  map[ruleID[T]]*rule[T]
	index  buckets[uint64, *rule[T]]
	always bag[T] // bindings that ask for all of nothing
}

type ruleID[T comparable] struct {
	target    T
	key       string
	arguments string
}

func idOf[T comparable](b Binding[T]) ruleID[T] {
	// A table has no field that could fail to marshal.
	arguments, _ := proto.MarshalOptions{Deterministic: true}.Marshal(b.Arguments)
	return ruleID[T]{b.Target, b.Key, string(arguments)}
}

type rule[T comparable] struct {
	target T
	any    bool
	wanted []*metapb.Field
	filed  []uint64 // its keys in the index
}

func (r *rule[T]) matchesAlways() bool { return !r.any && len(r.wanted) == 0 }

func (r *rule[T]) matches(headers *metapb.Table) bool {
	for _, want := range r.wanted {
		got, ok := lookup(headers, want.GetName())
		// A void value asks only that the header be there.
		ok = ok && (want.GetValue().GetKind() == nil || equal(want.GetValue(), got))
		if ok == r.any {
			return ok
		}
	}
	return !r.any
}

func (h *headers[T]) Add(b Binding[T]) {
	mode, _ := parseMatchMode(b.Arguments)
	r := &rule[T]{target: b.Target, any: mode.any}
	for _, field := range b.Arguments.GetFields() {
		name := field.GetName()
		if string(name) != matchArgument && (mode.withX || !bytes.HasPrefix(name, []byte("x-"))) {
			r.wanted = append(r.wanted, field)
			r.filed = append(r.filed, hashField(name, field.GetValue()))
		}
	}
	if r.matchesAlways() {
		h.always.add(b.Target)
	} else if !r.any {
		// Every field is needed, so one will do: the one that fewest others use.
		r.filed = []uint64{slices.MinFunc(r.filed, func(x, y uint64) int {
			return cmp.Compare(len(h.index[x].all()), len(h.index[y].all()))
		})}
	}
	for _, hash := range r.filed {
		h.index.add(hash, r)
	}
	h.rules[idOf(b)] = r
}

func (h *headers[T]) Remove(b Binding[T]) {
	id := idOf(b)
	r := h.rules[id]
	if r == nil {
		return
	}
	delete(h.rules, id)
	if r.matchesAlways() {
		h.always.remove(b.Target)
	}
	for _, hash := range r.filed {
		h.index.remove(hash, r)
	}
}

func (h *headers[T]) Match(_ []byte, content Content, out []T) []T {
	out = append(out, h.always.items...)
	if len(h.index) == 0 {
		return out
	}
	table := content.Headers()
	for _, field := range table.GetFields() {
		for _, value := range [...]*metapb.Value{field.GetValue(), nil} {
			for _, r := range h.index[hashField(field.GetName(), value)].all() {
				if r.matches(table) {
					out = append(out, r.target)
				}
			}
		}
	}
	return out
}
