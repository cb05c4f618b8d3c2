package transport

import (
	"context"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/grpclog"
)

func init() {
	// gRPC warns of every failed dial, which is routine while a node is down.
	grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, grpcLog(slog.LevelDebug), grpcLog(slog.LevelError)))
}

// grpcLog passes gRPC's lines to the default logger at one level.
type grpcLog slog.Level

func (l grpcLog) Write(line []byte) (int, error) {
	slog.Log(context.Background(), slog.Level(l), strings.TrimSpace(string(line)), "library", "grpc")
	return len(line), nil
}

// A refused peer keeps trying, so each refusal is logged once in a period, and only so many.
const (
	refusalPeriod     = time.Minute
	refusalsPerPeriod = 64
)

type refusalLog struct {
	logger *slog.Logger

	mu     sync.Mutex
	since  time.Time
	logged map[string]bool
}

func (l *refusalLog) add(peer net.Addr, reason string) {
	host, _, _ := net.SplitHostPort(peer.String()) // A caller's port differs each time.
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.since) > refusalPeriod {
		l.since, l.logged = time.Now(), map[string]bool{}
	}
	if key := host + " " + reason; !l.logged[key] && len(l.logged) < refusalsPerPeriod {
		l.logged[key] = true
		l.logger.Warn("cluster connection refused", "peer", peer.String(), "reason", reason)
	}
}
