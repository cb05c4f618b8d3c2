package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/warrenmq/warren/amqp/management"
	"github.com/warrenmq/warren/cmd/internal/node"
)

// maxReplyBytes bounds what is read of the management API's answer.
const maxReplyBytes = 1 << 20

type nodeCommand struct {
	List   nodeListCommand   `cmd:"" help:"List the nodes."`
	Remove nodeRemoveCommand `cmd:"" help:"Move a node's replicas to the others and take it out of the cluster."`
}

// apiFlags says how to reach the management API.
type apiFlags struct {
	APIURL      string `name:"api-url" default:"http://127.0.0.1:15672" help:"The management API of any running node."`
	APIUser     string `name:"api-user" default:"guest" help:"The user to log in as."`
	APIPassFile string `name:"api-pass-file" placeholder:"FILE" help:"That user's password. The default password is guest."`
}

func (f apiFlags) call(ctx context.Context, method, path string) ([]byte, error) {
	password, err := node.ReadSecret("api-pass-file", f.APIPassFile)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(f.APIURL, "/")+path, nil)
	if err != nil {
		return nil, err
	}
	request.SetBasicAuth(f.APIUser, cmp.Or(password, "guest"))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		var refusal management.Refusal
		_ = json.Unmarshal(reply, &refusal) // A proxy may answer in its own way, and then the status must do.
		return nil, fmt.Errorf("%s: %s", response.Status, refusal.Reason)
	}
	return reply, err
}

type nodeListCommand struct {
	API apiFlags `embed:""`
}

func (c *nodeListCommand) Run(ctx context.Context) error {
	reply, err := c.API.call(ctx, http.MethodGet, "/api/nodes")
	if err != nil {
		return err
	}
	var nodes []management.Node
	if err := json.Unmarshal(reply, &nodes); err != nil {
		return fmt.Errorf("the answer is not a list of nodes: %w", err)
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tZONE\tRUNNING\tLEAVING\tREPLICAS\tLEADERS")
	for _, n := range nodes {
		fmt.Fprintf(table, "%s\t%s\t%t\t%t\t%d\t%d\n", n.Name, cmp.Or(n.Zone, "-"), n.Running, n.Leaving, n.Replicas, n.Leaders)
	}
	return table.Flush()
}

type nodeRemoveCommand struct {
	API   apiFlags `embed:""`
	Nodes []string `arg:"" name:"name" help:"The nodes to remove, one after the other. They may be running or dead."`
}

func (c *nodeRemoveCommand) Run(ctx context.Context) error {
	for _, name := range c.Nodes {
		if _, err := c.API.call(ctx, http.MethodDelete, "/api/nodes/"+url.PathEscape(name)); err != nil {
			return fmt.Errorf("remove node %q: %w", name, err)
		}
		fmt.Printf("%s is no longer a member, and can be stopped.\n", name)
	}
	return nil
}
