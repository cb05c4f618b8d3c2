package main

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"reflect"

	"github.com/warrenmq/warren/cmd/internal/client"
)

type bindingCommand struct {
	vhostFlags
	List    bindingListCommand    `cmd:"" help:"List bindings."`
	Declare bindingDeclareCommand `cmd:"" help:"Bind a queue or an exchange to an exchange."`
	Delete  bindingDeleteCommand  `cmd:"" help:"Delete the binding with exactly this key and these arguments."`
}

type bindingListCommand struct{}

func (bindingListCommand) Run(ctx context.Context, s *session) error {
	return s.list(ctx, s.scope("bindings"), "vhost", "source", "destination", "kind=destination_type", "key=routing_key", "arguments")
}

type bindingFlags struct {
	Source      string `arg:"" help:"The exchange that messages come from."`
	Destination string `arg:"" help:"The queue that they go to."`
	Key         string `arg:"" optional:"" help:"The routing key or pattern."`
	ToExchange  bool   `help:"The destination is an exchange."`
	argumentFlags
}

func (f bindingFlags) between(s *session) string {
	kind := "q"
	if f.ToExchange {
		kind = "e"
	}
	return s.path("bindings", "e", client.ExchangeInPath(f.Source), kind, f.Destination)
}

type bindingDeclareCommand struct{ bindingFlags }

func (c *bindingDeclareCommand) Run(ctx context.Context, s *session) error {
	_, err := client.Post[struct{}](ctx, s.Client, c.between(s), client.Object{"routing_key": c.Key, "arguments": c.Arguments.object()})
	return err
}

type bindingDeleteCommand struct{ bindingFlags }

func (c *bindingDeleteCommand) Run(ctx context.Context, s *session) error {
	bindings, err := client.Get[[]struct {
		Key       string `json:"routing_key"`
		Arguments client.Object
		Name      string `json:"properties_key"`
	}](ctx, s.Client, c.between(s))
	if err != nil {
		return err
	}
	// Arguments are compared once decoded, as 1.50 and 1.5 are the same.
	var arguments client.Object
	encoded, _ := json.Marshal(c.Arguments.object()) // It holds only text and valid JSON.
	if err := json.Unmarshal(encoded, &arguments); err != nil {
		return err
	}
	for _, b := range bindings {
		if b.Key == c.Key && reflect.DeepEqual(b.Arguments, arguments) {
			return s.Delete(ctx, c.between(s)+"/"+url.PathEscape(b.Name))
		}
	}
	return &client.Refusal{Status: http.StatusNotFound, Reason: "no binding between these two has this key and these arguments"}
}
