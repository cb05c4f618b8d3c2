package access

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
)

func TestConnectionLimitsCountEveryNode(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"vhost", "user"} {
		t.Run(kind, func(t *testing.T) {
			x := newTenant(t)
			x.put(kind+"-limits/"+x.name+"/max-connections", object{"value": 2})
			first, _ := x.connect(0), x.connect(1)
			harness.Contains(t, harness.Refused(t, tryLogin(x.url(2)), amqp.NotAllowed).Reason, "connection limit (2)")
			harness.Check(t, first.Conn.Close())
			x.connect(2)
		})
	}
}

func TestChannelAndQueueLimitsCountEveryNode(t *testing.T) {
	t.Parallel()
	x := newTenant(t)
	x.put("user-limits/"+x.name+"/max-channels", object{"value": 2})
	x.put("vhost-limits/"+x.name+"/max-queues", object{"value": 2})
	first, second := x.connect(0), x.connect(1)
	harness.Contains(t, harness.Refused(t, failure(harness.Dial(t, x.url(2)).Channel()), amqp.NotAllowed).Reason, "user limit of (2)")

	first.DeclareQueue("a", nil)
	second.DeclareQueue("b", nil)
	second.DeclareQueue("a", nil)
	harness.Contains(t, harness.Refused(t, declareQueue("c", nil)(second), amqp.PreconditionFailed).Reason, "limit", "2")
	harness.Check(t, failure(first.QueueDelete("a", false, false, false)))
	first.DeclareQueue("c", nil)
}

func dial(t *testing.T, addr string) net.Conn {
	t.Helper()
	socket, err := net.Dial("tcp", addr)
	harness.Check(t, err)
	t.Cleanup(func() { socket.Close() })
	harness.Check(t, socket.SetDeadline(time.Now().Add(harness.Patience)))
	return socket
}

func TestOversizedHTTPRequestsAreRefusedUnread(t *testing.T) {
	t.Parallel()
	for header, want := range map[string]int{
		"Content-Length: 2000000":                    http.StatusBadRequest,
		"X-Padding: " + strings.Repeat("x", 100<<10): http.StatusRequestHeaderFieldsTooLarge,
	} {
		socket := dial(t, harness.Shared(t)[0].HTTPAddr)
		harness.Check(t, failure(fmt.Fprintf(socket, "PUT /api/vhosts/big HTTP/1.1\r\nHost: node\r\nAuthorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\n%s\r\n\r\n", header)))
		response, err := http.ReadResponse(bufio.NewReader(socket), nil)
		harness.Check(t, err)
		response.Body.Close()
		harness.Equal(t, "status", response.StatusCode, want)
	}
}

func TestClientsCannotTakeTheLastDescriptors(t *testing.T) {
	t.Parallel()
	const descriptors = 200
	node := harness.Start(t, 1, harness.Flags("--handshake-timeout=10m"), func(n *harness.Node) {
		n.Prefix = []string{"sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$@"`, descriptors), "sh"}
	}).Nodes[0]
	bystander := harness.Connect(t, node.URL())
	bystander.DeclareQueue("q", nil)

	var sockets []net.Conn
	for range descriptors {
		sockets = append(sockets, dial(t, node.AMQPAddr))
	}
	awaitLog(t, node, "lack of file descriptors")
	harness.Check(t, node.Ready())
	for range descriptors {
		sockets = append(sockets, dial(t, node.HTTPAddr))
	}
	// These take several new segments.
	body := strings.Repeat("x", 12<<20)
	bystander.Put("q", body, body, body)
	bystander.Drain("q", body, body, body)

	told, err := io.ReadAll(sockets[descriptors*65/100])
	harness.Check(t, err)
	harness.Contains(t, string(told), "node connection limit (130)")
	for _, socket := range sockets {
		socket.Close()
	}
	harness.Eventually(t, func() error { return tryLogin(node.URL()) })
	node.WaitReady()
}

func TestConsumersGoOnWhilePublishersAreBlocked(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, 1).Nodes[0]
	before := harness.Connect(t, node.URL())
	before.DeclareQueue("q", nil)
	before.Put("q", "a", "b")
	node.Flags = []string{"--memory-watermark=0.0000001"}
	node.Restart()

	publisher := harness.Connect(t, node.URL())
	notices := publisher.Conn.NotifyBlocked(make(chan amqp.Blocking, 1))
	publisher.Begin("", "q", harness.Text("blocked"))
	harness.Equal(t, "notice", harness.Receive(t, notices), amqp.Blocking{Active: true, Reason: "low on memory"})
	harness.Connect(t, node.URL()).Drain("q", "a", "b")
	node.Kill() // A blocked connection cannot be closed.
}
