package behaviour

import (
	"bytes"
	"crypto/rand"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
	"github.com/warrenmq/warren/e2e/scene"
)

func everyProperty() amqp.Publishing {
	return amqp.Publishing{
		Headers: amqp.Table{
			"bool": true, "int8": int8(-8), "uint8": byte(8), "int16": int16(-16), "uint16": uint16(16),
			"int32": int32(-32), "uint32": uint32(32), "int64": int64(-1 << 40),
			"float": float32(1.5), "double": 2.5, "decimal": amqp.Decimal{Scale: 2, Value: 314},
			"text": "h\xffllo", "bytes": []byte{0, 1}, "time": time.Unix(1700000000, 0), "void": nil,
			"array": []any{int32(1), "two"}, "table": amqp.Table{"nested": amqp.Table{}},
		},
		ContentType: "text/plain", ContentEncoding: "identity", DeliveryMode: amqp.Persistent, Priority: 3,
		CorrelationId: "correlation", ReplyTo: "reply", Expiration: "3600000", MessageId: "id",
		Timestamp: time.Unix(1600000000, 0), Type: "type", UserId: "guest", AppId: "app", Body: []byte("body"),
	}
}

func published(d amqp.Delivery) amqp.Publishing {
	return amqp.Publishing{
		Headers: d.Headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding,
		DeliveryMode: d.DeliveryMode, Priority: d.Priority, CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo,
		Expiration: d.Expiration, MessageId: d.MessageId, Timestamp: d.Timestamp, Type: d.Type,
		UserId: d.UserId, AppId: d.AppId, Body: d.Body,
	}
}

func TestEveryPropertyArrives(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		queue := s.Queue(nil)
		s.Publisher.Send("", queue, everyProperty())
		s.Publisher.Send("", queue, everyProperty())
		s.Publisher.Send("", queue, amqp.Publishing{Body: []byte("bare")})
		harness.Equal(t, "got", published(s.Consumer.Take(queue)), everyProperty())
		deliveries := s.Consumer.Subscribe(queue, nil)
		harness.Equal(t, "delivered", published(harness.Receive(t, deliveries)), everyProperty())
		harness.Equal(t, "bare", published(harness.Receive(t, deliveries)), amqp.Publishing{Body: []byte("bare")})
	})
}

func TestBodySizes(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		const framePayload = 128<<10 - 8
		queue := s.Queue(nil)
		deliveries := s.Consumer.Subscribe(queue, nil)
		for _, size := range []int{0, 1, framePayload, framePayload + 1, 5 << 20} {
			body := make([]byte, size)
			rand.Read(body)
			s.Publisher.Send("", queue, amqp.Publishing{Body: body})
			if got := harness.Receive(t, deliveries).Body; !bytes.Equal(got, body) {
				t.Fatalf("a body of %d bytes changed, and now has %d", size, len(got))
			}
		}
	})
}

func TestLongestRoutingKey(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		exchange, key := s.Exchange("direct", nil), strings.Repeat("k", 255)
		queue := s.Bound(exchange, key)
		s.Publisher.Send(exchange, key, harness.Text("a"))
		harness.Equal(t, "key", s.Consumer.Take(queue).RoutingKey, key)
	})
}

func TestMandatoryReturn(t *testing.T) {
	scene.Only(t, scene.Classic, func(t *testing.T, s *scene.Scene) {
		exchange, sent := s.Exchange("direct", nil), everyProperty()
		harness.Check(t, s.Publisher.Publish(exchange, "nowhere", false, false, harness.Text("not mandatory")))
		got := s.Returned(exchange, "nowhere", sent)
		harness.Equal(t, "headers", got.Headers, sent.Headers)
		harness.Equal(t, "return",
			[]string{got.ReplyText, got.Exchange, got.RoutingKey, got.MessageId, got.Expiration},
			[]string{"NO_ROUTE", exchange, "nowhere", sent.MessageId, sent.Expiration})
	})
}

