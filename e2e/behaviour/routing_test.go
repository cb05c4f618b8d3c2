package behaviour

import (
	"fmt"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
	"github.com/warrenmq/warren/e2e/scene"
)

// sendKeys publishes each key as its own body.
func sendKeys(s *scene.Scene, exchange string, keys ...string) {
	for _, key := range keys {
		s.Publisher.Send(exchange, key, harness.Text(key))
	}
}

func TestDirectExchange(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		exchange := s.Exchange("direct", nil)
		red, both := s.Bound(exchange, "red"), s.Bound(exchange, "red", "blue", "blue")
		sendKeys(s, exchange, "red", "blue")
		first := s.Consumer.Drain(red, "red")[0]
		harness.Equal(t, "origin", []string{first.Exchange, first.RoutingKey}, []string{exchange, "red"})
		s.Consumer.Drain(both, "red", "blue")

		s.Done(s.Declarer.QueueUnbind(both, "blue", exchange, nil))
		s.Returned(exchange, "blue", harness.Text("unbound"))
	})
}

func TestFanoutExchange(t *testing.T) {
	scene.Both(t, func(_ *testing.T, s *scene.Scene) {
		exchange := s.Exchange("fanout", nil)
		queues := []string{s.Bound(exchange, ""), s.Bound(exchange, "a", "b")}
		for _, elsewhere := range []*harness.Client{s.Publisher, s.Consumer} {
			queue := s.QueueName()
			elsewhere.DeclareQueue(queue, s.Args(nil))
			s.Done(elsewhere.QueueBind(queue, "", exchange, false, nil))
			queues = append(queues, queue)
		}
		sendKeys(s, exchange, "x", "y")
		for _, queue := range queues {
			s.Consumer.Drain(queue, "x", "y")
		}
	})
}

func TestTopicExchange(t *testing.T) {
	scene.Both(t, func(_ *testing.T, s *scene.Scene) {
		exchange := s.Exchange("topic", nil)
		keys := []string{"", ".", "a", "a.b", "a..c", "a.b.c", "a.b.c.d", "a*"}
		want := map[string][]string{}
		for pattern, matches := range map[string][]string{
			"#":       keys,
			"*":       {"a", "a*"},
			"*.*":     {".", "a.b"},
			"a.*":     {"a.b"},
			"a.*.c.#": {"a..c", "a.b.c", "a.b.c.d"},
			"#.b.#":   {"a.b", "a.b.c", "a.b.c.d"},
			"a*":      {"a*"},
		} {
			want[s.Bound(exchange, pattern)] = matches
		}
		sendKeys(s, exchange, keys...)
		for queue, matches := range want {
			s.Consumer.Drain(queue, matches...)
		}
	})
}

func TestHeadersExchange(t *testing.T) {
	scene.Both(t, func(_ *testing.T, s *scene.Scene) {
		exchange := s.Exchange("headers", nil)
		want := map[string][]string{}
		for _, c := range []struct {
			binding amqp.Table
			matches []string
		}{
			{amqp.Table{"a": "1", "b": int32(2)}, []string{"ab"}},
			{amqp.Table{"x-match": "any", "a": "1", "b": int32(2)}, []string{"a", "ab"}},
			{amqp.Table{"x-match": "all", "x-c": "3"}, []string{"none", "a", "ab", "other a", "x"}},
			{amqp.Table{"x-match": "any"}, nil},
			{amqp.Table{"a": nil}, []string{"a", "ab", "other a"}},
			{amqp.Table{"x-match": "all-with-x", "x-c": "3"}, []string{"x"}},
			{amqp.Table{"x-match": "any-with-x", "x-c": "3", "b": int32(2)}, []string{"ab", "x"}},
		} {
			queue := s.Queue(nil)
			s.Done(s.Declarer.QueueBind(queue, "", exchange, false, c.binding))
			want[queue] = c.matches
		}
		s.Publisher.Send(exchange, "", harness.Text("none"))
		s.Publisher.Send(exchange, "", scene.Headed("a", amqp.Table{"a": "1"}))
		s.Publisher.Send(exchange, "", scene.Headed("ab", amqp.Table{"a": "1", "b": int64(2)}))
		s.Publisher.Send(exchange, "", scene.Headed("other a", amqp.Table{"a": "2"}))
		s.Publisher.Send(exchange, "", scene.Headed("x", amqp.Table{"x-c": "3"}))
		for queue, matches := range want {
			s.Consumer.Drain(queue, matches...)
		}
		s.Refuses(amqp.PreconditionFailed, func(c *harness.Client) error {
			return c.QueueBind(s.Queue(nil), "", exchange, false, amqp.Table{"x-match": "most"})
		})
	})
}

