package main

import (
	"context"
	"fmt"
)

type exchangeCommand struct {
	vhostFlags
	List    exchangeListCommand    `cmd:"" help:"List exchanges."`
	Declare exchangeDeclareCommand `cmd:"" help:"Create an exchange, unless it exists just so."`
	Delete  exchangeDeleteCommand  `cmd:"" help:"Delete an exchange with its bindings."`
}

type exchangeListCommand struct{}

func (exchangeListCommand) Run(ctx context.Context, s *session) error {
	return s.list(ctx, s.scope("exchanges"), "vhost", "name", "type", "durable", "internal", "policy", "arguments")
}

type exchangeDeclareCommand struct {
	declareFlags
	Type     string `default:"direct" help:"direct, fanout, topic, headers, x-consistent-hash or x-delayed-message."`
	Internal bool   `help:"Take messages from other exchanges only."`
}

func (c *exchangeDeclareCommand) Run(ctx context.Context, s *session) error {
	body := c.body(c.Type)
	body["internal"] = c.Internal
	return s.Put(ctx, s.path("exchanges", c.Name), body)
}

type exchangeDeleteCommand struct {
	Name     string `arg:""`
	IfUnused bool   `help:"Refuse if anything is bound to it."`
}

func (c *exchangeDeleteCommand) Run(ctx context.Context, s *session) error {
	return s.Delete(ctx, s.path("exchanges", c.Name)+fmt.Sprintf("?if-unused=%t", c.IfUnused))
}
