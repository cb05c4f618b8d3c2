package broker

import (
	"context"
	"errors"
	"fmt"

	"github.com/warrenmq/warren/amqp/auth"
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/proto/metapb"
)

const (
	// guest is the name and the password of the default user.
	guest        = "guest"
	defaultVhost = "/"
)

// Seed gives a new cluster its first vhost and administrator. Any node may call
// it at each start: it takes effect once in a cluster's life.
func (b *Broker) Seed(ctx context.Context) error {
	if b.meta.Seeded() {
		return nil
	}
	user, err := b.firstUser(ctx)
	if err != nil {
		return fmt.Errorf("default user: %w", err)
	}
	seed := batchOf(
		putVhost(&metapb.Vhost{Name: defaultVhost, Description: "Default virtual host"}),
		putUser(user),
		putPermission(fullPermission(defaultVhost, user.Name)),
	)
	seed.GetBatch().Seed = true
	_, err = b.submit(ctx, seed)
	return err
}

func (b *Broker) firstUser(ctx context.Context) (*metapb.User, error) {
	user := &metapb.User{Name: b.options.DefaultUser, Tags: []string{string(auth.Administrator)}}
	if user.Name == "" {
		user.Name, user.HashingAlgorithm, user.PasswordHash = guest, auth.SHA256, auth.QuickHash(guest)
		return user, nil
	}
	if b.options.DefaultPassword == "" {
		return nil, errors.New("the password is empty")
	}
	if err := checkUser(user); err != nil {
		return nil, err
	}
	return user, b.SetPassword(ctx, user, b.options.DefaultPassword)
}

// SetPassword puts the hash of a password into a user's record that is yet to be
// stored. The empty password leaves a user whom no password logs in.
func (b *Broker) SetPassword(ctx context.Context, user *metapb.User, password string) (err error) {
	user.HashingAlgorithm, user.PasswordHash = auth.Argon2id, nil
	if password != "" {
		user.PasswordHash, err = b.hasher.Hash(ctx, password)
	}
	return err
}

// Login checks a password. loopback says that the client is on this machine.
// It reads the metadata as it stands, so that the management API can be used on
// a node that is cut off.
func (b *Broker) Login(ctx context.Context, name, password string, loopback bool) (*metapb.User, error) {
	if err := checkOrigin(name, loopback); err != nil {
		return nil, err
	}
	user := b.meta.User(name)
	matched, err := b.hasher.Verify(ctx, user, password)
	switch {
	case errors.Is(err, auth.ErrBusy):
		// Not 403, after which clients stop trying.
		return nil, connectionError(wire.ResourceError, "%v; try again", err)
	case err != nil:
		return nil, err
	case !matched:
		return nil, connectionError(wire.AccessRefused, "Login was refused: wrong username or password")
	}
	return user, nil
}

// LoginVerified is Login for a name that a client certificate has proved.
func (b *Broker) LoginVerified(name string, loopback bool) (*metapb.User, error) {
	if err := checkOrigin(name, loopback); err != nil {
		return nil, err
	}
	user := b.meta.User(name)
	if user == nil {
		return nil, connectionError(wire.AccessRefused, "Login was refused: no user '%s'", name)
	}
	return user, nil
}

func checkOrigin(name string, loopback bool) error {
	if name == guest && !loopback {
		return connectionError(wire.AccessRefused, "Login was refused: user '%s' can only connect via localhost", guest)
	}
	return nil
}

func connectionError(code wire.Code, format string, args ...any) *wire.Error {
	err := wire.Errorf(code, format, args...)
	err.Connection = true
	return err
}
