package transport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
)

// redialBackoff starts short because a dying process may still accept the first redial.
var redialBackoff = backoff.Config{BaseDelay: 2 * time.Millisecond, Multiplier: 2, Jitter: 0.2, MaxDelay: 500 * time.Millisecond}

var errClosed = status.Error(codes.Unavailable, "the transport is closed")

// peer holds the connections to one node, and what they tell about it. An answer on
// the control lane vouches for all, so they must never lead to different processes.
type peer struct {
	t     *Transport
	node  string
	lanes [laneCount]*grpc.ClientConn

	heard   atomic.Int64 // Awake time of its last answer.
	gone    atomic.Bool
	pinging atomic.Bool

	mu          sync.Mutex
	sockets     [laneCount]net.Conn
	socketsAt   string        // The address that all sockets lead to.
	reachedAt   string        // The address at which its current process accepted a connection.
	incarnation string        // Of the process that last called us.
	dialedAt    time.Duration // Awake time of the last control connection.
}

// peer returns the named node's connections, making them on first use.
func (t *Transport) peer(node string) (*peer, error) {
	t.mu.RLock()
	p := t.peers[node]
	t.mu.RUnlock()
	if p != nil {
		return p, nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.peers == nil {
		return nil, errClosed
	}
	if p := t.peers[node]; p != nil {
		return p, nil
	}
	p = &peer{t: t, node: node}
	p.hear()
	for lane := range laneCount {
		conn, err := t.newClient(node, func(ctx context.Context) (net.Conn, error) { return p.dial(ctx, lane) })
		if err != nil {
			return nil, err
		}
		p.lanes[lane] = conn
	}
	t.peers[node] = p
	// The data lane is kept open too, so that a new leader need not dial first.
	t.tasks.Go(func() { p.keepOpen(Control) })
	t.tasks.Go(func() { p.keepOpen(Data) })
	return p, nil
}

func (t *Transport) newClient(node string, dial func(context.Context) (net.Conn, error)) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+serverName,
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return dial(ctx) }),
		grpc.WithTransportCredentials(t.credentials),
		grpc.WithPerRPCCredentials(introduction{t: t, to: node}),
		grpc.WithNoProxy(),
		grpc.WithIdleTimeout(0),
		grpc.WithDisableRetry(),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: redialBackoff, MinConnectTimeout: connectTimeout}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: keepaliveInterval, Timeout: keepaliveInterval}),
		grpc.WithStaticStreamWindowSize(streamWindowBytes),
		grpc.WithStaticConnWindowSize(connWindowBytes),
		grpc.WithReadBufferSize(socketBufferBytes),
		grpc.WithWriteBufferSize(socketBufferBytes),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(codec{}), grpc.MaxCallRecvMsgSize(MaxMessageBytes)),
		grpc.WithUnaryInterceptor(t.reportRefusal),
	)
}

func (p *peer) dial(ctx context.Context, lane Lane) (net.Conn, error) {
	p.mu.Lock()
	if lane == Control && p.sockets[Control] != nil {
		p.closeSockets() // What broke this lane may have left the others hanging.
	}
	p.mu.Unlock()
	addr, ok := p.t.config.Resolve(p.node)
	if !ok {
		return nil, fmt.Errorf("the address of node %q is not known", p.node)
	}
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		if addr != p.socketsAt {
			p.closeSockets()
		}
		p.sockets[lane], p.socketsAt = socket, addr
	}
	if lane == Control {
		if err == nil {
			p.reachedAt, p.dialedAt = addr, p.t.Awake()
		}
		p.setGone(errors.Is(err, syscall.ECONNREFUSED) && addr == p.reachedAt)
	}
	return socket, err
}

// closeSockets makes gRPC fail the calls under way and dial again. The caller holds mu.
func (p *peer) closeSockets() {
	for lane, socket := range p.sockets {
		if socket != nil {
			_ = socket.Close() // gRPC may have closed it already.
			p.sockets[lane] = nil
		}
	}
}

func (p *peer) setGone(gone bool) {
	if p.gone.Swap(gone) != gone {
		p.t.changed.Notify()
	}
}

// keepOpen redials a lane as soon as it breaks, which is how a dead process is noticed.
func (p *peer) keepOpen(lane Lane) {
	conn := p.lanes[lane]
	for {
		state := conn.GetState()
		switch state {
		case connectivity.Shutdown:
			return
		case connectivity.Idle:
			conn.Connect()
		case connectivity.Ready:
			p.dialNow()
			p.t.changed.Notify()
		}
		if !conn.WaitForStateChange(p.t.ctx, state) {
			return
		}
	}
}

// dialNow cuts short the wait of lanes that could not connect.
func (p *peer) dialNow() {
	for _, conn := range p.lanes {
		if conn.GetState() == connectivity.TransientFailure {
			conn.ResetConnectBackoff()
		}
	}
}

// calledBy notes a call from the node. A new process may listen elsewhere, so a
// refusal at the old address says nothing about it.
func (p *peer) calledBy(incarnation string) {
	p.mu.Lock()
	if incarnation != p.incarnation {
		p.incarnation = incarnation
		if p.gone.Load() {
			p.reachedAt = ""
			p.setGone(false)
		}
	}
	p.mu.Unlock()
	p.dialNow()
}

func (p *peer) hear() { p.heard.Store(int64(p.t.Awake())) }

func (p *peer) close() {
	for _, conn := range p.lanes {
		_ = conn.Close() // It fails only when closed twice.
	}
}

// laneConn counts answers on the control lane as signs of life. Were those on
// the others to count, they could hide that this one hangs.
type laneConn struct {
	t    *Transport
	node string
	lane Lane
}

func (c laneConn) Invoke(ctx context.Context, method string, args, reply any, opts ...grpc.CallOption) error {
	p, err := c.t.peer(c.node)
	if err != nil {
		return err
	}
	if err := p.lanes[c.lane].Invoke(ctx, method, args, reply, opts...); err != nil || c.lane != Control {
		return err
	}
	p.hear()
	return nil
}

func (c laneConn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	p, err := c.t.peer(c.node)
	if err != nil {
		return nil, err
	}
	stream, err := p.lanes[c.lane].NewStream(ctx, desc, method, opts...)
	if err != nil || c.lane != Control {
		return stream, err
	}
	return heardStream{ClientStream: stream, peer: p}, nil
}

type heardStream struct {
	grpc.ClientStream
	peer *peer
}

func (s heardStream) RecvMsg(m any) error {
	if err := s.ClientStream.RecvMsg(m); err != nil {
		return err
	}
	s.peer.hear()
	return nil
}
