//go:build chaos

package chaos

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/chaos/history"
	"github.com/warrenmq/warren/e2e/harness"
)

const (
	// lowDiskBytes is well below the free space at which a node blocks publishers.
	lowDiskBytes = 100 << 20

	// Each kept message is followed by fillers that are consumed at once, which leaves the segments sparse.
	keptWords      = 16 << 10
	fillersPerKept = 4
	maxKept        = 1000
	// A segment file's records start here.
	segmentHeaderBytes = 4096
	// watchPatience is long because a busy machine misses some compactions, and the next takes 64 MiB of messages.
	watchPatience = 4 * harness.Patience
)

var upkeepFaults = []fault{
	{"low disk", lowDisk},
	{"full disk", fullDisk},
	{"kill during a rebuild", killDuringRebuild},
	{"kill during a compaction", killDuringCompaction},
}

// lowDisk must block publishers, and disturb nobody.
func lowDisk(r *run) {
	victim := pick(r, r.nodes...)
	r.announce(victim.Name, nil)
	r.fill(victim, lowDiskBytes)
	r.lab.Free(victim)
}

// fullDisk leaves no room at all, so the node may stop.
func fullDisk(r *run) {
	victim := pick(r, r.nodes...)
	r.disturb(victim)
	logged := len(victim.Log())
	r.fill(victim, 0)
	r.lab.Free(victim)
	// A node can be on its way out for a while, so its log decides.
	var stops bool
	harness.WaitFor(r.t, "the node to stop or to go on", func() bool {
		log := victim.Log()[logged:]
		stops = strings.Contains(log, "stopping at once") || !victim.Running()
		return stops || strings.LastIndex(log, "there is disk space again") > strings.LastIndex(log, "disk space is low")
	})
	if stops {
		harness.Equal(r.t, "exit code", victim.WaitExit(), 1)
		harness.Contains(r.t, victim.Log()[logged:], "no space left on device")
		victim.Start()
	}
}

func (r *run) fill(victim *harness.Node, leave uint64) {
	blocks := r.load.blocks.Load()
	r.lab.Fill(victim, leave)
	harness.WaitFor(r.t, "publishers to be blocked", func() bool { return r.load.blocks.Load() > blocks || !victim.Running() })
	r.linger(time.Second)
}

// killDuringRebuild wipes a node and, while it is being filled, kills it or one that it is filled from.
func killDuringRebuild(r *run) {
	blank := pick(r, r.nodes...)
	victim := pick(r, blank, pick(r, r.except(blank)...))
	r.disturb(slices.Compact([]*harness.Node{blank, victim})...)
	blank.Kill()
	blank.Wipe()
	blank.Start()
	r.watchFor("a shard's new files", func() bool {
		shards, _ := filepath.Glob(filepath.Join(blank.DataDir, "shard-*")) // The pattern is valid.
		return len(shards) > 0
	})
	r.linger(100 * time.Millisecond)
	victim.Kill()
	victim.Start()
}

func killDuringCompaction(r *run) {
	victim := r.leader()
	kept := r.load.addBacklog(victim, "")
	filler := "filler." + kept
	r.load.declare(victim, filler, "classic", "", history.Rules{})
	// The node that churns is not the one that dies.
	through := pick(r, r.except(victim)...)
	conn, churned := harness.Dial(r.t, through.URL()), make(chan error, 1)
	ctx, stop := context.WithCancel(r.t.Context())
	defer stop()
	go func() {
		churned <- r.load.attend(ctx, conn, through.Name, func(ctx context.Context, s *session) error { return churn(ctx, s, kept, filler) })
	}()
	r.disturb(victim)
	r.watchFor("a compaction", func() bool { return isCompacting(victim) })
	victim.Kill()
	stop()
	victim.Start()
	harness.Check(r.t, harness.Receive(r.t, churned))
}

func churn(ctx context.Context, s *session, kept, filler string) error {
	fillers, err := s.Consume(filler, "", true, false, false, false, nil)
	message := amqp.Publishing{Body: bytes.Repeat([]byte{'x'}, 8*keptWords)}
	for round := 0; err == nil && ctx.Err() == nil && round < maxKept; round++ {
		for i := 0; err == nil && i < fillersPerKept; i++ {
			err = s.Publish("", filler, false, false, message)
		}
		if err == nil {
			_, err = s.send(direct(kept), keptWords)
		}
		for i := 0; err == nil && i < fillersPerKept; i++ {
			<-fillers
		}
	}
	return err
}

// isCompacting looks for a segment file with records and no header: compaction writes the header last.
func isCompacting(n *harness.Node) bool {
	paths, _ := filepath.Glob(filepath.Join(n.DataDir, "shard-*", "log-*", "*.seg")) // The pattern is valid.
	return slices.ContainsFunc(paths, func(path string) bool {
		file, err := os.Open(path)
		if err != nil {
			return false // It has been freed.
		}
		defer file.Close()
		start := make([]byte, segmentHeaderBytes+64)
		size, _ := file.Read(start) // A file that is too short has no records.
		return written(start[:segmentHeaderBytes]) == 0 && written(start[:size]) > 0
	})
}

// watchFor is harness.WaitFor for a state that lasts only milliseconds.
func (r *run) watchFor(what string, holds func() bool) {
	for deadline := time.Now().Add(watchPatience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("after %v: still waiting for %s", watchPatience, what)
		}
	}
}
