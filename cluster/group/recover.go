package group

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/fsm"
	"github.com/warrenmq/warren/storage/replica"
)

// Recover rewrites a stopped replica whose group has lost its majority for good,
// so that the given replica ids are the only voters. Its whole log counts as
// committed, and what only the lost replicas held is lost. The machine must be new;
// it is left holding the recovered state, and cannot be used to Start the replica.
func Recover(store *replica.Store, state fsm.Machine, voters []string, logger *slog.Logger) error {
	g := &Group{config: Config{Store: store, Machine: state}, id: store.ID(), logger: cmp.Or(logger, slog.Default())}
	g.ctx, g.cancel = context.WithCancelCause(context.Background())
	defer g.cancel(nil)
	err := raft.RecoverCluster(g.raftConfig(g.ctx, defaultPatience.raftTimeout), &machine{g: g}, store.Log(), store.Stable(),
		snapshotStore{SnapshotStore: store.Snapshots(), g: g}, wire{}, configurationOf(voters))
	if err = cmp.Or(g.Err(), err); err != nil {
		return fmt.Errorf("recovering replica %s: %w", g.id, err)
	}
	return nil
}
