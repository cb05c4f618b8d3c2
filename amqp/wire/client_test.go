package wire

import (
	"bytes"
	"errors"
	"net"
	"reflect"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// peer plays the broker, with this package's codec, to a stock client.
type peer struct {
	t      *testing.T
	conn   net.Conn
	frames *Reader
}

func socketPair(t testing.TB) (client, server net.Conn) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	client, err = net.Dial("tcp", listener.Addr().String())
	must(t, err)
	server, err = listener.Accept()
	must(t, err)
	t.Cleanup(func() { client.Close(); server.Close() })
	return client, server
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %#v\nwant %#v", got, want)
	}
}

func (p *peer) next() Frame {
	p.t.Helper()
	frame, err := p.frames.Next()
	must(p.t, err)
	frame.Payload = bytes.Clone(frame.Payload)
	return frame
}

// method reads a method, and checks that it encodes to the client's very bytes.
func (p *peer) method() Method {
	p.t.Helper()
	frame := p.next()
	m, err := ParseMethod(frame.Payload)
	must(p.t, err)
	same(p.t, AppendMethod(nil, frame.Channel, m), AppendFrame(nil, frame.Type, frame.Channel, frame.Payload))
	return m
}

func (p *peer) write(frames []byte) {
	p.t.Helper()
	_, err := p.conn.Write(frames)
	must(p.t, err)
}

func (p *peer) send(m Method) {
	p.t.Helper()
	channel := uint16(1)
	if m.ID().OfConnection() {
		channel = 0
	}
	p.write(AppendMethod(nil, channel, m))
}

// serve expects the client's call to send want, and gives it the answer, if any.
func (p *peer) serve(call func() error, want, answer Method) {
	p.t.Helper()
	done := make(chan error, 1)
	go func() {
		err := call()
		if done <- err; err != nil {
			p.t.Error(err)
			p.conn.Close()
		}
	}()
	same(p.t, p.method(), want)
	if answer != nil {
		p.send(answer)
	}
	must(p.t, <-done)
}

func connect(t *testing.T) (p *peer, conn *amqp.Connection, ch *amqp.Channel) {
	client, server := socketPair(t)
	p = &peer{t, server, NewReader(server, nil)}
	opened := make(chan error, 1)
	go func() {
		var err error
		login := &amqp.PlainAuth{Username: "ann", Password: "secret"}
		conn, err = amqp.Open(client, amqp.Config{SASL: []amqp.Authentication{login}, Vhost: "shop", Locale: "en_US"})
		opened <- err
	}()
	greeting, err := p.frames.ReadGreeting()
	must(t, err)
	same(t, greeting, Greeting)
	p.send(&ConnectionStart{VersionMinor: 9, ServerProperties: Table{}.Append("product", TextValue("x")), Mechanisms: "PLAIN", Locales: "en_US"})
	login := p.method().(*ConnectionStartOk)
	same(t, []string{login.Mechanism, login.Response, login.Locale}, []string{"PLAIN", "\x00ann\x00secret", "en_US"})
	tuning := Tuning{ChannelMax: 7, FrameMax: MinFrameMax, Heartbeat: 600}
	p.send(&ConnectionTune{tuning})
	same[Method](t, p.method(), &ConnectionTuneOk{tuning})
	same[Method](t, p.method(), &ConnectionOpen{VirtualHost: "shop"})
	p.send(&ConnectionOpenOk{})
	must(t, <-opened)
	same(t, conn.Properties, amqp.Table{"product": "x"})
	p.serve(func() (err error) { ch, err = conn.Channel(); return err }, &ChannelOpen{}, &ChannelOpenOk{})
	return p, conn, ch
}

