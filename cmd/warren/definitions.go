package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/warrenmq/warren/amqp/management"
	"github.com/warrenmq/warren/cmd/internal/client"
	"github.com/warrenmq/warren/cmd/internal/display"
)

type definitionsCommand struct {
	vhostFlags
	Export exportCommand `cmd:"" help:"Write users, vhosts, topology and policies in RabbitMQ's format."`
	Import importCommand `cmd:"" help:"Add all that an export of Warren or RabbitMQ holds, or nothing."`
}

type exportCommand struct {
	File string `arg:"" default:"-" predictor:"file" help:"Where to write; by default standard output."`
}

func (c *exportCommand) Run(ctx context.Context, s *session) error {
	progress := display.Wait("Exporting")
	definitions, err := client.Get[json.RawMessage](ctx, s.Client, s.scope("definitions"))
	progress.Done()
	if err != nil {
		return err
	}
	if c.File == "-" {
		return printJSON(definitions)
	}
	var text bytes.Buffer
	if err := display.JSON(&text, definitions, "  "); err != nil {
		return err
	}
	return os.WriteFile(c.File, text.Bytes(), 0o600) // It holds password hashes.
}

type importCommand struct {
	File *os.File `arg:"" predictor:"file" help:"What to read, or - for standard input."`
}

func (c *importCommand) Run(ctx context.Context, s *session) error {
	defer c.File.Close()
	definitions, err := readAll(ctx, c.File, management.MaxDefinitionsBytes)
	if err != nil {
		return err
	}
	defer display.Wait("Importing").Done()
	_, err = s.Send(ctx, http.MethodPost, s.scope("definitions"), definitions)
	return err
}

func readAll(ctx context.Context, file *os.File, maxBytes int) ([]byte, error) {
	data, err := interruptibly(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(file, int64(maxBytes)+1)) })
	if len(data) > maxBytes {
		return nil, fmt.Errorf("%s is larger than %d bytes", file.Name(), maxBytes)
	}
	return data, err
}
