// Failover sends numbered messages through a cluster and receives them, whichever nodes fail meanwhile.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strconv"
	"time"

	"github.com/alecthomas/kong"
	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/docs/examples/failover/reconnect"
)

const prefetch = 100

type example struct {
	URLs     []string      `arg:"" name:"url" help:"The AMQP URL of each node."`
	Queue    string        `default:"failover-example" help:"The queue to use."`
	Count    int           `default:"100" help:"How many messages to send."`
	Interval time.Duration `default:"200ms" help:"The pause between messages."`
}

func main() {
	var e example
	kong.Parse(&e).FatalIfErrorf(e.run(context.Background(), os.Stdout))
}

func (e example) run(ctx context.Context, out io.Writer) error {
	clients, ctx := errgroup.WithContext(ctx)
	for _, session := range []reconnect.Session{e.publisher(), e.consumer(out)} {
		clients.Go(func() error {
			return reconnect.Run(ctx, e.URLs, session, func(err error) { slog.Warn("trying the next node", "cause", err) })
		})
	}
	return clients.Wait()
}

func (e example) open(conn *amqp.Connection) (*amqp.Channel, error) {
	ch, err := conn.Channel()
	if err == nil {
		_, err = ch.QueueDeclare(e.Queue, true, false, false, false, nil)
	}
	return ch, err
}

// publisher moves on only after a confirm, so a new connection resends the message that had none.
func (e example) publisher() reconnect.Session {
	next := 1
	return func(_ context.Context, conn *amqp.Connection) error {
		ch, err := e.open(conn)
		if err != nil {
			return err
		}
		if err := ch.Confirm(false); err != nil {
			return err
		}
		for ; next <= e.Count; next++ {
			message := amqp.Publishing{DeliveryMode: amqp.Persistent, MessageId: strconv.Itoa(next)}
			confirmation, err := ch.PublishWithDeferredConfirm("", e.Queue, false, false, message)
			if err != nil {
				return err
			}
			if !confirmation.Wait() {
				return fmt.Errorf("message %d was not confirmed", next)
			}
			time.Sleep(e.Interval)
		}
		return nil
	}
}

// consumer goes by message ids, because a resent message is a new one to the broker and is not marked redelivered.
func (e example) consumer(out io.Writer) reconnect.Session {
	handled := map[string]bool{}
	return func(_ context.Context, conn *amqp.Connection) error {
		ch, err := e.open(conn)
		if err != nil {
			return err
		}
		if err := ch.Qos(prefetch, 0, false); err != nil {
			return err
		}
		deliveries, err := ch.Consume(e.Queue, "", false, false, false, false, nil)
		if err != nil {
			return err
		}
		for len(handled) < e.Count {
			delivery, open := <-deliveries
			if !open {
				return errors.New("the consumer was cut off")
			}
			if !handled[delivery.MessageId] {
				handled[delivery.MessageId] = true
				fmt.Fprintln(out, "received", delivery.MessageId)
			}
			if err := delivery.Ack(false); err != nil {
				return err
			}
		}
		return nil
	}
}
