package transport

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
)

// echoService answers each frame with the caller's name and that frame.
var echoService = grpc.ServiceDesc{ServiceName: "test.Echo", Streams: []grpc.StreamDesc{{
	StreamName: "Echo", ServerStreams: true, ClientStreams: true,
	Handler: func(_ any, stream grpc.ServerStream) error {
		for {
			var frame Frame
			if err := stream.RecvMsg(&frame); err != nil {
				return err
			}
			if err := stream.SendMsg(&Frame{Data: []byte(Caller(stream.Context())), More: [][]byte{nil, frame.Data}}); err != nil {
				return err
			}
		}
	},
}}}

type testNode struct {
	*Transport
	t         *testing.T
	addresses sync.Map
	// outdated, if set, is what the next dial gets instead.
	outdated atomic.Pointer[string]
	// deafBelow makes the connections accepted so far drop what they receive.
	accepted, deafBelow atomic.Int64

	mu  sync.Mutex
	log bytes.Buffer
}

func startNode(t *testing.T, name, secret string) *testNode {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	n := &testNode{t: t}
	n.Transport = New(Config{Node: name, Listener: testListener{listener, n}, Secret: []byte(secret), Logger: slog.New(slog.NewTextHandler(n, nil)),
		Resolve: func(node string) (string, bool) {
			if addr := n.outdated.Swap(nil); addr != nil {
				return *addr, true
			}
			addr, ok := n.addresses.Load(node)
			text, _ := addr.(string)
			return text, ok
		}})
	n.RegisterService(&echoService, nil)
	go func() {
		if err := n.Serve(); err != nil {
			t.Error(err)
		}
	}()
	t.Cleanup(n.Close)
	return n
}

func (n *testNode) addr() string { return n.config.Listener.Addr().String() }

func (n *testNode) Write(line []byte) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.log.Write(line)
}

func (n *testNode) logged() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.log.String()
}

type testListener struct {
	net.Listener
	n *testNode
}

func (l testListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return testConn{conn, l.n, l.n.accepted.Add(1)}, err
}

type testConn struct {
	net.Conn
	n      *testNode
	number int64
}

func (c testConn) Read(p []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(p); err != nil || c.number >= c.n.deafBelow.Load() {
			return n, err
		}
	}
}

func echo(ctx context.Context, conn grpc.ClientConnInterface, data []byte) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	stream, err := conn.NewStream(ctx, &echoService.Streams[0], "/test.Echo/Echo")
	if err != nil {
		return "", err
	}
	_ = stream.SendMsg(&Frame{Data: data}) // The reason for a failure comes from RecvMsg.
	var frame Frame
	err = stream.RecvMsg(&frame)
	return string(frame.Data), err
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(10 * time.Second); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func (n *testNode) reach(other *testNode) {
	n.t.Helper()
	n.addresses.Store(other.Node(), other.addr())
	await(n.t, "the node answers", func() bool {
		_, err := echo(n.t.Context(), n.Conn(other.Node(), Control), nil)
		return err == nil
	})
}

func TestFramesCrossEveryLane(t *testing.T) {
	t.Parallel()
	for _, secret := range []string{"", "a shared secret"} {
		a, b := startNode(t, "nœud a", secret), startNode(t, "nœud b", secret)
		a.SetClusterID("one")
		a.reach(b)
		for lane, size := range map[Lane]int{Control: 0, Data: 40_000, Bulk: 9 << 20} {
			data := strings.Repeat("0123456789", size/10)
			if got, err := echo(t.Context(), a.Conn(b.Node(), lane), []byte(data)); err != nil || got != a.Node()+data {
				t.Errorf("%d bytes came back as %d, %v", len(data), len(got), err)
			}
		}
		if got := b.accepted.Load(); got < int64(laneCount) {
			t.Errorf("the lanes share %d connections", got)
		}
	}
}

func TestABlankNodeCanBeCalledByAddress(t *testing.T) {
	t.Parallel()
	member, blank := startNode(t, "member", "secret"), startNode(t, "blank", "secret")
	member.SetClusterID("one")
	for from, to := range map[*testNode]*testNode{member: blank, blank: member} {
		conn, err := from.DialAddr(to.addr())
		if err != nil {
			t.Fatal(err)
		}
		if got, err := echo(t.Context(), conn, nil); err != nil || got != from.Node() {
			t.Errorf("got %q, %v", got, err)
		}
		conn.Close()
	}
}