func TestPipelinedPublishesKeepTheirOrder(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		queue, bodies := s.Queue(nil), scene.Numbers(2000)
		deliveries := s.Consumer.Subscribe(queue, nil)
		var pending []*amqp.DeferredConfirmation
		for _, body := range bodies {
			pending = append(pending, s.Publisher.Begin("", queue, harness.Text(body)))
		}
		for _, publish := range pending {
			harness.Equal(t, "confirmed", s.Publisher.Confirmed(publish), true)
		}
		harness.Expect(t, deliveries, bodies...)
	})
}

func TestConfirmNumbersStartAtTheFirstSelect(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		queue := s.Queue(nil)
		confirms := s.Publisher.NotifyPublish(make(chan amqp.Confirmation, 2))
		harness.Check(t, s.Publisher.Publish("", queue, false, false, harness.Text("before")))
		for tag := range uint64(2) {
			harness.Check(t, s.Publisher.Confirm(false))
			harness.Check(t, s.Publisher.Publish("", queue, false, false, harness.Text("after")))
			harness.Equal(t, "confirm", harness.Receive(t, confirms), amqp.Confirmation{DeliveryTag: tag + 1, Ack: true})
		}
		s.Consumer.Drain(queue, "before", "after", "after")
	})
}

func TestPublishesBeforeACleanCloseArrive(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		queue, bodies := s.Queue(nil), scene.Numbers(20)
		for _, body := range bodies {
			harness.Check(t, s.Publisher.Publish("", queue, false, false, harness.Text(body)))
		}
		harness.Check(t, s.Publisher.Conn.Close())
		harness.Expect(t, s.Consumer.Subscribe(queue, nil), bodies...)
	})
}

func TestInvalidPublishes(t *testing.T) {
	scene.Both(t, func(_ *testing.T, s *scene.Scene) {
		queue := s.Queue(nil)
		for _, message := range []amqp.Publishing{
			{UserId: "someone else"},
			{Expiration: "1.5"},
			{Expiration: " 10"},
			{Expiration: "-1"},
			{Expiration: strings.Repeat("9", 20)},
		} {
			s.Refuses(amqp.PreconditionFailed, func(c *harness.Client) error { return c.Publish("", queue, false, false, message) })
		}
		s.Refuses(amqp.NotImplemented, func(c *harness.Client) error { return c.Publish("", queue, false, true, harness.Text("a")) })
		s.Consumer.Drain(queue)
	})
}

func TestUpdateSecret(t *testing.T) {
	scene.Only(t, scene.Classic, func(t *testing.T, s *scene.Scene) {
		queue := s.Queue(nil)
		harness.Check(t, s.Publisher.Conn.UpdateSecret("guest", "refresh"))
		s.Publisher.Put(queue, "a")
		s.Consumer.Drain(queue, "a")
	})
}

func TestDirectReplyTo(t *testing.T) {
	scene.Both(t, func(t *testing.T, s *scene.Scene) {
		const pseudoQueue = "amq.rabbitmq.reply-to"
		requests, request := s.Queue(nil), amqp.Publishing{ReplyTo: pseudoQueue, Body: []byte("ping")}
		caller, server := s.Publisher, s.Consumer
		caller.Inspect(pseudoQueue)
		replies, err := caller.Consume(pseudoQueue, "replies", true, false, false, false, nil)
		harness.Check(t, err)
		caller.Send("", requests, request)

		address := server.Drain(requests, "ping")[0].ReplyTo
		harness.Contains(t, address, pseudoQueue+".")
		harness.Equal(t, "consumers at the address", server.Inspect(address).Consumers, 1)
		server.Send("", address, amqp.Publishing{CorrelationId: "7", Body: []byte("pong")})
		harness.Equal(t, "correlation id", harness.Expect(t, replies, "pong")[0].CorrelationId, "7")
		harness.Equal(t, "returned replies", len(server.Returns), 0)

		harness.Check(t, caller.Conn.Close())
		server.Put(address, "too late")
		s.Refuses(amqp.PreconditionFailed, func(c *harness.Client) error { return c.Publish("", requests, false, false, request) })
		s.Refuses(amqp.PreconditionFailed, func(c *harness.Client) error {
			return scene.Err(c.Consume(pseudoQueue, "", false, false, false, false, nil))
		})
	})
}
