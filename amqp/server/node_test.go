package server

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp/broker"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/e2e/harness"
)

var silent = slog.New(slog.DiscardHandler)

// startBroker runs a cluster of one node in this process.
func startBroker(t testing.TB) *broker.Broker {
	t.Helper()
	addrs := harness.FreeAddrs(t, 2)
	rpc, gossip := netip.MustParseAddrPort(addrs[0]), netip.MustParseAddrPort(addrs[1])
	c, err := cluster.Start(cluster.Config{
		Name: "node", DataDir: t.TempDir(), HomeShards: 1, ScrubInterval: time.Hour, Logger: silent,
		ClusterBind: rpc, ClusterAdvertise: rpc, GossipBind: gossip, GossipAdvertise: gossip,
		Abort: func(err error) { panic(err) },
	})
	harness.Check(t, err)
	b := broker.New(c, broker.Options{Logger: silent})
	t.Cleanup(func() {
		b.Close()
		harness.Check(t, c.Close())
	})
	harness.Eventually(t, func() error { return errors.Join(c.AwaitLease(t.Context()), b.Seed(t.Context())) })
	_, err = c.Serving(t.Context())
	harness.Check(t, err)
	return b
}

type testServer struct {
	*Server
	harness.Endpoint
}

func startServer(t testing.TB, b *broker.Broker, config Config) testServer {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Check(t, err)
	return serveOn(t, b, config, listener)
}

func serveOn(t testing.TB, b *broker.Broker, config Config, listener net.Listener) testServer {
	config.Logger = silent
	s := New(b, config)
	served := make(chan error)
	go func() { served <- s.Serve(listener) }()
	t.Cleanup(func() {
		harness.Check(t, s.Shutdown(context.Background()))
		harness.Check(t, <-served)
		s.requireIdle(t)
	})
	return testServer{s, harness.Endpoint{AMQPAddr: listener.Addr().String()}}
}

// requireIdle waits for the connections to end, and requires that they gave back all their memory.
func (s *Server) requireIdle(t testing.TB) {
	t.Helper()
	// This polls faster than the harness does, for the fuzzer's sake.
	for deadline := time.Now().Add(harness.Patience); len(s.allConnections()) > 0; time.Sleep(100 * time.Microsecond) {
		if time.Now().After(deadline) {
			t.Fatal("a connection did not end")
		}
	}
	harness.Equal(t, "held bytes", s.heldBytes.Load(), 0)
	harness.Equal(t, "backlog bytes", s.backlogBytes.Load(), 0)
}

// closure returns a function that waits for the connection to be closed by the server.
func closure(t testing.TB, conn *amqp.Connection) func() error {
	closed := conn.NotifyClose(make(chan *amqp.Error, 1))
	return func() error { return harness.Receive(t, closed) }
}
