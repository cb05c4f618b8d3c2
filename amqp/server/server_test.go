package server

import (
	"context"
	"fmt"
	"net"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp/broker"
	"github.com/warrenmq/warren/e2e/harness"
	"github.com/warrenmq/warren/proto/metapb"
)

func TestServer(t *testing.T) {
	b := startBroker(t)
	for name, test := range map[string]func(*testing.T, *broker.Broker){
		"shutdown lets acks land":                    testShutdown,
		"memory alarm blocks only publishers":        testMemoryAlarm,
		"accept survives a lack of descriptors":      testAcceptFailure,
		"lost access ends consumers and connections": testLostAccess,
		"a clean close shows the client no failure":  testCleanClose,
		"publishing without a connection":            testDirectPublish,
		"handing back keeps order and marks nothing": testHandBack,
		"listing and closing by name":                testListing,
		"global prefetch takes turns in order":       testGlobalPrefetch,
		"closing requeues past no-ack consumers":     testCloseBesideNoAck,
	} {
		t.Run(name, func(t *testing.T) { test(t, b) })
	}
}

func declare(t *testing.T, client *harness.Client, bodies ...string) string {
	name := harness.Name(t)
	client.DeclareQueue(name, nil)
	client.Put(name, bodies...)
	return name
}

func testShutdown(t *testing.T, b *broker.Broker) {
	s := startServer(t, b, Config{})
	conn := harness.Dial(t, s.URL())
	closed, client := closure(t, conn), harness.Open(t, conn)
	queue := declare(t, client, "held", "next")
	harness.Check(t, client.Qos(1, 0, false))
	held := harness.Expect(t, client.Subscribe(queue, nil), "held")[0]

	done := make(chan error)
	go func() { done <- s.Shutdown(context.Background()) }()
	harness.WaitFor(t, "the drain to begin", func() bool {
		c := s.allConnections()[0]
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.draining
	})
	harness.Check(t, held.Ack(false))
	harness.Contains(t, harness.Refused(t, closed(), amqp.ConnectionForced).Reason, "shutdown")
	harness.Check(t, harness.Receive(t, done))

	left := harness.Connect(t, startServer(t, b, Config{}).URL()).Drain(queue, "next")
	harness.Equal(t, "redelivered", left[0].Redelivered, false)
}

func testMemoryAlarm(t *testing.T, b *broker.Broker) {
	const ballastBytes = 128 << 20
	runtime.GC()
	s := startServer(t, b, Config{MemoryLimitBytes: MemoryUsed() + ballastBytes/2, MemoryWatermark: 1})
	conn := harness.Dial(t, s.URL())
	notices, publisher := conn.NotifyBlocked(make(chan amqp.Blocking, 2)), harness.Open(t, conn)
	queue := declare(t, publisher, "before")

	ballast := make([]byte, ballastBytes)
	runtime.GC()
	harness.WaitFor(t, "the alarm", s.MemoryAlarm)
	confirmation := publisher.Begin("", queue, harness.Text("during"))
	harness.Equal(t, "notice", harness.Receive(t, notices), amqp.Blocking{Active: true, Reason: "low on memory"})
	consumer := harness.Connect(t, s.URL())
	consumer.Drain(queue, "before")
	runtime.KeepAlive(ballast)

	harness.Equal(t, "notice", harness.Receive(t, notices), amqp.Blocking{})
	harness.Equal(t, "confirmed", publisher.Confirmed(confirmation), true)
	consumer.Drain(queue, "during")
}

// exhaustedListener fails at first, as one does in a process without free descriptors.
type exhaustedListener struct {
	net.Listener
	failures int
}

func (l *exhaustedListener) Accept() (net.Conn, error) {
	if l.failures--; l.failures >= 0 {
		return nil, &net.OpError{Op: "accept", Err: os.NewSyscallError("accept", syscall.EMFILE)}
	}
	return l.Listener.Accept()
}