func TestStandardExchanges(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		queue := s.Queue(nil)
		headers := amqp.Table{"for": queue}
		for exchange, kind := range map[string]string{
			"amq.direct": "direct", "amq.topic": "topic", "amq.headers": "headers", "amq.match": "headers",
		} {
			s.Declarer.DeclareExchange(exchange, kind, nil)
			s.Done(s.Declarer.QueueBind(queue, queue, exchange, false, headers))
			s.Publisher.Send(exchange, queue, scene.Headed(exchange, headers))
			s.Consumer.Drain(queue, exchange)
		}
		// Every other test's messages would pass through this one, so it is only looked at.
		s.Declarer.DeclareExchange("amq.fanout", "fanout", nil)
	})
}

func TestArgumentsArePartOfABinding(t *testing.T) {
	scene.Only(t, scene.Classic, func(_ *testing.T, s *scene.Scene) {
		exchange, args := s.Exchange("direct", nil), amqp.Table{"owner": "other"}
		queue := s.Bound(exchange, "key")
		s.Done(s.Declarer.QueueBind(queue, "key", exchange, false, args))
		s.Done(s.Declarer.QueueUnbind(queue, "key", exchange, nil))
		sendKeys(s, exchange, "key")
		s.Consumer.Drain(queue, "key")
		s.Done(s.Declarer.QueueUnbind(queue, "key", exchange, args))
		s.Returned(exchange, "key", harness.Text("unbound"))
	})
}

func TestExchangeBindingsGiveOneCopy(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		top, left, right := s.Exchange("topic", nil), s.Exchange("fanout", nil), s.Exchange("direct", nil)
		s.Done(s.Declarer.ExchangeBind(left, "#", top, false, nil))
		s.Done(s.Declarer.ExchangeBind(right, "a.*", top, false, nil))
		s.Done(s.Declarer.ExchangeBind(top, "", left, false, nil))
		queue := s.Bound(left, "")
		s.Done(s.Declarer.QueueBind(queue, "a.b", right, false, nil))
		sendKeys(s, top, "a.b")
		harness.Equal(t, "exchange", s.Consumer.Drain(queue, "a.b")[0].Exchange, top)

		s.Done(s.Declarer.ExchangeUnbind(left, "#", top, false, nil))
		s.Returned(top, "c", harness.Text("unbound"))
	})
}

func TestAlternateExchange(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		alternate := s.Exchange("fanout", nil)
		exchange := s.Exchange("direct", amqp.Table{"alternate-exchange": alternate})
		matched, rest := s.Bound(exchange, "match"), s.Bound(alternate, "")
		s.Done(s.Declarer.ExchangeBind(s.Exchange("fanout", nil), "dead end", exchange, false, nil))
		sendKeys(s, exchange, "match", "other")
		s.Returned(exchange, "dead end", harness.Text("matched an empty exchange"))
		s.Consumer.Drain(matched, "match")
		harness.Equal(t, "exchange", s.Consumer.Drain(rest, "other")[0].Exchange, exchange)

		s.Done(s.Declarer.ExchangeDelete(alternate, false, false))
		s.Returned(exchange, "other", harness.Text("no alternate"))
	})
}

