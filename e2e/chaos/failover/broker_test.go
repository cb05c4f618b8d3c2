//go:build chaos

package failover

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/chaos/lab"
	"github.com/warrenmq/warren/e2e/harness"
)

const size = 3

// The variables that describe another broker. Each command gets a node's number, from 1, in $NODE.
const (
	urlsVariable  = "FAILOVER_URLS"
	pidVariable   = "FAILOVER_PID"
	startVariable = "FAILOVER_START"
	cutVariable   = "FAILOVER_CUT"
	healVariable  = "FAILOVER_HEAL"
)

func TestMain(m *testing.M) {
	if os.Getenv(urlsVariable) == "" {
		lab.Isolate()
	}
	harness.Main(m)
}

// broker is a cluster whose nodes are numbered from 0.
type broker interface {
	url(node int) string
	pid(node int) int
	// awaitExit and start are for a node that has been told to end.
	awaitExit(node int)
	start(node int)
	awaitReady(node int)
	cutOff(node int)
	heal(node int)
}

func newBroker(b *testing.B) broker {
	list := os.Getenv(urlsVariable)
	if list == "" {
		network := lab.New(b)
		return warren{harness.Start(b, size, network.Host), network}
	}
	urls := strings.Split(list, ",")
	harness.Equal(b, "URLs in "+urlsVariable, len(urls), size)
	return &external{b: b, urls: urls}
}

type warren struct {
	*harness.Cluster
	network *lab.Lab
}

func (w warren) url(node int) string { return w.Nodes[node].URL() }
func (w warren) pid(node int) int    { return w.Nodes[node].Pid() }
func (w warren) awaitExit(node int)  { w.Nodes[node].WaitExit() }
func (w warren) start(node int)      { w.Nodes[node].Start() }
func (w warren) awaitReady(node int) { w.Nodes[node].WaitReady() }
func (w warren) heal(int)            { w.network.Heal() }

func (w warren) cutOff(node int) {
	w.network.Split(w.Nodes[node:node+1], w.Except(w.Nodes[node].Name))
}

// external is a broker that is already running, and that shell commands control.
type external struct {
	b    *testing.B
	urls []string
	pids [size]int
}

func (e *external) shell(variable string, node int) string {
	if os.Getenv(variable) == "" {
		e.b.Fatalf("%s needs %s", urlsVariable, variable)
	}
	cmd := exec.Command("sh", "-c", os.Getenv(variable))
	cmd.Env, cmd.Stderr = append(os.Environ(), fmt.Sprint("NODE=", node+1)), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		e.b.Fatalf("%s: %v", variable, err)
	}
	return strings.TrimSpace(string(out))
}

func (e *external) url(node int) string { return strings.TrimSpace(e.urls[node]) }
func (e *external) start(node int)      { e.shell(startVariable, node) }
func (e *external) cutOff(node int)     { e.shell(cutVariable, node) }
func (e *external) heal(node int)       { e.shell(healVariable, node) }

func (e *external) pid(node int) int {
	out := e.shell(pidVariable, node)
	pid, err := strconv.Atoi(out)
	if err != nil || pid <= 1 { // A signal to 0 or less would reach a whole group.
		e.b.Fatalf("%s printed %q, which is no node's process id", pidVariable, out)
	}
	e.pids[node] = pid
	return pid
}

func (e *external) awaitExit(node int) {
	harness.WaitFor(e.b, "the node to exit", func() bool { return errors.Is(syscall.Kill(e.pids[node], 0), syscall.ESRCH) })
}

func (e *external) awaitReady(node int) {
	harness.Eventually(e.b, func() error {
		conn, err := amqp.Dial(e.url(node))
		if err == nil {
			err = conn.Close()
		}
		return err
	})
}
