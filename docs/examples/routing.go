package main

import (
	"errors"
	"io"

	amqp "github.com/rabbitmq/amqp091-go"
)

// routing selects queues by exact routing key.
func routing(ch *amqp.Channel, out io.Writer) error {
	return errors.Join(
		ch.ExchangeDeclare("logs", "direct", true, false, false, false, nil),
		subscribe(ch, "pager", "logs", "error"),
		subscribe(ch, "archive", "logs", "error", "info"),
		publish(ch, "logs", "info", "started"),
		publish(ch, "logs", "error", "disk failed"),
		show(ch, "pager", out),
		show(ch, "archive", out),
	)
}
