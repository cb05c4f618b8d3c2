// Examples shows common messaging patterns with the amqp091-go client, one to a file.
package main

import (
	"fmt"
	"io"
	"os"

	"github.com/alecthomas/kong"
	amqp "github.com/rabbitmq/amqp091-go"
)

var examples = map[string]func(ch *amqp.Channel, out io.Writer) error{
	"work-queue": workQueue,
	"fan-out":    fanOut,
	"routing":    routing,
	"topics":     topics,
	"rpc":        rpc,
	"retry":      retry,
}

func main() {
	var cli struct {
		Example string `arg:"" enum:"work-queue,fan-out,routing,topics,rpc,retry" help:"One of ${enum}."`
		URL     string `default:"amqp://guest:guest@localhost:5672/" help:"The broker."`
	}
	kong.Parse(&cli).FatalIfErrorf(run(cli.Example, cli.URL, os.Stdout))
}

func run(example, url string, out io.Writer) error {
	conn, err := amqp.Dial(url)
	if err != nil {
		return err
	}
	defer conn.Close()
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	if err := ch.Confirm(false); err != nil {
		return err
	}
	return examples[example](ch, out)
}

// publish returns once the message is on the disks of a majority.
func publish(ch *amqp.Channel, exchange, key, body string) error {
	message := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(body)}
	confirmation, err := ch.PublishWithDeferredConfirm(exchange, key, false, false, message)
	if err == nil && !confirmation.Wait() {
		err = fmt.Errorf("%q was not confirmed", body)
	}
	return err
}

// subscribe binds a queue that lasts as long as the connection.
func subscribe(ch *amqp.Channel, queue, exchange string, keys ...string) error {
	if _, err := ch.QueueDeclare(queue, false, false, true, false, nil); err != nil {
		return err
	}
	for _, key := range keys {
		if err := ch.QueueBind(queue, key, exchange, false, nil); err != nil {
			return err
		}
	}
	return nil
}

// show empties a queue and prints what was in it.
func show(ch *amqp.Channel, queue string, out io.Writer) error {
	for {
		message, found, err := ch.Get(queue, true)
		if !found {
			return err
		}
		fmt.Fprintf(out, "%s: %s\n", queue, message.Body)
	}
}
