package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"time"

	"github.com/warrenmq/warren/amqp/broker"
	"github.com/warrenmq/warren/amqp/management"
	"github.com/warrenmq/warren/amqp/management/metrics"
	"github.com/warrenmq/warren/amqp/management/stats"
	"github.com/warrenmq/warren/amqp/management/ui"
	"github.com/warrenmq/warren/cluster"
)

const prepareRetryPause = 100 * time.Millisecond

func (n *node) newWebServer(collector *stats.Collector, prepared <-chan struct{}) *http.Server {
	config := management.Config{
		Stats: collector, Metrics: metrics.NewHandlers(collector, n.latencies), Console: ui.Handler(),
		Prepared: prepared, MaxMessageBytes: int64(n.config.MaxMessageSize), Logger: n.logger,
	}
	if n.certificates != nil {
		config.CertificateExpiry = func() time.Time { return n.certificates.current().Certificates[0].Leaf.NotAfter }
	}
	return management.NewServer(config)
}

// describe lists the node's ports under RabbitMQ's names for their protocols.
func (n *node) describe(ports listeners) (all []stats.Listener) {
	add := func(protocol string, addr netip.AddrPort, secure bool) {
		all = append(all, stats.Listener{Protocol: protocol, Address: addr.Addr().Unmap().String(), Port: int(addr.Port()), TLS: secure})
	}
	addrOf := func(l net.Listener) netip.AddrPort { return l.Addr().(*net.TCPAddr).AddrPort() }
	if n.config.AMQPAddr != "" {
		add("amqp", addrOf(ports.amqp[0]), false)
	}
	if n.config.AMQPSAddr != "" {
		add("amqp/ssl", addrOf(ports.amqp[len(ports.amqp)-1]), true)
	}
	if n.config.HTTPTLS {
		add("https", addrOf(ports.http), true)
	} else {
		add("http", addrOf(ports.http), false)
	}
	add("clustering", n.cluster.ClusterBind, len(n.cluster.Secret) > 0)
	return all
}

// readDefinitions returns nil if the flag names no file.
func readDefinitions(path string) (*management.Definitions, error) {
	if path == "" {
		return nil, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, management.MaxDefinitionsBytes+1))
	if err != nil {
		return nil, err
	}
	return management.ReadDefinitions(data)
}

// populate gives a new cluster its first vhost and user, and then imports the
// definitions. It waits out the cluster's troubles, and fails for wrong flags.
func (n *node) populate(ctx context.Context, c *cluster.Cluster, b *broker.Broker) error {
	for {
		if c.AwaitLease(ctx) == nil {
			err := b.Seed(ctx)
			if err == nil && n.definitions != nil {
				err = n.importDefinitions(ctx, c, b)
			}
			if !errors.Is(err, cluster.ErrUnavailable) && !errors.Is(err, cluster.ErrFenced) && !errors.Is(err, cluster.ErrSessionLost) {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(prepareRetryPause):
		}
	}
}

func (n *node) importDefinitions(ctx context.Context, c *cluster.Cluster, b *broker.Broker) error {
	notice, err := n.definitions.Import(ctx, b, c.Meta())
	if err != nil {
		return fmt.Errorf("--definitions %s: %w", n.config.Definitions, err)
	}
	if notice != "" {
		n.logger.Info(notice)
	}
	n.logger.Info("imported definitions", "file", n.config.Definitions)
	return nil
}
