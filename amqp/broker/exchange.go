package broker

import (
	"context"

	"github.com/warrenmq/warren/amqp/auth"
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/cluster/placement"
	"github.com/warrenmq/warren/fsm/meta"
	"github.com/warrenmq/warren/proto/metapb"
)

func defaultExchangeRefusal() error {
	return wire.Errorf(wire.AccessRefused, "operation not permitted on the default exchange")
}

func reservedNameRefusal(kind, name string) error {
	return wire.Errorf(wire.AccessRefused, "%s name '%s' contains reserved prefix 'amq.*'", kind, name)
}

// DeclareExchange creates an exchange, or checks the one that is there.
func (c *Client) DeclareExchange(ctx context.Context, m *wire.ExchangeDeclare) (existed bool, err error) {
	b, name := c.broker, withoutLineBreaks(m.Exchange)
	if name == "" {
		return false, defaultExchangeRefusal()
	}
	if err := b.cluster.AwaitLease(ctx); err != nil {
		return false, err
	}
	current := b.meta.Exchange(c.vhost, name)
	if m.Passive {
		if current == nil {
			return false, c.missing(kindExchange, name)
		}
		return true, b.awaitEverywhere(ctx, current.Created)
	}
	wanted := &metapb.Exchange{
		Vhost: c.vhost, Name: name, Type: m.Type, Arguments: m.Arguments.Proto(),
		Durable: m.Durable, AutoDelete: m.AutoDelete, Internal: m.Internal,
	}
	if err := c.check(auth.Configure, kindExchange, name); err != nil {
		return false, err
	}
	if err := b.checkExchange(wanted); err != nil {
		return false, err
	}
	if current == nil {
		result, err := c.createExchange(ctx, wanted)
		if !result.GetExisted() {
			return false, err
		}
		current = result.Exchange
	}
	if err := checkSameExchange(wanted, current); err != nil {
		return true, err
	}
	return true, b.awaitEverywhere(ctx, current.Created)
}

func (c *Client) createExchange(ctx context.Context, e *metapb.Exchange) (*metapb.Result, error) {
	if meta.Reserved(e.Name) {
		return nil, reservedNameRefusal(kindExchange, e.Name)
	}
	if err := c.checkForwarding(kindExchange, e.Name, e.Arguments.Get(meta.AlternateArgument)); err != nil {
		return nil, err
	}
	command, err := c.broker.placeExchange(ctx, e, c.broker.options.DefaultLocator)
	if err != nil {
		return nil, err
	}
	return c.broker.submit(ctx, command)
}

// placeExchange returns the command that declares an exchange, with a shard if it holds messages.
func (b *Broker) placeExchange(ctx context.Context, e *metapb.Exchange, locator placement.Locator) (_ *metapb.Command, err error) {
	if e.Type == meta.Delayed {
		e.HoldingShard, err = b.cluster.PlaceQueue(ctx, locator, 0)
	}
	return &metapb.Command{Change: &metapb.Command_DeclareExchange{DeclareExchange: e}}, err
}

func (b *Broker) checkExchange(e *metapb.Exchange) error {
	r := resource{kindExchange, e.Vhost, e.Name}
	if err := checkRecord("exchange name", e.Name, e.Arguments); err != nil {
		return err
	}
	if err := meta.CheckExchange(e); err != nil {
		return wire.Errorf(wire.PreconditionFailed, "cannot declare %v: %v", r, err)
	}
	for _, field := range e.Arguments.GetFields() {
		switch name := string(field.Name); name {
		case meta.AlternateArgument:
			if err := r.checkArgument(name, field.Value, nameRule); err != nil {
				return err
			}
		case meta.DelayedTypeArgument:
		default:
			b.noteUnknown(r, name)
		}
	}
	return nil
}

func checkSameExchange(wanted, current *metapb.Exchange) error {
	return resource{kindExchange, current.Vhost, current.Name}.checkEquivalent([]property{
		{"type", metapb.Text(wanted.Type), metapb.Text(current.Type)},
		flagProperty("durable", wanted.Durable, current.Durable),
		flagProperty("auto_delete", wanted.AutoDelete, current.AutoDelete),
		flagProperty("internal", wanted.Internal, current.Internal),
		{meta.AlternateArgument, wanted.Arguments.Get(meta.AlternateArgument), current.Arguments.Get(meta.AlternateArgument)},
		{meta.DelayedTypeArgument, metapb.Text(meta.RoutingType(wanted)), metapb.Text(meta.RoutingType(current))},
	})
}

// DeleteExchange deletes an exchange and its bindings. It need not exist.
func (c *Client) DeleteExchange(ctx context.Context, m *wire.ExchangeDelete) (existed bool, err error) {
	name := withoutLineBreaks(m.Exchange)
	switch {
	case name == "":
		return false, defaultExchangeRefusal()
	case meta.Reserved(name):
		return false, wire.Errorf(wire.AccessRefused, "deletion of system %v not allowed", resource{kindExchange, c.vhost, name})
	}
	if err := checkName("exchange name", name); err != nil {
		return false, err
	}
	if err := c.checkNow(ctx, auth.Configure, kindExchange, name); err != nil {
		return false, err
	}
	command := &metapb.DeleteExchange{Vhost: c.vhost, Name: name, IfUnused: m.IfUnused}
	return c.broker.change(ctx, &metapb.Command{Change: &metapb.Command_DeleteExchange{DeleteExchange: command}})
}
