// Package rig lets one benchmark control Warren or any other three-node broker.
package rig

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

	"github.com/warrenmq/warren/e2e/harness"
)

// Size is the number of nodes in a Broker.
const Size = 3

// The variables that describe another broker. Each command gets a node's number, from 1, in $NODE.
const (
	URLsVariable  = "FAILOVER_URLS"
	PidVariable   = "FAILOVER_PID"
	StartVariable = "FAILOVER_START"
)

// Broker is a cluster whose nodes are numbered from 0.
type Broker interface {
	URL(node int) string
	Pid(node int) int
	// AwaitExit and Start are for a node that has been told to end.
	AwaitExit(node int)
	Start(node int)
	AwaitReady(node int)
}

// Warren is a Broker that the benchmark started.
type Warren struct{ *harness.Cluster }

func (w Warren) URL(node int) string { return w.Nodes[node].URL() }
func (w Warren) Pid(node int) int    { return w.Nodes[node].Pid() }
func (w Warren) AwaitExit(node int)  { w.Nodes[node].WaitExit() }
func (w Warren) Start(node int)      { w.Nodes[node].Start() }
func (w Warren) AwaitReady(node int) { w.Nodes[node].WaitReady() }

// External is a Broker that is already running, and that shell commands control.
type External struct {
	b    *testing.B
	urls []string
	pids [Size]int
}

// Other returns the broker that the variables describe, or nil if they describe none.
func Other(b *testing.B) *External {
	list := os.Getenv(URLsVariable)
	if list == "" {
		return nil
	}
	urls := strings.Split(list, ",")
	harness.Equal(b, "URLs in "+URLsVariable, len(urls), Size)
	return &External{b: b, urls: urls}
}

// Shell runs the command in a variable for one node, and returns its output.
func (e *External) Shell(variable string, node int) string {
	if os.Getenv(variable) == "" {
		e.b.Fatalf("%s needs %s", URLsVariable, variable)
	}
	cmd := exec.Command("sh", "-c", os.Getenv(variable))
	cmd.Env, cmd.Stderr = append(os.Environ(), fmt.Sprint("NODE=", node+1)), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		e.b.Fatalf("%s: %v", variable, err)
	}
	return strings.TrimSpace(string(out))
}

func (e *External) URL(node int) string { return strings.TrimSpace(e.urls[node]) }
func (e *External) Start(node int)      { e.Shell(StartVariable, node) }

func (e *External) Pid(node int) int {
	out := e.Shell(PidVariable, node)
	pid, err := strconv.Atoi(out)
	if err != nil || pid <= 1 { // A signal to 0 or less would reach a whole group.
		e.b.Fatalf("%s printed %q, which is no node's process id", PidVariable, out)
	}
	e.pids[node] = pid
	return pid
}

func (e *External) AwaitExit(node int) {
	harness.WaitFor(e.b, "the node to exit", func() bool { return errors.Is(syscall.Kill(e.pids[node], 0), syscall.ESRCH) })
}

func (e *External) AwaitReady(node int) {
	harness.Eventually(e.b, func() error {
		conn, err := amqp.Dial(e.URL(node))
		if err == nil {
			err = conn.Close()
		}
		return err
	})
}
