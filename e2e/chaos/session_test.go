package chaos

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/chaos/history"
	"github.com/warrenmq/warren/e2e/harness"
)

// window bounds a publisher's unconfirmed messages.
const window = 256

// session is one connection with one channel. All that it does and sees goes into the history.
type session struct {
	*amqp.Channel
	load    *load
	id      int
	closed  <-chan *amqp.Error
	returns <-chan amqp.Return
}

// work uses a session, and returns nil to leave in good order.
type work func(context.Context, *session) error

// attend runs work on a connection, and records how the connection ended.
func (l *load) attend(ctx context.Context, conn *amqp.Connection, node string, work work) error {
	s := &session{load: l, id: int(l.connections.Add(1))}
	s.record(history.Event{Kind: history.Connected, Node: node})
	defer context.AfterFunc(l.t.Context(), func() { _ = conn.CloseDeadline(time.Now()) })()
	closed, blocks := conn.NotifyClose(make(chan *amqp.Error, 1)), conn.NotifyBlocked(make(chan amqp.Blocking))
	go func() {
		for block := range blocks {
			if block.Active {
				l.blocks.Add(1)
			}
		}
	}()
	err := s.open(conn)
	if err == nil {
		err = work(ctx, s)
	}
	if err == nil {
		err = conn.CloseDeadline(time.Now().Add(harness.Patience))
	}
	if err == nil {
		s.record(history.Event{Kind: history.Left})
		return nil
	}
	s.record(history.Event{Kind: history.Lost, Text: fmt.Sprint(err, reason(closed), reason(s.closed))})
	return err
}

func reason(closed <-chan *amqp.Error) string {
	select {
	case err, ok := <-closed:
		if ok {
			return "; " + err.Error()
		}
	default:
	}
	return ""
}

func (s *session) open(conn *amqp.Connection) (err error) {
	if s.Channel, err = conn.Channel(); err != nil {
		return err
	}
	s.closed, s.returns = s.NotifyClose(make(chan *amqp.Error, 1)), s.NotifyReturn(make(chan amqp.Return, 2*window))
	return s.Confirm(false)
}

func (s *session) record(e history.Event) {
	e.Conn = s.id
	s.load.history.Record(e)
}

// route is an address, and the queues that the topology gives for it.
type route struct {
	exchange, key string
	queues        []string
}

func direct(queue string) route { return route{key: queue, queues: []string{queue}} }

// body depends on the message's number and its own size, so any part out of place shows.
func body(message, words int) []byte {
	var b []byte
	for i := range words {
		b = binary.BigEndian.AppendUint64(b, uint64(message)<<32^uint64(words)<<16^uint64(i))
	}
	return b
}

type publication struct {
	message      int
	confirmation *amqp.DeferredConfirmation
}

func (s *session) publish(to route, words int) (p publication, err error) {
	p.message = int(s.load.messages.Add(1))
	s.record(history.Event{Kind: history.Published, Message: p.message, Queues: to.queues})
	message := amqp.Publishing{DeliveryMode: amqp.Persistent, MessageId: strconv.Itoa(p.message), Body: body(p.message, words)}
	p.confirmation, err = s.PublishWithDeferredConfirm(to.exchange, to.key, true, false, message)
	return p, err
}

// await records the outcome of a publish, and fails if the channel closes first.
func (s *session) await(p publication) error {
	acked := p.confirmation.Wait()
	for len(s.returns) > 0 { // A return comes before its confirm.
		message, _ := strconv.Atoi((<-s.returns).MessageId) // publish wrote it.
		s.record(history.Event{Kind: history.Returned, Message: message})
	}
	switch {
	case acked:
		s.record(history.Event{Kind: history.Confirmed, Message: p.message})
	case s.IsClosed():
		return amqp.ErrClosed
	default:
		s.record(history.Event{Kind: history.Nacked, Message: p.message})
	}
	return nil
}

func (s *session) send(to route, words int) (message int, err error) {
	p, err := s.publish(to, words)
	if err == nil {
		err = s.await(p)
	}
	return p.message, err
}

// consume settles each delivery as decide says, and then tells done its number.
func (s *session) consume(ctx context.Context, queue string, prefetch int, decide func(message int, redelivered bool) history.Kind, done func(int)) error {
	if err := s.Qos(prefetch, 0, false); err != nil {
		return err
	}
	s.record(history.Event{Kind: history.Subscribed, Queue: queue, Count: prefetch})
	deliveries, err := s.Consume(queue, "", false, false, false, false, nil)
	for err == nil {
		select {
		case <-ctx.Done():
			return nil
		case d, open := <-deliveries:
			if !open {
				return errors.New("the consumer was cut off")
			}
			message, _ := strconv.Atoi(d.MessageId) // The checker knows no message 0.
			garbled := len(d.Body) == 0 || !bytes.Equal(d.Body, body(message, len(d.Body)/8))
			s.record(history.Event{Kind: history.Delivered, Message: message, Queue: queue, Redelivered: d.Redelivered, Garbled: garbled})
			settlement := decide(message, d.Redelivered)
			s.record(history.Event{Kind: settlement, Message: message})
			if settlement == history.Acked {
				err = d.Ack(false)
			} else {
				err = d.Reject(settlement == history.Requeued)
			}
			done(message)
		}
	}
	return err
}

// count records how many messages a queue holds. One that has vanished holds none.
func (s *session) count(queue string) error {
	counts, err := s.QueueDeclarePassive(queue, true, false, false, false, nil)
	if refusal, ok := errors.AsType[*amqp.Error](err); err == nil || ok && refusal.Code == amqp.NotFound {
		s.record(history.Event{Kind: history.Counted, Queue: queue, Count: counts.Messages})
	}
	return err
}

// declare makes a durable queue that follows rules, and binds it to an exchange under its own name.
func (s *session) declare(queue, queueType, exchange string, rules history.Rules) error {
	args := amqp.Table{"x-queue-type": queueType}
	if rules.DeadLetterTo != "" {
		args["x-dead-letter-exchange"], args["x-dead-letter-routing-key"] = "", rules.DeadLetterTo
	}
	if rules.Expires {
		args["x-message-ttl"] = 50
	}
	if rules.MaxLength > 0 {
		args["x-max-length"] = rules.MaxLength
	}
	_, err := s.QueueDeclare(queue, true, false, false, false, args)
	if err == nil && exchange != "" {
		err = s.QueueBind(queue, queue, exchange, false, nil)
	}
	if err == nil {
		s.record(history.Event{Kind: history.Declared, Queue: queue, Rules: rules})
	}
	return err
}
