package broker

import (
	"cmp"
	"context"

	"github.com/warrenmq/warren/amqp/auth"
	"github.com/warrenmq/warren/proto/metapb"
)

// Binding leads from an exchange to a queue or to another exchange.
type Binding struct {
	Source, Destination string
	ToExchange          bool
	RoutingKey          string
	Arguments           *metapb.Table
}

// Bind adds a binding, unless it is there already.
func (c *Client) Bind(ctx context.Context, binding Binding) error {
	record, err := c.admitBinding(ctx, binding)
	if err == nil {
		_, err = c.broker.submit(ctx, bind(record))
	}
	return err
}

// Unbind removes a binding. Neither it nor its ends need exist.
func (c *Client) Unbind(ctx context.Context, binding Binding) (existed bool, err error) {
	record, err := c.admitBinding(ctx, binding)
	if err != nil {
		return false, err
	}
	return c.broker.change(ctx, &metapb.Command{Change: &metapb.Command_Unbind{Unbind: record}})
}

func bind(record *metapb.Binding) *metapb.Command {
	return &metapb.Command{Change: &metapb.Command_Bind{Bind: record}}
}

// admitBinding checks that the client may make or remove a binding.
func (c *Client) admitBinding(ctx context.Context, binding Binding) (*metapb.Binding, error) {
	record := &metapb.Binding{
		Vhost: c.vhost, Source: withoutLineBreaks(binding.Source), Destination: withoutLineBreaks(binding.Destination),
		ToExchange: binding.ToExchange, RoutingKey: binding.RoutingKey, Arguments: binding.Arguments,
	}
	if err := checkBinding(record); err != nil {
		return nil, err
	}
	if err := c.checkNow(ctx, auth.Read, kindExchange, record.Source); err != nil {
		return nil, err
	}
	if err := c.checkTopic(auth.Read, c.broker.meta.Exchange(c.vhost, record.Source), []byte(record.RoutingKey)); err != nil {
		return nil, err
	}
	if record.ToExchange {
		return record, c.check(auth.Write, kindExchange, record.Destination)
	}
	return record, cmp.Or(c.check(auth.Write, kindQueue, record.Destination), c.checkOwner(c.broker.meta.Queue(c.vhost, record.Destination)))
}

func checkBinding(b *metapb.Binding) error {
	if b.Source == "" || b.ToExchange && b.Destination == "" {
		return defaultExchangeRefusal()
	}
	return cmp.Or(checkName("exchange name", b.Source), checkName("destination", b.Destination), checkRecord("binding key", b.RoutingKey, b.Arguments))
}
