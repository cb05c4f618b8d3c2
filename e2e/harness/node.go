package harness

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// Node is one `warren serve` across its restarts. Changes to its fields apply at the next Start.
type Node struct {
	Endpoint
	ClusterAddr string
	GossipAddr  string
	DataDir     string
	Peers       []string // gossip addresses of the founders; empty for a lone node
	Binary      string
	Flags       []string // after the standard flags
	Env         []string // NAME=value
	Prefix      []string // a command that runs warren, such as ip netns exec NAME

	t       testing.TB
	logPath string
	process *Process // nil once the test has ended it
}

// Args returns the arguments that Start gives to warren.
func (n *Node) Args() []string {
	args := []string{
		"serve", "--name", n.Name, "--data-dir", n.DataDir,
		"--amqp-addr", n.AMQPAddr, "--http-addr", n.HTTPAddr,
		"--cluster-addr", n.ClusterAddr, "--gossip-addr", n.GossipAddr,
	}
	if len(n.Peers) > 0 {
		args = append(args, "--peers", strings.Join(n.Peers, ","))
	}
	return append(args, n.Flags...)
}

// Start starts the process and does not wait for it to be ready.
func (n *Node) Start() {
	n.t.Helper()
	if n.process != nil {
		n.t.Fatalf("%s is already started", n.Name)
	}
	line := slices.Concat(n.Prefix, []string{n.Binary}, n.Args())
	cmd := exec.Command(line[0], line[1:]...)
	cmd.Env = append(environment(), n.Env...)
	n.process = spawn(n.t, cmd, n.logPath)
}

// WaitReady waits until the node can serve clients.
func (n *Node) WaitReady() {
	n.t.Helper()
	Eventually(n.t, func() error {
		if !n.Running() {
			n.t.Fatalf("%s is not running", n.Name)
		}
		return n.Ready()
	})
}

// Running reports whether the node has a live process, frozen or not.
func (n *Node) Running() bool { return n.process != nil && n.process.Running() }

// Pid returns the id of the started process.
func (n *Node) Pid() int { return n.process.Pid() }

// Signal signals the started process.
func (n *Node) Signal(signal syscall.Signal) { n.process.Signal(signal) }

// Freeze suspends the process; its sockets stay open and silent.
func (n *Node) Freeze() { n.Signal(syscall.SIGSTOP) }

// Thaw resumes a frozen process.
func (n *Node) Thaw() { n.Signal(syscall.SIGCONT) }

// Kill ends the process, if there is one, as kill -9 does.
func (n *Node) Kill() {
	n.t.Helper()
	if n.process == nil {
		return
	}
	n.process.Kill()
	if state := n.process.cmd.ProcessState; state.Exited() {
		n.t.Errorf("%s ended by itself: %v", n.Name, state)
	}
	n.process = nil
}

// Stop sends SIGTERM and requires a clean exit.
func (n *Node) Stop() {
	n.t.Helper()
	n.Signal(syscall.SIGTERM)
	if code := n.WaitExit(); code != 0 {
		n.t.Fatalf("%s exited with %d after SIGTERM", n.Name, code)
	}
}

// WaitExit returns the exit code of a node that is expected to end.
func (n *Node) WaitExit() int {
	n.t.Helper()
	code := n.process.Wait()
	n.process = nil
	return code
}

// Restart kills the node if it runs, starts it and waits until it is ready.
func (n *Node) Restart() {
	n.t.Helper()
	n.Kill()
	n.Start()
	n.WaitReady()
}

// Wipe removes the data of a node that is down.
func (n *Node) Wipe() {
	n.t.Helper()
	Check(n.t, os.RemoveAll(n.DataDir))
}

// Log returns what the node has printed in all its runs.
func (n *Node) Log() string {
	log, _ := os.ReadFile(n.logPath) // There is none before the first start.
	return string(log)
}

// DiskBytes returns the space that the data folder takes, preallocated blocks included.
func (n *Node) DiskBytes() int64 {
	const blockBytes = 512
	var total int64
	// Errors are ignored because a running node removes files during the walk.
	_ = filepath.Walk(n.DataDir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			total += info.Sys().(*syscall.Stat_t).Blocks * blockBytes
		}
		return nil
	})
	return total
}
