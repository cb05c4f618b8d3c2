package broker

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/proto/metapb"
)

// releaseRetryDelay spaces the attempts to delete a closed connection's exclusive queues.
const releaseRetryDelay = time.Second

// Client is a user who has entered a vhost. Its methods check the user's permissions.
type Client struct {
	broker      *Broker
	vhost, user string
	// These tell the vhost and the user from later ones of the same names.
	vhostCreated, userCreated uint64

	// id and session name the connection as an owner. id is 0 without a connection.
	id, session uint64
	ownsQueues  atomic.Bool
	decisions   decisions

	// Guarded by broker.connections.mu.
	channels int64
	watcher  func()
}

// Enter returns a client for requests that belong to no connection, such as
// those over HTTP. It counts against no limit and needs no Close.
func (b *Broker) Enter(user *metapb.User, vhost string) (*Client, error) {
	record := b.meta.Vhost(vhost)
	if record == nil {
		return nil, wire.Errorf(wire.NotAllowed, "vhost %s not found", vhost)
	}
	if b.meta.Permission(vhost, user.Name) == nil {
		return nil, wire.Errorf(wire.NotAllowed, "access to vhost '%s' refused for user '%s'", vhost, user.Name)
	}
	return &Client{broker: b, vhost: record.Name, user: user.Name, vhostCreated: record.Created, userCreated: user.Created}, nil
}

// Connect returns the client of a new connection, if the vhost's and the user's limits allow one.
func (b *Broker) Connect(ctx context.Context, user *metapb.User, vhost string) (*Client, error) {
	if err := b.cluster.AwaitLease(ctx); err != nil {
		return nil, err
	}
	c, err := b.Enter(user, vhost)
	if err != nil {
		return nil, err
	}
	c.session = b.cluster.Session()
	if err := c.checkConnectionLimits(ctx, b.connections.add(c)); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Vhost returns the name of the client's vhost.
func (c *Client) Vhost() string { return c.vhost }

// User returns the name of the client's user.
func (c *Client) User() string { return c.user }

// ID returns the connection's number, which is unique in this process.
func (c *Client) ID() uint64 { return c.id }

// Revoked returns the error with which to close the connection if its user or
// vhost has been deleted, and otherwise nil.
func (c *Client) Revoked() *wire.Error {
	if c.broker.meta.User(c.user).GetCreated() != c.userCreated {
		return wire.Errorf(wire.ConnectionForced, "user '%s' is deleted", c.user)
	}
	if c.broker.meta.Vhost(c.vhost).GetCreated() != c.vhostCreated {
		return wire.Errorf(wire.ConnectionForced, "vhost '%s' is deleted", c.vhost)
	}
	return nil
}

// Close ends the connection and deletes its exclusive queues. If the cluster
// cannot do that now, the broker keeps trying.
func (c *Client) Close() {
	c.broker.connections.remove(c)
	if !c.ownsQueues.Swap(false) || c.releaseQueues() {
		return
	}
	c.broker.tasks.Go(func() {
		for released := false; !released; released = c.releaseQueues() {
			select {
			case <-time.After(releaseRetryDelay):
			case <-c.broker.life.Done():
				return
			}
		}
	})
}

func (c *Client) releaseQueues() bool {
	b := c.broker
	if !b.meta.Roster().Live(c.session) {
		return true // they went with the session
	}
	_, err := b.submit(b.life, &metapb.Command{Change: &metapb.Command_ReleaseOwner{ReleaseOwner: c.owner()}})
	return err == nil
}

func (c *Client) owner() *metapb.Owner { return &metapb.Owner{Session: c.session, Connection: c.id} }
