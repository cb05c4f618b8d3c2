package cli

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
)

const (
	backlog   = 2000
	window    = 100
	bodyBytes = 1000
)

// brokers is a source and a target, each with a shell and an AMQP client.
type brokers struct {
	t              *testing.T
	source, target *harness.Node
	old, new       shell
	from, to       *harness.Client
}

func startBrokers(t *testing.T) *brokers {
	b := &brokers{t: t, source: harness.Start(t, 1).Nodes[0], target: harness.Start(t, 1).Nodes[0]}
	b.old = at(t, b.source.Endpoint)
	b.new = at(t, b.target.Endpoint).with("WARREN_FROM=http://"+b.source.HTTPAddr, fmt.Sprint("WARREN_WINDOW=", window))
	b.from, b.to = harness.Connect(t, b.source.URL()), harness.Connect(t, b.target.URL())
	return b
}

func (b *brokers) fill(queue string) {
	var last *amqp.DeferredConfirmation
	for i := range backlog {
		last = b.from.Begin("", queue, amqp.Publishing{MessageId: strconv.Itoa(i), Body: make([]byte, bodyBytes)})
	}
	harness.Equal(b.t, "confirmed", b.from.Confirmed(last), true)
}

// halfway starts a migration whose connection to the target stalls, until resumed, once half the backlog's bytes have passed.
func (b *brokers) halfway(queue string) (migration *harness.Process, resume func()) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Check(b.t, err)
	b.t.Cleanup(func() { listener.Close() })
	stalled, resumed := make(chan bool, 1), make(chan bool, 1)
	b.t.Cleanup(func() { close(resumed) })
	go func() {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		defer near.Close()
		far, err := net.Dial("tcp", b.target.AMQPAddr)
		if err != nil {
			return
		}
		defer far.Close()
		go func() { _, _ = io.Copy(near, far) }()
		_, _ = io.CopyN(far, near, backlog*bodyBytes/2)
		stalled <- true
		<-resumed
		_, _ = io.Copy(far, near)
	}()
	migration = harness.Spawn(b.t, b.new.command("migrate", "--queues", "^"+queue+"$", "--amqp-url", "amqp://"+listener.Addr().String()))
	harness.Receive(b.t, stalled)
	return migration, func() { resumed <- true }
}

// finish migrates the rest, requires the whole backlog in order, and returns how many messages came twice.
func (b *brokers) finish(queue string) (repeats int) {
	b.from.WaitConsumers(queue, 0)
	b.new.run(ok, "migrate", "--queues", "^"+queue+"$")
	harness.Equal(b.t, "left at the source", b.from.Inspect(queue).Messages, 0)
	count, next := b.to.Inspect(queue).Messages, 0
	deliveries := b.to.Subscribe(queue, nil)
	for range count {
		id, _ := strconv.Atoi(harness.Receive(b.t, deliveries).MessageId)
		if id > next {
			b.t.Fatalf("message %d came before %d", id, next)
		}
		next = max(next, id+1)
	}
	harness.Equal(b.t, "distinct messages", next, backlog)
	return count - backlog
}

func TestMigrateIsSafeToInterrupt(t *testing.T) {
	t.Parallel()
	b := startBrokers(t)
	for queue, args := range map[string]amqp.Table{"killed": {"x-queue-type": "quorum"}, "interrupted": nil, "deleted": nil} {
		b.from.DeclareQueue(queue, args)
		b.fill(queue)
	}

	migration, _ := b.halfway("killed")
	migration.Kill()
	if repeats := b.finish("killed"); repeats > window {
		t.Fatalf("%d messages came twice", repeats)
	}

	migration, resume := b.halfway("interrupted")
	migration.Signal(syscall.SIGINT)
	resume()
	harness.Equal(t, "exit code", migration.Wait(), interrupted)
	harness.Equal(t, "repeats", b.finish("interrupted"), 0)

	// What is published to a queue that has gone is confirmed, but must stay at the source.
	migration, resume = b.halfway("deleted")
	_, err := b.to.QueueDelete("deleted", false, false, false)
	harness.Check(t, err)
	resume()
	harness.Equal(t, "exit code", migration.Wait(), incomplete)
	harness.Contains(t, migration.Output(), "gone from Warren")
	harness.WaitFor(t, "the second half to be at the source", func() bool { return b.from.Inspect("deleted").Messages >= backlog/2 })
	lacks(t, b.new.run(ok, "user", "list"), "warren-migrate")
}

