package e2e

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/e2e/harness"
)

func TestBadFramesCloseOnlyTheirConnection(t *testing.T) {
	t.Parallel()
	node := harness.Shared(t)[0]
	other := newBystander(t, node.URL())
	publish := methods(1, &wire.BasicPublish{})
	badEnd := methods(1, &wire.TxSelect{})
	badEnd[len(badEnd)-1] = 0
	for name, c := range map[string]struct {
		input []byte
		code  wire.Code
	}{
		"unknown frame type":    {wire.AppendFrame(nil, 9, 1, nil), wire.FrameError},
		"bad end octet":         {badEnd, wire.FrameError},
		"oversize frame":        {[]byte{3, 0, 1, 0xff, 0xff, 0xff, 0xff}, wire.FrameError},
		"truncated method":      {wire.AppendFrame(nil, wire.FrameMethod, 1, []byte{0, 50, 0, 10, 0}), wire.FrameError},
		"empty method":          {wire.AppendFrame(nil, wire.FrameMethod, 1, nil), wire.FrameError},
		"bad argument table":    {methods(1, &wire.QueueDeclare{Arguments: wire.Table("\x01a?")}), wire.SyntaxError},
		"bad properties":        {wire.AppendContentHeader(slices.Clone(publish), 1, 0, wire.Properties{0x80, 0, 9}), wire.SyntaxError},
		"unknown method":        {wire.AppendFrame(nil, wire.FrameMethod, 1, []byte{0, 99, 0, 1}), wire.CommandInvalid},
		"a server's method":     {methods(1, &wire.QueueDeclareOk{}), wire.CommandInvalid},
		"second open":           {methods(0, &wire.ConnectionOpen{VirtualHost: "/"}), wire.CommandInvalid},
		"unopened channel":      {methods(2, &wire.BasicQos{}), wire.ChannelError},
		"closing it":            {methods(2, &wire.ChannelClose{}), wire.ChannelError},
		"second channel.open":   {methods(1, &wire.ChannelOpen{}), wire.ChannelError},
		"basic on channel 0":    {methods(0, &wire.BasicQos{}), wire.ChannelError},
		"heartbeat on channel":  {wire.AppendFrame(nil, wire.FrameHeartbeat, 1, nil), wire.UnexpectedFrame},
		"header without method": {wire.AppendContentHeader(nil, 1, 0, nil), wire.UnexpectedFrame},
		"body without header":   {slices.Concat(publish, bodyFrames(1, []byte("x"))), wire.UnexpectedFrame},
		"method within content": {slices.Concat(announce(1, other.queue, 2), publish), wire.UnexpectedFrame},
		"body too long":         {slices.Concat(announce(1, other.queue, 1), bodyFrames(1, []byte("xx"))), wire.UnexpectedFrame},
		"immediate":             {methods(1, &wire.BasicPublish{Immediate: true}), wire.NotImplemented},
		"prefetch size":         {methods(1, &wire.BasicQos{PrefetchSize: 1}), wire.NotImplemented},
		"flow off":              {methods(1, &wire.ChannelFlow{}), wire.NotImplemented},
	} {
		t.Run(name, func(t *testing.T) {
			client := openRaw(t, node.AMQPAddr, wire.Tuning{})
			client.write(c.input)
			client.refused(c.code)
		})
		other.work()
	}
}

func TestHandshakeRefusalsNameTheirCause(t *testing.T) {
	t.Parallel()
	addr := harness.Shared(t)[0].AMQPAddr
	login := func(mechanism, response string) []byte {
		return handshake(&wire.ConnectionStartOk{Mechanism: mechanism, Response: response}, wire.Tuning{}, "/")
	}
	for name, c := range map[string]struct {
		input []byte
		code  wire.Code
		text  string
	}{
		"wrong password":   {login("PLAIN", "\x00guest\x00wrong"), wire.AccessRefused, "password"},
		"acting as others": {login("PLAIN", "admin\x00guest\x00guest"), wire.AccessRefused, "malformed"},
		"no certificate":   {login("EXTERNAL", ""), wire.AccessRefused, "PLAIN"},
		"unknown vhost":    {handshake(guestLogin, wire.Tuning{}, "elsewhere"), wire.NotAllowed, "elsewhere"},
		"tiny frames":      {handshake(guestLogin, wire.Tuning{FrameMax: 100}, "/"), wire.NotAllowed, "frame_max"},
		"huge frames":      {handshake(guestLogin, wire.Tuning{FrameMax: 1 << 30}, "/"), wire.NotAllowed, "frame_max"},
		"many channels":    {handshake(guestLogin, wire.Tuning{ChannelMax: 65535}, "/"), wire.NotAllowed, "channel_max"},
		"no login":         {append([]byte(wire.Greeting), methods(0, &wire.ConnectionOpen{})...), wire.CommandInvalid, "connection.start-ok"},
	} {
		t.Run(name, func(t *testing.T) {
			client := dialRaw(t, addr)
			client.write(c.input)
			harness.Contains(t, client.refused(c.code).Text, c.text)
		})
	}
}

func TestForeignGreetingIsAnsweredWithOurs(t *testing.T) {
	t.Parallel()
	client := dialRaw(t, harness.Shared(t)[0].AMQPAddr)
	client.write([]byte("GET / HTTP/1.1\r\n\r\n"))
	answer, err := io.ReadAll(client.socket)
	harness.Check(t, err)
	harness.Equal(t, "answer", string(answer), wire.Greeting)
}