func TestStreamsOfABlankNodeEndWhenItJoinsAnotherCluster(t *testing.T) {
	t.Parallel()
	member, blank := startNode(t, "member", ""), startNode(t, "blank", "")
	member.SetClusterID("one")
	exchanges := map[string]func() error{}
	for from, to := range map[*testNode]*testNode{member: blank, blank: member} {
		from.reach(to)
		stream, err := from.Conn(to.Node(), Control).NewStream(t.Context(), &echoService.Streams[0], "/test.Echo/Echo")
		if err != nil {
			t.Fatal(err)
		}
		exchanges[from.Node()] = func() error { return errors.Join(stream.SendMsg(&Frame{}), stream.RecvMsg(&Frame{})) }
		if err := exchanges[from.Node()](); err != nil {
			t.Fatal(err)
		}
	}
	blank.SetClusterID("two")
	for from, exchange := range exchanges {
		if exchange() == nil {
			t.Errorf("the stream from the %s node is still answered", from)
		}
	}
}

func TestBothSidesLogARefusalOnce(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		secrets, clusters, reasons [2]string
		called                     string
	}{
		"other secret":     {secrets: [2]string{"hush one", "hush two"}, called: "b", reasons: [2]string{"different cluster secrets", "different cluster secrets"}},
		"caller no secret": {secrets: [2]string{"", "hush"}, called: "b", reasons: [2]string{"this one has none", "the other has none"}},
		"callee no secret": {secrets: [2]string{"hush", ""}, called: "b", reasons: [2]string{"the other has none", "this one has none"}},
		"other cluster":    {clusters: [2]string{"one", "two"}, called: "b", reasons: [2]string{"belongs to cluster", "belongs to cluster"}},
		"other node":       {called: "c", reasons: [2]string{"but reached node", "but reached node"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			nodes := [2]*testNode{startNode(t, "a", test.secrets[0]), startNode(t, "b", test.secrets[1])}
			for i, n := range nodes {
				n.SetClusterID(test.clusters[i])
			}
			nodes[0].addresses.Store(test.called, nodes[1].addr())
			for range 3 {
				if _, err := echo(t.Context(), nodes[0].Conn(test.called, Data), nil); err == nil {
					t.Fatal("the call got through")
				}
			}
			await(t, "the refusing node counts as silent", func() bool { return nodes[0].Silent(test.called) > 2*pingAfter })
			for i, n := range nodes {
				await(t, "the reason is logged", func() bool { return strings.Contains(n.logged(), test.reasons[i]) })
				if log := n.logged(); strings.Count(log, "\n") != 1 || strings.Contains(log, "hush") {
					t.Errorf("node %s logged:\n%s", n.Node(), log)
				}
			}
		})
	}
}

func TestAServerChecksItsCallersCertificate(t *testing.T) {
	t.Parallel()
	server, caller := startNode(t, "server", "one"), startNode(t, "caller", "two")
	// This caller has the wrong secret, but would accept the server.
	own, err := deriveTLS([]byte("two"))
	trusted, trustedErr := deriveTLS([]byte("one"))
	if err != nil || trustedErr != nil {
		t.Fatal(err, trustedErr)
	}
	own.RootCAs = trusted.RootCAs
	caller.credentials = handshaker{TransportCredentials: credentials.NewTLS(own), secured: true, refusals: caller.refusals}
	caller.addresses.Store("server", server.addr())
	if _, err := echo(t.Context(), caller.Conn("server", Control), nil); err == nil {
		t.Error("the call got through")
	}
}

func TestOnlyANodeThatWasReachedCanBeGone(t *testing.T) {
	t.Parallel()
	a, b, never := startNode(t, "a", ""), startNode(t, "b", ""), startNode(t, "never", "")
	never.Close()
	a.addresses.Store("never", never.addr())
	if _, err := echo(t.Context(), a.Conn("never", Control), nil); err == nil || a.Gone("never") {
		t.Errorf("a node that may listen elsewhere: gone = %v, %v", a.Gone("never"), err)
	}

	a.reach(b)
	if a.Gone("b") {
		t.Fatal("a live node is gone")
	}
	changed := a.Changed()
	b.Close()
	await(t, "it is gone", func() bool { return a.Gone("b") })
	<-changed

	// It returns at a new address, and calls before that address is known.
	returned := startNode(t, "b", "")
	returned.reach(a)
	if a.Gone("b") {
		t.Error("a node that calls is gone")
	}
	a.reach(returned)
}

