// Package scene sets the stage for tests of AMQP features: a queue type, and a declarer,
// a publisher and a consumer that each use a different node of one cluster.
package scene

import (
	"hash/crc32"
	"maps"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
)

// The queue types.
const (
	Classic = "classic"
	Quorum  = "quorum"
)

// Scene is one test's view of a cluster. What it declares is deleted when the test ends.
type Scene struct {
	Type                          string
	Declarer, Publisher, Consumer *harness.Client

	t                 *testing.T
	urls              []string // in the order of the clients above
	queues, exchanges []string
}

// Play is the body of a test.
type Play func(t *testing.T, s *Scene)

// Both runs a test on each queue type.
func Both(t *testing.T, play Play) { run(t, play, Classic, Quorum) }

// Only runs a test of something that belongs to one queue type, or does not involve a queue's type.
func Only(t *testing.T, queueType string, play Play) { run(t, play, queueType) }

// BothOnWarren runs a test of a feature that RabbitMQ has on one queue type and Warren on both.
func BothOnWarren(t *testing.T, elsewhere string, play Play) {
	if isWarren(harness.Dial(t, harness.URLs(t)[0])) {
		Both(t, play)
	} else {
		Only(t, elsewhere, play)
	}
}

func isWarren(conn *amqp.Connection) bool { return conn.Properties["warren_version"] != nil }

func run(t *testing.T, play Play, queueTypes ...string) {
	t.Parallel()
	for _, queueType := range queueTypes {
		t.Run(queueType, func(t *testing.T) {
			t.Parallel()
			urls := harness.URLs(t)
			// Rotating the roles spreads the queues' leaders over the nodes.
			first := crc32.ChecksumIEEE([]byte(t.Name())) % uint32(len(urls))
			s := New(t, queueType, slices.Concat(urls[first:], urls[:first]))
			t.Cleanup(s.strike)
			play(t, s)
		})
	}
}

// New connects the declarer, the publisher and the consumer to the three URLs.
func New(t *testing.T, queueType string, urls []string) *Scene {
	t.Helper()
	s := &Scene{Type: queueType, t: t}
	s.Connect(urls)
	return s
}

// Connect replaces the three clients.
func (s *Scene) Connect(urls []string) {
	s.t.Helper()
	s.urls = urls
	s.Declarer = harness.Connect(s.t, urls[0])
	s.Publisher = harness.Connect(s.t, urls[1])
	s.Consumer = harness.Connect(s.t, urls[2])
}

func (s *Scene) strike() {
	c := harness.Connect(s.t, s.urls[0])
	for _, queue := range s.queues {
		_, err := c.QueueDelete(queue, false, false, false)
		harness.Check(s.t, err)
	}
	for _, exchange := range s.exchanges {
		harness.Check(s.t, c.ExchangeDelete(exchange, false, false))
	}
}

// Level brings RabbitMQ's other nodes up to date with the topology, by a write through each
// that changes nothing. Warren promises that they already are, so it gets no such help.
func (s *Scene) Level() {
	s.t.Helper()
	if isWarren(s.Declarer.Conn) {
		return
	}
	for _, c := range []*harness.Client{s.Declarer, s.Publisher, s.Consumer} {
		if !c.Conn.IsClosed() {
			writer := harness.Open(s.t, c.Conn)
			harness.Check(s.t, writer.ExchangeDelete("never-declared", false, false))
			harness.Check(s.t, writer.Close())
		}
	}
}

// Another opens one more connection to the consumer's node.
func (s *Scene) Another() *harness.Client {
	s.t.Helper()
	return harness.Connect(s.t, s.urls[2])
}

// Args returns the arguments with the scene's queue type added.
func (s *Scene) Args(args amqp.Table) amqp.Table {
	all := amqp.Table{"x-queue-type": s.Type}
	maps.Copy(all, args)
	return all
}

// QueueName returns a name for a queue that the test declares itself.
func (s *Scene) QueueName() string {
	s.queues = append(s.queues, harness.Name(s.t))
	return s.queues[len(s.queues)-1]
}

