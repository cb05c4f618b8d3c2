// Package transport connects the nodes of a cluster over gRPC, checks who is at
// the other end, and tells which of them answer.
package transport

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"

	"github.com/warrenmq/warren/proto/raftpb"
)

// Lane selects one of the connections to a node. They are separate so that small
// urgent calls never queue behind large ones in a socket buffer.
type Lane int

const (
	// Control carries heartbeats, votes and other small calls.
	Control Lane = iota
	// Data carries log entries and links.
	Data
	// Bulk carries snapshots and other large transfers.
	Bulk
	laneCount
)

// MaxMessageBytes is the largest message that a node accepts.
const MaxMessageBytes = 64 << 20

const (
	// Fixed windows spare the pings with which gRPC would size them.
	streamWindowBytes = 8 << 20
	connWindowBytes   = 16 << 20
	// socketBufferBytes is the most that one read or write system call moves.
	socketBufferBytes = 256 << 10
	// connectTimeout bounds a dial and its handshakes.
	connectTimeout = 2 * time.Second
	// keepaliveInterval only clears away dead connections; failover does not wait for it.
	keepaliveInterval = 15 * time.Second
)

// Config describes this node's end of the transport.
type Config struct {
	// Node is this node's name.
	Node string
	// Listener is closed with the transport.
	Listener net.Listener
	// Secret, if not empty, turns on TLS and admits only nodes that hold the same one.
	Secret []byte
	// Resolve gives a node's current address. It is called for each dial and must not block.
	Resolve func(node string) (addr string, ok bool)
	Logger  *slog.Logger
}

// Transport is one node's gRPC server and its connections to the others.
type Transport struct {
	config Config
	// incarnation tells this process from others that had the same node name.
	incarnation string
	clusterID   atomic.Pointer[string]
	claimedAt   atomic.Pointer[time.Time] // of the last call that took this blank node for a member
	credentials credentials.TransportCredentials
	server      *grpc.Server
	refusals    *refusalLog
	clock       *awakeClock
	changed     Signal

	ctx    context.Context
	cancel context.CancelFunc
	tasks  sync.WaitGroup

	mu    sync.RWMutex
	peers map[string]*peer // nil once closed
}

// New prepares a transport. It can call other nodes at once, and answers them from Serve on.
func New(config Config) *Transport {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	t := &Transport{
		config:      config,
		incarnation: rand.Text(),
		refusals:    &refusalLog{logger: config.Logger},
		clock:       &awakeClock{start: time.Now()},
		peers:       map[string]*peer{},
	}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	t.SetClusterID("")
	t.credentials = newHandshaker(config.Secret, t.refusals)
	t.server = grpc.NewServer(
		grpc.Creds(t.credentials),
		grpc.ConnectionTimeout(connectTimeout),
		grpc.ForceServerCodecV2(codec{}),
		grpc.MaxRecvMsgSize(MaxMessageBytes),
		grpc.StaticStreamWindowSize(streamWindowBytes),
		grpc.StaticConnWindowSize(connWindowBytes),
		grpc.ReadBufferSize(socketBufferBytes),
		grpc.WriteBufferSize(socketBufferBytes),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: keepaliveInterval, Timeout: keepaliveInterval}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: keepaliveInterval / 2, PermitWithoutStream: true}),
		grpc.UnaryInterceptor(t.admitCall),
		grpc.StreamInterceptor(t.admitStream),
	)
	raftpb.RegisterLivenessServer(t, liveness{})
	t.tasks.Go(t.watchSilence)
	return t
}

// Node returns this node's name.
func (t *Transport) Node() string { return t.config.Node }

// SetClusterID makes this node refuse, and be refused by, nodes of any other
// cluster. A node without an id talks to all, so that it can found or join one.
func (t *Transport) SetClusterID(id string) {
	t.clusterID.Store(&id)
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, p := range t.peers {
		p.mu.Lock()
		p.closeSockets() // A stream names its cluster only as it opens.
		p.mu.Unlock()
	}
}

// RegisterService adds a gRPC service. It must be called before Serve.
func (t *Transport) RegisterService(desc *grpc.ServiceDesc, impl any) {
	t.server.RegisterService(desc, impl)
}

// Serve answers other nodes until Close, and then returns nil.
func (t *Transport) Serve() error {
	if err := t.server.Serve(t.config.Listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

// Close ends every call in both directions. The other nodes then find this one Gone.
func (t *Transport) Close() {
	t.cancel()
	t.server.Stop()
	_ = t.config.Listener.Close() // Stop has closed it already if Serve ran.
	t.mu.Lock()
	peers := t.peers
	t.peers = nil
	t.mu.Unlock()
	for _, p := range peers {
		p.close()
	}
	t.tasks.Wait()
}

// Conn returns a lane to a node. It stays valid across reconnects and changes of
// address. Calls fail at once while the node is unreachable, unless they pass
// grpc.WaitForReady, and calls under way fail once it has been silent for some seconds.
func (t *Transport) Conn(node string, lane Lane) grpc.ClientConnInterface {
	return laneConn{t: t, node: node, lane: lane}
}

// DialAddr connects to whichever node listens at addr. The caller closes the connection.
func (t *Transport) DialAddr(addr string) (*grpc.ClientConn, error) {
	return t.newClient("", func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", addr)
	})
}

// Forget closes the connections to a node that has left the cluster.
func (t *Transport) Forget(node string) {
	t.mu.Lock()
	p := t.peers[node]
	delete(t.peers, node)
	t.mu.Unlock()
	if p != nil {
		p.close()
	}
}
