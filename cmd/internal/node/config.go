package node

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"regexp"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/warrenmq/warren/amqp/server"
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/cluster/placement"
)

const (
	// coresPerShard and maxDefaultShards keep shards few: on one disk they compete for fsyncs.
	coresPerShard    = 4
	maxDefaultShards = 4
	maxShardsPerNode = 32
)

// validLabel fits any host name, and keeps a node's announcement within gossip's size limit.
var validLabel = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@-]{0,252}$`)

// Config is the command line of `warren serve`.
type Config struct {
	Name        string     `placeholder:"NAME" help:"This node's name. The default is the host name."`
	DataDir     string     `placeholder:"DIR" default:"./warren-data" help:"Where the node keeps its data (${default})."`
	AMQPAddr    string     `name:"amqp-addr" placeholder:"HOST:PORT" default:"127.0.0.1:5672" help:"Where AMQP clients connect (${default}). Empty turns it off."`
	HTTPAddr    string     `name:"http-addr" placeholder:"HOST:PORT" default:"127.0.0.1:15672" help:"Where the management API and the probes are served (${default})."`
	Definitions string     `placeholder:"FILE" help:"Definitions, as RabbitMQ exports them, to import at each start."`
	LogLevel    slog.Level `default:"info" help:"debug, info, warn or error."`

	Cluster  `embed:"" group:"Cluster"`
	Security `embed:"" group:"Security"`
	Limits   `embed:"" group:"Limits"`
}

// Cluster holds the flags that concern other nodes.
type Cluster struct {
	ClusterAddr          string        `placeholder:"HOST:PORT" default:"127.0.0.1:25672" help:"Where other nodes connect (${default})."`
	GossipAddr           string        `placeholder:"HOST:PORT" default:"127.0.0.1:7946" help:"Where other nodes find this one, on TCP and UDP (${default})."`
	ClusterAdvertiseAddr string        `placeholder:"HOST[:PORT]" help:"How other nodes reach --cluster-addr, if that differs."`
	GossipAdvertiseAddr  string        `placeholder:"HOST[:PORT]" help:"How other nodes reach --gossip-addr, if that differs."`
	Peers                []string      `placeholder:"HOST:PORT" help:"The gossip addresses of the founders. Give every node the same list."`
	Zone                 string        `placeholder:"NAME" help:"This node's failure domain. Replicas are spread over zones."`
	ShardsPerNode        int           `default:"${shards_per_node}" help:"How many shards this node leads. The default depends on its cores."`
	QueueLeaderLocator   string        `default:"client-local" enum:"client-local,balanced,min-masters,random" help:"Where a new queue goes unless it says otherwise: ${enum}."`
	ScrubInterval        time.Duration `default:"24h" help:"The pause between checks of all stored data."`
	SyncDelay            time.Duration `hidden:"" help:"Added to every sync of a shard, so that a benchmark can imitate a slower disk."`
}

// Security holds the flags for secrets and TLS.
type Security struct {
	ClusterSecretFile    string `placeholder:"FILE" help:"A secret shared by all nodes, which authenticates and encrypts their traffic."`
	DefaultUser          string `placeholder:"NAME" help:"A new cluster's first administrator, in place of guest."`
	DefaultPassFile      string `placeholder:"FILE" help:"The password of --default-user."`
	AMQPSAddr            string `name:"amqps-addr" placeholder:"HOST:PORT" help:"Where AMQP clients connect over TLS."`
	HTTPTLS              bool   `name:"http-tls" help:"Serve HTTPS instead of HTTP."`
	TLSCertFile          string `name:"tls-cert-file" placeholder:"FILE" help:"The server's certificate chain, in PEM. It is reloaded when it changes."`
	TLSKeyFile           string `name:"tls-key-file" placeholder:"FILE" help:"The certificate's private key, in PEM."`
	TLSClientCAFile      string `name:"tls-client-ca-file" placeholder:"FILE" help:"The authorities whose client certificates are accepted, in PEM."`
	TLSRequireClientCert bool   `name:"tls-require-client-cert" help:"Refuse AMQPS clients that show no certificate."`
}

// Limits holds the flags that bound what clients may do.
type Limits struct {
	MaxMessageSize         Size          `default:"${max_message_size}" help:"The largest message body."`
	MaxFrameSize           Size          `default:"${max_frame_size}" help:"The largest frame offered to clients."`
	MaxChannels            uint16        `default:"${max_channels}" help:"Channels on one connection."`
	MaxConnections         int           `default:"${max_connections}" help:"Connections to this node. A low limit on open files lowers it."`
	MaxConsumersPerChannel int           `default:"${max_consumers}" help:"Consumers on one channel."`
	MaxPartialSize         Size          `default:"${max_partial_size}" help:"The messages that one connection has begun and not finished."`
	MaxTransactionSize     Size          `default:"${max_transaction_size}" help:"The messages of one uncommitted transaction."`
	HandshakeTimeout       time.Duration `default:"${handshake_timeout}" help:"How long a client may take to log in."`
	Heartbeat              time.Duration `default:"${heartbeat}" help:"The heartbeat offered to clients."`
	ConsumerTimeout        time.Duration `default:"${consumer_timeout}" help:"How long a delivery may stay unacknowledged."`
	MemoryLimit            Size          `placeholder:"SIZE" help:"The memory that the node may use. The default is the cgroup's limit, or the machine's memory."`
	MemoryWatermark        float64       `default:"${memory_watermark}" help:"The share of that memory above which publishers are blocked."`
	DiskFreeLimit          Size          `placeholder:"SIZE" help:"The free disk space below which publishers are blocked. The default is a tenth of the disk, from 64MiB to 1GiB."`
}

// Defaults returns the values of the variables in Config's tags.
func Defaults(cores int) map[string]string {
	return map[string]string{
		"shards_per_node":      strconv.Itoa(min(max(cores/coresPerShard, 1), maxDefaultShards)),
		"max_message_size":     humanize.IBytes(server.DefaultMaxMessageBytes),
		"max_frame_size":       humanize.IBytes(server.DefaultMaxFrameBytes),
		"max_channels":         strconv.Itoa(server.DefaultMaxChannels),
		"max_connections":      strconv.Itoa(server.DefaultMaxConnections),
		"max_consumers":        strconv.Itoa(server.DefaultMaxConsumersPerChannel),
		"max_partial_size":     humanize.IBytes(server.DefaultMaxPartialBytes),
		"max_transaction_size": humanize.IBytes(server.DefaultMaxTransactionBytes),
		"handshake_timeout":    server.DefaultHandshakeTimeout.String(),
		"heartbeat":            server.DefaultHeartbeat.String(),
		"consumer_timeout":     server.DefaultConsumerTimeout.String(),
		"memory_watermark":     fmt.Sprint(server.DefaultMemoryWatermark),
	}
}

// Size is a number of bytes, written like 4096, 16MiB or 1GB.
type Size int64

// UnmarshalText reads a size.
func (s *Size) UnmarshalText(text []byte) error {
	size, err := humanize.ParseBytes(string(text))
	if err != nil || size > math.MaxInt64 {
		return fmt.Errorf("%q is not a size such as 4096, 16MiB or 1GB", text)
	}
	*s = Size(size)
	return nil
}

// complete fills in the name, and returns the first thing that is wrong with the flags.
func (c *Config) complete() (err error) {
	if c.Name == "" {
		if c.Name, err = os.Hostname(); err != nil {
			return fmt.Errorf("--name is needed, as the host name is unknown: %w", err)
		}
	}
	const labelRule = "must be up to 253 letters, digits and . _ @ -, and begin with a letter or digit"
	usesTLS := c.AMQPSAddr != "" || c.HTTPTLS
	for _, rule := range []struct {
		holds   bool
		message string
	}{
		{validLabel.MatchString(c.Name), "--name " + labelRule},
		{c.Zone == "" || validLabel.MatchString(c.Zone), "--zone " + labelRule},
		{c.DataDir != "", "--data-dir must not be empty"},
		{c.HTTPAddr != "", "--http-addr must not be empty"},
		{c.AMQPAddr != "" || c.AMQPSAddr != "", "--amqp-addr may be empty only with --amqps-addr"},
		{c.ShardsPerNode >= 1 && c.ShardsPerNode <= maxShardsPerNode, fmt.Sprintf("--shards-per-node must be from 1 to %d", maxShardsPerNode)},
		{c.ScrubInterval > 0, "--scrub-interval must be more than 0"},
		{(c.DefaultUser == "") == (c.DefaultPassFile == ""), "--default-user and --default-pass-file must be given together"},
		{!usesTLS || c.TLSCertFile != "" && c.TLSKeyFile != "", "--amqps-addr and --http-tls need --tls-cert-file and --tls-key-file"},
		{usesTLS || c.TLSCertFile+c.TLSKeyFile+c.TLSClientCAFile == "", "the TLS files have no effect without --amqps-addr or --http-tls"},
		{!c.TLSRequireClientCert || c.TLSClientCAFile != "", "--tls-require-client-cert needs --tls-client-ca-file"},
		{c.MaxMessageSize > 0 && c.MaxMessageSize <= largestMessageLimit, "--max-message-size must be more than 0 and at most " + humanize.IBytes(largestMessageLimit)},
		{c.MaxFrameSize >= wire.MinFrameMax && c.MaxFrameSize <= largestFrameLimit, fmt.Sprintf("--max-frame-size must be from %d to %s", wire.MinFrameMax, humanize.IBytes(largestFrameLimit))},
		{c.MaxChannels > 0, "--max-channels must be more than 0"},
		{c.MaxConnections > 0, "--max-connections must be more than 0"},
		{c.MaxConsumersPerChannel > 0, "--max-consumers-per-channel must be more than 0"},
		{c.MaxPartialSize > 0, "--max-partial-size must be more than 0"},
		{c.MaxTransactionSize > 0, "--max-transaction-size must be more than 0"},
		{c.HandshakeTimeout > 0, "--handshake-timeout must be more than 0"},
		{c.Heartbeat >= time.Second, "--heartbeat must be at least 1s"},
		{c.ConsumerTimeout > 0, "--consumer-timeout must be more than 0"},
		{c.MemoryWatermark > 0 && c.MemoryWatermark <= 1, "--memory-watermark must be more than 0 and at most 1"},
	} {
		if !rule.holds {
			return errors.New(rule.message)
		}
	}
	return nil
}

// The highest values that the size flags take. RabbitMQ has the same ceiling for messages.
const (
	largestMessageLimit = 512 << 20
	largestFrameLimit   = 16 << 20
)

func (c *Config) locator() placement.Locator {
	locator, _ := placement.ParseLocator(c.QueueLeaderLocator) // The flag's enum has checked it.
	return locator
}

func (l Limits) serverConfig(version string, logger *slog.Logger) server.Config {
	return server.Config{
		Version: version, Logger: logger,
		MaxMessageBytes: int64(l.MaxMessageSize), MaxFrameBytes: int(l.MaxFrameSize),
		MaxChannels: l.MaxChannels, MaxConnections: l.MaxConnections, MaxConsumersPerChannel: l.MaxConsumersPerChannel,
		MaxPartialBytes: int64(l.MaxPartialSize), MaxTransactionBytes: int64(l.MaxTransactionSize),
		HandshakeTimeout: l.HandshakeTimeout, Heartbeat: l.Heartbeat, ConsumerTimeout: l.ConsumerTimeout,
		MemoryLimitBytes: int64(l.MemoryLimit), MemoryWatermark: l.MemoryWatermark,
	}
}