func TestASilentNodeIsRedialled(t *testing.T) {
	t.Parallel()
	a, b := startNode(t, "a", ""), startNode(t, "b", "")
	a.reach(b)
	if _, err := echo(t.Context(), a.Conn("b", Data), nil); err != nil {
		t.Fatal(err)
	}
	b.deafBelow.Store(b.accepted.Load() + 1)
	var failed atomic.Bool
	go func() {
		_, err := echo(t.Context(), a.Conn("b", Data), nil)
		failed.Store(err != nil)
	}()
	await(t, "it is silent", func() bool { return a.Silent("b") > time.Second })
	if a.Gone("b") {
		t.Error("a silent node is gone")
	}
	await(t, "the hanging call fails", failed.Load)
	await(t, "a ping is answered", func() bool { return a.Silent("b") < time.Second })
}

// Pods that restart together can get each other's addresses.
func TestNoLaneStaysAtAnOutdatedAddress(t *testing.T) {
	t.Parallel()
	a, b, heir := startNode(t, "a", ""), startNode(t, "b", ""), startNode(t, "heir", "")
	outdated := heir.addr()
	a.outdated.Store(&outdated)
	a.addresses.Store("b", b.addr())
	await(t, "every lane leads to the node", func() bool {
		var failure error
		for lane := range laneCount {
			_, err := echo(t.Context(), a.Conn("b", lane), nil)
			failure = errors.Join(failure, err)
		}
		return failure == nil
	})
}

// hang leaves a call waiting on connections that have gone deaf, and returns whether it has failed.
func hang(t *testing.T, from, to *testNode, lane Lane) (failed func() bool) {
	t.Helper()
	from.reach(to)
	if _, err := echo(t.Context(), from.Conn(to.Node(), Data), nil); err != nil {
		t.Fatal(err)
	}
	stream, err := from.Conn(to.Node(), lane).NewStream(t.Context(), &echoService.Streams[0], "/test.Echo/Echo")
	if err == nil { // gRPC would move a stream that has carried nothing to the next connection.
		err = errors.Join(stream.SendMsg(&Frame{}), stream.RecvMsg(&Frame{}))
	}
	if err != nil {
		t.Fatal(err)
	}
	to.deafBelow.Store(to.accepted.Load() + 1)
	var ended atomic.Bool
	go func() { ended.Store(stream.RecvMsg(&Frame{}) != nil) }()
	return ended.Load
}

func (n *testNode) reset(other *testNode, lane Lane) {
	p, _ := n.peer(other.Node()) // The transport is open.
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sockets[lane].Close()
}

// A host that is lost closes no socket, and its successor resets only those that are written to.
func TestNoLaneOutlivesTheControlConnection(t *testing.T) {
	t.Parallel()
	a, b := startNode(t, "a", ""), startNode(t, "b", "")
	failed := hang(t, a, b, Data)
	a.reset(b, Control)
	await(t, "the hanging call fails", failed)
}

func TestABusyLaneDoesNotHideThatTheControlLaneHangs(t *testing.T) {
	t.Parallel()
	a, b := startNode(t, "a", ""), startNode(t, "b", "")
	failed := hang(t, a, b, Control)
	a.reset(b, Data)
	await(t, "the hanging call fails", func() bool {
		_, err := echo(t.Context(), a.Conn("b", Data), nil)
		return err == nil && failed()
	})
}

func TestTheAwakeClockLeavesOutAPause(t *testing.T) {
	clock := awakeClock{start: time.Now()}
	before := clock.now()
	clock.start = clock.start.Add(-time.Hour)
	if passed := clock.now() - before; passed <= 0 || passed > 2*longestTick {
		t.Errorf("a pause of an hour counted as %v", passed)
	}
}

func TestPooledBuffersFitTheirLength(t *testing.T) {
	var pool bufferPool
	for _, length := range []int{1, 1025, 40_000, 33_000, 65_536, 65_537, 5 << 20, 4 << 20} {
		buffer := pool.Get(length)
		if len(*buffer) != length || cap(*buffer) >= 2*length {
			t.Errorf("asked for %d bytes, got %d of %d", length, len(*buffer), cap(*buffer))
		}
		pool.Put(buffer)
	}
}