func TestMethodsOfAStockClient(t *testing.T) {
	p, conn, ch := connect(t)
	args, table := amqp.Table{"n": int64(5)}, Table{}.Append("n", IntValue(5))
	binding := ExchangeBinding{Destination: "to", Source: "from", RoutingKey: "k", Arguments: table}
	var queue amqp.Queue
	var purged, deleted int

	p.serve(func() error { return ch.ExchangeDeclare("e", "topic", true, false, true, false, args) },
		&ExchangeDeclare{Exchange: "e", Type: "topic", Durable: true, Internal: true, Arguments: table}, &ExchangeDeclareOk{})
	p.serve(func() error { return ch.ExchangeDeclarePassive("e", "", false, true, true, false, nil) },
		&ExchangeDeclare{Exchange: "e", Passive: true, AutoDelete: true, Internal: true}, &ExchangeDeclareOk{})
	p.serve(func() error { return ch.ExchangeBind("to", "k", "from", false, args) }, &ExchangeBind{binding}, &ExchangeBindOk{})
	p.serve(func() error { return ch.ExchangeUnbind("to", "k", "from", false, args) }, &ExchangeUnbind{binding}, &ExchangeUnbindOk{})
	p.serve(func() error { return ch.ExchangeDelete("e", true, false) }, &ExchangeDelete{Exchange: "e", IfUnused: true}, &ExchangeDeleteOk{})
	p.serve(func() (err error) { queue, err = ch.QueueDeclare("q", true, false, true, false, args); return err },
		&QueueDeclare{Queue: "q", Durable: true, Exclusive: true, Arguments: table}, &QueueDeclareOk{Queue: "q", MessageCount: 3, ConsumerCount: 4})
	same(t, queue, amqp.Queue{Name: "q", Messages: 3, Consumers: 4})
	p.serve(func() error { _, err := ch.QueueDeclare("q", true, true, false, true, nil); return err },
		&QueueDeclare{Queue: "q", Durable: true, AutoDelete: true, NoWait: true}, nil)
	p.serve(func() error { return ch.QueueBind("q", "k", "e", false, args) },
		&QueueBind{Queue: "q", Exchange: "e", RoutingKey: "k", Arguments: table}, &QueueBindOk{})
	p.serve(func() error { return ch.QueueUnbind("q", "k", "e", args) },
		&QueueUnbind{Queue: "q", Exchange: "e", RoutingKey: "k", Arguments: table}, &QueueUnbindOk{})
	p.serve(func() (err error) { purged, err = ch.QueuePurge("q", false); return err }, &QueuePurge{Queue: "q"}, &QueuePurgeOk{MessageCount: 8})
	p.serve(func() (err error) { deleted, err = ch.QueueDelete("q", false, true, false); return err },
		&QueueDelete{Queue: "q", IfEmpty: true}, &QueueDeleteOk{MessageCount: 9})
	same(t, []int{purged, deleted}, []int{8, 9})

	p.serve(func() error { return ch.Qos(10, 0, true) }, &BasicQos{PrefetchCount: 10, Global: true}, &BasicQosOk{})
	p.serve(func() error { _, err := ch.Consume("q", "c", false, true, true, false, args); return err },
		&BasicConsume{Queue: "q", ConsumerTag: "c", Exclusive: true, NoLocal: true, Arguments: table}, &BasicConsumeOk{ConsumerTag: "c"})
	p.serve(func() error { return ch.Cancel("c", false) }, &BasicCancel{ConsumerTag: "c"}, &BasicCancelOk{ConsumerTag: "c"})
	p.serve(func() error { _, _, err := ch.Get("q", true); return err }, &BasicGet{Queue: "q", NoAck: true}, &BasicGetEmpty{})
	p.serve(func() error { return ch.Ack(1<<40, true) }, &BasicAck{DeliveryTag: 1 << 40, Multiple: true}, nil)
	p.serve(func() error { return ch.Nack(2, false, true) }, &BasicNack{DeliveryTag: 2, Requeue: true}, nil)
	p.serve(func() error { return ch.Reject(3, true) }, &BasicReject{DeliveryTag: 3, Requeue: true}, nil)

	p.serve(func() error { return ch.Flow(true) }, &ChannelFlow{Active: true}, &ChannelFlowOk{Active: true})
	p.serve(ch.Tx, &TxSelect{}, &TxSelectOk{})
	p.serve(ch.TxCommit, &TxCommit{}, &TxCommitOk{})
	p.serve(ch.TxRollback, &TxRollback{}, &TxRollbackOk{})
	p.serve(func() error { return ch.Confirm(false) }, &ConfirmSelect{}, &ConfirmSelectOk{})
	p.serve(func() error { return conn.UpdateSecret("new", "why") },
		&ConnectionUpdateSecret{NewSecret: "new", Reason: "why"}, &ConnectionUpdateSecretOk{})

	blocked := conn.NotifyBlocked(make(chan amqp.Blocking, 2))
	p.send(&ConnectionBlocked{Reason: "disk"})
	p.send(&ConnectionUnblocked{})
	same(t, []amqp.Blocking{<-blocked, <-blocked}, []amqp.Blocking{{Active: true, Reason: "disk"}, {}})

	closed := ch.NotifyClose(make(chan *amqp.Error, 1))
	p.send(&ChannelClose{Errorf(NotFound, "no queue").Reason(IDQueueDeclare)})
	same[Method](t, p.method(), &ChannelCloseOk{})
	reason := <-closed
	same(t, []any{reason.Code, reason.Reason}, []any{404, "NOT_FOUND - no queue"})
	p.serve(conn.Close, &ConnectionClose{CloseReason{Code: ReplySuccess, Text: "kthxbai"}}, &ConnectionCloseOk{})
}

