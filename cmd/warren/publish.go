package main

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/cmd/internal/client"
	"github.com/warrenmq/warren/cmd/internal/display"
)

// maxBodyBytes bounds what is read as one message. The broker has its own limit.
const maxBodyBytes = 512 << 20

const errUnrouted = incompleteError("no queue takes a message with this exchange, key and headers")

// addressFlags says where a message goes.
type addressFlags struct {
	vhostFlags
	Key      string `arg:"" help:"The routing key. Without --exchange, it is a queue's name."`
	Exchange string `short:"e" help:"The exchange."`
	Headers  pairs  `name:"header" short:"H" mapsep:"none" placeholder:"KEY=VALUE" help:"A header; may be repeated. A value is JSON, or else text."`
}

func (f *addressFlags) path(s *session, action string) string {
	return s.path("exchanges", client.ExchangeInPath(f.Exchange), action)
}

type publishCommand struct {
	addressFlags
	Body       *string `arg:"" optional:"" help:"The body; by default standard input, byte for byte."`
	Lines      bool    `help:"Send each line of standard input as a message."`
	Properties pairs   `name:"property" short:"p" mapsep:"none" placeholder:"NAME=VALUE" help:"A property, such as content_type or priority; may be repeated."`
}

func (c *publishCommand) Run(ctx context.Context, s *session) error {
	switch {
	case c.Body != nil && c.Lines:
		return usageError{errors.New("--lines reads standard input, and takes no body")}
	case c.Body != nil:
		return c.publish(ctx, s, []byte(*c.Body))
	case c.Lines:
		return c.publishLines(ctx, s)
	}
	body, err := readAll(ctx, os.Stdin, maxBodyBytes)
	if err != nil {
		return err
	}
	return c.publish(ctx, s, body)
}

func (c *publishCommand) publish(ctx context.Context, s *session, body []byte) error {
	_, err := c.send(ctx, s, client.Object{"payload": base64.StdEncoding.EncodeToString(body)})
	return err
}

func (c *publishCommand) publishLines(ctx context.Context, s *session) error {
	var progress display.Progress
	if !display.IsTerminal(os.Stdin) {
		progress = display.Count("Publishing")
	}
	defer progress.Done()
	first := 1
	for lines, err := range lineBatches(ctx, os.Stdin) {
		if err != nil {
			return fmt.Errorf("line %d: %w", first, err)
		}
		last := first + len(lines) - 1
		refused, err := c.send(ctx, s, client.Object{"payloads": lines}) // JSON gives bytes in base64.
		if err != nil {
			return fmt.Errorf("%s: %w", lineRange(first, last), err)
		}
		if len(refused) > 0 {
			return fmt.Errorf("the queue refused %s, and nothing after line %d was sent", lineList(first, refused), last)
		}
		progress.Add(len(lines))
		first = last + 1
	}
	return nil
}

// send returns once the request's payloads are confirmed or refused, with the positions of the refused.
func (c *publishCommand) send(ctx context.Context, s *session, request client.Object) (refused []int, err error) {
	properties := client.Object{"delivery_mode": amqp.Persistent}
	for name, value := range c.Properties {
		properties[name] = value
	}
	if len(c.Headers) > 0 {
		properties["headers"] = c.Headers.object()
	}
	request["routing_key"], request["properties"], request["payload_encoding"] = c.Key, properties, "base64"
	outcome, err := client.Post[struct {
		Routed  bool
		Refused []int
	}](ctx, s.Client, c.path(s, "publish"), request)
	if err == nil && !outcome.Routed {
		err = errUnrouted
	}
	return outcome.Refused, err
}

type routeCommand struct{ addressFlags }

func (c *routeCommand) Run(ctx context.Context, s *session) error {
	route, err := client.Post[struct {
		Queues  []string `json:"queues"`
		Delayed bool     `json:"delayed"`
	}](ctx, s.Client, c.path(s, "route"), client.Object{"routing_key": c.Key, "headers": c.Headers.object()})
	if err != nil {
		return err
	}
	if s.json {
		err = printJSON(route)
	} else {
		for _, name := range route.Queues {
			_, err = fmt.Println(display.Text(name))
		}
		if route.Delayed {
			display.Note("The message would first wait in a delayed-message exchange.")
		}
	}
	if err == nil && len(route.Queues) == 0 && !route.Delayed {
		return errUnrouted
	}
	return err
}
