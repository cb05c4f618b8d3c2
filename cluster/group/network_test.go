package group

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// gate holds up whoever passes while it is shut. The zero value is open.
type gate struct{ opened atomic.Pointer[chan struct{}] }

func (g *gate) shut() {
	opened := make(chan struct{})
	g.opened.CompareAndSwap(nil, &opened)
}

func (g *gate) open() {
	if opened := g.opened.Swap(nil); opened != nil {
		close(*opened)
	}
}

func (g *gate) pass(abort <-chan struct{}) {
	if opened := g.opened.Load(); opened != nil {
		select {
		case <-*opened:
		case <-abort:
		}
	}
}

// network gives each node one loopback port for each caller, so that the
// connections between any two can be made to hang.
type network struct {
	t     testing.TB
	mu    sync.Mutex
	links map[[2]string]*link
}

type link struct {
	gate
	addr string
}

func newNetwork(t testing.TB) *network { return &network{t: t, links: map[[2]string]*link{}} }

func (n *network) link(from, to string) *link {
	key := [2]string{from, to}
	if n.links[key] == nil {
		n.links[key] = &link{}
	}
	return n.links[key]
}

func (n *network) address(from, to string) (string, bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	addr := n.link(from, to).addr
	return addr, addr != ""
}

func (n *network) cut(node *testNode, others ...*testNode) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, other := range others {
		n.link(node.name, other.name).shut()
		n.link(other.name, node.name).shut()
	}
}

func (n *network) heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, l := range n.links {
		l.open()
	}
}

func (n *network) listen(node string, callers []string) net.Listener {
	n.mu.Lock()
	defer n.mu.Unlock()
	merged := &mergedListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	for _, caller := range callers {
		port, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			n.t.Fatal(err)
		}
		l := n.link(caller, node)
		l.addr = port.Addr().String()
		merged.ports = append(merged.ports, port)
		go merged.collect(port, &l.gate)
	}
	return merged
}

type mergedListener struct {
	ports  []net.Listener
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (m *mergedListener) collect(port net.Listener, g *gate) {
	for {
		conn, err := port.Accept()
		if err != nil {
			return
		}
		select {
		case m.conns <- gatedConn{Conn: conn, gate: g, abort: m.closed}:
		case <-m.closed:
			conn.Close()
		}
	}
}

func (m *mergedListener) Accept() (net.Conn, error) {
	select {
	case conn := <-m.conns:
		return conn, nil
	case <-m.closed:
		return nil, net.ErrClosed
	}
}

func (m *mergedListener) Close() error {
	m.once.Do(func() {
		close(m.closed)
		for _, port := range m.ports {
			port.Close()
		}
	})
	return nil
}

func (m *mergedListener) Addr() net.Addr { return m.ports[0].Addr() }

type gatedConn struct {
	net.Conn
	gate  *gate
	abort <-chan struct{}
}

func (c gatedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.gate.pass(c.abort)
	select {
	case <-c.abort:
		return 0, net.ErrClosed
	default:
		return n, err
	}
}
