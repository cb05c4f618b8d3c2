package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Dial opens an AMQP connection to a vhost.
func (c *Client) Dial(ctx context.Context, vhost string) (*amqp.Connection, error) {
	address, err := c.AMQPAddress(ctx)
	if err != nil {
		return nil, err
	}
	properties := amqp.NewConnectionProperties()
	properties.SetClientConnectionName("warren command line")
	conn, err := amqp.DialConfig(address.String(), amqp.Config{
		SASL:  []amqp.Authentication{&amqp.PlainAuth{Username: c.User, Password: c.Password}},
		Vhost: vhost, TLSClientConfig: c.TLS.Clone(), Properties: properties,
	})
	if refusal, ok := errors.AsType[*amqp.Error](err); ok && refusal.Code == amqp.AccessRefused {
		return nil, fmt.Errorf("user '%s' in vhost '%s' at %s: %w", c.User, vhost, address, err)
	} else if err != nil {
		return nil, fmt.Errorf("%w at %s: %w", ErrUnreachable, address, err)
	}
	return conn, nil
}

// AMQPAddress returns the configured address, or else the API's host with the port that its node
// names. A login that went to the API over TLS is never sent on without it.
func (c *Client) AMQPAddress(ctx context.Context) (*url.URL, error) {
	if c.AMQP != nil {
		return c.AMQP, nil
	}
	overview, err := Get[struct {
		Node      string
		Listeners []struct {
			Node, Protocol string
			Port           int
		}
	}](ctx, c, Path("overview"))
	if err != nil {
		return nil, err
	}
	scheme, protocol := "amqp", "amqp"
	if c.API.Scheme == "https" {
		scheme, protocol = "amqps", "amqp/ssl"
	}
	for _, l := range overview.Listeners {
		if l.Node == overview.Node && l.Protocol == protocol {
			return &url.URL{Scheme: scheme, Host: net.JoinHostPort(c.API.Hostname(), strconv.Itoa(l.Port))}, nil
		}
	}
	return nil, fmt.Errorf("%s shows user '%s' no %s port: give the address with the amqp-url flag", c.API, c.User, scheme)
}