func TestOddButValidClient(t *testing.T) {
	t.Parallel()
	const channel = 60000
	queue, body := harness.Name(t), make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body)
	credentials := wire.Table(nil).Append("LOGIN", wire.TextValue("guest")).Append("PASSWORD", wire.TextValue("guest"))
	opening := handshake(&wire.ConnectionStartOk{Mechanism: "AMQPLAIN", Response: string(credentials)}, wire.Tuning{ChannelMax: 8, FrameMax: wire.MinFrameMax}, "/")
	copy(opening, "AMQP\x01\x01\x00\x09")

	client := dialRaw(t, harness.Shared(t)[0].AMQPAddr)
	client.reader.SetFrameMax(wire.MinFrameMax - wire.FrameOverhead)
	client.write(opening, methods(0, &wire.ConnectionUpdateSecret{}),
		methods(channel, &wire.ChannelOpen{}, &wire.AccessRequest{}, &wire.QueueDeclare{Queue: queue, Exclusive: true, NoWait: true}),
		announce(channel, queue, uint64(len(body))), wire.AppendHeartbeat(nil), wire.AppendFrame(nil, wire.FrameBody, channel, nil),
		wire.AppendBody(nil, channel, body, wire.MinFrameMax), methods(channel, &wire.BasicGet{NoAck: true}))
	awaitMethod[*wire.ConnectionUpdateSecretOk](client)
	awaitMethod[*wire.BasicGetOk](client)
	harness.Equal(t, "frame after get-ok", client.next().Type, wire.FrameHeader)
	var got []byte
	for len(got) < len(body) {
		got = append(got, client.next().Payload...)
	}
	harness.Equal(t, "the body is intact", bytes.Equal(got, body), true)
}

func TestChannelErrorSparesTheConnection(t *testing.T) {
	t.Parallel()
	client := openRaw(t, harness.Shared(t)[0].AMQPAddr, wire.Tuning{})

	client.write(announce(1, "any", math.MaxUint64), bodyFrames(1, []byte("in flight")), methods(1, &wire.BasicAck{DeliveryTag: 9}))
	harness.Equal(t, "cause", client.channelRefused(1, wire.PreconditionFailed).Cause, wire.IDBasicPublish)

	client.write(methods(1, &wire.QueueBind{Queue: harness.Name(t), Exchange: "amq.direct", NoWait: true}))
	harness.Equal(t, "cause", client.channelRefused(1, wire.NotFound).Cause, wire.IDQueueBind)

	client.write(methods(1, &wire.BasicAck{DeliveryTag: 1}, &wire.ChannelClose{}))
	awaitMethod[*wire.ChannelClose](client)
	awaitMethod[*wire.ChannelCloseOk](client)
	client.write(methods(1, &wire.ChannelCloseOk{}), methods(0, &wire.ConnectionClose{}))
	awaitMethod[*wire.ConnectionCloseOk](client)
}

func TestCloseOkFollowsWhatWasSentBeforeIt(t *testing.T) {
	t.Parallel()
	nodes := harness.Shared(t)
	for name, closing := range map[string]struct {
		request []byte
		answer  func(*rawClient)
	}{
		"channel":    {methods(1, &wire.ChannelClose{}), func(c *rawClient) { awaitMethod[*wire.ChannelCloseOk](c) }},
		"connection": {methods(0, &wire.ConnectionClose{}), func(c *rawClient) { awaitMethod[*wire.ConnectionCloseOk](c) }},
	} {
		t.Run(name, func(t *testing.T) {
			const published = 100
			owner := newBystander(t, nodes[0].URL())
			owner.Put(owner.queue, "acked")
			client := openRaw(t, nodes[1].AMQPAddr, wire.Tuning{})
			client.write(methods(1, &wire.BasicGet{Queue: owner.queue}, &wire.BasicAck{DeliveryTag: 1}),
				bytes.Repeat(rawMessage(1, owner.queue, []byte("unconfirmed")), published), closing.request)
			closing.answer(client)
			harness.Equal(t, "messages", owner.Inspect(owner.queue).Messages, published)
		})
	}
}

func TestSilentClientGetsHeartbeatsAndIsDropped(t *testing.T) {
	t.Parallel()
	client := openRaw(t, harness.Shared(t)[0].AMQPAddr, wire.Tuning{Heartbeat: 1})
	harness.Equal(t, "frame", client.next().Type, wire.FrameHeartbeat)
	client.dropped()
}

func TestChannelsOfOneConnectionWorkSideBySide(t *testing.T) {
	t.Parallel()
	const channels, rounds = 80, 10 // more than may wait for the cluster at once
	conn := harness.Dial(t, harness.Start(t, 1).Nodes[0].URL())
	var workers errgroup.Group
	for range channels {
		client, queue := harness.Open(t, conn), harness.Name(t)
		workers.Go(func() error {
			_, err := client.QueueDeclare(queue, false, false, false, true, nil)
			err = cmp.Or(err, client.Tx())
			for i := 0; i < rounds && err == nil; i++ {
				err = cmp.Or(client.Publish("", queue, false, false, harness.Text(strconv.Itoa(i))), client.TxCommit())
				got, _, failure := client.Get(queue, true)
				if err = cmp.Or(err, failure); err == nil && string(got.Body) != strconv.Itoa(i) {
					err = fmt.Errorf("round %d got %q", i, got.Body)
				}
			}
			if _, _, refusal := client.Get("missing", true); err == nil && refusal == nil {
				err = errors.New("a get from a missing queue was not refused")
			}
			return err
		})
	}
	harness.Check(t, workers.Wait())
	harness.Check(t, conn.Close())
}
