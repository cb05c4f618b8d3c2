package main

import (
	"cmp"
	"context"
	"slices"

	"github.com/warrenmq/warren/cmd/internal/display"
	"github.com/warrenmq/warren/cmd/internal/migrate"
)

type migrateCommand struct {
	From        string `required:"" placeholder:"URL" help:"RabbitMQ's management API, such as http://rabbit:15672."`
	FromLogin   login  `embed:"" prefix:"from-"`
	FromAMQPURL string `name:"from-amqp-url" placeholder:"URL" help:"RabbitMQ's amqp:// or amqps:// address, if it is not the API's host with the port that the API names."`
	apiFlags
	amqpFlags
	migrate.Options
}

func (c *migrateCommand) Run(ctx context.Context, s *session) error {
	source, err := c.FromLogin.connect(ctx, "from-", "from", c.From)
	if err != nil {
		return err
	}
	if err := cmp.Or(useAMQP(source, "from-amqp-url", c.FromAMQPURL), useAMQP(s.Client, "amqp-url", c.AMQPURL)); err != nil {
		return err
	}
	progress := display.Count("Migrating")
	migration := migrate.Migration{Options: c.Options, Source: source, Target: s.Client, Note: display.Note, Moved: progress.Add}
	outcomes, err := migration.Run(ctx)
	progress.Done()
	if outcomes != nil {
		err = cmp.Or(err, printList(s, outcomes, "vhost", "queue", "moved", "left", "problem"))
	}
	if err == nil && slices.ContainsFunc(outcomes, func(o migrate.Outcome) bool { return o.Problem != "" }) {
		return incompleteError("some queues are not finished; run this again once their problems are solved")
	}
	return err
}