func TestMessageOfAStockClient(t *testing.T) {
	p, _, ch := connect(t)
	when := time.Unix(1700000000, 0)
	sent := amqp.Publishing{
		ContentType: "content_type", ContentEncoding: "content_encoding", CorrelationId: "correlation_id", ReplyTo: "reply_to",
		Expiration: "expiration", MessageId: "message_id", Type: "type", UserId: "user_id", AppId: "app_id",
		DeliveryMode: 2, Priority: 200, Timestamp: when, Body: bytes.Repeat([]byte("0123456789"), 1000),
		Headers: amqp.Table{
			"t": true, "b": int8(-1), "B": byte(255), "s": int16(-2), "I": int32(-3), "l": int64(-1 << 40), "f": float32(1.5), "d": 2.5,
			"D": amqp.Decimal{Scale: 2, Value: -314}, "S": "text", "x": []byte{0xff}, "T": when, "V": nil,
			"A": []any{"one", int32(2)}, "F": amqp.Table{"in": "side"}, "BCC": []any{"hidden"},
		},
	}
	p.serve(func() error { return ch.PublishWithContext(t.Context(), "e", "k", true, false, sent) },
		&BasicPublish{Exchange: []byte("e"), RoutingKey: []byte("k"), Mandatory: true}, nil)
	size, props, err := ParseContentHeader(p.next().Payload)
	must(t, err)
	var body []byte
	for uint64(len(body)) < size {
		body = append(body, p.next().Payload...)
	}
	for _, prop := range []Property{ContentType, ContentEncoding, CorrelationID, ReplyTo, Expiration, MessageID, Type, UserID, AppID} {
		text, _ := props.Get(prop)
		same(t, string(text), prop.String())
	}
	same(t, []uint64{props.Number(DeliveryMode), props.Number(Priority), props.Number(Timestamp)}, []uint64{2, 200, 1700000000})
	for name, want := range map[string]int64{"b": -1, "B": 255, "s": -2, "I": -3, "l": -1 << 40} {
		v, _ := props.Headers().Get(name)
		got, _ := v.Int()
		same(t, got, want)
	}

	// The client gets back all that it sent, in the same types, but for the edits.
	edited := props.Without(Expiration).With(ReplyTo, []byte("elsewhere")).
		With(Headers, props.Headers().Without("BCC").With("count", IntValue(1)))
	delete(sent.Headers, "BCC")
	sent.Headers["count"] = int64(1)
	var deliveries <-chan amqp.Delivery
	p.serve(func() (err error) { deliveries, err = ch.Consume("q", "c", true, false, false, false, nil); return err },
		&BasicConsume{Queue: "q", ConsumerTag: "c", NoAck: true}, &BasicConsumeOk{ConsumerTag: "c"})
	deliver := BasicDeliver{ConsumerTag: "c", DeliveryTag: 7, Redelivered: true, Exchange: []byte("e"), RoutingKey: []byte("k")}
	p.write(AppendContent(deliver.AppendFrame(nil, 1), 1, edited, body, MinFrameMax))
	same(t, <-deliveries, amqp.Delivery{
		Acknowledger: ch, ConsumerTag: "c", DeliveryTag: 7, Redelivered: true, Exchange: "e", RoutingKey: "k",
		ContentType: "content_type", ContentEncoding: "content_encoding", CorrelationId: "correlation_id", ReplyTo: "elsewhere",
		MessageId: "message_id", Type: "type", UserId: "user_id", AppId: "app_id",
		DeliveryMode: 2, Priority: 200, Timestamp: when, Body: sent.Body, Headers: sent.Headers,
	})

	returns := ch.NotifyReturn(make(chan amqp.Return, 1))
	p.send(&BasicReturn{Code: NoRoute, Text: "NO_ROUTE", Exchange: []byte("e"), RoutingKey: []byte("k")})
	p.write(AppendContent(nil, 1, nil, []byte("b"), MinFrameMax))
	same(t, <-returns, amqp.Return{ReplyCode: 312, ReplyText: "NO_ROUTE", Exchange: "e", RoutingKey: "k", Body: []byte("b")})

	got := make(chan amqp.Delivery, 1)
	go func() { d, _, _ := ch.Get("q", false); got <- d }()
	p.method()
	p.send(&BasicGetOk{DeliveryTag: 8, Exchange: []byte("e"), RoutingKey: []byte("k"), MessageCount: 5})
	p.write(AppendContent(nil, 1, nil, []byte("b"), MinFrameMax))
	same(t, <-got, amqp.Delivery{Acknowledger: ch, DeliveryTag: 8, Exchange: "e", RoutingKey: "k", MessageCount: 5, Body: []byte("b")})
}

func codeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return 0
}