// ExchangeName returns a name for an exchange that the test declares itself.
func (s *Scene) ExchangeName() string {
	s.exchanges = append(s.exchanges, harness.Name(s.t))
	return s.exchanges[len(s.exchanges)-1]
}

// Queue declares a durable queue of the scene's type.
func (s *Scene) Queue(args amqp.Table) string {
	s.t.Helper()
	return s.queueOn(s.Declarer, args)
}

// QueueElsewhere is Queue through the consumer's node, which gives it another leader.
func (s *Scene) QueueElsewhere(args amqp.Table) string {
	s.t.Helper()
	return s.queueOn(s.Consumer, args)
}

func (s *Scene) queueOn(c *harness.Client, args amqp.Table) string {
	s.t.Helper()
	name := s.QueueName()
	c.DeclareQueue(name, s.Args(args))
	s.Level()
	return name
}

// Exchange declares a durable exchange.
func (s *Scene) Exchange(kind string, args amqp.Table) string {
	s.t.Helper()
	name := s.ExchangeName()
	s.Declarer.DeclareExchange(name, kind, args)
	s.Level()
	return name
}

// Done checks the result of a change to the topology, and levels the nodes.
func (s *Scene) Done(err error) {
	s.t.Helper()
	harness.Check(s.t, err)
	s.Level()
}

// Bound declares a queue and binds it to the exchange with each key.
func (s *Scene) Bound(exchange string, keys ...string) string {
	s.t.Helper()
	queue := s.Queue(nil)
	for _, key := range keys {
		s.Done(s.Declarer.QueueBind(queue, key, exchange, false, nil))
	}
	return queue
}

// DeadLettering declares a queue with the arguments, and one that gets its dead letters elsewhere.
func (s *Scene) DeadLettering(args amqp.Table) (source, dead string) {
	s.t.Helper()
	dead = s.QueueElsewhere(nil)
	return s.Queue(DeadLetterTo(dead, args)), dead
}

// DeadLetterTo returns the arguments, with those added that send dead letters straight to a queue.
func DeadLetterTo(queue string, args amqp.Table) amqp.Table {
	all := amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue}
	maps.Copy(all, args)
	return all
}

// Refuses requires the reply code from an attempt on a new connection, and returns the reply text.
// The attempt may return nil after a method that has no reply.
func (s *Scene) Refuses(code int, attempt func(c *harness.Client) error) string {
	s.t.Helper()
	c := s.Another()
	defer c.Conn.Close()
	err := attempt(c)
	if err == nil {
		err = c.Closed()
	}
	reason := harness.Refused(s.t, err, code).Reason
	if code < amqp.FrameError && code != amqp.ConnectionForced {
		harness.Open(s.t, c.Conn)
	} else {
		harness.WaitFor(s.t, "the connection to close", c.Conn.IsClosed)
	}
	return reason
}

// RefusesQueue requires the reply code from the declaration of a durable queue.
func (s *Scene) RefusesQueue(code int, name string, args amqp.Table) string {
	s.t.Helper()
	return s.Refuses(code, func(c *harness.Client) error {
		return Err(c.QueueDeclare(name, true, false, false, false, s.Args(args)))
	})
}

// Returned requires that a publish is confirmed, and has by then come back as unroutable.
func (s *Scene) Returned(exchange, key string, message amqp.Publishing) amqp.Return {
	s.t.Helper()
	s.Publisher.Send(exchange, key, message)
	harness.Equal(s.t, "returns before the confirm", len(s.Publisher.Returns), 1)
	returned := <-s.Publisher.Returns
	harness.Equal(s.t, "reply code", returned.ReplyCode, amqp.NoRoute)
	harness.Equal(s.t, "returned body", string(returned.Body), string(message.Body))
	return returned
}

// WaitGone waits until a queue is gone. It finds out by publishing, which does not renew x-expires.
func (s *Scene) WaitGone(queue string) {
	s.t.Helper()
	harness.WaitFor(s.t, "queue "+queue+" to go", func() bool {
		s.Publisher.Offer("", queue, harness.Text("probe"))
		return len(s.Publisher.Returns) > 0
	})
	<-s.Publisher.Returns
	harness.Equal(s.t, "queue exists", s.Publisher.HasQueue(queue), false)
}
