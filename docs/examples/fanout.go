package main

import (
	"errors"
	"io"

	amqp "github.com/rabbitmq/amqp091-go"
)

// fanOut gives every subscriber a copy.
func fanOut(ch *amqp.Channel, out io.Writer) error {
	return errors.Join(
		ch.ExchangeDeclare("orders", "fanout", true, false, false, false, nil),
		subscribe(ch, "billing", "orders", ""),
		subscribe(ch, "shipping", "orders", ""),
		publish(ch, "orders", "", "order 17"),
		show(ch, "billing", out),
		show(ch, "shipping", out),
	)
}
