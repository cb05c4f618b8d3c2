package transport

import (
	"net"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// stopPacing takes a socket off BBR, which spreads each burst over time although a commit
// waits for its last byte. Reno is the one algorithm that every process may choose.
// A failure costs only speed.
func stopPacing(socket net.Conn) {
	conn, ok := socket.(syscall.Conn)
	if !ok {
		return
	}
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if current, _ := unix.GetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION); strings.HasPrefix(current, "bbr") {
				_ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
			}
		})
	}
}
