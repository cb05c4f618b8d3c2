package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	amqp "github.com/rabbitmq/amqp091-go"
)

// rpc makes a call and gets its answer by direct reply-to, which needs no reply queue.
func rpc(ch *amqp.Channel, out io.Writer) error {
	const replyTo = "amq.rabbitmq.reply-to"
	_, declareErr := ch.QueueDeclare("shout", false, true, false, false, nil)
	requests, serverErr := ch.Consume("shout", "server", true, false, false, false, nil)
	// The caller must consume replies, without acks, on the channel that it calls from.
	replies, callerErr := ch.Consume(replyTo, "caller", true, false, false, false, nil)
	call := amqp.Publishing{ReplyTo: replyTo, CorrelationId: "1", Body: []byte("hello")}
	if err := errors.Join(declareErr, serverErr, callerErr, ch.Publish("", "shout", false, false, call)); err != nil {
		return err
	}

	request := <-requests
	answer := amqp.Publishing{CorrelationId: request.CorrelationId, Body: bytes.ToUpper(request.Body)}
	if err := ch.Publish("", request.ReplyTo, false, false, answer); err != nil {
		return err
	}

	reply := <-replies
	fmt.Fprintf(out, "call %s: %s\n", reply.CorrelationId, reply.Body)
	return nil
}
