package behaviour

import (
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
	"github.com/warrenmq/warren/e2e/scene"
)

func TestMaxLengthDropsTheHead(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		queue, dead := s.DeadLettering(amqp.Table{"x-max-length": 2, "x-overflow": "drop-head"})
		s.Publisher.Put(queue, "unacked")
		s.Declarer.Take(queue)
		s.Publisher.Put(queue, "a", "b", "c", "d")
		s.Consumer.Drain(queue, "c", "d")
		scene.DiedOnce(t, s.Consumer.Drain(dead, "a", "b")[0], queue, "maxlen")
	})
}

func TestMaxLengthBytesCountsBodies(t *testing.T) {
	scene.Both(t, func(_ *testing.T, s *scene.Scene) {
		queue := s.Queue(amqp.Table{"x-max-length-bytes": 6})
		s.Publisher.Put(queue, "aaa", "bbb", "cc", "d")
		s.Consumer.Drain(queue, "bbb", "cc", "d")
		s.Publisher.Put(queue, "a", "oversized")
		s.Consumer.Drain(queue)
	})
}

func TestRejectPublishIsExact(t *testing.T) {
	scene.BothOnWarren(t, scene.Classic, func(t *testing.T, s *scene.Scene) {
		const limit = 3
		queue, dead := s.DeadLettering(amqp.Table{"x-max-length": limit, "x-overflow": "reject-publish"})
		roomy, bodies := s.Queue(nil), scene.Numbers(20)
		var limited, others []*amqp.DeferredConfirmation
		for _, body := range bodies {
			limited = append(limited, s.Publisher.Begin("", queue, harness.Text(body)))
			others = append(others, s.Publisher.Begin("", roomy, harness.Text(body)))
		}
		for i := range bodies {
			harness.Equal(t, "confirm of limited "+strconv.Itoa(i), s.Publisher.Confirmed(limited[i]), i < limit)
			harness.Equal(t, "confirm of other "+strconv.Itoa(i), s.Publisher.Confirmed(others[i]), true)
		}
		s.Consumer.Drain(queue, bodies[:limit]...)
		s.Consumer.Drain(dead)
		s.Publisher.Put(queue, "room again")
	})
}

func TestOneRefusalNacksAFanOut(t *testing.T) {
	scene.BothOnWarren(t, scene.Classic, func(t *testing.T, s *scene.Scene) {
		exchange := s.Exchange("fanout", nil)
		full, roomy := s.Queue(amqp.Table{"x-max-length-bytes": 1, "x-overflow": "reject-publish"}), s.Bound(exchange, "")
		s.Done(s.Declarer.QueueBind(full, "", exchange, false, nil))
		s.Publisher.Put(full, "a")
		harness.Equal(t, "confirmed", s.Publisher.Offer(exchange, "", harness.Text("b")), false)
		s.Consumer.Drain(full, "a")
		s.Consumer.Drain(roomy, "b")
	})
}

func TestRejectPublishDeadLetters(t *testing.T) {
	scene.BothOnWarren(t, scene.Classic, func(t *testing.T, s *scene.Scene) {
		queue, dead := s.DeadLettering(amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish-dlx"})
		s.Publisher.Put(queue, "a")
		harness.Equal(t, "confirmed", s.Publisher.Offer("", queue, harness.Text("b")), false)
		s.Consumer.Drain(queue, "a")
		scene.DiedOnce(t, s.Consumer.Drain(dead, "b")[0], queue, "maxlen")
	})
}

func TestMessagePriority(t *testing.T) {
	scene.BothOnWarren(t, scene.Classic, func(t *testing.T, s *scene.Scene) {
		queue := s.Queue(amqp.Table{"x-max-priority": 9})
		s.Publisher.Put(queue, "none")
		for _, message := range []amqp.Publishing{
			scene.Ranked("1", 1), scene.Ranked("9", 9), scene.Ranked("5", 5), scene.Ranked("200", 200), scene.Ranked("5 again", 5),
		} {
			s.Publisher.Send("", queue, message)
		}
		deliveries := s.Consumer.Drain(queue, "9", "200", "5", "5 again", "1", "none")
		harness.Equal(t, "priority", deliveries[1].Priority, 200)
	})
}

func TestQueueTTL(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		const ttl = 200 * time.Millisecond
		queue, dead := s.DeadLettering(amqp.Table{"x-message-ttl": ttl.Milliseconds()})
		start := time.Now()
		s.Publisher.Put(queue, "a")
		s.Publisher.Send("", queue, scene.Expiring("the lower TTL wins", time.Hour))
		scene.DiedOnce(t, s.Consumer.Drain(dead, "a", "the lower TTL wins")[0], queue, "expired")
		scene.NotBefore(t, start, ttl)
		s.Consumer.Drain(queue)
	})
}

func TestMessageExpiration(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		queue, dead := s.DeadLettering(amqp.Table{"x-message-ttl": time.Hour.Milliseconds()})
		s.Publisher.Send("", queue, scene.Expiring("short", 50*time.Millisecond))
		s.Publisher.Put(queue, "long")
		letter := s.Consumer.Drain(dead, "short")[0]
		harness.Equal(t, "expiration", letter.Expiration, "")
		harness.Equal(t, "original-expiration", scene.DiedOnce(t, letter, queue, "expired")["original-expiration"], "50")
		s.Consumer.Drain(queue, "long")
	})
}

func TestZeroTTLReachesAWaitingConsumer(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		queue, dead := s.DeadLettering(amqp.Table{"x-message-ttl": 0})
		s.Publisher.Put(queue, "nobody waits")
		s.Consumer.Drain(dead, "nobody waits")
		deliveries := s.Consumer.Subscribe(queue, nil)
		s.Publisher.Put(queue, "awaited")
		harness.Expect(t, deliveries, "awaited")
	})
}

func TestRequeueKeepsTheDeadline(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		queue, dead := s.DeadLettering(amqp.Table{"x-message-ttl": 100})
		harness.Check(t, s.Consumer.Qos(1, 0, false))
		deliveries := s.Consumer.Subscribe(queue, nil)
		s.Publisher.Put(queue, "held", "clock")
		held := harness.Expect(t, deliveries, "held")[0]
		s.Declarer.Drain(dead, "clock")
		harness.Check(t, held.Reject(true))
		s.Declarer.Drain(dead, "held")
	})
}

func TestQuorumQueueHasTwoPriorities(t *testing.T) {
	scene.Only(t, scene.Quorum, func(_ *testing.T, s *scene.Scene) {
		queue := s.Queue(nil)
		s.Publisher.Put(queue, "low", "low")
		for range 4 {
			s.Publisher.Send("", queue, scene.Ranked("high", 5))
		}
		s.Consumer.Drain(queue, "high", "high", "low", "high", "high", "low")
	})
}
