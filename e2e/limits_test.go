package e2e

import (
	"bytes"
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/e2e/harness"
)

func TestLimitsAreRefusedByName(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, 1, harness.Flags(
		"--max-message-size=1000", "--max-partial-size=1500", "--max-transaction-size=3000", "--max-channels=2",
		"--max-consumers-per-channel=1", "--max-connections=20", "--handshake-timeout=3s",
	)).Nodes[0]
	other := newBystander(t, node.URL())
	largest := make([]byte, 1000)

	client := openRaw(t, node.AMQPAddr, wire.Tuning{})
	client.write(rawMessage(1, "nowhere", largest))
	awaitMethod[*wire.BasicReturn](client)
	client.write(announce(1, "nowhere", 1001))
	harness.Contains(t, client.channelRefused(1, wire.PreconditionFailed).Text, "1001", "1000")

	client.write(methods(1, &wire.TxSelect{}), bytes.Repeat(rawMessage(1, other.queue, largest), 3))
	harness.Contains(t, client.channelRefused(1, wire.PreconditionFailed).Text, "transaction", "3000")

	client.write(methods(2, &wire.ChannelOpen{}), announce(2, other.queue, 1000), announce(1, other.queue, 1000))
	harness.Contains(t, client.channelRefused(1, wire.ContentTooLarge).Text, "unfinished", "1500")

	client.write(methods(3, &wire.ChannelOpen{}))
	harness.Contains(t, client.refused(wire.NotAllowed).Text, "channel_max")

	client = openRaw(t, node.AMQPAddr, wire.Tuning{})
	client.write(methods(1, &wire.QueueDeclare{Exclusive: true}, &wire.BasicConsume{}, &wire.BasicConsume{}))
	harness.Contains(t, client.refused(wire.NotAllowed).Text, "consumers per channel")

	harness.Contains(t, dialRaw(t, node.AMQPAddr).refused(wire.ConnectionForced).Text, "handshake")

	for range 19 {
		harness.Eventually(t, func() error {
			conn, err := amqp.Dial(node.URL())
			if err == nil {
				t.Cleanup(func() { conn.Close() })
			}
			return err
		})
	}
	harness.Contains(t, dialRaw(t, node.AMQPAddr).refused(wire.NotAllowed).Text, "connection limit")
	other.work()
}

func TestBlockedPublisherOutlivesItsHeartbeats(t *testing.T) {
	t.Parallel()
	announced := wire.Table(nil).Append("connection.blocked", wire.BoolValue(true))
	login := *guestLogin
	login.ClientProperties = wire.Table(nil).Append("capabilities", wire.TableValue(announced))
	for reason, flag := range map[string]string{"low on memory": "--memory-watermark=0.0000001", "low on disk": "--disk-free-limit=1EB"} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			client := dialRaw(t, harness.Start(t, 1, harness.Flags(flag)).Nodes[0].AMQPAddr)
			client.write(handshake(&login, wire.Tuning{Heartbeat: 1}, "/"), methods(1, &wire.ChannelOpen{}), rawMessage(1, "any", nil))
			harness.Equal(t, "reason", awaitMethod[*wire.ConnectionBlocked](client).Reason, reason)
			// A client that was listened to would be dropped after five of these.
			for n := range 8 {
				harness.Equal(t, fmt.Sprint("frame ", n), client.next().Type, wire.FrameHeartbeat)
			}
		})
	}
}
