package node

import (
	"log/slog"
	"math"
	"net"
	"syscall"
	"time"

	"golang.org/x/time/rate"
)

// The shares of the process's file descriptors. AMQP clients beyond
// connectionShare are told why they are refused, and beyond amqpShare dropped.
// Probes get through up to httpShare. The rest stays free for storage and other nodes.
const (
	connectionShare = 0.65
	amqpShare       = 0.75
	httpShare       = 0.80

	dropLogInterval = 30 * time.Second
)

// descriptorLimit is how many files and sockets the process may have open.
type descriptorLimit uint64

// readDescriptorLimit sees the hard limit, to which Go has raised the soft one.
func readDescriptorLimit() (descriptorLimit, error) {
	var limit syscall.Rlimit
	err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	return descriptorLimit(min(limit.Cur, math.MaxInt32)), err
}

func (d descriptorLimit) share(of float64) int { return int(of * float64(d)) }

// sparingListener drops clients rather than let them take the last descriptors,
// since a replica that cannot open a file has to stop.
type sparingListener struct {
	*net.TCPListener
	ceiling int
	logger  *slog.Logger
	warning rate.Sometimes
}

func newSparingListener(listener net.Listener, ceiling int, logger *slog.Logger) net.Listener {
	return &sparingListener{listener.(*net.TCPListener), ceiling, logger, rate.Sometimes{Interval: dropLogInterval}}
}

// Accept needs no count: a new descriptor always gets the lowest free number.
func (l *sparingListener) Accept() (net.Conn, error) {
	for {
		socket, err := l.AcceptTCP()
		if err != nil {
			return nil, err
		}
		fits := false
		if raw, err := socket.SyscallConn(); err == nil {
			_ = raw.Control(func(number uintptr) { fits = int(number) < l.ceiling }) // It fails only on a closed socket.
		}
		if fits {
			return socket, nil
		}
		socket.Close()
		l.warning.Do(func() {
			l.logger.Warn("dropping new connections for lack of file descriptors: raise the limit on open files", "addr", l.Addr())
		})
	}
}
