// Warren is a clustered AMQP 0-9-1 broker.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/warrenmq/warren/cmd/internal/node"
)

type cli struct {
	Serve   serveCommand   `cmd:"" help:"Run a node."`
	Dev     devCommand     `cmd:"" help:"Run three local nodes, for trying failover."`
	Node    nodeCommand    `cmd:"" help:"List and remove the nodes of a cluster."`
	Recover recoverCommand `cmd:"" help:"Restart a cluster that has lost its majority for good."`
	Bench   benchCommand   `cmd:"" help:"Measure any AMQP 0-9-1 broker."`
	Version versionCommand `cmd:"" help:"Print the version."`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	args := os.Args[1:]
	if len(args) == 0 {
		args = []string{"--help"}
	}
	parser := kong.Must(&cli{},
		kong.Name("warren"),
		kong.Description("A clustered AMQP 0-9-1 broker. Each flag can also be set by the variable shown with it."),
		kong.DefaultEnvars("WARREN"),
		kong.Vars(node.Defaults(runtime.GOMAXPROCS(0))),
		kong.BindTo(ctx, (*context.Context)(nil)),
	)
	command, err := parser.Parse(args)
	if err == nil {
		err = command.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "warren:", strings.ReplaceAll(err.Error(), "\n", "; "))
		os.Exit(1)
	}
}
