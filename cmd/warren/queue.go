package main

import (
	"context"
	"fmt"

	"github.com/warrenmq/warren/cmd/internal/client"
)

type queueCommand struct {
	vhostFlags
	List    queueListCommand    `cmd:"" help:"List queues."`
	Declare queueDeclareCommand `cmd:"" help:"Create a queue, unless it exists just so."`
	Delete  queueDeleteCommand  `cmd:"" help:"Delete a queue with its messages."`
	Purge   queuePurgeCommand   `cmd:"" help:"Delete a queue's ready messages."`
}

type queueListCommand struct{}

func (queueListCommand) Run(ctx context.Context, s *session) error {
	return s.list(ctx, s.scope("queues"),
		"vhost", "name", "type", "ready=messages_ready", "unacked=messages_unacknowledged", "consumers", "leader", "state", "policy")
}

// declareFlags is what queues and exchanges have in common.
type declareFlags struct {
	Name       string `arg:""`
	Durable    bool   `default:"true" negatable:"" help:"Keep it when the whole cluster restarts. This is the default."`
	AutoDelete bool   `help:"Delete it once its last consumer or binding has gone."`
	argumentFlags
}

func (f declareFlags) body(kind string) client.Object {
	return client.Object{"type": kind, "durable": f.Durable, "auto_delete": f.AutoDelete, "arguments": f.Arguments.object()}
}

type queueDeclareCommand struct {
	declareFlags
	Type string `help:"classic or quorum. The default is the vhost's."`
}

func (c *queueDeclareCommand) Run(ctx context.Context, s *session) error {
	return s.Put(ctx, s.path("queues", c.Name), c.body(c.Type))
}

type queueDeleteCommand struct {
	Name     string `arg:""`
	IfEmpty  bool   `help:"Refuse if it has messages."`
	IfUnused bool   `help:"Refuse if it has consumers."`
}

func (c *queueDeleteCommand) Run(ctx context.Context, s *session) error {
	return s.Delete(ctx, s.path("queues", c.Name)+fmt.Sprintf("?if-empty=%t&if-unused=%t", c.IfEmpty, c.IfUnused))
}

type queuePurgeCommand struct {
	Name string `arg:""`
}

func (c *queuePurgeCommand) Run(ctx context.Context, s *session) error {
	return s.Delete(ctx, s.path("queues", c.Name, "contents"))
}
