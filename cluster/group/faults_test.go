package group

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

var faultSeeds = flag.Uint64("fault-seeds", 2, "how many random fault schedules to run")

func TestRandomFaultsLoseNothingCommitted(t *testing.T) {
	t.Parallel()
	for seed := range *faultSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			runFaults(t, rand.New(rand.NewPCG(seed, 0)))
		})
	}
}

func runFaults(t *testing.T, rng *rand.Rand) {
	size := 3 + 2*rng.IntN(2)
	c := formed(t, size, size, onFakeDisks, func(c *testCluster) { c.patience, c.segmentBytes = defaultPatience, 16<<10 })
	const perWrite = 12
	var proposals []*Proposal
	write := func(among []*testNode) {
		leader := c.awaitLeader(among...)
		for range perWrite {
			// The filler brings on snapshots.
			leader.Propose([]byte(strings.Repeat("-", 8<<10)))
			proposals = append(proposals, leader.Propose(fmt.Append(nil, len(proposals), strings.Repeat("x", rng.IntN(500)))))
		}
		<-proposals[len(proposals)-1-rng.IntN(perWrite)].Done()
	}
	for range 6 {
		write(c.nodes)
		victim := c.nodes[rng.IntN(size)]
		switch rng.IntN(6) {
		case 0:
			c.network.cut(victim, c.nodes...)
			write(without(c.nodes, victim))
			c.network.heal()
		case 1:
			_ = c.awaitLeader(c.nodes...).Transfer(c.ctx, victim.name) // It may be behind.
		case 2:
			for _, n := range c.nodes {
				n.restart()
			}
		default:
			victim.kill()
			write(without(c.nodes, victim))
			victim.restart()
		}
	}
	c.await("a last entry is committed", func() bool {
		_, _, err := c.awaitLeader(c.nodes...).Propose([]byte("-")).Wait(c.ctx)
		return err == nil
	})
	c.converge(c.nodes...)
	held := c.nodes[0].contents()
	for i, p := range proposals {
		_, value, err := p.Wait(c.ctx)
		if err != nil {
			continue
		}
		at := slices.Index(held, string(value))
		if at < 0 {
			t.Fatalf("proposal %d was committed, and is lost or out of order", i)
		}
		held = held[at+1:]
	}
	for _, n := range c.nodes {
		if len(n.failures) > 0 {
			t.Errorf("node %s failed: %v", n.name, <-n.failures)
		}
	}
}
