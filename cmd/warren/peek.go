package main

import (
	"context"
	"fmt"

	"github.com/warrenmq/warren/cmd/internal/client"
	"github.com/warrenmq/warren/cmd/internal/display"
)

// tableBodyBytes is how much of a body a table shows.
const tableBodyBytes = 80

type peekCommand struct {
	vhostFlags
	Queue  string `arg:""`
	Count  uint   `short:"n" default:"20" help:"How many messages to show."`
	Offset uint   `help:"How many to pass over first."`
}

func (c *peekCommand) Run(ctx context.Context, s *session) error {
	path := s.path("queues", c.Queue, "messages") + fmt.Sprintf("?count=%d&offset=%d", c.Count, c.Offset)
	if !s.json {
		path += fmt.Sprintf("&truncate=%d", tableBodyBytes)
	}
	return s.list(ctx, path, "exchange", "key=routing_key", "redelivered", "bytes=payload_bytes", "encoding=payload_encoding", "body=payload")
}

type redriveCommand struct {
	vhostFlags
	Queue string `arg:"" help:"The queue that holds the dead letters."`
	Count uint   `short:"n" help:"Look at no more than this many."`
}

func (c *redriveCommand) Run(ctx context.Context, s *session) error {
	progress := display.Wait("Sending dead letters back")
	outcome, err := client.Post[struct {
		Moved     uint64 `json:"moved"`
		Skipped   uint64 `json:"skipped"`
		Remaining uint64 `json:"remaining"`
	}](ctx, s.Client, s.path("queues", c.Queue, "redrive"), client.Object{"count": c.Count})
	progress.Done()
	if err != nil {
		return err
	}
	if s.json {
		err = printJSON(outcome)
	} else {
		_, err = fmt.Printf("Moved %d, skipped %d, %d remaining.\n", outcome.Moved, outcome.Skipped, outcome.Remaining)
	}
	if err == nil && outcome.Skipped > 0 {
		return incompleteError("the skipped messages are not dead letters, or their queue is full or gone")
	}
	return err
}
