package broker

import (
	"testing"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/fsm/queue"
)

func TestTransactionFailsIfItsDeliveriesWereRequeued(t *testing.T) {
	f := newFixture(t)
	f.ok(f.queue("in", nil))
	f.ok(f.queue("out", nil))
	f.ok(second(f.Publish(f.ctx, Message{RoutingKey: []byte("in")})))
	getter := f.Getter(shared.meta.Queue(f.vhost, "in"), func(error) {})
	taken, _, _, err := getter.Get(f.ctx, false)
	f.ok(err)
	ch := f.NewChannel()
	f.ok(second(ch.Route(f.ctx, Message{RoutingKey: []byte("out")}, 0)))
	ch.Stage(nil)

	// A higher session restarts the links, as a long wait for a shard does.
	shared.cluster.Links().SetSession(shared.cluster.Session() + uint64(fixtures.Load()))
	f.refused(ch.Commit(f.ctx, []Settlement{{getter, queue.Ack, taken.Number, 1}}), wire.PreconditionFailed, "requeued")
	for name, want := range map[string]uint64{"in": 1, "out": 0} {
		if q, err := f.DeclareQueue(f.ctx, &wire.QueueDeclare{Queue: name, Passive: true}); err != nil || q.Messages != want {
			t.Errorf("queue %s holds %d messages (%v), want %d", name, q.Messages, err, want)
		}
	}
}
