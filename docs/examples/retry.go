package main

import (
	"errors"
	"fmt"
	"io"

	amqp "github.com/rabbitmq/amqp091-go"
)

// retry lets the queue wait longer after each failure, and park a message that keeps failing.
func retry(ch *amqp.Channel, out io.Writer) error {
	_, parkedErr := ch.QueueDeclare("mail.parked", true, false, false, false, nil)
	_, mailErr := ch.QueueDeclare("mail", true, false, false, false, amqp.Table{
		"x-delayed-retry-type":      "all",
		"x-delayed-retry-min":       200,
		"x-delayed-retry-max":       5000,
		"x-delivery-limit":          2,
		"x-dead-letter-exchange":    "",
		"x-dead-letter-routing-key": "mail.parked",
	})
	mail, consumeErr := ch.Consume("mail", "", false, false, false, false, nil)
	parked, watchErr := ch.Consume("mail.parked", "", true, false, false, false, nil)
	if err := errors.Join(parkedErr, mailErr, consumeErr, watchErr, publish(ch, "", "mail", "welcome")); err != nil {
		return err
	}
	for attempt := 1; attempt <= 3; attempt++ {
		message := <-mail
		fmt.Fprintf(out, "attempt %d at %s failed\n", attempt, message.Body)
		if err := message.Reject(true); err != nil {
			return err
		}
	}
	message := <-parked
	fmt.Fprintf(out, "parked %s: %s\n", message.Body, message.Headers["x-first-death-reason"])
	return nil
}
