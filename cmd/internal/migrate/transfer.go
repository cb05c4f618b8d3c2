package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp/broker"
)

const (
	consumerTag = "warren-migrate"
	// idleInterval is the silence after which the source is asked whether the rest has expired or been taken.
	idleInterval = 250 * time.Millisecond
	// stallTimeout ends a transfer from a queue that has messages but delivers none.
	stallTimeout = 30 * time.Second
)

var (
	errInterrupted = errors.New("interrupted")
	errReturned    = errors.New("the queue is gone from Warren")
	errRefused     = errors.New("a message was refused by Warren: the queue is full or unavailable")
)

// transfer moves messages of one queue in order, with a window of them under way.
type transfer struct {
	from, to *amqp.Channel
	queue    queue
	report   func(messages int)

	// underWay holds, in order, what is published and not yet acknowledged at the source.
	underWay     []publication
	returned     <-chan amqp.Return
	closed       <-chan *amqp.Error
	taken, moved int
}

type publication struct {
	sourceTag uint64
	*amqp.DeferredConfirmation
}

func (t *transfer) inspect() (amqp.Queue, error) {
	return t.from.QueueDeclarePassive(t.queue.Name, false, false, false, false, nil)
}

// run moves count messages, and any more that the source has already sent by then.
func (t *transfer) run(ctx context.Context, count, window int) error {
	t.returned = t.to.NotifyReturn(make(chan amqp.Return, window))
	t.closed = t.to.NotifyClose(make(chan *amqp.Error, 1))
	if err := t.to.Confirm(false); err != nil {
		return err
	}
	take := t.consume
	if t.queue.AutoDelete {
		take = t.get // The end of a consumer would delete the queue, with all that is left in it.
	}
	err := take(ctx, count, window)
	err = cmp.Or(err, t.settleAll())
	if err != nil {
		t.salvage()
		select {
		case reason := <-t.closed:
			if reason != nil {
				err = fmt.Errorf("in Warren: %w", reason)
			}
		default:
		}
	} else if ctx.Err() != nil {
		err = errInterrupted
	}
	return err
}

func (t *transfer) get(ctx context.Context, count, window int) error {
	for t.taken < count && ctx.Err() == nil {
		delivery, found, err := t.from.Get(t.queue.Name, false)
		if err != nil || !found {
			return err
		}
		if err := t.publish(delivery); err != nil {
			return err
		}
		if len(t.underWay) == window {
			if err := t.settle(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *transfer) consume(ctx context.Context, count, window int) error {
	if err := t.from.Qos(window, 0, false); err != nil {
		return err
	}
	deliveries, err := t.from.Consume(t.queue.Name, consumerTag, false, false, false, false, nil)
	if err != nil {
		return err
	}
	err = t.relay(ctx, deliveries, count)
	err = cmp.Or(err, t.from.Cancel(consumerTag, false))
	// What was sent before the cancel is moved too: giving it back would count as a failed delivery.
	for delivery := range deliveries {
		if err == nil {
			err = t.publish(delivery)
		} else {
			t.taken++
		}
	}
	return err
}

// relay publishes deliveries and acknowledges the confirmed ones, until it is time to stop.
func (t *transfer) relay(ctx context.Context, deliveries <-chan amqp.Delivery, count int) (err error) {
	idle := time.NewTimer(idleInterval)
	defer idle.Stop()
	for busy := time.Now(); err == nil && t.taken < count && ctx.Err() == nil; idle.Reset(idleInterval) {
		var answered <-chan struct{}
		if len(t.underWay) > 0 {
			answered = t.underWay[0].Done()
		}
		select {
		case delivery, open := <-deliveries:
			if !open {
				return errors.New("the source closed the connection or deleted the queue")
			}
			err = t.publish(delivery)
		case <-answered:
			err, busy = t.settle(), time.Now()
		case <-idle.C:
			if answered != nil {
				continue // Warren is failing over, or holds publishers back.
			}
			if state, err := t.inspect(); err != nil || state.Messages == 0 {
				return err
			} else if time.Since(busy) > stallTimeout {
				return errors.New("the source delivers its messages to others, or to nobody")
			}
		}
	}
	return err
}

func (t *transfer) publish(d amqp.Delivery) error {
	t.taken++
	headers := amqp.Table{}
	maps.Copy(headers, d.Headers)
	headers[broker.MovedFromHeader] = []any{d.Exchange, d.RoutingKey}
	if t.queue.Type == "quorum" {
		delete(headers, "x-delivery-count") // The source's count includes this delivery's earlier tries.
	}
	confirmation, err := t.to.PublishWithDeferredConfirm("", t.queue.Name, true, false, amqp.Publishing{
		Headers: headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: d.DeliveryMode, Priority: d.Priority,
		CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: d.Expiration, MessageId: d.MessageId, Timestamp: d.Timestamp,
		Type: d.Type, UserId: d.UserId, AppId: d.AppId, Body: d.Body,
	})
	if err == nil {
		t.underWay = append(t.underWay, publication{d.DeliveryTag, confirmation})
	}
	return err
}

// settle waits for the oldest answer, and acknowledges as many messages as are confirmed in a row.
func (t *transfer) settle() error {
	if !t.underWay[0].Wait() {
		return errRefused
	}
	n := 1
	for n < len(t.underWay) && t.underWay[n].Acked() {
		n++
	}
	if err := t.acknowledge(t.underWay[n-1].sourceTag, n); err != nil {
		return err
	}
	t.underWay = t.underWay[n:]
	return nil
}

func (t *transfer) settleAll() (err error) {
	for len(t.underWay) > 0 && err == nil {
		err = t.settle()
	}
	return err
}

// salvage acknowledges what Warren stored around a failure, so that the next run does not repeat it.
func (t *transfer) salvage() {
	for _, p := range t.underWay {
		if p.Wait() && t.acknowledge(p.sourceTag, 1) != nil {
			return
		}
	}
}

// acknowledge lets the source forget n confirmed messages, which end at the tag.
func (t *transfer) acknowledge(tag uint64, n int) error {
	// A returned message is confirmed as well, but its return comes first.
	if len(t.returned) > 0 {
		return errReturned
	}
	if err := t.from.Ack(tag, n > 1); err != nil {
		return err
	}
	t.moved += n
	t.report(n)
	return nil
}
