package main

import (
	"context"

	"github.com/warrenmq/warren/cmd/internal/node"
)

type serveCommand struct {
	node.Config `embed:""`
}

func (c *serveCommand) Run(ctx context.Context) error {
	return node.Run(ctx, c.Config, currentVersion())
}
