package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
)

// Cluster is a set of nodes, named n1, n2 and so on, that ends with its test.
type Cluster struct {
	Nodes []*Node

	t       testing.TB
	dir     string
	options []Option
}

// Option adjusts each node of a cluster before its first start, added nodes included.
type Option func(*Node)

// Flags gives every node more flags.
func Flags(flags ...string) Option {
	return func(n *Node) { n.Flags = append(n.Flags, flags...) }
}

// Env gives every node more variables, each NAME=value.
func Env(variables ...string) Option {
	return func(n *Node) { n.Env = append(n.Env, variables...) }
}

// Start founds a cluster of size nodes and waits until all are ready.
func Start(t testing.TB, size int, options ...Option) *Cluster {
	t.Helper()
	c := New(t, size, options...)
	c.StartAll()
	return c
}

// New prepares size founders and starts none. A single founder gets no --peers.
func New(t testing.TB, size int, options ...Option) *Cluster {
	t.Helper()
	dir, err := os.MkdirTemp("", "warren-cluster-")
	Check(t, err)
	c := &Cluster{t: t, dir: dir, options: options}
	t.Cleanup(c.removeFiles)
	var founders []string
	for range size {
		founders = append(founders, c.newNode().GossipAddr)
	}
	if size > 1 {
		for _, n := range c.Nodes {
			n.Peers = founders
		}
	}
	return c
}

// Add prepares a node that joins the cluster when it is started.
func (c *Cluster) Add() *Node {
	c.t.Helper()
	n, first := c.newNode(), c.Nodes[0]
	if n.Peers = first.Peers; len(n.Peers) == 0 {
		n.Peers = []string{first.GossipAddr}
	}
	return n
}

func (c *Cluster) newNode() *Node {
	c.t.Helper()
	name, addrs := fmt.Sprintf("n%d", len(c.Nodes)+1), FreeAddrs(c.t, 4)
	n := &Node{
		Endpoint:    Endpoint{Name: name, AMQPAddr: addrs[0], HTTPAddr: addrs[1]},
		ClusterAddr: addrs[2],
		GossipAddr:  addrs[3],
		DataDir:     filepath.Join(c.dir, name),
		Binary:      Binary(c.t),
		t:           c.t,
		logPath:     filepath.Join(c.dir, name+".log"),
	}
	for _, option := range c.options {
		option(n)
	}
	c.Nodes = append(c.Nodes, n)
	// Cleanups run last to first, so every node is dead before its ports are given up.
	c.t.Cleanup(c.KillAll)
	return n
}

// removeFiles deletes the nodes' data, and their logs unless the test failed.
func (c *Cluster) removeFiles() {
	for _, n := range c.Nodes {
		reviewLog(c.t, n.Name, n.Log())
		os.RemoveAll(filepath.Join(c.dir, n.Name))
	}
	if c.t.Failed() {
		c.t.Logf("the full logs are in %s", c.dir)
		return
	}
	os.RemoveAll(c.dir)
}

// StartAll starts the nodes that are down and waits until all are ready.
func (c *Cluster) StartAll() {
	c.t.Helper()
	for _, n := range c.Nodes {
		if n.process == nil {
			n.Start()
		}
	}
	for _, n := range c.Nodes {
		n.WaitReady()
	}
}

// KillAll kills every node at the same moment.
func (c *Cluster) KillAll() {
	c.t.Helper()
	for _, n := range c.Running() {
		n.Signal(syscall.SIGKILL)
	}
	for _, n := range c.Nodes {
		n.Kill()
	}
}

// Running returns the nodes that have a live process.
func (c *Cluster) Running() []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return !n.Running() })
}

// Except returns the nodes other than those named.
func (c *Cluster) Except(names ...string) []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return slices.Contains(names, n.Name) })
}

// Leader waits until a running node says that it leads the queue, and returns it.
func (c *Cluster) Leader(queue string) (leader *Node) {
	c.t.Helper()
	WaitFor(c.t, "a leader of queue "+queue, func() bool {
		for _, leader = range c.Running() {
			if info, err := leader.Queue(queue); err == nil && info.Leader == leader.Name {
				return true
			}
		}
		return false
	})
	return leader
}

// Endpoints returns the nodes as their clients see them.
func (c *Cluster) Endpoints() []Endpoint {
	var endpoints []Endpoint
	for _, n := range c.Nodes {
		endpoints = append(endpoints, n.Endpoint)
	}
	return endpoints
}
