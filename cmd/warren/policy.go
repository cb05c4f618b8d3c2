package main

import (
	"context"

	"github.com/warrenmq/warren/cmd/internal/client"
)

type policyCommand struct {
	vhostFlags
	Operator bool                 `help:"Mean operator policies, which cap what others set."`
	List     policyListCommand    `cmd:"" help:"List policies."`
	Declare  policyDeclareCommand `cmd:"" help:"Create or replace a policy."`
	Delete   policyDeleteCommand  `cmd:"" help:"Delete a policy."`
}

func (c *policyCommand) kind() string {
	if c.Operator {
		return "operator-policies"
	}
	return "policies"
}

type policyListCommand struct{}

func (policyListCommand) Run(ctx context.Context, s *session, policies *policyCommand) error {
	return s.list(ctx, s.scope(policies.kind()), "vhost", "name", "pattern", "apply-to", "priority", "definition")
}

type policyDeclareCommand struct {
	Name       string `arg:""`
	Pattern    string `arg:"" help:"A regular expression for the names that it applies to."`
	Definition pairs  `name:"set" required:"" mapsep:"none" placeholder:"KEY=VALUE" help:"What it sets; may be repeated. A value is JSON, or else text."`
	ApplyTo    string `help:"all, exchanges, queues, classic_queues or quorum_queues."`
	Priority   int    `help:"Of the policies that match, only the highest applies."`
}

func (c *policyDeclareCommand) Run(ctx context.Context, s *session, policies *policyCommand) error {
	return s.Put(ctx, s.path(policies.kind(), c.Name),
		client.Object{"pattern": c.Pattern, "definition": c.Definition.object(), "apply-to": c.ApplyTo, "priority": c.Priority})
}

type policyDeleteCommand struct {
	Name string `arg:""`
}

func (c *policyDeleteCommand) Run(ctx context.Context, s *session, policies *policyCommand) error {
	return s.Delete(ctx, s.path(policies.kind(), c.Name))
}