func TestMigrateKeepsMessagesAndUsers(t *testing.T) {
	t.Parallel()
	b := startBrokers(t)
	for sh, password := range map[*shell]string{&b.old: "old", &b.new: "new"} {
		sh.run(ok, "user", "declare", "ops", "--tags", "administrator", "--password-file", file(t, password))
	}
	b.old.run(ok, "user", "declare", "app", "--password-file", file(t, "app"))
	b.old.run(ok, "permission", "declare", "app", "--write", ".*", "--read", ".*")
	b.from.DeclareQueue("orders", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "copied"})
	b.from.DeclareQueue("copied", nil)
	b.from.Bind("orders", "amq.topic", "order.*")
	message := amqp.Publishing{
		Headers: amqp.Table{
			"CC": []any{"copied"}, "small": int8(-1), "unsigned": uint32(1), "bytes": []byte{0xff}, "nested": amqp.Table{"at": time.Unix(5, 0)},
			"x-death": []any{amqp.Table{"queue": "orders", "reason": "rejected", "count": int64(4)}},
		},
		ContentType: "a", ContentEncoding: "b", DeliveryMode: 2, Priority: 3, CorrelationId: "c", ReplyTo: "d", Expiration: "600000",
		MessageId: "e", Timestamp: time.Unix(7, 0), Type: "f", UserId: "app", AppId: "g", Body: []byte("body"),
	}
	app := harness.Endpoint{AMQPAddr: b.source.AMQPAddr, User: "app"}
	harness.Connect(t, app.URL()).Send("amq.topic", "order.paid", message)
	b.from.Put("orders", "bare")

	ops := b.new.with("WARREN_API_USER=ops", "WARREN_API_PASS_FILE="+file(t, "new"))
	harness.Contains(t, ops.table("migrate"), "/ orders 2 0")
	harness.Equal(t, "a second run", ops.run(ok, "migrate", "--json"), "[]\n")

	app.AMQPAddr = b.target.AMQPAddr
	reader := harness.Connect(t, app.URL())
	d := reader.Take("orders")
	harness.Equal(t, "address", d.Exchange+" "+d.RoutingKey, "amq.topic order.paid")
	harness.Equal(t, "message", amqp.Publishing{
		Headers: d.Headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: d.DeliveryMode,
		Priority: d.Priority, CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: d.Expiration, MessageId: d.MessageId,
		Timestamp: d.Timestamp, Type: d.Type, UserId: d.UserId, AppId: d.AppId, Body: d.Body,
	}, message)
	harness.Equal(t, "headers of a message without any", reader.Take("orders").Headers, nil)
	harness.Equal(t, "copies by CC", b.to.Inspect("copied").Messages, 0)
	harness.Check(t, d.Reject(false))
	harness.Equal[any](t, "deaths", b.to.Take("copied").Headers["x-death"].([]any)[0].(amqp.Table)["count"], int64(5))

	forged := amqp.Publishing{Headers: amqp.Table{"x-warren-moved-from": []any{"trusted", "key"}}}
	harness.Check(t, reader.Publish("", "orders", false, false, forged))
	harness.Refused(t, reader.Closed(), amqp.AccessRefused)
}

func TestMigrateLeavesWhatIsUnsafe(t *testing.T) {
	t.Parallel()
	b := startBrokers(t)
	queues := map[string]amqp.Table{
		"consumed": nil, "dropping": {"x-max-length": 2}, "refusing": {"x-max-length-bytes": 2, "x-overflow": "reject-publish"},
		"fragile": {"x-delivery-limit": 0},
	}
	for name, args := range queues {
		b.from.DeclareQueue(name, args)
	}
	_, err := b.from.QueueDeclare("private", false, false, true, false, nil)
	harness.Check(t, err)
	b.old.run(ok, "queue", "declare", "fleeting", "--auto-delete")
	for _, name := range []string{"consumed", "dropping", "refusing", "fragile", "private", "fleeting"} {
		b.from.Put(name, "1", "2")
	}
	b.from.Subscribe("consumed", nil)
	b.new.run(ok, "migrate", "--only", "definitions")
	b.to.Put("dropping", "0")
	b.to.Put("refusing", "0")

	type outcome struct {
		Queue, Problem string
		Moved, Left    int
	}
	outcomes := map[string]string{}
	for _, o := range parse[[]outcome](t, b.new.run(incomplete, "migrate", "--json")) {
		outcomes[o.Queue] = fmt.Sprintf("%d moved, %d left: %s", o.Moved, o.Left, o.Problem)
	}
	harness.Contains(t, outcomes["consumed"], "0 moved", "has consumers")
	for queue, cause := range map[string]string{"dropping": "max-length", "refusing": "max-length-bytes", "fragile": "delivery limit", "private": "exclusive"} {
		harness.Contains(t, outcomes[queue], "0 moved, 2 left", cause)
	}
	b.to.Drain("fleeting", "1", "2")
	harness.Equal(t, "the auto-delete queue is still at the source", b.from.HasQueue("fleeting"), true)

	harness.Contains(t, b.new.run(incomplete, "migrate", "--force", "--queues", "refusing"), "refused by Warren")
	b.to.Drain("refusing", "0", "1")
	b.from.WaitMessages("refusing", 1)
}

// Warren cannot hold streams or shovels, so a stand-in exports them.
func TestMigrateNamesWhatIsUnsupported(t *testing.T) {
	t.Parallel()
	name := harness.Name(t)
	source := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, strings.ReplaceAll(`{"vhosts": [{"name": "V"}],
			"queues": [{"vhost": "V", "name": "log", "durable": true, "arguments": {"x-queue-type": "stream"}}, {"vhost": "V", "name": "jobs", "arguments": []}],
			"bindings": [{"vhost": "V", "source": "amq.topic", "destination": "log", "destination_type": "queue", "routing_key": "#"}],
			"parameters": [{"vhost": "V", "component": "shovel", "name": "away", "value": {}}]}`, "V", name))
	}))
	defer source.Close()
	sh := at(t, harness.Shared(t)[0]).with("WARREN_FROM="+source.URL, "WARREN_ONLY=definitions")
	harness.Contains(t, sh.run(failed, "migrate"), "stream 'log'", "shovel 'away'")
	sh.run(notFound, "queue", "list", "-V", name)
	sh.run(ok, "migrate", "--skip-unsupported")
	harness.Contains(t, sh.table("queue", "list", "-V", name), "jobs")
}
