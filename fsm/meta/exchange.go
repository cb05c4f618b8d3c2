package meta

import (
	"fmt"
	"strings"

	"github.com/warrenmq/warren/fsm/routing"
	"github.com/warrenmq/warren/proto/metapb"
)

const (
	// Delayed is the type of exchange that holds a message back for its x-delay.
	Delayed = "x-delayed-message"
	// DelayedTypeArgument names the type by which a Delayed exchange routes.
	DelayedTypeArgument = "x-delayed-type"
	// AlternateArgument names the exchange that gets what matched no binding.
	AlternateArgument = "alternate-exchange"
)

type exchange struct {
	destination
	record   *metapb.Exchange
	vhost    *vhost
	matcher  routing.Matcher[*destination]
	outgoing []*binding
	policy   policyCache
	// everyKey is set for the types that route by the CC and BCC keys too.
	everyKey bool
}

func builtinExchanges(vhost string) []*metapb.Exchange {
	exchanges := []*metapb.Exchange{
		{Name: "", Type: routing.Direct},
		{Name: "amq.direct", Type: routing.Direct},
		{Name: "amq.fanout", Type: routing.Fanout},
		{Name: "amq.headers", Type: routing.Headers},
		{Name: "amq.match", Type: routing.Headers},
		{Name: "amq.rabbitmq.trace", Type: routing.Topic, Internal: true},
		{Name: "amq.topic", Type: routing.Topic},
	}
	for _, e := range exchanges {
		e.Vhost, e.Durable = vhost, true
	}
	return exchanges
}

// Reserved reports whether only the broker may give a queue or exchange this name.
func Reserved(name string) bool { return name == "" || strings.HasPrefix(name, "amq.") }

// RoutingType returns the type by which an exchange matches its bindings.
func RoutingType(e *metapb.Exchange) string {
	if e.GetType() == Delayed {
		return string(e.Arguments.Get(DelayedTypeArgument).GetText())
	}
	return e.GetType()
}

// CheckExchange tells the user what is wrong with an exchange's type and arguments.
func CheckExchange(e *metapb.Exchange) error {
	_, err := newMatcher(e)
	return err
}

func newMatcher(e *metapb.Exchange) (routing.Matcher[*destination], error) {
	matcher, err := routing.New[*destination](RoutingType(e), e.Arguments)
	if err != nil && e.Type == Delayed {
		return nil, fmt.Errorf("'%s' must be an existing exchange type, such as 'direct' or 'topic': %w", DelayedTypeArgument, err)
	}
	return matcher, err
}

func (s *state) declareExchange(record *metapb.Exchange) *metapb.Result {
	v := s.vhosts[record.Vhost]
	if v == nil {
		return noVhost(record.Vhost)
	}
	if e := v.exchanges[record.Name]; e != nil {
		return &metapb.Result{Existed: true, Exchange: e.record}
	}
	if (record.Type == Delayed) != (record.HoldingShard != 0) {
		return refuse(metapb.Status_STATUS_INVALID, "exchange '%s' needs a holding shard if it delays, and only then", record.Name)
	}
	if err := s.addExchange(v, record); err != nil {
		return refuse(metapb.Status_STATUS_INVALID, "%v", err)
	}
	record.Created, record.HoldingQueue = s.index, 0
	if record.Type == Delayed {
		// The queue is durable so that it goes only with its exchange.
		holding := &metapb.Queue{Name: record.Name, Shard: record.HoldingShard, Durable: true, Holding: true}
		s.createQueue(v, holding)
		record.HoldingQueue = holding.Id
	}
	return &metapb.Result{Exchange: record}
}

func (s *state) addExchange(v *vhost, record *metapb.Exchange) error {
	matcher, err := newMatcher(record)
	if err != nil {
		return err
	}
	kind := RoutingType(record)
	e := &exchange{record: record, vhost: v, matcher: matcher, everyKey: kind == routing.Direct || kind == routing.Topic}
	e.exchange = e
	put(s, v.exchanges, record.Name, e)
	return nil
}

func (s *state) deleteExchange(command *metapb.DeleteExchange) *metapb.Result {
	e := s.vhost(command.Vhost).exchanges[command.Name]
	switch {
	case e == nil:
		return done(false)
	case Reserved(command.Name):
		return refuse(metapb.Status_STATUS_INVALID, "exchange '%s' is built in", command.Name)
	case command.IfUnused && len(e.outgoing) > 0:
		return refuse(metapb.Status_STATUS_IN_USE, "exchange '%s' in vhost '%s' in use", command.Name, command.Vhost)
	}
	s.removeExchange(e)
	return done(true)
}

func (s *state) removeExchange(e *exchange) {
	delete(e.vhost.exchanges, e.record.Name)
	if holding := s.queuesByID[e.record.HoldingQueue]; holding != nil {
		s.dropQueue(holding)
	}
	for len(e.outgoing) > 0 {
		e.outgoing[len(e.outgoing)-1].remove()
	}
	s.unbindAll(&e.destination)
}

// removeIfUnused deletes an auto-delete exchange that has just lost a binding, if it was the last.
func (s *state) removeIfUnused(e *exchange) {
	if e.record.AutoDelete && len(e.outgoing) == 0 {
		s.removeExchange(e)
	}
}

func (e *exchange) inForce() InForce {
	return e.policy.match(e.vhost.policies, ApplyToExchanges, e.record.Name)
}

// alternate returns nil if the exchange names none, or one that does not exist.
// As in RabbitMQ, an empty name means none rather than the default exchange.
func (e *exchange) alternate() *exchange {
	name := e.record.Arguments.Get(AlternateArgument)
	if name == nil {
		name = e.inForce().Get(AlternateArgument)
	}
	if len(name.GetText()) == 0 {
		return nil
	}
	return e.vhost.exchanges[string(name.GetText())]
}

// Exchange returns the named exchange, or nil. The default exchange has the empty name.
func (m *Machine) Exchange(vhost, name string) *metapb.Exchange {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if e := m.vhost(vhost).exchanges[name]; e != nil {
		return e.record
	}
	return nil
}

// Exchanges lists the exchanges of a vhost by name, or of all for the empty name.
func (m *Machine) Exchanges(vhost string) []*metapb.Exchange {
	m.mu.RLock()
	defer m.mu.RUnlock()
	var all []*metapb.Exchange
	for _, v := range m.selectVhosts(vhost) {
		for _, e := range sortedValues(v.exchanges) {
			all = append(all, e.record)
		}
	}
	return all
}

// ExchangePolicies returns the policies that apply to an exchange.
func (m *Machine) ExchangePolicies(vhost, name string) InForce {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if e := m.vhost(vhost).exchanges[name]; e != nil && name != "" {
		return e.inForce()
	}
	return InForce{}
}
