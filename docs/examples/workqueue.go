package main

import (
	"errors"
	"fmt"
	"io"

	amqp "github.com/rabbitmq/amqp091-go"
)

// workQueue shares jobs between two workers. A job that is not acknowledged goes to another.
func workQueue(ch *amqp.Channel, out io.Writer) error {
	if _, err := ch.QueueDeclare("jobs", true, false, false, false, amqp.Table{"x-queue-type": "quorum"}); err != nil {
		return err
	}
	// A worker gets its next job only when it has finished the last.
	if err := ch.Qos(1, 0, false); err != nil {
		return err
	}
	first, firstErr := ch.Consume("jobs", "worker 1", false, false, false, false, nil)
	second, secondErr := ch.Consume("jobs", "worker 2", false, false, false, false, nil)
	if err := errors.Join(firstErr, secondErr, publish(ch, "", "jobs", "resize"), publish(ch, "", "jobs", "encode")); err != nil {
		return err
	}
	for _, worker := range []<-chan amqp.Delivery{first, second} {
		job := <-worker
		fmt.Fprintf(out, "%s: %s\n", job.ConsumerTag, job.Body)
		if err := job.Ack(false); err != nil {
			return err
		}
	}
	return nil
}
