package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net/netip"
	"strings"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/proto/metapb"
)

const (
	// CompatibleVersion is the release of RabbitMQ whose behaviour clients may expect.
	CompatibleVersion = "4.2.0"

	// oldGreeting is how clients of AMQP 0-9 ask for the same protocol.
	oldGreeting = "AMQP\x01\x01\x00\x09"
	// handshakeFrameBytes bounds the frames of a client that has not logged in.
	handshakeFrameBytes = 16 << 10
	// maxServingWait is how long a new client waits for a node that is starting or cut off.
	maxServingWait = 2 * time.Second
)

var errForeignGreeting = errors.New("the client does not speak AMQP 0-9-1")

var capabilities = []string{
	"publisher_confirms", "exchange_exchange_bindings", "basic.nack", "consumer_cancel_notify", "connection.blocked",
	"consumer_priorities", "authentication_failure_close", "per_consumer_qos", "direct_reply_to",
}

// login is what the handshake learns of a client.
type login struct {
	user, vhost, mechanism string
	properties             wire.Table
	tuning                 wire.Tuning
	// hearsBlocked and hearsCancel say which notices the client understands.
	hearsBlocked, hearsCancel bool
}

func (c *connection) handshake() error {
	limit := c.server.config.HandshakeTimeout
	timeout := time.AfterFunc(limit, func() {
		c.terminate(wire.Errorf(wire.ConnectionForced, "the handshake took longer than %s", limit))
	})
	defer timeout.Stop()
	c.reader.SetFrameMax(handshakeFrameBytes)
	if err := c.greet(); err != nil {
		return err
	}
	if err := c.awaitServing(); err != nil {
		return err
	}
	user, err := c.authenticate()
	if err != nil {
		return err
	}
	if err := c.tune(); err != nil {
		return err
	}
	return c.openVhost(user)
}

func (c *connection) greet() error {
	greeting, err := c.reader.ReadGreeting()
	if err != nil || greeting == wire.Greeting || greeting == oldGreeting {
		return err
	}
	_ = c.socket.SetDeadline(time.Now().Add(closeTimeout))
	_, _ = c.socket.Write([]byte(wire.Greeting))
	c.hangUp()
	return errForeignGreeting
}

func (c *connection) awaitServing() error {
	ctx, cancel := context.WithTimeout(c.ctx, maxServingWait)
	defer cancel()
	serving, err := c.server.broker.Serving(ctx)
	if err != nil {
		return wire.Errorf(wire.ConnectionForced, "this node is starting, or cannot reach a majority of its cluster")
	}
	c.serving = serving
	c.stops = append(c.stops, context.AfterFunc(serving, func() {
		c.terminate(wire.Errorf(wire.ConnectionForced, "%v", context.Cause(serving)))
	}))
	return nil
}

// expect returns the next method of the handshake, which must be an M.
func expect[M wire.Method](c *connection) (want M, err error) {
	frame := wire.Frame{Type: wire.FrameHeartbeat}
	for frame.Type == wire.FrameHeartbeat {
		if frame, err = c.nextFrame(); err != nil {
			return want, err
		}
	}
	if frame.Type != wire.FrameMethod {
		return want, wire.Errorf(wire.UnexpectedFrame, "expected %s, got a content frame", want.ID())
	}
	c.method = wire.PeekMethod(frame.Payload)
	m, err := wire.ParseMethod(frame.Payload)
	if err != nil {
		return want, err
	}
	if got, ok := m.(M); ok && frame.Channel == 0 {
		return got, nil
	}
	if c.method == wire.IDConnectionClose {
		return want, errClientClosed
	}
	return want, wire.Errorf(wire.CommandInvalid, "expected %s on channel 0, got %s on channel %d", want.ID(), c.method, frame.Channel)
}

func (s *Server) properties() wire.Table {
	var offered wire.Table
	for _, name := range capabilities {
		offered = offered.Append(name, wire.BoolValue(true))
	}
	// Frameworks choose their behaviour by the product's name and version.
	return wire.Table(nil).
		Append("capabilities", wire.TableValue(offered)).
		Append("cluster_name", wire.TextValue(s.broker.ClusterName())).
		Append("information", wire.TextValue("Warren "+s.config.Version+", compatible with RabbitMQ")).
		Append("platform", wire.TextValue("Go")).
		Append("product", wire.TextValue("RabbitMQ")).
		Append("version", wire.TextValue(CompatibleVersion)).
		Append("warren_version", wire.TextValue(s.config.Version))
}

