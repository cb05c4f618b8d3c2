// Package reconnect keeps an amqp091-go client working while nodes come and go.
package reconnect

import (
	"context"
	"math/rand/v2"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	// heartbeat bounds how long a silent node holds a client: one and a half times this.
	heartbeat = 5 * time.Second
	// dialTimeout covers the handshake too, which a node holds back while it cannot serve.
	dialTimeout = 2 * time.Second
	// maxPause bounds the random wait that keeps a dead node's clients from arriving all at once.
	maxPause = 100 * time.Millisecond
)

// Session does a client's work on one connection. It declares what it needs,
// and returns nil when all is done or an error to go on at the next node.
type Session func(ctx context.Context, conn *amqp.Connection) error

// Run calls session with a connection to each of urls in turn, until it returns
// nil or ctx ends. It tells report why each attempt failed.
func Run(ctx context.Context, urls []string, session Session, report func(error)) error {
	for next := 0; ctx.Err() == nil; next = (next + 1) % len(urls) {
		err := attempt(ctx, urls[next], session)
		if err == nil {
			return nil
		}
		report(err)
		select {
		case <-time.After(rand.N(maxPause)):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func attempt(ctx context.Context, url string, session Session) error {
	conn, err := amqp.DialConfig(url, amqp.Config{Heartbeat: heartbeat, Dial: amqp.DefaultDial(dialTimeout)})
	if err != nil {
		return err
	}
	// A plain Close would wait for a silent node.
	defer func() { _ = conn.CloseDeadline(time.Now().Add(dialTimeout)) }()
	return session(ctx, conn)
}
