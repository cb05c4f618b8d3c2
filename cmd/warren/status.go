package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/warrenmq/warren/amqp/management"
	"github.com/warrenmq/warren/cmd/internal/client"
	"github.com/warrenmq/warren/cmd/internal/display"
)

type statusCommand struct{ apiFlags }

type status struct {
	Cluster string `json:"cluster_name"`
	Version string `json:"product_version"`
	Objects struct {
		Connections int `json:"connections"`
		Consumers   int `json:"consumers"`
		Queues      int `json:"queues"`
	} `json:"object_totals"`
	Messages struct {
		Ready   int64 `json:"messages_ready"`
		Unacked int64 `json:"messages_unacknowledged"`
	} `json:"queue_totals"`
	Nodes    []management.Node `json:"nodes"`
	Problems []string          `json:"problems"`
}

type shard struct {
	ID     uint64
	Leader string
}

func (*statusCommand) Run(ctx context.Context, s *session) error {
	now, err := client.Get[status](ctx, s.Client, client.Path("overview"))
	if err != nil {
		return err
	}
	if now.Nodes, err = client.Get[[]management.Node](ctx, s.Client, client.Path("nodes")); err != nil {
		return err
	}
	cluster, err := client.Get[struct{ Shards []shard }](ctx, s.Client, client.Path("cluster"))
	if err != nil {
		return err
	}
	now.Problems = problemsOf(now.Nodes, cluster.Shards)
	if s.json {
		err = printJSON(now)
	} else {
		fmt.Printf("Cluster %s, Warren %s\n", display.Text(now.Cluster), display.Text(now.Version))
		fmt.Printf("Queues: %d  Ready: %d  Unacked: %d  Connections: %d  Consumers: %d\n\n",
			now.Objects.Queues, now.Messages.Ready, now.Messages.Unacked, now.Objects.Connections, now.Objects.Consumers)
		err = display.Table(os.Stdout, now.Nodes, nodeColumns...)
	}
	if err == nil && len(now.Problems) > 0 {
		return incompleteError(strings.Join(now.Problems, "; "))
	}
	return err
}

func problemsOf(nodes []management.Node, shards []shard) []string {
	problems := []string{}
	for _, n := range nodes {
		switch {
		case !n.Running:
			problems = append(problems, n.Name+" is down")
		case n.DiskFreeAlarm:
			problems = append(problems, n.Name+" is low on disk space")
		case n.MemoryAlarm:
			problems = append(problems, n.Name+" is low on memory")
		}
	}
	for _, s := range shards {
		if s.Leader == "" {
			problems = append(problems, fmt.Sprintf("shard %d has no leader", s.ID))
		}
	}
	return problems
}
