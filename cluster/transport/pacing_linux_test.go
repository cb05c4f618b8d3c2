package transport

import (
	"net"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestOnlyBBRIsReplaced(t *testing.T) {
	t.Parallel()
	system, err := os.ReadFile("/proc/sys/net/ipv4/tcp_congestion_control")
	if err != nil {
		t.Fatal(err)
	}
	want := strings.TrimSpace(string(system))
	if strings.HasPrefix(want, "bbr") {
		want = "reno"
	}
	a, b := startNode(t, "a", ""), startNode(t, "b", "")
	a.reach(b)
	p, _ := a.peer("b") // The transport is open.
	p.mu.Lock()
	defer p.mu.Unlock()
	raw, err := p.sockets[Control].(*net.TCPConn).SyscallConn()
	if err != nil {
		t.Fatal(err)
	}
	var got string
	if err := raw.Control(func(fd uintptr) { got, _ = unix.GetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION) }); err != nil || got != want {
		t.Errorf("the socket uses %q, not %q: %v", got, want, err)
	}
}
