// Warren is a clustered AMQP 0-9-1 broker.
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/posener/complete"
	"github.com/willabides/kongplete"

	"github.com/warrenmq/warren/cmd/internal/display"
	"github.com/warrenmq/warren/cmd/internal/node"
)

type cli struct {
	Serve   serveCommand   `cmd:"" help:"Run a node."`
	Dev     devCommand     `cmd:"" help:"Run three local nodes, for trying failover."`
	Node    nodeCommand    `cmd:"" help:"List and remove the nodes of a cluster."`
	Recover recoverCommand `cmd:"" help:"Restart a cluster that has lost its majority for good."`
	Bench   benchCommand   `cmd:"" help:"Measure any AMQP 0-9-1 broker."`
	Version versionCommand `cmd:"" help:"Print the version."`

	Status      statusCommand      `cmd:"" group:"Manage" help:"Show the cluster's totals, nodes and problems."`
	Queue       queueCommand       `cmd:"" group:"Manage" help:"List, declare, delete and purge queues."`
	Exchange    exchangeCommand    `cmd:"" group:"Manage" help:"List, declare and delete exchanges."`
	Binding     bindingCommand     `cmd:"" group:"Manage" help:"List, declare and delete bindings."`
	Policy      policyCommand      `cmd:"" group:"Manage" help:"List, declare and delete policies."`
	Vhost       vhostCommand       `cmd:"" group:"Manage" help:"List, declare and delete vhosts."`
	User        userCommand        `cmd:"" group:"Manage" help:"List, declare and delete users."`
	Permission  permissionCommand  `cmd:"" group:"Manage" help:"List, declare and delete permissions."`
	Definitions definitionsCommand `cmd:"" group:"Manage" help:"Export and import definitions."`
	Migrate     migrateCommand     `cmd:"" group:"Manage" help:"Copy a running RabbitMQ's definitions and move its messages."`

	Publish publishCommand `cmd:"" group:"Messages" help:"Send a message and wait for its confirm."`
	Consume consumeCommand `cmd:"" group:"Messages" help:"Print a queue's messages, and remove each once it is printed."`
	Peek    peekCommand    `cmd:"" group:"Messages" help:"Show a queue's messages and leave them as they are."`
	Redrive redriveCommand `cmd:"" group:"Messages" help:"Send dead letters back to the queues that they came from."`
	Route   routeCommand   `cmd:"" group:"Messages" help:"Show which queues a message would reach."`

	Completion kongplete.InstallCompletions `cmd:"" help:"Print the lines that set up completion in your login shell."`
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
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
		kong.DefaultEnvars("WARREN"),
		kong.Vars(node.Defaults(runtime.GOMAXPROCS(0))),
		kong.BindTo(ctx, (*context.Context)(nil)),
	)
	kongplete.Complete(parser, kongplete.WithPredictor("file", complete.PredictFiles("*")))
	command, err := parser.Parse(args)
	if err != nil {
		err = usageError{err}
	} else {
		err = command.Run()
	}
	if err != nil {
		display.Note("warren: " + describe(err))
		os.Exit(exitCode(err))
	}
}
