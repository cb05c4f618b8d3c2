package server

import (
	"cmp"
	"log/slog"
	"math"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
)

// The limits in force where Config leaves them zero.
const (
	DefaultMaxMessageBytes        = 16 << 20
	DefaultMaxFrameBytes          = wire.DefaultFrameMax
	DefaultMaxChannels            = 2047
	DefaultMaxConnections         = 65536
	DefaultMaxConsumersPerChannel = 10000
	DefaultMaxPartialBytes        = 256 << 20
	DefaultMaxTransactionBytes    = 64 << 20
	DefaultHandshakeTimeout       = 10 * time.Second
	DefaultHeartbeat              = 60 * time.Second
	DefaultConsumerTimeout        = 30 * time.Minute
	DefaultMemoryWatermark        = 0.7
)

// Config holds a server's identity and limits. A zero limit means its default.
type Config struct {
	// Version is Warren's own version, shown to clients.
	Version string
	Logger  *slog.Logger

	// MaxMessageBytes bounds a message's body.
	MaxMessageBytes int64
	// MaxFrameBytes, MaxChannels and Heartbeat are offered in the handshake.
	MaxFrameBytes int
	MaxChannels   uint16
	Heartbeat     time.Duration
	// MaxConnections bounds this node's connections, unfinished handshakes included.
	MaxConnections         int
	MaxConsumersPerChannel int
	// MaxPartialBytes bounds the total size of the messages that one
	// connection has begun and not finished.
	MaxPartialBytes int64
	// MaxTransactionBytes bounds the messages of one uncommitted transaction.
	MaxTransactionBytes int64
	HandshakeTimeout    time.Duration
	// ConsumerTimeout is how long a delivery may stay unacknowledged, unless
	// its queue or consumer says otherwise.
	ConsumerTimeout time.Duration

	// MemoryLimitBytes is the memory that the process may use. The default is
	// the cgroup's limit, or else the machine's memory.
	MemoryLimitBytes int64
	// MemoryWatermark is the share of that limit above which publishers are blocked.
	MemoryWatermark float64
}

func (c Config) withDefaults() Config {
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.MaxMessageBytes = cmp.Or(c.MaxMessageBytes, DefaultMaxMessageBytes)
	c.MaxFrameBytes = max(cmp.Or(c.MaxFrameBytes, DefaultMaxFrameBytes), wire.MinFrameMax)
	c.MaxChannels = cmp.Or(c.MaxChannels, DefaultMaxChannels)
	c.Heartbeat = min(cmp.Or(c.Heartbeat, DefaultHeartbeat), math.MaxUint16*time.Second)
	c.MaxConnections = cmp.Or(c.MaxConnections, DefaultMaxConnections)
	c.MaxConsumersPerChannel = cmp.Or(c.MaxConsumersPerChannel, DefaultMaxConsumersPerChannel)
	c.MaxPartialBytes = max(cmp.Or(c.MaxPartialBytes, DefaultMaxPartialBytes), c.MaxMessageBytes)
	c.MaxTransactionBytes = cmp.Or(c.MaxTransactionBytes, DefaultMaxTransactionBytes)
	c.HandshakeTimeout = cmp.Or(c.HandshakeTimeout, DefaultHandshakeTimeout)
	c.ConsumerTimeout = cmp.Or(c.ConsumerTimeout, DefaultConsumerTimeout)
	c.MemoryWatermark = cmp.Or(c.MemoryWatermark, DefaultMemoryWatermark)
	if c.MemoryLimitBytes == 0 {
		c.MemoryLimitBytes = availableMemory()
	}
	return c
}
