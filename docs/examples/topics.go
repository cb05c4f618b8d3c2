package main

import (
	"errors"
	"io"

	amqp "github.com/rabbitmq/amqp091-go"
)

// topics selects queues by pattern: * stands for one word of the key, # for any number.
func topics(ch *amqp.Channel, out io.Writer) error {
	return errors.Join(
		ch.ExchangeDeclare("weather", "topic", true, false, false, false, nil),
		subscribe(ch, "norway", "weather", "no.#"),
		subscribe(ch, "storms", "weather", "*.*.storm"),
		publish(ch, "weather", "no.oslo.rain", "rain in Oslo"),
		publish(ch, "weather", "ie.cork.storm", "storm in Cork"),
		show(ch, "norway", out),
		show(ch, "storms", out),
	)
}
