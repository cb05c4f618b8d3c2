package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"

	"github.com/warrenmq/warren/cmd/internal/bench"
)

type benchCommand struct {
	Load  benchLoadCommand  `cmd:"" default:"withargs" help:"Measure one workload on any AMQP 0-9-1 broker. This is what plain 'bench' does."`
	Suite benchSuiteCommand `cmd:"" help:"Measure the standard workloads, optionally beside a second cluster."`
}

type benchFlags struct {
	URLs          []string `name:"urls" default:"amqp://guest:guest@localhost:5672/" placeholder:"URL" help:"One AMQP URL for each node; by default guest on localhost."`
	bench.Options `embed:""`
	JSON          bool `help:"Print the result as JSON. Progress goes to standard error."`
}

func (f *benchFlags) print(result interface{ Print(io.Writer) }) error {
	if !f.JSON {
		result.Print(os.Stdout)
		return nil
	}
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(result)
}

type benchLoadCommand struct {
	Flags    benchFlags     `embed:""`
	Workload bench.Workload `embed:""`
}

func (c *benchLoadCommand) Run(ctx context.Context) error {
	cluster, err := bench.ParseCluster(c.Flags.URLs)
	if err != nil {
		return err
	}
	result, err := bench.Run(ctx, cluster, c.Workload, c.Flags.Options, os.Stderr)
	if result == nil {
		return err
	}
	return errors.Join(c.Flags.print(result), result.Verdict(), err)
}

type benchSuiteCommand struct {
	Flags    benchFlags  `embed:""`
	Baseline []string    `placeholder:"URL" help:"One AMQP URL for each node of a second cluster to compare with."`
	Suite    bench.Suite `embed:""`
}

func (c *benchSuiteCommand) Run(ctx context.Context) error {
	cluster, err := bench.ParseCluster(c.Flags.URLs)
	if err != nil {
		return err
	}
	baseline, err := bench.ParseCluster(c.Baseline)
	if err != nil {
		return err
	}
	report, err := c.Suite.Run(ctx, cluster, baseline, c.Flags.Options, os.Stderr)
	if report == nil {
		return err
	}
	return errors.Join(c.Flags.print(report), err)
}
