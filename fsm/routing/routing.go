// Package routing matches a message against the bindings of one exchange.
package routing

import (
	"fmt"

	"github.com/warrenmq/warren/proto/metapb"
)

// The exchange types.
const (
	Direct         = "direct"
	Fanout         = "fanout"
	Topic          = "topic"
	Headers        = "headers"
	ConsistentHash = "x-consistent-hash"
)

// Binding leads from an exchange to a target, which is the caller's handle on
// a queue or another exchange.
type Binding[T comparable] struct {
	Key       string
	Arguments *metapb.Table
	Target    T
	// TargetName tells the target from all others, alike on every node and
	// across restarts. A consistent hash is computed from it.
	TargetName string
}

// Content is the part of a message that only some exchange types look at.
type Content interface {
	// Headers may return nil for none.
	Headers() *metapb.Table
	// Property returns the bytes of correlation_id, message_id or timestamp,
	// or nil if it is absent.
	Property(name string) []byte
}

// Matcher holds the bindings of one exchange. Any number of Match calls may
// run together, but none during Add or Remove.
type Matcher[T comparable] interface {
	// Add takes a binding that passed CheckBinding and is not yet present.
	Add(Binding[T])
	// Remove takes a binding equal to one that was added.
	Remove(Binding[T])
	// Match appends the targets of the matching bindings to out, in no set
	// order and perhaps more than once.
	Match(key []byte, content Content, out []T) []T
}

// New returns an empty matcher for an exchange of the given type and
// arguments, or an error that tells the user what is wrong with them.
func New[T comparable](kind string, arguments *metapb.Table) (Matcher[T], error) {
	switch kind {
	case Direct:
		return direct[T]{}, nil
	case Fanout:
		return &fanout[T]{}, nil
	case Topic:
		return &topic[T]{}, nil
	case Headers:
		return &headers[T]{rules: map[ruleID[T]]*rule[T]{}, index: buckets[uint64, *rule[T]]{}}, nil
	case ConsistentHash:
		return newConsistentHash[T](arguments)
	}
	return nil, fmt.Errorf("unknown exchange type '%s'", kind)
}

// CheckBinding tells the user what is wrong with a binding's key or arguments
// on an exchange of the given type.
func CheckBinding(kind, key string, arguments *metapb.Table) (err error) {
	switch kind {
	case Headers:
		_, err = parseMatchMode(arguments)
	case ConsistentHash:
		_, err = parseWeight(key)
	}
	return err
}

type direct[T comparable] buckets[string, T]

func (d direct[T]) Add(b Binding[T])    { buckets[string, T](d).add(b.Key, b.Target) }
func (d direct[T]) Remove(b Binding[T]) { buckets[string, T](d).remove(b.Key, b.Target) }

func (d direct[T]) Match(key []byte, _ Content, out []T) []T {
	return append(out, d[string(key)].all()...)
}

type fanout[T comparable] struct{ targets bag[T] }

func (f *fanout[T]) Add(b Binding[T])    { f.targets.add(b.Target) }
func (f *fanout[T]) Remove(b Binding[T]) { f.targets.remove(b.Target) }

func (f *fanout[T]) Match(_ []byte, _ Content, out []T) []T { return append(out, f.targets.all()...) }
