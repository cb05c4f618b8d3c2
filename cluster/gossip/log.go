package gossip

import (
	"log"
	"log/slog"
	"strings"
	"time"

	"golang.org/x/time/rate"
)

// strangerLogInterval spaces the warnings about a node with another secret, which keeps trying.
const strangerLogInterval = 30 * time.Second

// libraryLogger sends memberlist's lines to slog. They are mostly about probes,
// which decide nothing here, so only a wrong secret rises above debug.
func libraryLogger(logger *slog.Logger) *log.Logger {
	return log.New(&libraryLog{logger: logger, stranger: rate.Sometimes{Interval: strangerLogInterval}}, "", 0)
}

type libraryLog struct {
	logger   *slog.Logger
	stranger rate.Sometimes
}

func (l *libraryLog) Write(p []byte) (int, error) {
	line := strings.TrimSpace(string(p))
	if strings.HasPrefix(line, "[ERR]") && strings.Contains(line, "crypt") {
		l.stranger.Do(func() { l.logger.Warn("refused gossip from a node with a different cluster secret", "detail", line) })
	} else {
		l.logger.Debug(line)
	}
	return len(p), nil
}
