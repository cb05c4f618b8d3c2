package chaos

import (
	"strconv"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
)

// holding is a client with an unacknowledged message and an exclusive queue, and another that waits for both.
type holding struct {
	queue, exclusive string
	holder, heir     *harness.Client
	inherited        <-chan amqp.Delivery
}

func holdThrough(t *testing.T, victim, survivor *harness.Node) holding {
	t.Helper()
	h := holding{queue: "held", exclusive: "exclusive", holder: harness.Connect(t, victim.URL()), heir: harness.Connect(t, survivor.URL())}
	h.holder.DeclareQueue(h.queue, nil)
	_, err := h.holder.QueueDeclare(h.exclusive, false, false, true, false, nil)
	harness.Check(t, err)
	h.holder.Put(h.queue, "a")
	harness.Expect(t, h.holder.Subscribe(h.queue, nil), "a")
	h.inherited = h.heir.Subscribe(h.queue, nil)
	return h
}

func (h holding) requireReleased(t *testing.T) {
	t.Helper()
	harness.Equal(t, "redelivered", harness.Expect(t, h.inherited, "a")[0].Redelivered, true)
	harness.Eventually(t, func() error {
		_, err := harness.Open(t, h.heir.Conn).QueueDeclare(h.exclusive, false, false, true, false, nil)
		return err
	})
}

func requireFenced(t *testing.T, n *harness.Node, client *harness.Client) {
	t.Helper()
	harness.Refused(t, client.Closed(), amqp.ConnectionForced)
	if n.Ready() == nil {
		t.Error("the fenced node says that it is ready")
	}
	if conn, err := amqp.Dial(n.URL()); err == nil {
		conn.Close()
		t.Error("the fenced node lets a new client in")
	}
}

func TestLostNodeIsReleased(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*harness.Node){"killed": (*harness.Node).Kill, "frozen": (*harness.Node).Freeze} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := harness.Start(t, 3)
			held := holdThrough(t, c.Nodes[0], c.Nodes[1])
			lose(c.Nodes[0])
			held.requireReleased(t)
		})
	}
}

func TestLastNodeFencesItself(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, 3)
	client := harness.Connect(t, c.Nodes[0].URL())
	c.Nodes[1].Kill()
	c.Nodes[2].Kill()
	requireFenced(t, c.Nodes[0], client)
}

func TestTerminationLetsAcksAndConfirmsLand(t *testing.T) {
	t.Parallel()
	const held, limit = 20, 100_000
	c := harness.Start(t, 3)
	leaving := c.Nodes[0]
	consumer, publisher := harness.Connect(t, leaving.URL()), harness.Connect(t, leaving.URL())
	consumer.DeclareQueue("acked", nil)
	publisher.DeclareQueue("published", nil)
	var bodies []string
	for i := range held {
		bodies = append(bodies, strconv.Itoa(i))
	}
	consumer.Put("acked", bodies...)
	deliveries := harness.Expect(t, consumer.Subscribe("acked", nil), bodies...)

	// Publishes are in flight from before the signal until the connection closes.
	harness.Check(t, publisher.Confirm(false))
	begun, ended := make(chan struct{}), make(chan []*amqp.DeferredConfirmation)
	go func() {
		var sent []*amqp.DeferredConfirmation
		for len(sent) < limit {
			confirmation, err := publisher.PublishWithDeferredConfirm("", "published", false, false, harness.Text("m"))
			if err != nil {
				break
			}
			if sent = append(sent, confirmation); len(sent) == window {
				close(begun)
			} else if len(sent) > window {
				sent[len(sent)-window].Wait()
			}
		}
		ended <- sent
	}()
	<-begun
	leaving.Signal(syscall.SIGTERM)
	harness.WaitFor(t, "the node to turn unready", func() bool { return leaving.Ready() != nil })
	harness.Check(t, deliveries[held-1].Ack(true))
	harness.Refused(t, consumer.Closed(), amqp.ConnectionForced)
	harness.Refused(t, publisher.Closed(), amqp.ConnectionForced)
	harness.Equal(t, "exit code", leaving.WaitExit(), 0)

	confirmed := 0
	for _, confirmation := range harness.Receive(t, ended) {
		if confirmation.Wait() {
			confirmed++
		}
	}
	survivor := harness.Connect(t, c.Nodes[1].URL())
	// All that was stored was confirmed too, so the publisher's resends will make no duplicate.
	harness.Equal(t, "messages stored", survivor.Inspect("published").Messages, confirmed)
	survivor.Drain("acked")
}
