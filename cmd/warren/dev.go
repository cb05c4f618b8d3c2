package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	devNodes = 3
	// devStopTimeout is how long a node gets to drain before it is killed.
	devStopTimeout = 15 * time.Second
)

type devCommand struct {
	DataDir      string        `placeholder:"DIR" help:"Where the nodes keep their data. The default is a folder that is deleted at the end."`
	AMQPPort     uint16        `name:"amqp-port" default:"5672" help:"The first node's AMQP port. The others count up from it, as for all ports."`
	HTTPPort     uint16        `name:"http-port" default:"15672" help:"The first node's HTTP port."`
	ClusterPort  uint16        `default:"25672" help:"The first node's cluster port."`
	GossipPort   uint16        `default:"7946" help:"The first node's gossip port."`
	RestartAfter time.Duration `default:"5s" help:"How long a node that you kill stays down."`
}

// Run starts each node as a process of its own, so that it can really be killed.
func (c *devCommand) Run(ctx context.Context) (err error) {
	if c.DataDir == "" {
		if c.DataDir, err = os.MkdirTemp("", "warren-dev-"); err != nil {
			return err
		}
		defer os.RemoveAll(c.DataDir)
	}
	fmt.Println("Kill a node to watch a failover; it comes back by itself. Ctrl-C stops all.")
	nodes, ctx := errgroup.WithContext(ctx)
	for i := range devNodes {
		nodes.Go(func() error { return c.supervise(ctx, i) })
	}
	return nodes.Wait()
}

func devAddr(firstPort uint16, node int) string {
	return fmt.Sprintf("127.0.0.1:%d", int(firstPort)+node)
}

func (c *devCommand) supervise(ctx context.Context, i int) error {
	runtime.LockOSThread() // To endWithParent, the parent is the thread that started the node.
	name := fmt.Sprintf("node%d", i+1)
	for {
		process, err := c.start(ctx, i, name)
		if err != nil {
			return err
		}
		fmt.Printf("%s  amqp://guest:guest@%s/  http://%s/  pid %d\n", name, devAddr(c.AMQPPort, i), devAddr(c.HTTPPort, i), process.Process.Pid)
		// A node that ends with an error of its own, such as a taken port, would only do so again.
		if err := process.Wait(); ctx.Err() == nil && process.ProcessState.ExitCode() > 0 {
			return fmt.Errorf("%s: %w", name, err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(c.RestartAfter):
		}
	}
}

func (c *devCommand) start(ctx context.Context, i int, name string) (*exec.Cmd, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	var peers []string
	for peer := range devNodes {
		peers = append(peers, devAddr(c.GossipPort, peer))
	}
	process := exec.CommandContext(ctx, program, "serve", "--name", name, "--data-dir", filepath.Join(c.DataDir, name),
		"--amqp-addr", devAddr(c.AMQPPort, i), "--http-addr", devAddr(c.HTTPPort, i),
		"--cluster-addr", devAddr(c.ClusterPort, i), "--gossip-addr", devAddr(c.GossipPort, i),
		"--peers", strings.Join(peers, ","))
	process.Env = slices.Concat([]string{"WARREN_LOG_LEVEL=warn"}, os.Environ())
	process.Stdout, process.Stderr = os.Stdout, os.Stderr
	// In a group of its own a node is spared the terminal's signal, and so gets only this one.
	process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	endWithParent(process.SysProcAttr)
	process.Cancel = func() error { return process.Process.Signal(syscall.SIGTERM) }
	process.WaitDelay = devStopTimeout
	return process, process.Start()
}
