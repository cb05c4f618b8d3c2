package main

import (
	"context"

	"github.com/warrenmq/warren/cmd/internal/client"
	"github.com/warrenmq/warren/cmd/internal/display"
)

var nodeColumns = []string{"name", "zone", "running", "leaving", "replicas", "leaders"}

type nodeCommand struct {
	apiFlags
	List   nodeListCommand   `cmd:"" help:"List the nodes."`
	Remove nodeRemoveCommand `cmd:"" help:"Move a node's replicas to the others and take it out of the cluster."`
}

type nodeListCommand struct{}

func (nodeListCommand) Run(ctx context.Context, s *session) error {
	return s.list(ctx, client.Path("nodes"), nodeColumns...)
}

type nodeRemoveCommand struct {
	Nodes []string `arg:"" name:"name" help:"The nodes to remove, one after the other. They may be running or dead."`
}

func (c *nodeRemoveCommand) Run(ctx context.Context, s *session) error {
	for _, name := range c.Nodes {
		progress := display.Wait("Moving the replicas of " + name)
		err := s.Delete(ctx, client.Path("nodes", name))
		progress.Done()
		if err != nil {
			return err
		}
		display.Note(name + " is no longer a member, and can be stopped.")
	}
	return nil
}
