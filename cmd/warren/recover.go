package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/warrenmq/warren/cluster"
)

type recoverCommand struct {
	DataDir []string `placeholder:"DIR" default:"./warren-data" sep:"none" help:"The data folder of a stopped node. Repeat it for each node that survived."`
	Yes     bool     `help:"Go ahead. Without it, the command only says what it would do."`
}

func (c *recoverCommand) Run(ctx context.Context) (err error) {
	recovery, err := cluster.PlanRecovery(ctx, c.DataDir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, recovery.Close()) }()
	describeRecovery(recovery)
	if !c.Yes {
		return errors.New("nothing was changed: make sure that the lost nodes stay down, then add --yes")
	}
	if err := recovery.Apply(); err != nil {
		return err
	}
	fmt.Println("Recovered. Start the surviving nodes. Other nodes can join with empty data folders.")
	return nil
}

func describeRecovery(r *cluster.Recovery) {
	fmt.Println("Surviving nodes:", strings.Join(r.Survivors, ", "))
	if len(r.LostNodes) > 0 {
		fmt.Println("Lost nodes, which leave the cluster:", strings.Join(r.LostNodes, ", "))
	}
	for _, damage := range r.Damage {
		fmt.Println("Unusable, and set aside:", damage)
	}
	fmt.Printf("Queues, exchanges, bindings and users go on from %s.\n", r.Metadata)
	for _, shard := range r.Shards {
		if shard.From == "" {
			fmt.Printf("Shard %d (%d queues) has no copy here: ALL its messages are lost, and its queues come back empty.\n", shard.ID, shard.Queues)
		} else {
			fmt.Printf("Shard %d (%d queues) goes on from %s.\n", shard.ID, shard.Queues, shard.From)
		}
	}
	fmt.Println("Whatever only other copies held is lost: confirmed messages may be missing, and acknowledged ones may return.")
}
