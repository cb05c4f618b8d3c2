package group

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// routineErrors come with every change of leader, absent node or lagging follower.
var routineErrors = []error{ErrNotLeader, ErrNotMember, errNoVote, raft.ErrLogNotFound, raft.ErrNothingNewToSnapshot}

// raftLogger passes Raft's lines to slog. Raft is talkative and warns of every
// election, so only its errors show by default.
type raftLogger struct {
	hclog.Logger // Discards what is not passed on below.
	// ctx ends when the instance is told to stop, after which its errors are expected.
	ctx    context.Context
	logger *slog.Logger
}

func newRaftLogger(ctx context.Context, logger *slog.Logger) raftLogger {
	return raftLogger{Logger: hclog.NewNullLogger(), ctx: ctx, logger: logger.With("library", "raft")}
}

func (l raftLogger) Debug(message string, args ...any) { l.log(slog.LevelDebug, message, args) }
func (l raftLogger) Info(message string, args ...any)  { l.log(slog.LevelDebug, message, args) }
func (l raftLogger) Warn(message string, args ...any)  { l.log(slog.LevelDebug, message, args) }

func (l raftLogger) Error(message string, args ...any) {
	level := slog.LevelWarn
	if l.ctx.Err() != nil || slices.ContainsFunc(args, isRoutine) {
		level = slog.LevelDebug
	}
	l.log(level, message, args)
}

func (l raftLogger) With(args ...any) hclog.Logger {
	l.logger = l.logger.With(args...)
	return l
}

func isRoutine(arg any) bool {
	err, _ := arg.(error)
	return slices.ContainsFunc(routineErrors, func(routine error) bool { return errors.Is(err, routine) })
}

func (l raftLogger) log(level slog.Level, message string, args []any) {
	if !l.logger.Enabled(l.ctx, level) {
		return
	}
	for i, arg := range args {
		switch arg := arg.(type) {
		case hclog.Format:
			args[i] = fmt.Sprintf(fmt.Sprint(arg[0]), arg[1:]...)
		case fmt.Stringer:
			args[i] = arg.String()
		}
	}
	l.logger.Log(l.ctx, level, message, args...)
}