func TestAnEmptyAlternateIsNotTheDefaultExchange(t *testing.T) {
	scene.Only(t, scene.Classic, func(_ *testing.T, s *scene.Scene) {
		s.Returned(s.Exchange("direct", amqp.Table{"alternate-exchange": ""}), s.Queue(nil), harness.Text("a"))
	})
}

func TestInternalExchange(t *testing.T) {
	scene.Both(t, func(_ *testing.T, s *scene.Scene) {
		public, internal := s.Exchange("fanout", nil), s.ExchangeName()
		s.Done(s.Declarer.ExchangeDeclare(internal, "fanout", true, false, true, false, nil))
		s.Done(s.Declarer.ExchangeBind(internal, "", public, false, nil))
		queue := s.Bound(internal, "")
		s.Refuses(amqp.AccessRefused, func(c *harness.Client) error {
			return c.Publish(internal, "", false, false, harness.Text("refused"))
		})
		sendKeys(s, public, "through")
		s.Consumer.Drain(queue, "through")
	})
}

func TestCopyHeaders(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		to, cc, bcc := s.Queue(nil), s.Queue(nil), s.Queue(nil)
		copies := []any{cc, to, int32(7)}
		s.Publisher.Send("", to, scene.Headed("a", amqp.Table{"CC": copies, "BCC": []any{bcc, cc}}))
		for _, queue := range []string{to, cc, bcc} {
			delivery := s.Consumer.Drain(queue, "a")[0]
			harness.Equal(t, "routing key", delivery.RoutingKey, to)
			harness.Equal(t, "headers", delivery.Headers, amqp.Table{"CC": copies})
		}
		s.Refuses(amqp.PreconditionFailed, func(c *harness.Client) error {
			return c.Publish("", to, false, false, scene.Headed("a", amqp.Table{"CC": cc}))
		})
	})
}

func TestConsistentHashExchange(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		const keys = 60
		exchange := s.Exchange("x-consistent-hash", nil)
		queues := []string{s.Bound(exchange, "10"), s.Bound(exchange, "10")}
		var pending []*amqp.DeferredConfirmation
		for i := range 2 * keys {
			pending = append(pending, s.Publisher.Begin(exchange, fmt.Sprint("key", i%keys), harness.Text("")))
		}
		for _, publish := range pending {
			harness.Equal(t, "confirmed", s.Publisher.Confirmed(publish), true)
		}
		total := 0
		for _, queue := range queues {
			seen := map[string]int{}
			for range s.Consumer.Inspect(queue).Messages {
				seen[s.Consumer.Take(queue).RoutingKey]++
			}
			harness.Equal(t, "the queue got a share", len(seen) > 0, true)
			for key, count := range seen {
				harness.Equal(t, "messages of "+key+" in one queue", count, 2)
			}
			total += len(seen)
		}
		harness.Equal(t, "keys", total, keys)
		for _, weight := range []string{"0", "heavy"} {
			s.Refuses(amqp.PreconditionFailed, func(c *harness.Client) error {
				return c.QueueBind(s.Queue(nil), weight, exchange, false, nil)
			})
		}
	})
}

func TestConsistentHashOfAHeaderOrProperty(t *testing.T) {
	scene.Only(t, scene.Classic, func(t *testing.T, s *scene.Scene) {
		keys := scene.Numbers(20)
		for _, args := range []amqp.Table{{"hash-header": "tenant"}, {"hash-property": "message_id"}} {
			exchange := s.Exchange("x-consistent-hash", args)
			first, second := s.Bound(exchange, "1"), s.Bound(exchange, "1")
			for _, key := range keys {
				s.Publisher.Send(exchange, key, amqp.Publishing{Headers: amqp.Table{"tenant": "same"}, MessageId: "same"})
			}
			counts := []int{s.Consumer.Inspect(first).Messages, s.Consumer.Inspect(second).Messages}
			harness.Equal(t, "messages in the chosen queue", slices.Max(counts), len(keys))
		}
	})
}
