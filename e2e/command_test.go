package e2e

import (
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
	"github.com/warrenmq/warren/e2e/scene"
)

// refusedInOneLine requires that warren fails with a single line, which holds the words.
func refusedInOneLine(t *testing.T, args []string, words ...string) {
	t.Helper()
	p := harness.Spawn(t, harness.Command(t, args...))
	harness.Equal(t, "warren failed", p.Wait() > 0, true)
	harness.Equal(t, "lines printed", strings.Count(p.Output(), "\n"), 1)
	harness.Contains(t, p.Output(), words...)
}

func output(t *testing.T, args ...string) string {
	t.Helper()
	p := harness.Spawn(t, harness.Command(t, args...))
	harness.Equal(t, "exit code", p.Wait(), 0)
	return p.Output()
}

func TestVersion(t *testing.T) {
	t.Parallel()
	harness.Contains(t, output(t, "version"), "warren ")
}

// The defaults are read, not used: a developer's own broker may be listening there.
func TestHelpShowsDefaultsAndVariables(t *testing.T) {
	t.Parallel()
	harness.Contains(t, output(t, "serve", "--help"),
		"./warren-data", "127.0.0.1:5672", "127.0.0.1:15672", "127.0.0.1:25672", "127.0.0.1:7946", "WARREN_PEERS")
}

func TestBadFlags(t *testing.T) {
	t.Parallel()
	args := harness.New(t, 1).Nodes[0].Args()
	for flag, value := range map[string]string{
		"--no-such-flag":         "1",
		"--name":                 "two words",
		"--data-dir":             "/dev/null/data",
		"--amqp-addr":            "5672",
		"--http-addr":            "127.0.0.1:99999",
		"--peers":                "127.0.0.1:1:2",
		"--shards-per-node":      "many",
		"--queue-leader-locator": "nearest",
	} {
		t.Run(flag, func(t *testing.T) { refusedInOneLine(t, append(args, flag, value), flag) })
	}
}

func TestTakenPort(t *testing.T) {
	t.Parallel()
	n := harness.New(t, 1).Nodes[0]
	for flag, addr := range map[string]string{
		"--amqp-addr": n.AMQPAddr, "--http-addr": n.HTTPAddr, "--cluster-addr": n.ClusterAddr, "--gossip-addr": n.GossipAddr,
	} {
		t.Run(flag, func(t *testing.T) {
			taken, err := net.Listen("tcp", addr)
			harness.Check(t, err)
			defer taken.Close()
			refusedInOneLine(t, n.Args(), addr, "in use")
		})
	}
	n.Restart() // The refusals left nothing in its way.
}

func TestSecondProcessOnAFolder(t *testing.T) {
	t.Parallel()
	first, second := harness.Start(t, 1).Nodes[0], harness.New(t, 1).Nodes[0]
	second.DataDir = first.DataDir
	refusedInOneLine(t, second.Args(), first.DataDir, "another")
	roundTrip(t, first.URL(), first.URL())
}

func roundTrip(t *testing.T, publishTo, consumeFrom string) {
	t.Helper()
	queue, publisher := harness.Name(t), harness.Connect(t, publishTo)
	publisher.DeclareQueue(queue, nil)
	publisher.Put(queue, "hello")
	harness.Connect(t, consumeFrom).Drain(queue, "hello")
}

func TestVariablesStandInForFlags(t *testing.T) {
	t.Parallel()
	n, cmd := harness.New(t, 1).Nodes[0], harness.Command(t, "serve")
	cmd.Env = append(cmd.Env, "WARREN_NAME=from-a-variable", "WARREN_AMQP_ADDR="+n.AMQPAddr, "WARREN_HTTP_ADDR="+n.HTTPAddr,
		"WARREN_CLUSTER_ADDR="+n.ClusterAddr, "WARREN_GOSSIP_ADDR="+n.GossipAddr)
	harness.Spawn(t, cmd)
	harness.Eventually(t, n.Ready)
	harness.Connect(t, n.URL()).DeclareQueue("queue", nil)
	info, err := n.Queue("queue")
	harness.Check(t, err)
	harness.Equal(t, "queue", info, harness.QueueInfo{Leader: "from-a-variable", Members: []string{"from-a-variable"}})
}

