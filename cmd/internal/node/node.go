// Package node puts one broker process together: it checks the flags, starts the
// layers in order, and stops them in reverse.
package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"github.com/warrenmq/warren/amqp/broker"
	"github.com/warrenmq/warren/amqp/management"
	"github.com/warrenmq/warren/amqp/management/metrics"
	"github.com/warrenmq/warren/amqp/management/stats"
	"github.com/warrenmq/warren/amqp/server"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/storage/disk"
)

const (
	// runtimeMemoryShare is where the garbage collector starts to work harder. It
	// lies above the default watermark, and leaves room for what Go does not count.
	runtimeMemoryShare = 0.85
	// clientCloseTimeout is how long acks and confirms may take to land at a shutdown.
	clientCloseTimeout = 5 * time.Second
)

// node is a checked configuration.
type node struct {
	config       Config
	version      string
	logger       *slog.Logger
	cluster      cluster.Config
	broker       broker.Options
	certificates *certificates
	descriptors  descriptorLimit
	definitions  *management.Definitions
	latencies    *metrics.Latencies
}

// Run serves until ctx ends and the node has drained, or until it cannot go on.
func Run(ctx context.Context, config Config, version string) error {
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: config.LogLevel}))
	slog.SetDefault(logger)
	n, err := prepare(config, version, logger)
	if err != nil {
		return err
	}
	tuneRuntime(config, logger)
	for {
		if err := n.run(ctx); !errors.Is(err, cluster.ErrRestart) {
			return err
		}
		logger.Warn("starting over to rebuild the metadata")
	}
}

func prepare(config Config, version string, logger *slog.Logger) (n *node, err error) {
	if err := config.complete(); err != nil {
		return nil, err
	}
	n = &node{config: config, version: version, logger: logger, latencies: metrics.NewLatencies()}
	if n.cluster, err = clusterConfig(config, logger); err != nil {
		return nil, err
	}
	n.cluster.FS = n.latencies.TimeSyncs(disk.OS{})
	n.broker = broker.Options{DefaultUser: config.DefaultUser, DefaultLocator: config.locator(), Logger: logger}
	if n.broker.DefaultPassword, err = ReadSecret("default-pass-file", config.DefaultPassFile); err != nil {
		return nil, err
	}
	if n.definitions, err = readDefinitions(config.Definitions); err != nil {
		return nil, fmt.Errorf("--definitions %s: %w", config.Definitions, err)
	}
	if n.descriptors, err = readDescriptorLimit(); err != nil {
		return nil, fmt.Errorf("read the limit on open files: %w", err)
	}
	n.config.MaxConnections = min(config.MaxConnections, n.descriptors.share(connectionShare))
	n.certificates, err = loadCertificates(config.Security, logger)
	return n, err
}

func clusterConfig(config Config, logger *slog.Logger) (c cluster.Config, err error) {
	c = cluster.Config{
		Name: config.Name, DataDir: config.DataDir, Zone: config.Zone, HomeShards: config.ShardsPerNode,
		DiskFreeLimit: uint64(config.DiskFreeLimit), ScrubInterval: config.ScrubInterval, SyncDelay: config.SyncDelay, Logger: logger,
		Abort: func(err error) {
			logger.Error("stopping at once", "cause", err)
			os.Exit(1)
		},
	}
	if c.Secret, err = readClusterSecret(config.ClusterSecretFile); err != nil {
		return c, err
	}
	if c.Peers, err = cleanPeers(config.Peers); err != nil {
		return c, err
	}
	rpc, err := resolveNodeAddress("cluster", config.ClusterAddr, config.ClusterAdvertiseAddr, len(c.Secret) > 0)
	if err != nil {
		return c, err
	}
	gossip, err := resolveNodeAddress("gossip", config.GossipAddr, config.GossipAdvertiseAddr, len(c.Secret) > 0)
	c.ClusterBind, c.ClusterAdvertise, c.GossipBind, c.GossipAdvertise = rpc.bind, rpc.advertised, gossip.bind, gossip.advertised
	return c, err
}

// listeners are the clients' ports.
type listeners struct {
	amqp []net.Listener
	http net.Listener
}

func (n *node) listen() (l listeners, err error) {
	open := func(flag, addr string, share float64, secure, requireClientCert bool) net.Listener {
		listener, failure := net.Listen("tcp", addr)
		if failure != nil {
			err = fmt.Errorf("--%s: %w", flag, failure)
			return nil
		}
		if listener = newSparingListener(listener, n.descriptors.share(share), n.logger); secure {
			return tls.NewListener(listener, n.certificates.serverConfig(requireClientCert))
		}
		return listener
	}
	if n.config.AMQPAddr != "" {
		l.amqp = append(l.amqp, open("amqp-addr", n.config.AMQPAddr, amqpShare, false, false))
	}
	if err == nil && n.config.AMQPSAddr != "" {
		l.amqp = append(l.amqp, open("amqps-addr", n.config.AMQPSAddr, amqpShare, true, n.config.TLSRequireClientCert))
	}
	if err == nil {
		l.http = open("http-addr", n.config.HTTPAddr, httpShare, n.config.HTTPTLS, false)
	}
	return l, err
}

func (l listeners) close() {
	for _, listener := range append(l.amqp, l.http) {
		if listener != nil {
			_ = listener.Close() // Its server may have closed it.
		}
	}
}

// run takes the clients' ports first, so that a mistake there leaves no cluster behind.
func (n *node) run(ctx context.Context) error {
	ports, err := n.listen()
	defer ports.close()
	if err != nil {
		return err
	}
	c, err := cluster.Start(n.cluster)
	if err != nil {
		return err
	}
	n.logger.Info("started", "node", c.Name(), "version", n.version, "amqp", n.config.AMQPAddr, "http", n.config.HTTPAddr, "data", n.config.DataDir,
		"max_connections", n.config.MaxConnections)
	c.Links().OnAnswered(n.latencies.ObserveConfirm)
	b := broker.New(c, n.broker)
	amqp := server.New(b, n.config.serverConfig(n.version, n.logger))
	collector := stats.New(stats.Config{Cluster: c, Broker: b, Server: amqp, Version: n.version, Listeners: n.describe(ports)})
	prepared := make(chan struct{})
	web := n.newWebServer(collector, prepared)

	running, stop := context.WithCancelCause(ctx)
	var tasks sync.WaitGroup
	tasks.Go(func() { stop(web.Serve(ports.http)) })
	tasks.Go(func() { collector.Run(running) })
	for _, listener := range ports.amqp {
		tasks.Go(func() {
			if n.definitions != nil {
				// A client that came before its user would be told that its password is wrong.
				select {
				case <-prepared:
				case <-running.Done():
				}
			}
			stop(amqp.Serve(listener))
		})
	}
	tasks.Go(func() {
		if err := n.populate(running, c, b); err != nil {
			stop(err)
		} else {
			close(prepared)
		}
	})
	select {
	case <-c.Failed():
		stop(c.Err())
	case <-running.Done():
	}
	if ctx.Err() == nil {
		err = cmp.Or(c.Err(), context.Cause(running))
	} else {
		n.logger.Info("shutting down")
	}

	c.Drain(context.Background())
	closing, cancel := context.WithTimeout(context.Background(), clientCloseTimeout)
	defer cancel()
	if err := amqp.Shutdown(closing); err != nil {
		n.logger.Warn("some clients were cut off", "cause", err)
	}
	err = errors.Join(err, web.Close())
	tasks.Wait()
	b.Close()
	return errors.Join(err, c.Close())
}