func testAcceptFailure(t *testing.T, b *broker.Broker) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Check(t, err)
	client := harness.Connect(t, serveOn(t, b, Config{}, &exhaustedListener{listener, 2}).URL())
	client.Drain(declare(t, client, "served"), "served")
}

func testListing(t *testing.T, b *broker.Broker) {
	s := startServer(t, b, Config{})
	conn := harness.Dial(t, s.URL())
	closed, client := closure(t, conn), harness.Open(t, conn)
	queue := declare(t, client, "one")
	harness.Check(t, client.Qos(7, 0, false))
	harness.Expect(t, client.Subscribe(queue, nil), "one")

	listed := s.Connections()[0]
	harness.Equal(t, "name", listed.Name, conn.LocalAddr().String()+" -> "+s.AMQPAddr)
	harness.Equal(t, "channels", listed.Channels, []ChannelInfo{{
		Number: 1, Confirms: true, Prefetch: 7, Unacked: 1, Published: 1, Delivered: 1,
		Consumers: []ConsumerInfo{{Tag: queue, Queue: queue, Prefetch: 7, Timeout: DefaultConsumerTimeout}},
	}})
	harness.Equal(t, "found", s.CloseConnection("another", "no"), false)
	harness.Equal(t, "found", s.CloseConnection(listed.Name, "maintenance"), true)
	harness.Contains(t, harness.Refused(t, closed(), amqp.ConnectionForced).Reason, "maintenance")
}

func testGlobalPrefetch(t *testing.T, b *broker.Broker) {
	const each = 30
	s := startServer(t, b, Config{})
	client := harness.Connect(t, s.URL())
	var bodies []string
	for n := range each {
		bodies = append(bodies, strconv.Itoa(n))
	}
	busy, other := declare(t, client, bodies...), declare(t, client, bodies...)
	harness.Check(t, client.Qos(1, 0, true))
	merged := make(chan amqp.Delivery, 2*each)
	for _, queue := range []string{busy, other} {
		deliveries := client.Subscribe(queue, nil)
		go func() {
			for d := range deliveries {
				merged <- d
			}
		}()
	}
	seen := map[string]int{}
	for range 2 * each {
		d := harness.Receive(t, merged)
		harness.Equal(t, "body", string(d.Body), bodies[seen[d.RoutingKey]])
		harness.Equal(t, "redelivered", d.Redelivered, false)
		harness.Equal(t, "unacked", s.Connections()[0].Channels[0].Unacked, 1)
		if seen[d.RoutingKey]++; seen[busy] == each && seen[other] == 0 {
			t.Fatal("one queue kept the whole prefetch")
		}
		harness.Check(t, d.Ack(false))
	}
}

func testLostAccess(t *testing.T, b *broker.Broker) {
	ctx, s := t.Context(), startServer(t, b, Config{})
	guest, err := b.Login(ctx, "guest", "guest", true)
	harness.Check(t, err)
	admin := b.Admin(guest)
	done := func(_ bool, err error) { harness.Check(t, err) }
	user := &metapb.User{Name: "visitor", HashingAlgorithm: guest.HashingAlgorithm, PasswordHash: guest.PasswordHash}
	permit := func(read string) {
		done(admin.PutPermission(ctx, &metapb.Permission{User: user.Name, Vhost: "shop", Configure: ".*", Read: read}))
	}
	done(admin.PutVhost(ctx, &metapb.Vhost{Name: "shop"}))
	done(admin.PutUser(ctx, user))
	permit(".*")
	conn := harness.Dial(t, "amqp://visitor:guest@"+s.AMQPAddr+"/shop")
	closed, client := closure(t, conn), harness.Open(t, conn)
	client.Subscribe(declare(t, client), nil)
	guestClosed := closure(t, harness.Dial(t, s.URL()+"shop"))

	permit("^$")
	harness.Contains(t, harness.Refused(t, client.Closed(), amqp.AccessRefused).Reason, "read access")
	done(admin.DeleteUser(ctx, user.Name))
	harness.Contains(t, harness.Refused(t, closed(), amqp.ConnectionForced).Reason, "visitor")
	done(admin.DeleteVhost(ctx, "shop"))
	harness.Contains(t, harness.Refused(t, guestClosed(), amqp.ConnectionForced).Reason, "shop")
}

