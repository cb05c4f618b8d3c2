package meta

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/warrenmq/warren/fsm/routing"
	"github.com/warrenmq/warren/proto/metapb"
)

// destination is the end of a binding: either a queue or an exchange.
type destination struct {
	queue    *queue
	exchange *exchange
	incoming []*binding
}

type bindingKey struct {
	source     *exchange
	target     *destination
	routingKey string
	arguments  string // encoded
}

type binding struct {
	record *metapb.Binding
	source *exchange
	target *destination
	// Its places in source.outgoing and target.incoming, for removal without a search.
	outgoingAt, incomingAt int32
}

// resolve looks up the two ends of a binding. Those that are missing stay nil.
func (v *vhost) resolve(record *metapb.Binding) *binding {
	b := &binding{record: record, source: v.exchanges[record.Source]}
	if e := v.exchanges[record.Destination]; record.ToExchange && e != nil {
		b.target, record.Destination = &e.destination, e.record.Name
	}
	if q := v.queues[record.Destination]; !record.ToExchange && q != nil {
		b.target, record.Destination = &q.destination, q.record.Name
	}
	return b
}

func (b *binding) key() bindingKey {
	return bindingKey{b.source, b.target, b.record.RoutingKey, string(encode(b.record.Arguments))}
}

func (b *binding) rule() routing.Binding[*destination] {
	name := b.record.Destination
	if b.record.ToExchange {
		name = "\n" + name // no queue's name has a line feed
	}
	return routing.Binding[*destination]{Key: b.record.RoutingKey, Arguments: b.record.Arguments, Target: b.target, TargetName: name}
}

func (s *state) bind(record *metapb.Binding) *metapb.Result {
	v := s.vhost(record.Vhost)
	b := v.resolve(record)
	switch {
	case b.source == nil:
		return notFound("exchange", record.Vhost, record.Source)
	case b.target == nil && record.ToExchange:
		return notFound("exchange", record.Vhost, record.Destination)
	case b.target == nil:
		return notFound("queue", record.Vhost, record.Destination)
	case record.Source == "" || record.ToExchange && record.Destination == "":
		return refuse(metapb.Status_STATUS_INVALID, "the default exchange cannot be bound")
	}
	if err := routing.CheckBinding(RoutingType(b.source.record), record.RoutingKey, record.Arguments); err != nil {
		return refuse(metapb.Status_STATUS_INVALID, "%v", err)
	}
	key := b.key()
	if v.bindings[key] != nil {
		return done(true)
	}
	record.Vhost, record.Source = v.record.Name, b.source.record.Name // share the strings
	v.bindings[key] = b
	b.outgoingAt, b.source.outgoing = int32(len(b.source.outgoing)), append(b.source.outgoing, b)
	b.incomingAt, b.target.incoming = int32(len(b.target.incoming)), append(b.target.incoming, b)
	b.source.matcher.Add(b.rule())
	s.onUndo(b.remove)
	return done(false)
}

func (b *binding) remove() {
	delete(b.source.vhost.bindings, b.key())
	b.source.matcher.Remove(b.rule())
	swapOut(&b.source.outgoing, b.outgoingAt).outgoingAt = b.outgoingAt
	swapOut(&b.target.incoming, b.incomingAt).incomingAt = b.incomingAt
}

// swapOut moves the last binding of a list into the place of another, and returns it.
func swapOut(list *[]*binding, at int32) *binding {
	last := len(*list) - 1
	moved := (*list)[last]
	(*list)[at] = moved
	*list = slices.Delete(*list, last, last+1)
	return moved
}

func (s *state) unbind(record *metapb.Binding) *metapb.Result {
	v := s.vhost(record.Vhost)
	b := v.bindings[v.resolve(record).key()]
	if b == nil {
		return done(false)
	}
	b.remove()
	s.removeIfUnused(b.source)
	return done(true)
}

// unbindAll removes the bindings to a queue or exchange that is being deleted.
func (s *state) unbindAll(d *destination) {
	for len(d.incoming) > 0 {
		b := d.incoming[len(d.incoming)-1]
		b.remove()
		s.removeIfUnused(b.source)
	}
}

// Bindings lists the bindings of a vhost, or of all for the empty name. Like the
// other lists of bindings it is sorted, and lacks the default exchange's implicit ones.
func (m *Machine) Bindings(vhost string) []*metapb.Binding {
	return m.listBindings(func() (all []*binding) {
		for _, v := range m.selectVhosts(vhost) {
			for _, e := range v.exchanges {
				all = append(all, e.outgoing...)
			}
		}
		return all
	})
}

// BindingsFrom lists the bindings whose source is an exchange.
func (m *Machine) BindingsFrom(vhost, exchange string) []*metapb.Binding {
	return m.listBindings(func() []*binding {
		if e := m.vhost(vhost).exchanges[exchange]; e != nil {
			return e.outgoing
		}
		return nil
	})
}

// BindingsTo lists the bindings whose destination is a queue or an exchange.
func (m *Machine) BindingsTo(vhost, name string, toExchange bool) []*metapb.Binding {
	return m.listBindings(func() []*binding {
		if target := m.vhost(vhost).resolve(&metapb.Binding{Destination: name, ToExchange: toExchange}).target; target != nil {
			return target.incoming
		}
		return nil
	})
}

// listBindings holds the lock while it picks, but not while it sorts.
func (m *Machine) listBindings(pick func() []*binding) []*metapb.Binding {
	m.mu.RLock()
	picked := pick()
	records := make([]*metapb.Binding, len(picked))
	for i, b := range picked {
		records[i] = b.record
	}
	m.mu.RUnlock()
	slices.SortFunc(records, compareBindings)
	return records
}

func compareBindings(a, b *metapb.Binding) int {
	order := cmp.Or(cmp.Compare(a.Vhost, b.Vhost), cmp.Compare(a.Source, b.Source), compareFlags(a.ToExchange, b.ToExchange),
		cmp.Compare(a.Destination, b.Destination), cmp.Compare(a.RoutingKey, b.RoutingKey))
	if order != 0 {
		return order
	}
	return bytes.Compare(encode(a.Arguments), encode(b.Arguments))
}
