package main

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"time"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/cmd/internal/client"
	"github.com/warrenmq/warren/cmd/internal/display"
)

// followInterval is how long an empty queue is left alone.
const followInterval = 250 * time.Millisecond

type amqpFlags struct {
	AMQPURL string `name:"amqp-url" placeholder:"URL" help:"Warren's amqp:// or amqps:// address, if it is not the API's host with the port that the API names."`
}

type consumeCommand struct {
	vhostFlags
	amqpFlags
	Queue  string `arg:""`
	Count  uint   `short:"n" help:"Stop after this many messages."`
	Follow bool   `short:"f" help:"Wait for more when the queue is empty."`
}

// Run takes one message at a time with basic.get. A consumer would be sent messages that are
// never printed, using up their delivery limit, and its end would delete an auto-delete queue.
func (c *consumeCommand) Run(ctx context.Context, s *session) error {
	if err := useAMQP(s.Client, "amqp-url", c.AMQPURL); err != nil {
		return err
	}
	conn, err := s.Dial(ctx, s.vhost())
	if err != nil {
		return err
	}
	defer conn.Close()
	channel, err := conn.Channel()
	if err != nil {
		return err
	}
	return cmp.Or(c.drain(ctx, s, channel), channel.Close())
}

func (c *consumeCommand) drain(ctx context.Context, s *session, channel *amqp.Channel) error {
	for taken := uint(0); (c.Count == 0 || taken < c.Count) && ctx.Err() == nil; {
		delivery, found, err := channel.Get(c.Queue, false)
		if err != nil || !found && !c.Follow {
			return err
		} else if !found {
			time.Sleep(followInterval)
			continue
		}
		if err := printDelivery(s, delivery); err != nil {
			return fmt.Errorf("the message stays in the queue: %w", err)
		}
		if err := delivery.Ack(false); err != nil {
			return err
		}
		taken++
	}
	return ctx.Err()
}

func printDelivery(s *session, d amqp.Delivery) error {
	if s.json {
		return display.JSON(os.Stdout, messageOf(d), "")
	}
	body := string(d.Body)
	if display.IsTerminal(os.Stdout) {
		body = display.Text(body)
	}
	_, err := fmt.Println(body)
	return err
}

// messageOf gives a delivery the shape that the API, and so peek, gives a message.
func messageOf(d amqp.Delivery) client.Object {
	properties := client.Object{
		"content_type": d.ContentType, "content_encoding": d.ContentEncoding, "delivery_mode": d.DeliveryMode, "priority": d.Priority,
		"correlation_id": d.CorrelationId, "reply_to": d.ReplyTo, "expiration": d.Expiration, "message_id": d.MessageId,
		"type": d.Type, "user_id": d.UserId, "app_id": d.AppId,
	}
	maps.DeleteFunc(properties, func(_ string, value any) bool { return value == "" || value == uint8(0) })
	if !d.Timestamp.IsZero() {
		properties["timestamp"] = d.Timestamp.Unix()
	}
	if len(d.Headers) > 0 {
		properties["headers"] = d.Headers
	}
	payload, encoding := string(d.Body), "string"
	if !utf8.Valid(d.Body) {
		payload, encoding = base64.StdEncoding.EncodeToString(d.Body), "base64"
	}
	return client.Object{
		"exchange": d.Exchange, "routing_key": d.RoutingKey, "redelivered": d.Redelivered, "message_count": d.MessageCount,
		"properties": properties, "payload": payload, "payload_bytes": len(d.Body), "payload_encoding": encoding,
	}
}