func testCleanClose(t *testing.T, b *broker.Broker) {
	s := startServer(t, b, Config{})
	for range 200 {
		conn := harness.Dial(t, s.URL())
		failures := conn.NotifyClose(make(chan *amqp.Error, 1))
		harness.Check(t, conn.Close())
		harness.Equal(t, "failure", <-failures, nil)
	}
}

func testDirectPublish(t *testing.T, b *broker.Broker) {
	client := harness.Connect(t, startServer(t, b, Config{}).URL())
	exchange, full, roomy := harness.Name(t), harness.Name(t), declare(t, client)
	client.DeclareExchange(exchange, amqp.ExchangeFanout, nil)
	guest, err := b.Login(t.Context(), "guest", "guest", true)
	harness.Check(t, err)
	direct, err := b.Enter(guest, "/")
	harness.Check(t, err)
	publish := func(body string) (bool, error) {
		return direct.Publish(t.Context(), broker.Message{Exchange: []byte(exchange), Body: []byte(body)})
	}

	publishedBefore, unroutableBefore := b.Traffic()
	routed, err := publish("unroutable")
	harness.Check(t, err)
	harness.Equal(t, "routed", routed, false)
	client.DeclareQueue(full, amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	client.Bind(full, exchange, "")
	client.Bind(roomy, exchange, "")
	routed, err = publish("fits")
	harness.Check(t, err)
	harness.Equal(t, "routed", routed, true)
	_, err = publish("overflows")
	harness.Contains(t, fmt.Sprint(err), "refused")
	published, unroutable := b.Traffic()
	harness.Equal(t, "published and unroutable", [2]uint64{published - publishedBefore, unroutable - unroutableBefore}, [2]uint64{3, 1})
	client.Drain(full, "fits")
	client.Drain(roomy, "fits", "overflows")
}

// testHandBack cancels consumers and changes the global prefetch while deliveries are under way.
func testHandBack(t *testing.T, b *broker.Broker) {
	const each = 2000
	client := harness.Connect(t, startServer(t, b, Config{}).URL())
	var bodies []string
	for n := range each {
		bodies = append(bodies, strconv.Itoa(n))
	}
	queues := []string{declare(t, client, bodies...), declare(t, client, bodies...), declare(t, client, bodies...)}
	seen, total := map[string]int{}, 0
	take := func(d amqp.Delivery) {
		harness.Equal(t, "body", string(d.Body), bodies[seen[d.RoutingKey]])
		harness.Equal(t, "redelivered", d.Redelivered, false)
		harness.Check(t, d.Ack(false))
		seen[d.RoutingKey]++
		total++
	}
	for round := 0; total < each*len(queues); round++ {
		harness.Check(t, client.Qos(100, 0, true))
		var streams []<-chan amqp.Delivery
		for _, queue := range queues {
			streams = append(streams, client.Subscribe(queue, nil))
		}
		harness.Check(t, client.Qos(1+round*37%200, 0, true))
		for i, queue := range queues {
			harness.Check(t, client.Cancel(queue, false))
			for d := range streams[i] {
				take(d)
			}
		}
	}
}

func testCloseBesideNoAck(t *testing.T, b *broker.Broker) {
	s := startServer(t, b, Config{})
	observer := harness.Connect(t, s.URL())
	for round := range 20 {
		conn := harness.Dial(t, s.URL())
		holder, queue := harness.Open(t, conn), declare(t, observer, "held")
		holder.Take(queue)
		greedy, leave := holder, holder.Close
		if round%2 == 1 {
			greedy, leave = harness.Open(t, conn), conn.Close
		}
		_, err := greedy.Consume(queue, "", true, false, false, false, nil)
		harness.Check(t, err)
		harness.Check(t, leave())
		harness.Equal(t, "requeued", observer.Inspect(queue).Messages, 1)
	}
}
