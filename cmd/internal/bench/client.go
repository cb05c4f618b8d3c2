package bench

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// client is one connection with one channel, which either publishes or
// consumes. Only close may be called from a second goroutine.
type client interface {
	startPublishing(exchange, key string, window int) error
	// publish may hold the message back until awaitConfirm has to wait.
	publish(body []byte) error
	// awaitConfirm fails with os.ErrDeadlineExceeded at the deadline, if that is not zero.
	awaitConfirm(deadline time.Time) (confirm, error)

	startConsuming(queue string, prefetch int) error
	receive() (delivery, error)
	// ack may be held back until receive has to wait.
	ack(tag uint64, multiple bool) error

	close()
}

type confirm struct {
	tag             uint64
	multiple, acked bool
}

type delivery struct {
	tag   uint64
	size  int
	stamp stamp
}

// clients opens each kind of client on a fresh connection.
var clients = map[string]func(net.Conn, amqp.URI) (client, error){
	"lean":    openLean,
	"amqp091": func(conn net.Conn, uri amqp.URI) (client, error) { return openStock(conn, uri) },
}

// closeWait is how long a broker gets to take note that a client is leaving.
const closeWait = time.Second

// Cluster is the nodes of one broker.
type Cluster []amqp.URI

// ParseCluster reads one AMQP URL for each node.
func ParseCluster(urls []string) (Cluster, error) {
	cluster := make(Cluster, len(urls))
	for i, url := range urls {
		var err error
		if cluster[i], err = amqp.ParseURI(url); err != nil {
			// The parser's error would quote the password.
			return nil, fmt.Errorf("URL %d is not of the form amqp://user:password@host:port/vhost", i+1)
		}
	}
	return cluster, nil
}

func (c Cluster) node(i int) amqp.URI { return c[i%len(c)] }

func (c Cluster) check() error {
	if len(c) == 0 {
		return errors.New("--urls must name at least one node")
	}
	return nil
}

// connect dials a node and runs open on the connection, within the timeout.
func connect[C any](ctx context.Context, node amqp.URI, timeout time.Duration, open func(net.Conn) (C, error)) (opened C, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	addr := net.JoinHostPort(node.Host, strconv.Itoa(node.Port))
	conn, err := dial(ctx, node, addr)
	if err != nil {
		return opened, err
	}
	keep := context.AfterFunc(ctx, func() { conn.Close() })
	if opened, err = open(conn); !keep() {
		err = context.Cause(ctx)
	}
	if err != nil {
		conn.Close()
		return opened, fmt.Errorf("connect to %s: %w", addr, err)
	}
	return opened, nil
}

// dial takes TLS settings from the query of an amqps URL, as RabbitMQ's clients do.
func dial(ctx context.Context, node amqp.URI, addr string) (net.Conn, error) {
	if node.Scheme != "amqps" {
		return new(net.Dialer).DialContext(ctx, "tcp", addr)
	}
	config := &tls.Config{ServerName: node.ServerName}
	if node.CACertFile != "" {
		pem, err := os.ReadFile(node.CACertFile)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate", node.CACertFile)
		}
	}
	if node.CertFile != "" {
		cert, err := tls.LoadX509KeyPair(node.CertFile, node.KeyFile)
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{cert}
	}
	return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", addr)
}
