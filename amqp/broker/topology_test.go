package broker

import (
	"bytes"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/fsm/meta"
	"github.com/warrenmq/warren/proto/metapb"
)

func TestInvalidArgumentsAreNamedAndCreateNothing(t *testing.T) {
	f := newFixture(t)
	for _, c := range []struct {
		name    string
		value   any
		accepts string
	}{
		{"x-expires", 0, "milliseconds from 1"},
		{"x-message-ttl", "1000", "integer"},
		{"x-message-ttl", 1.5, "integer"},
		{"x-max-length", -1, "0 or more"},
		{"x-max-length-bytes", nil, "0 or more"},
		{"x-max-priority", 256, "0 to 255"},
		{"x-overflow", "drop-tail", "'reject-publish-dlx'"},
		{"x-single-active-consumer", "true", "boolean"},
		{"x-dead-letter-exchange", strings.Repeat("x", 256), "255 bytes"},
		{"x-dead-letter-routing-key", "k", "x-dead-letter-exchange"},
		{"x-delayed-retry-type", "all", "x-delayed-retry-min"},
		{"x-delayed-retry-min", 100, "x-delayed-retry-type"},
		{"x-delayed-retry-max", 100, "x-delayed-retry-type"},
		{"x-queue-leader-locator", "nearest", "'balanced'"},
		{"x-queue-type", "stream", "streams are not supported"},
		{"x-queue-type", 1, "'quorum'"},
	} {
		f.refused(f.queue("q", values{c.name: c.value}), wire.PreconditionFailed, "'"+c.name+"'", c.accepts)
	}
	f.refused(f.exchange("e", "sideways", nil), wire.PreconditionFailed, "sideways")
	f.refused(f.exchange("e", meta.Delayed, nil), wire.PreconditionFailed, meta.DelayedTypeArgument)
	f.refused(f.exchange("e", "direct", values{meta.AlternateArgument: 1}), wire.PreconditionFailed, meta.AlternateArgument)
	f.refused(f.queue("\xff", nil), wire.FrameError)
	f.refused(f.queue("q", values{"note": strings.Repeat("x", maxArgumentBytes)}), wire.PreconditionFailed, "bytes")
	if shared.meta.Queue(f.vhost, "q") != nil || shared.meta.Exchange(f.vhost, "e") != nil {
		t.Fatal("a refused declare left something behind")
	}
}

func TestUnknownArgumentsAreLoggedOnce(t *testing.T) {
	var log bytes.Buffer
	b := &Broker{log: slog.New(slog.NewTextHandler(&log, nil))}
	for range 2 {
		if err := b.checkQueue(&metapb.Queue{Arguments: values{"x-mesage-ttl": 1, "x-expires": 1, "team": "a"}.proto()}, nil); err != nil {
			t.Fatal(err)
		}
	}
	if strings.Count(log.String(), "\n") != 1 || !strings.Contains(log.String(), "x-mesage-ttl") {
		t.Fatalf("logged %q", log.String())
	}
}

func TestQueueEquivalence(t *testing.T) {
	f := newFixture(t)
	f.ok(f.queue("q", values{"x-message-ttl": 0, "x-custom": 1}))
	f.ok(f.queue("q\r\n", values{"x-message-ttl": 0, "x-custom": 2, "x-queue-type": "classic", "x-consumer-timeout": 5}))
	f.ok(f.declare(wire.QueueDeclare{Queue: "q", Passive: true, Exclusive: true}))
	f.refused(f.queue("q", nil), wire.PreconditionFailed, "inequivalent arg 'x-message-ttl'", "received none but current is 0")
	f.refused(f.queue("q", values{"x-message-ttl": 1}), wire.PreconditionFailed, "x-message-ttl")
	f.refused(f.queue("q", values{"x-message-ttl": 0, "x-max-length": 1}), wire.PreconditionFailed, "x-max-length")
	f.refused(f.queue("q", values{"x-message-ttl": 0, "x-queue-type": "quorum"}), wire.PreconditionFailed, "x-queue-type")
	f.refused(f.declare(wire.QueueDeclare{Queue: "q"}), wire.PreconditionFailed, "durable")
	f.refused(f.declare(wire.QueueDeclare{Queue: "q", Durable: true, AutoDelete: true}), wire.PreconditionFailed, "auto_delete")
	f.refused(f.declare(wire.QueueDeclare{Queue: "q", Durable: true, Exclusive: true}), wire.ResourceLocked)
	f.refused(f.declare(wire.QueueDeclare{Queue: "none", Passive: true}), wire.NotFound, "no queue 'none'")
	f.refused(f.queue("amq.mine", nil), wire.AccessRefused, "reserved prefix")
	if shared.meta.Queue(f.vhost, "q").Arguments.Get("x-custom").GetInteger() != 1 {
		t.Error("the unknown argument was not kept")
	}

	f.ok(second(f.admin.PutVhost(f.ctx, &metapb.Vhost{Name: f.vhost, DefaultQueueType: metapb.QueueType_QUEUE_TYPE_QUORUM})))
	f.ok(f.queue("by-default", nil))
	f.ok(f.queue("by-default", values{"x-queue-type": "quorum"}))
}