func TestSigterm(t *testing.T) {
	t.Parallel()
	n := harness.Start(t, 1).Nodes[0]
	client := harness.Connect(t, n.URL())
	client.DeclareQueue("queue", nil)
	client.Put("queue", "acked", "unacked")
	held := harness.Expect(t, client.Subscribe("queue", nil), "acked", "unacked")
	harness.Check(t, held[0].Ack(false))
	n.Stop()
	harness.Refused(t, client.Closed(), amqp.ConnectionForced)
	if strings.Contains(n.Log(), "level=ERROR") {
		t.Error("a clean run logged an error")
	}
	n.Restart()
	harness.Equal(t, "redelivered", harness.Connect(t, n.URL()).Drain("queue", "unacked")[0].Redelivered, true)
}

func TestFoundersWaitForEachOther(t *testing.T) {
	t.Parallel()
	c := harness.New(t, 3)
	for _, n := range c.Nodes[1:] {
		n.Start()
		harness.Eventually(t, func() error { return scene.Err(n.Get("/healthz")) })
		harness.Contains(t, fmt.Sprint(n.Ready()), "503")
	}
	c.Nodes[1].Stop() // Waiting does not keep a node from stopping.
	c.StartAll()
	roundTrip(t, c.Nodes[0].URL(), c.Nodes[2].URL())
}

func TestUnknownArgumentIsLoggedOnce(t *testing.T) {
	t.Parallel()
	n := harness.Start(t, 1).Nodes[0]
	client := harness.Connect(t, n.URL())
	for _, queue := range []string{"a", "a", "b"} {
		client.DeclareQueue(queue, amqp.Table{"x-mesage-ttl": 0})
	}
	client.Put("a", "not expired")
	client.Drain("a", "not expired")
	harness.Equal(t, "mentions in the log", strings.Count(n.Log(), "x-mesage-ttl"), 1)
}

func TestDev(t *testing.T) {
	t.Parallel()
	args := []string{"dev", "--restart-after", "100ms"}
	for _, flag := range []string{"--amqp-port", "--http-port", "--cluster-port", "--gossip-port"} {
		args = append(args, flag, strings.TrimPrefix(harness.FreeAddrs(t, 3)[0], "127.0.0.1:"))
	}
	dev := harness.Spawn(t, harness.Command(t, args...))
	stop := func() int { dev.Signal(syscall.SIGINT); return dev.Wait() }
	t.Cleanup(func() { stop() })

	announcement := regexp.MustCompile(`(\S+) +amqp://guest:guest@(\S+)/ +http://(\S+)/ +pid (\d+)`)
	var nodes []harness.Endpoint
	var pids []int
	awaitStarts := func(count int) {
		harness.WaitFor(t, "the nodes to start", func() bool { return len(announcement.FindAllString(dev.Output(), -1)) == count })
		for _, match := range announcement.FindAllStringSubmatch(dev.Output(), -1)[len(nodes):] {
			node := harness.Endpoint{Name: match[1], AMQPAddr: match[2], HTTPAddr: match[3]}
			harness.Eventually(t, node.Ready)
			pid, _ := strconv.Atoi(match[4]) // The pattern admits only digits.
			nodes, pids = append(nodes, node), append(pids, pid)
		}
	}
	awaitStarts(3)
	roundTrip(t, nodes[0].URL(), nodes[1].URL())
	harness.Check(t, syscall.Kill(pids[0], syscall.SIGKILL))
	awaitStarts(4)
	roundTrip(t, nodes[2].URL(), nodes[0].URL())

	harness.Equal(t, "exit code", stop(), 0)
	for _, node := range nodes {
		harness.Contains(t, fmt.Sprint(node.Ready()), "refused")
	}
}
