package server

import (
	"github.com/warrenmq/warren/amqp/broker"
	"github.com/warrenmq/warren/amqp/wire"
)

func (ch *channel) handleTopology(m wire.Method) error {
	answer, noWait, err := ch.changeTopology(m)
	if err != nil {
		return err
	}
	return ch.reply(answer, noWait)
}

func (ch *channel) changeTopology(m wire.Method) (answer wire.Method, noWait bool, err error) {
	ctx, client := ch.conn.ctx, ch.conn.client
	switch m := m.(type) {
	case *wire.ExchangeDeclare:
		_, err = client.DeclareExchange(ctx, m)
		return &wire.ExchangeDeclareOk{}, m.NoWait, err
	case *wire.ExchangeDelete:
		_, err = client.DeleteExchange(ctx, m)
		return &wire.ExchangeDeleteOk{}, m.NoWait, err
	case *wire.ExchangeBind:
		return &wire.ExchangeBindOk{}, m.NoWait, client.Bind(ctx, exchangeBinding(m.ExchangeBinding))
	case *wire.ExchangeUnbind:
		_, err = client.Unbind(ctx, exchangeBinding(m.ExchangeBinding))
		return &wire.ExchangeUnbindOk{}, m.NoWait, err
	case *wire.QueueDeclare:
		answer, err = ch.declareQueue(m)
		return answer, m.NoWait, err
	case *wire.QueueBind:
		binding, err := ch.queueBinding(m.Exchange, m.Queue, m.RoutingKey, m.Arguments)
		if err == nil {
			err = client.Bind(ctx, binding)
		}
		return &wire.QueueBindOk{}, m.NoWait, err
	case *wire.QueueUnbind:
		binding, err := ch.queueBinding(m.Exchange, m.Queue, m.RoutingKey, m.Arguments)
		if err == nil {
			_, err = client.Unbind(ctx, binding)
		}
		return &wire.QueueUnbindOk{}, false, err
	case *wire.QueuePurge:
		var purged uint64
		if m.Queue, err = ch.queueName(m.Queue); err == nil {
			purged, err = client.PurgeQueue(ctx, m.Queue)
		}
		return &wire.QueuePurgeOk{MessageCount: count32(purged)}, m.NoWait, err
	case *wire.QueueDelete:
		var lost uint64
		if m.Queue, err = ch.queueName(m.Queue); err == nil {
			lost, _, err = client.DeleteQueue(ctx, m)
		}
		return &wire.QueueDeleteOk{MessageCount: count32(lost)}, m.NoWait, err
	}
	return nil, false, wire.Errorf(wire.CommandInvalid, "unexpected %s on channel %d", m.ID(), ch.id)
}

func (ch *channel) declareQueue(m *wire.QueueDeclare) (answer wire.Method, err error) {
	ctx, client := ch.conn.ctx, ch.conn.client
	if broker.IsReplyQueue(m.Queue) {
		return &wire.QueueDeclareOk{Queue: m.Queue, ConsumerCount: 1}, client.CheckReplyQueue(ctx, m.Queue)
	}
	if m.Passive {
		if m.Queue, err = ch.queueName(m.Queue); err != nil {
			return nil, err
		}
	}
	declared, err := client.DeclareQueue(ctx, m)
	if err != nil {
		return nil, err
	}
	ch.lastQueue = declared.Name
	return &wire.QueueDeclareOk{Queue: declared.Name, MessageCount: count32(declared.Messages), ConsumerCount: count32(declared.Consumers)}, nil
}

// queueName takes an empty name for the queue that the channel declared last.
func (ch *channel) queueName(name string) (string, error) {
	if name != "" {
		return name, nil
	}
	if ch.lastQueue == "" {
		return "", wire.Errorf(wire.NotFound, "no previously declared queue")
	}
	return ch.lastQueue, nil
}

func (ch *channel) queueBinding(exchange, queue, key string, arguments wire.Table) (broker.Binding, error) {
	name, err := ch.queueName(queue)
	if queue == "" && key == "" {
		key = name
	}
	return broker.Binding{Source: exchange, Destination: name, RoutingKey: key, Arguments: arguments.Proto()}, err
}

func exchangeBinding(m wire.ExchangeBinding) broker.Binding {
	return broker.Binding{Source: m.Source, Destination: m.Destination, ToExchange: true, RoutingKey: m.RoutingKey, Arguments: m.Arguments.Proto()}
}