func TestExchangeRules(t *testing.T) {
	f := newFixture(t)
	remove := func(name string, ifUnused bool) error {
		return second(f.DeleteExchange(f.ctx, &wire.ExchangeDelete{Exchange: name, IfUnused: ifUnused}))
	}
	f.ok(f.exchange("e", "topic", values{"x-custom": 1}))
	f.ok(f.exchange("e", "topic", nil))
	f.ok(f.exchange("amq.direct", "direct", nil))
	f.ok(f.exchange("later", meta.Delayed, values{meta.DelayedTypeArgument: "topic"}))
	f.refused(f.exchange("e", "direct", nil), wire.PreconditionFailed, "inequivalent arg 'type'")
	f.refused(f.exchange("e", "topic", values{meta.AlternateArgument: "a"}), wire.PreconditionFailed, meta.AlternateArgument)
	f.refused(f.exchange("later", meta.Delayed, values{meta.DelayedTypeArgument: "direct"}), wire.PreconditionFailed, meta.DelayedTypeArgument)
	f.refused(second(f.DeclareExchange(f.ctx, &wire.ExchangeDeclare{Exchange: "none", Passive: true})), wire.NotFound)
	for _, err := range []error{
		f.exchange("amq.new", "direct", nil), f.exchange("", "direct", nil), remove("", false), remove("amq.none", false),
		f.Bind(f.ctx, Binding{Destination: "q"}), second(f.Unbind(f.ctx, Binding{Source: "e", ToExchange: true})),
	} {
		f.refused(err, wire.AccessRefused)
	}

	f.refused(f.Bind(f.ctx, Binding{Source: "e", Destination: "none"}), wire.NotFound, "no queue 'none'")
	f.ok(second(f.Unbind(f.ctx, Binding{Source: "none", Destination: "none"})))
	f.ok(f.Bind(f.ctx, Binding{Source: "e", Destination: "later", ToExchange: true}))
	f.refused(remove("e", true), wire.PreconditionFailed, "in use")
	f.ok(remove("later", true))
	f.ok(remove("e", true))
	f.ok(remove("e", true))
}

func TestExclusiveQueuesBelongToTheirConnection(t *testing.T) {
	owner := newFixture(t)
	other := owner.connected(owner.user, owner.vhost)
	declared, err := owner.DeclareQueue(owner.ctx, &wire.QueueDeclare{Exclusive: true, Durable: true})
	owner.ok(err)
	name := declared.Name
	if !strings.HasPrefix(name, "amq.gen-") {
		t.Fatalf("the queue is called %q", name)
	}
	owner.ok(owner.declare(wire.QueueDeclare{Queue: name, Passive: true}))
	for _, err := range []error{
		other.declare(wire.QueueDeclare{Queue: name, Passive: true}), other.deleteQueue(name),
		second(other.PurgeQueue(other.ctx, name)), other.Bind(other.ctx, Binding{Source: "amq.topic", Destination: name}),
	} {
		other.refused(err, wire.ResourceLocked)
	}
	owner.Close()
	other.refused(other.declare(wire.QueueDeclare{Queue: name, Passive: true}), wire.NotFound)
}

func TestAQueueThatItsShardHasDeletedCountsAsAbsent(t *testing.T) {
	f := newFixture(t)
	for i := range 20 {
		f.ok(f.queue("q", values{"x-max-length": i}))
		q := shared.meta.Queue(f.vhost, "q")
		f.ok(second(shared.cluster.Links().To(q.Shard).Delete(f.ctx, q.Id, false, false)))
	}
	f.refused(f.declare(wire.QueueDeclare{Queue: "q", Passive: true}), wire.NotFound)
}

func TestDeclaresAndDeletesThatRaceAllSucceed(t *testing.T) {
	f := newFixture(t)
	var clients sync.WaitGroup
	for range 4 {
		clients.Go(func() {
			for range 10 {
				for _, err := range []error{f.queue("q", nil), f.deleteQueue("q")} {
					if err != nil {
						t.Error(err)
					}
				}
			}
		})
	}
	clients.Wait()
	if q := shared.meta.Queue(f.vhost, "q"); q != nil {
		t.Fatalf("%v outlived the last delete", q)
	}
}