func (c *connection) authenticate() (*metapb.User, error) {
	mechanisms := "PLAIN AMQPLAIN"
	certified := c.certifiedName()
	if certified != "" {
		mechanisms += " EXTERNAL"
	}
	c.send(0, &wire.ConnectionStart{VersionMinor: 9, ServerProperties: c.server.properties(), Mechanisms: mechanisms, Locales: "en_US"})
	start, err := expect[*wire.ConnectionStartOk](c)
	if err != nil {
		return nil, err
	}
	c.mechanism, c.properties = start.Mechanism, start.ClientProperties
	c.hearsBlocked, c.hearsCancel = c.capable("connection.blocked"), c.capable("consumer_cancel_notify")

	if start.Mechanism == "EXTERNAL" && certified != "" {
		c.user = certified
		return c.server.broker.LoginVerified(certified, c.loopback())
	}
	name, password, ok := credentials(start.Mechanism, start.Response)
	if !ok {
		return nil, wire.Errorf(wire.AccessRefused, "the login is malformed, or its mechanism is not one of %s", mechanisms)
	}
	c.user = name
	user, err := c.server.broker.Login(c.ctx, name, password, c.loopback())
	if err != nil {
		return nil, refusalFor(err)
	}
	return user, nil
}

func credentials(mechanism, response string) (name, password string, ok bool) {
	switch mechanism {
	case "PLAIN":
		// The first part is whom to act as, which can only be oneself.
		if parts := strings.SplitN(response, "\x00", 3); len(parts) == 3 {
			return parts[1], parts[2], parts[0] == "" || parts[0] == parts[1]
		}
	case "AMQPLAIN":
		login, hasLogin := wire.Table(response).Get("LOGIN")
		secret, hasSecret := wire.Table(response).Get("PASSWORD")
		return string(login.Bytes()), string(secret.Bytes()), hasLogin && hasSecret
	}
	return "", "", false
}

// certifiedName returns the common name of the client's verified certificate, if it has one.
func (c *connection) certifiedName() string {
	if socket, ok := c.socket.(*tls.Conn); ok {
		if chains := socket.ConnectionState().VerifiedChains; len(chains) > 0 {
			return chains[0][0].Subject.CommonName
		}
	}
	return ""
}

func (c *connection) loopback() bool {
	peer, err := netip.ParseAddrPort(c.socket.RemoteAddr().String())
	return err == nil && peer.Addr().IsLoopback()
}

func (c *connection) capable(name string) bool {
	announced, _ := c.properties.Get("capabilities")
	table, _ := announced.Table()
	value, _ := table.Get(name)
	capable, _ := value.Bool()
	return capable
}

func (c *connection) tune() error {
	config := &c.server.config
	offer := wire.Tuning{ChannelMax: config.MaxChannels, FrameMax: uint32(config.MaxFrameBytes), Heartbeat: uint16(config.Heartbeat / time.Second)}
	c.send(0, &wire.ConnectionTune{Tuning: offer})
	answer, err := expect[*wire.ConnectionTuneOk](c)
	if err != nil {
		return err
	}
	c.tuning = wire.Tuning{
		ChannelMax: cmp.Or(answer.ChannelMax, offer.ChannelMax),
		FrameMax:   cmp.Or(answer.FrameMax, offer.FrameMax),
		Heartbeat:  answer.Heartbeat,
	}
	if c.tuning.ChannelMax > offer.ChannelMax {
		return wire.Errorf(wire.NotAllowed, "negotiated channel_max = %d is higher than the maximum allowed value (%d)", answer.ChannelMax, offer.ChannelMax)
	}
	if c.tuning.FrameMax < wire.MinFrameMax || c.tuning.FrameMax > offer.FrameMax {
		return wire.Errorf(wire.NotAllowed, "negotiated frame_max = %d is not between %d and %d", answer.FrameMax, wire.MinFrameMax, offer.FrameMax)
	}
	return nil
}

func (c *connection) openVhost(user *metapb.User) error {
	open, err := expect[*wire.ConnectionOpen](c)
	if err != nil {
		return err
	}
	if c.client, err = c.server.broker.Connect(c.ctx, user, open.VirtualHost); err != nil {
		return refusalFor(err)
	}
	c.client.Watch(func() { c.post(c.checkAccess) })
	c.reader.SetFrameMax(int(c.tuning.FrameMax))
	if c.tuning.Heartbeat > 0 {
		c.startHeartbeat(time.Duration(c.tuning.Heartbeat) * time.Second)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.vhost, c.frameMax, c.open = open.VirtualHost, int(c.tuning.FrameMax), true
	c.sendLocked(0, &wire.ConnectionOpenOk{})
	return nil
}
