package management

import (
	"cmp"
	"context"
	"encoding/base64"
	"slices"

	"github.com/warrenmq/warren/amqp/auth"
	"github.com/warrenmq/warren/amqp/broker"
	"github.com/warrenmq/warren/proto/metapb"
)

type user struct {
	Name             string `json:"name"`
	Password         string `json:"password,omitempty"`
	PasswordHash     string `json:"password_hash"`
	HashingAlgorithm string `json:"hashing_algorithm"`
	Tags             tags   `json:"tags"`
	Limits           table  `json:"limits"`
}

func showUser(u *metapb.User) user {
	return user{
		Name: u.Name, PasswordHash: base64.StdEncoding.EncodeToString(u.PasswordHash), HashingAlgorithm: u.HashingAlgorithm,
		Tags: u.Tags, Limits: showLimits(u.Limits),
	}
}

func (u user) record(ctx context.Context, b *broker.Broker) (*metapb.User, error) {
	record := &metapb.User{Name: u.Name, Tags: u.Tags, HashingAlgorithm: cmp.Or(u.HashingAlgorithm, auth.SHA256)}
	if u.Password != "" && u.PasswordHash != "" {
		return nil, badRequest("user '%s': give 'password' or 'password_hash', not both", u.Name)
	}
	if u.Password != "" {
		return record, b.SetPassword(ctx, record, u.Password)
	}
	var err error
	if record.PasswordHash, err = base64.StdEncoding.DecodeString(u.PasswordHash); err != nil {
		return nil, badRequest("user '%s': the field 'password_hash' is not base64", u.Name)
	}
	// Exports from before RabbitMQ 3.6 name no algorithm, as there was only this one.
	if u.HashingAlgorithm == "" && len(record.PasswordHash) > 0 && auth.CheckHash(auth.MD5, record.PasswordHash) == nil {
		record.HashingAlgorithm = auth.MD5
	}
	return record, nil
}

func (r *request) whoami() error {
	return reply(r, struct {
		Name     string `json:"name"`
		Tags     tags   `json:"tags"`
		Internal bool   `json:"is_internal_user"`
	}{r.user.Name, r.user.Tags, true})
}

// users lists the path's user, or all.
func (r *request) users() ([]*metapb.User, error) {
	name, named := r.path["user"]
	if !named {
		return r.meta.Users(), nil
	}
	if u := r.meta.User(name); u != nil {
		return []*metapb.User{u}, nil
	}
	return nil, errNotFound
}

func (r *request) listUsers() error {
	return replyList(r, r.meta.Users(), (*metapb.User).GetName, showUser)
}

func (r *request) listUsersWithoutPermissions() error {
	permitted := map[string]bool{}
	for _, p := range r.meta.Permissions("") {
		permitted[p.User] = true
	}
	users := slices.DeleteFunc(r.meta.Users(), func(u *metapb.User) bool { return permitted[u.Name] })
	return replyList(r, users, (*metapb.User).GetName, showUser)
}

func (r *request) getUser() error {
	users, err := r.users()
	if err != nil {
		return err
	}
	return reply(r, showUser(users[0]))
}

func (r *request) putUser() error {
	body, err := readBody[user](r, maxBodyBytes)
	if err := cmp.Or(err, required("tags", body.Tags != nil)); err != nil {
		return err
	}
	body.Name = r.path["user"]
	record, err := body.record(r.ctx, r.broker)
	if err != nil {
		return err
	}
	return r.stored(r.admin().PutUser(r.ctx, record))
}

func (r *request) deleteUser() error {
	return r.deleted(r.admin().DeleteUser(r.ctx, r.path["user"]))
}

func (r *request) deleteUsers() error {
	body, err := readBody[struct {
		Users []string `json:"users"`
	}](r, maxBodyBytes)
	if err := cmp.Or(err, required("users", body.Users != nil)); err != nil {
		return err
	}
	for _, name := range body.Users {
		if r.meta.User(name) == nil {
			continue
		}
		if _, err := r.admin().DeleteUser(r.ctx, name); err != nil {
			return err
		}
	}
	return r.done(nil)
}
