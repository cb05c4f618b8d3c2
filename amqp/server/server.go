// Package server speaks AMQP 0-9-1 to clients: it keeps their connections,
// channels, delivery tags and confirms, and has the broker do what they ask.
package server

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/amqp/broker"
	"github.com/warrenmq/warren/amqp/wire"
)

const (
	// acceptRetryDelay follows a failed accept, as when descriptors have run out.
	acceptRetryDelay = 100 * time.Millisecond
	// ackGrace is how long a shutdown waits for consumers to settle what they hold.
	ackGrace         = 2 * time.Second
	ackCheckInterval = 10 * time.Millisecond
)

// Server serves one node's AMQP clients.
type Server struct {
	broker  *broker.Broker
	config  Config
	started time.Time
	// ctx ends when Shutdown does.
	ctx    context.Context
	cancel context.CancelFunc
	memory

	mu          sync.Mutex
	listeners   []net.Listener
	connections map[*connection]struct{}
	served      sync.WaitGroup
	stopping    bool
}

// New returns a server that is not listening yet.
func New(b *broker.Broker, config Config) *Server {
	s := &Server{broker: b, config: config.withDefaults(), started: time.Now(), connections: map[*connection]struct{}{}}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	go s.trimWhenQuiet()
	return s
}

// now reads the server's monotonic clock.
func (s *Server) now() time.Duration { return time.Since(s.started) }

// Serve accepts clients until the listener is closed, which Shutdown does.
func (s *Server) Serve(listener net.Listener) error {
	s.mu.Lock()
	s.listeners = append(s.listeners, listener)
	if s.stopping {
		listener.Close()
	}
	s.mu.Unlock()
	for failing := false; ; {
		socket, err := listener.Accept()
		switch {
		case err == nil:
			s.admit(socket)
		case errors.Is(err, net.ErrClosed):
			return nil
		default:
			if !failing {
				s.config.Logger.Warn("cannot accept connections for now", "error", err)
			}
			time.Sleep(acceptRetryDelay)
		}
		failing = err != nil
	}
}

func (s *Server) admit(socket net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping {
		socket.Close()
		return
	}
	c := newConnection(s, socket)
	if len(s.connections) >= s.config.MaxConnections {
		c.terminate(wire.Errorf(wire.NotAllowed, "connection refused: node connection limit (%d) is reached", s.config.MaxConnections))
	}
	s.connections[c] = struct{}{}
	s.served.Go(func() {
		c.serve()
		s.noteDeparture(c)
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.connections, c)
	})
}

func (s *Server) allConnections() []*connection {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.connections))
}

// Shutdown stops deliveries, lets acks and confirms land, and closes every
// client with 320. If ctx ends first, it drops the sockets that are left.
func (s *Server) Shutdown(ctx context.Context) error {
	defer s.cancel()
	s.mu.Lock()
	s.stopping = true
	for _, listener := range s.listeners {
		listener.Close()
	}
	s.mu.Unlock()

	waiting := s.allConnections()
	for _, c := range waiting {
		c.drain()
	}
	grace, cancel := context.WithTimeout(ctx, ackGrace)
	defer cancel()
	for len(waiting) > 0 {
		waiting = slices.DeleteFunc(waiting, func(c *connection) bool {
			if grace.Err() == nil && !c.drained() {
				return false
			}
			c.terminate(wire.Errorf(wire.ConnectionForced, "broker forced connection closure with reason 'shutdown'"))
			return true
		})
		sleep(grace, ackCheckInterval)
	}

	served := make(chan struct{})
	go func() {
		s.served.Wait()
		close(served)
	}()
	select {
	case <-served:
		return nil
	case <-ctx.Done():
		for _, c := range s.allConnections() {
			c.socket.Close()
		}
		return context.Cause(ctx)
	}
}

func (c *connection) drain() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.draining = true
	for _, ch := range c.channels {
		ch.share()
	}
}

// drained reports whether the client has nothing left to receive or acknowledge.
func (c *connection) drained() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, ch := range c.channels {
		if ch.adjusting || ch.unacked > 0 {
			return c.ending
		}
	}
	return c.pendingBytes == 0 || c.ending
}
