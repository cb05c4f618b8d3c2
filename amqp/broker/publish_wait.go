package broker

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/cluster/forward"
)

// Publish stores one message, waits until it is safe and reports whether it was routed.
func (c *Client) Publish(ctx context.Context, m Message) (routed bool, err error) {
	routed, refused, err := c.PublishEach(ctx, m, [][]byte{m.Body})
	if err == nil && len(refused) > 0 {
		err = wire.Errorf(wire.PreconditionFailed, "%v", forward.ErrRejected)
	}
	return routed, err
}

// PublishEach is Publish for a copy of m with each of the bodies, in order. It reports whether
// all were routed, and lists those that a queue refused. After an error, any may have been stored.
func (c *Client) PublishEach(ctx context.Context, m Message, bodies [][]byte) (routed bool, refused []int, err error) {
	ch, answers, expected := c.NewChannel(), &answers{arrived: make(chan struct{}, 1)}, 0
	routed = true
	for i := 0; i < len(bodies) && err == nil; i++ {
		var routing Routing
		if routing, err = ch.Route(ctx, m, uint64(len(bodies[i]))); err == nil {
			err = ch.Send(ctx, bodies[i], answers, uint64(i))
		}
		routed, expected = routed && routing.Routed(), expected+routing.Stores
	}
	ch.Flush()
	if err == nil {
		refused, err = answers.await(ctx, expected)
	}
	return routed, refused, err
}

// answers is a Confirmer that one goroutine can wait on.
type answers struct {
	arrived chan struct{}

	mu      sync.Mutex
	count   int
	refused []int
	failure error
}

func (a *answers) Confirmed(firstTag, count uint64) { a.note(firstTag, count, nil) }
func (a *answers) Refused(tag uint64, err error)    { a.note(tag, 1, err) }

func (a *answers) note(tag, count uint64, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.count += int(count)
	if errors.Is(err, forward.ErrRejected) {
		a.refused = append(a.refused, int(tag))
	} else if err != nil {
		a.failure = err
	}
	select {
	case a.arrived <- struct{}{}:
	default:
	}
}

func (a *answers) await(ctx context.Context, expected int) (refused []int, err error) {
	for !a.reached(expected) {
		select {
		case <-a.arrived:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	slices.Sort(a.refused)
	return slices.Compact(a.refused), a.failure
}

func (a *answers) reached(count int) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.count == count
}
