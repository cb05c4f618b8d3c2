package e2e

import (
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
	"github.com/warrenmq/warren/e2e/scene"
)

// wait is long enough for the fault to strike first on all but the slowest machines.
const wait = 4 * time.Second

// features each put a queue into some state, and return the check to make after a fault.
// Those that wait for a time come last, just before the fault.
var features = []struct {
	name    string
	arrange func(t *testing.T, s *scene.Scene) (check func())
}{
	{"priorities", func(_ *testing.T, s *scene.Scene) func() {
		queue := s.Queue(amqp.Table{"x-max-priority": 10})
		s.Publisher.Send("", queue, scene.Ranked("low", 1))
		s.Publisher.Send("", queue, scene.Ranked("high", 9))
		return func() {
			s.Publisher.Send("", queue, scene.Ranked("middle", 5))
			s.Consumer.Drain(queue, "high", "middle", "low")
		}
	}},
	{"deduplication", func(_ *testing.T, s *scene.Scene) func() {
		queue := s.Queue(amqp.Table{"x-message-deduplication": true})
		s.Publisher.Send("", queue, scene.Keyed("original", "key"))
		return func() {
			s.Publisher.Send("", queue, scene.Keyed("duplicate", "key"))
			s.Consumer.Drain(queue, "original")
		}
	}},
	{"delivery counts", func(t *testing.T, s *scene.Scene) func() {
		queue, dead := s.DeadLettering(amqp.Table{"x-delivery-limit": 2})
		s.Publisher.Put(queue, "poison")
		for range 2 {
			harness.Check(t, s.Consumer.Take(queue).Reject(true))
		}
		s.Consumer.WaitMessages(queue, 1)
		return func() {
			last := s.Consumer.Take(queue)
			harness.Equal(t, "redelivered", last.Redelivered, true)
			if s.Type == scene.Quorum {
				harness.Equal(t, "x-delivery-count", last.Headers["x-delivery-count"], any(int64(2)))
			}
			harness.Check(t, last.Reject(true))
			scene.DiedOnce(t, s.Consumer.Drain(dead, "poison")[0], queue, "delivery_limit")
		}
	}},
	{"dead letters in flight from the leader", func(_ *testing.T, s *scene.Scene) func() {
		return heldDeadLetters(s, s.Declarer, s.Consumer)
	}},
	{"dead letters in flight to the leader", func(_ *testing.T, s *scene.Scene) func() {
		return heldDeadLetters(s, s.Consumer, s.Declarer)
	}},
	{"TTL", func(t *testing.T, s *scene.Scene) func() {
		queue, dead := s.DeadLettering(amqp.Table{"x-message-ttl": time.Hour.Milliseconds()})
		s.Publisher.Put(queue, "lasting")
		s.Publisher.Send("", queue, scene.Expiring("expiring", wait))
		deadline := time.After(wait)
		return func() {
			<-deadline // Had the fault restarted its clock, the message would still be alive now.
			s.Consumer.Drain(queue, "lasting")
			scene.DiedOnce(t, s.Consumer.Drain(dead, "expiring")[0], queue, "expired")
		}
	}},
	{"delays", func(t *testing.T, s *scene.Scene) func() {
		exchange := s.Exchange("x-delayed-message", amqp.Table{"x-delayed-type": "fanout"})
		queue, start := s.Bound(exchange, ""), time.Now()
		s.Publisher.Send(exchange, "", scene.Delayed("tomorrow", 24*time.Hour))
		s.Publisher.Send(exchange, "", scene.Delayed("due", wait))
		return func() {
			s.Consumer.Drain(queue, "due")
			scene.NotBefore(t, start, wait)
		}
	}},
	{"retries", func(t *testing.T, s *scene.Scene) func() {
		queue := s.Queue(amqp.Table{"x-delayed-retry-type": "all", "x-delayed-retry-min": wait.Milliseconds()})
		s.Publisher.Put(queue, "retried")
		start := time.Now()
		harness.Check(t, s.Consumer.Take(queue).Reject(true))
		s.Consumer.Inspect(queue)
		return func() {
			s.Consumer.Drain(queue, "retried")
			scene.NotBefore(t, start, wait)
		}
	}},
	{"queue expiry", func(_ *testing.T, s *scene.Scene) func() {
		queue := s.Queue(amqp.Table{"x-expires": wait.Milliseconds()})
		return func() { s.WaitGone(queue) }
	}},
}

// heldDeadLetters leaves most of a queue's dead letters waiting for room in their target.
func heldDeadLetters(s *scene.Scene, sourceDeclarer, targetDeclarer *harness.Client) (check func()) {
	const room = 4
	source, target, bodies := s.QueueName(), s.QueueName(), scene.Numbers(2*room)
	targetDeclarer.DeclareQueue(target, s.Args(amqp.Table{"x-max-length": room, "x-overflow": "reject-publish"}))
	sourceDeclarer.DeclareQueue(source, s.Args(scene.DeadLetterTo(target, amqp.Table{"x-max-length": 0})))
	s.Publisher.Put(source, bodies...)
	s.Consumer.WaitMessages(target, room)
	return func() { s.Consumer.Drain(target, bodies...) }
}

func TestFeaturesSurvive(t *testing.T) {
	t.Parallel()
	// The first node declares the queues, and so leads them.
	for name, fault := range map[string]func(c *harness.Cluster) (serving []*harness.Node){
		"a leader kill":  func(c *harness.Cluster) []*harness.Node { c.Nodes[0].Kill(); return c.Running() },
		"a full restart": func(c *harness.Cluster) []*harness.Node { c.KillAll(); c.StartAll(); return c.Nodes },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := harness.Start(t, 3)
			waitUntilAllLead(t, c)
			survive(t, c, fault)
		})
	}
}

// survive arranges every feature on both queue types, injects one fault, and then checks them
// all at once, so that no check's wait hides a message that another would have seen too early.
func survive(t *testing.T, c *harness.Cluster, fault func(*harness.Cluster) []*harness.Node) {
	var arranged, finished sync.WaitGroup
	var serving []*harness.Node
	struck := make(chan struct{})
	defer finished.Wait()
	defer close(struck)
	for _, feature := range features {
		for _, queueType := range []string{scene.Classic, scene.Quorum} {
			arranged.Add(1)
			done := sync.OnceFunc(arranged.Done)
			finished.Go(func() {
				defer done()
				t.Run(feature.name+"/"+queueType, func(t *testing.T) {
					s := scene.New(t, queueType, urls(c.Nodes))
					check := feature.arrange(t, s)
					done()
					if <-struck; serving == nil {
						t.Fatal("the fault was not injected")
					}
					s.Connect(urls(serving))
					check()
				})
			})
			arranged.Wait()
		}
	}
	serving = fault(c)
}

// urls returns three URLs, from as many different nodes as there are.
func urls(nodes []*harness.Node) []string {
	return []string{nodes[0].URL(), nodes[1%len(nodes)].URL(), nodes[2%len(nodes)].URL()}
}
