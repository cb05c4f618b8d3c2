package management

import (
	"cmp"

	"github.com/warrenmq/warren/amqp/broker"
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/fsm/routing"
	"github.com/warrenmq/warren/proto/metapb"
)

// exchangeDefinition is what a client says of an exchange.
type exchangeDefinition struct {
	Name       string `json:"name"`
	Vhost      string `json:"vhost,omitempty"`
	Type       string `json:"type"`
	Durable    flag   `json:"durable"`
	AutoDelete flag   `json:"auto_delete"`
	Internal   flag   `json:"internal"`
	Arguments  table  `json:"arguments"`
}

func defineExchange(e *metapb.Exchange) exchangeDefinition {
	return exchangeDefinition{e.Name, e.Vhost, e.Type, flag(e.Durable), flag(e.AutoDelete), flag(e.Internal), table{e.Arguments}}
}

func (e exchangeDefinition) record() *metapb.Exchange {
	return &metapb.Exchange{
		Vhost: e.Vhost, Name: e.Name, Type: cmp.Or(e.Type, routing.Direct), Arguments: e.Arguments.fields,
		Durable: bool(e.Durable), AutoDelete: bool(e.AutoDelete), Internal: bool(e.Internal),
	}
}

type exchange struct {
	exchangeDefinition
	Policy string `json:"policy,omitempty"`
}

func (r *request) showExchange(e *metapb.Exchange) exchange {
	return exchange{defineExchange(e), r.meta.ExchangePolicies(e.Vhost, e.Name).Policy.GetName()}
}

// exchange returns the exchange that a wildcard names.
func (r *request) exchange(wildcard string) string {
	if name := r.path[wildcard]; name != "amq.default" {
		return name
	}
	return ""
}

func (r *request) exchanges() []*metapb.Exchange {
	return visible(r, r.meta.Exchanges(r.path["vhost"]), (*metapb.Exchange).GetVhost)
}

func (r *request) listExchanges() error {
	return replyList(r, r.exchanges(), (*metapb.Exchange).GetName, r.showExchange)
}

func (r *request) getExchange() error {
	record := r.meta.Exchange(r.path["vhost"], r.exchange("exchange"))
	if record == nil {
		return errNotFound
	}
	return reply(r, r.showExchange(record))
}

func (r *request) putExchange(client *broker.Client) error {
	body, err := readBody[exchangeDefinition](r, maxBodyBytes)
	if err != nil {
		return err
	}
	e := body.record()
	return r.stored(client.DeclareExchange(r.ctx, &wire.ExchangeDeclare{
		Exchange: r.exchange("exchange"), Type: e.Type, Durable: e.Durable, AutoDelete: e.AutoDelete, Internal: e.Internal, Arguments: body.Arguments.wire(),
	}))
}

func (r *request) deleteExchange(client *broker.Client) error {
	return r.deleted(client.DeleteExchange(r.ctx, &wire.ExchangeDelete{Exchange: r.exchange("exchange"), IfUnused: r.query("if-unused") == "true"}))
}
