package main

import (
	"context"
	"errors"
	"strings"

	"github.com/warrenmq/warren/cmd/internal/client"
	"github.com/warrenmq/warren/cmd/internal/node"
)

type userCommand struct {
	apiFlags
	List    userListCommand    `cmd:"" help:"List users."`
	Declare userDeclareCommand `cmd:"" help:"Create a user, or replace its password and tags."`
	Delete  userDeleteCommand  `cmd:"" help:"Delete a user and close its connections."`
}

type userListCommand struct{}

func (userListCommand) Run(ctx context.Context, s *session) error {
	return s.list(ctx, client.Path("users")+"?columns=name,tags,limits", "name", "tags", "limits")
}

type userDeclareCommand struct {
	Name         string   `arg:""`
	Tags         []string `help:"Any of management, policymaker, monitoring, administrator and impersonator."`
	PasswordFile string   `xor:"password" placeholder:"FILE" predictor:"file" help:"The user's password. Without it, the password is asked at the terminal."`
	NoPassword   bool     `xor:"password" help:"The user logs in by certificate only."`
}

func (c *userDeclareCommand) Run(ctx context.Context, s *session) error {
	password, err := node.ReadSecret("password-file", c.PasswordFile)
	if err == nil && password == "" && !c.NoPassword {
		password, err = askNewPassword(ctx, c.Name)
	}
	if err != nil {
		return err
	}
	return s.Put(ctx, client.Path("users", c.Name), client.Object{"password": password, "tags": strings.Join(c.Tags, ",")})
}

func askNewPassword(ctx context.Context, user string) (string, error) {
	password, err := askPassword(ctx, "New password of "+user, "password-file")
	if err != nil {
		return "", err
	}
	again, err := askPassword(ctx, "Again", "password-file")
	if err == nil && (password == "" || password != again) {
		err = errors.New("the passwords are empty or differ")
	}
	return password, err
}

type userDeleteCommand struct {
	Name string `arg:""`
}

func (c *userDeleteCommand) Run(ctx context.Context, s *session) error {
	return s.Delete(ctx, client.Path("users", c.Name))
}

type vhostCommand struct {
	apiFlags
	List    vhostListCommand    `cmd:"" help:"List vhosts."`
	Declare vhostDeclareCommand `cmd:"" help:"Create a vhost, or change what is given."`
	Delete  vhostDeleteCommand  `cmd:"" help:"Delete a vhost with everything in it."`
}

type vhostListCommand struct{}

func (vhostListCommand) Run(ctx context.Context, s *session) error {
	return s.list(ctx, client.Path("vhosts"), "name", "queue-type=default_queue_type", "messages", "tags", "description")
}

type vhostDeclareCommand struct {
	Name        string   `arg:""`
	Description *string  `help:"What it is for."`
	Tags        []string `help:"Labels of your own."`
	QueueType   string   `help:"The type of queues that are declared with none: classic or quorum."`
}

func (c *vhostDeclareCommand) Run(ctx context.Context, s *session) error {
	body := client.Object{"description": c.Description, "default_queue_type": c.QueueType}
	if c.Tags != nil {
		body["tags"] = c.Tags
	}
	return s.Put(ctx, client.Path("vhosts", c.Name), body)
}

type vhostDeleteCommand struct {
	Name string `arg:""`
}

func (c *vhostDeleteCommand) Run(ctx context.Context, s *session) error {
	return s.Delete(ctx, client.Path("vhosts", c.Name))
}

type permissionCommand struct {
	vhostFlags
	List    permissionListCommand    `cmd:"" help:"List permissions."`
	Declare permissionDeclareCommand `cmd:"" help:"Set what a user may do in a vhost. A pattern that is left out grants nothing."`
	Delete  permissionDeleteCommand  `cmd:"" help:"Take a vhost from a user."`
}

type permissionListCommand struct{}

func (permissionListCommand) Run(ctx context.Context, s *session) error {
	path := client.Path("permissions")
	if s.chosenVhost != "" {
		path = s.path("vhosts", "permissions")
	}
	return s.list(ctx, path, "vhost", "user", "configure", "write", "read")
}

type permissionDeclareCommand struct {
	User      string `arg:""`
	Configure string `placeholder:"REGEXP" help:"What the user may declare and delete."`
	Write     string `placeholder:"REGEXP" help:"What the user may publish to."`
	Read      string `placeholder:"REGEXP" help:"What the user may consume from."`
}

func (c *permissionDeclareCommand) Run(ctx context.Context, s *session) error {
	return s.Put(ctx, s.path("permissions", c.User), client.Object{"configure": c.Configure, "write": c.Write, "read": c.Read})
}

type permissionDeleteCommand struct {
	User string `arg:""`
}

func (c *permissionDeleteCommand) Run(ctx context.Context, s *session) error {
	return s.Delete(ctx, s.path("permissions", c.User))
}
