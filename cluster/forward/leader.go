package forward

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/fsm/queue"
)

const (
	// syncDelay gathers changes to the metadata that no link has asked for yet.
	syncDelay = 10 * time.Millisecond
	// minTickDelay spaces ticks while things fall due all the time.
	minTickDelay = 2 * time.Millisecond
	// linkTimeout is for how long a link keeps what it holds while it is out of
	// touch. Its node has closed its clients by then, if it was cut off.
	linkTimeout = 7 * time.Second
	// maxDeletions bounds the queues that one command removes from the metadata.
	maxDeletions = 4096
)

// leader does a shard leader's work, until the leadership ends or a proposal fails.
type leader struct {
	*Shard
	config   Config
	ctx      context.Context
	proposer *proposer
	// These wake the goroutines that watch the machine.
	due, doomed chan struct{}

	mu       sync.Mutex
	attached map[string][]*attachment
}

func (ls *Links) lead(ctx context.Context, s *Shard) {
	ctx, cancel := context.WithCancel(ctx)
	ld := &leader{
		Shard: s, config: ls.config, ctx: ctx, proposer: newProposer(s, ls.config.Catalog),
		due: make(chan struct{}, 1), doomed: make(chan struct{}, 1), attached: map[string][]*attachment{},
	}
	s.Machine.Observe(ld.observe)
	ls.mu.Lock()
	ls.leaders[s.ID] = ld
	ls.mu.Unlock()
	ls.leadersChanged.Notify()

	var tasks sync.WaitGroup
	tasks.Go(ld.keepTime)
	tasks.Go(ld.followMetadata)
	tasks.Go(ld.deleteDoomed)
	tasks.Go(func() { ls.runOnLead(ctx, s) })
	err := ld.proposer.run(ctx)
	ls.config.Logger.Debug("stopped serving links", "shard", s.ID, "cause", err)

	cancel()
	ls.mu.Lock()
	if ls.leaders[s.ID] == ld {
		delete(ls.leaders, s.ID)
		s.Machine.Observe(nil)
	}
	ls.mu.Unlock()
	tasks.Wait()
}

func (ld *leader) attach(a *attachment) {
	ld.mu.Lock()
	defer ld.mu.Unlock()
	ld.attached[a.link.Node] = append(ld.attached[a.link.Node], a)
}

func (ld *leader) detach(a *attachment) {
	ld.mu.Lock()
	defer ld.mu.Unlock()
	ld.attached[a.link.Node] = slices.DeleteFunc(ld.attached[a.link.Node], func(b *attachment) bool { return a == b })
}

func (ld *leader) observe(changes queue.Changes) {
	ld.mu.Lock()
	for _, node := range changes.Nodes {
		for _, a := range ld.attached[node] {
			nudge(a.moved)
		}
	}
	ld.mu.Unlock()
	if changes.DeadLetters {
		nudge(ld.DeadLetters)
	}
	if changes.Doomed {
		nudge(ld.doomed)
	}
	if changes.Due {
		nudge(ld.due)
	}
}

// keepTime proposes a tick when something in the machine is due.
func (ld *leader) keepTime() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		timer.Stop()
		if due, ok := ld.Machine.NextDue(); ok {
			// The cap avoids overflow, and notices a step of the wall clock.
			wait := time.Duration(min(due-time.Now().UnixMilli(), time.Minute.Milliseconds())) * time.Millisecond
			timer.Reset(max(wait, minTickDelay))
		}
		select {
		case <-timer.C:
			if due, ok := ld.Machine.NextDue(); ok && due <= time.Now().UnixMilli() {
				ld.proposer.tick()
			}
		case <-ld.due:
		case <-ld.ctx.Done():
			return
		}
	}
}

// followMetadata passes on changes to the shard's queues, and expires the links of nodes that have gone.
func (ld *leader) followMetadata() {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	absentSince := map[queue.LinkID]time.Duration{}
	for {
		changed := ld.config.Catalog.Changed()
		ld.proposer.sync()
		absentSince = ld.expireLinks(absentSince)
		select {
		case <-changed:
			sleep(ld.ctx, syncDelay)
		case <-ticker.C:
		case <-ld.ctx.Done():
			return
		}
	}
}

// expireLinks takes and returns the times at which links were first found out of touch.
func (ld *leader) expireLinks(absentSince map[queue.LinkID]time.Duration) map[queue.LinkID]time.Duration {
	now, absent := ld.config.Transport.Awake(), map[queue.LinkID]time.Duration{}
	for _, link := range ld.Machine.Holders() {
		var away time.Duration
		if !ld.isAttached(link) {
			absent[link] = cmp.Or(absentSince[link], now)
			away = now - absent[link]
		}
		if link.Node != ld.config.Node {
			away = max(away, ld.config.Transport.Silent(link.Node))
		}
		if away > linkTimeout || ld.config.Catalog.SessionEnded(sessionOf(link.Epoch)) {
			ld.proposer.expire(link)
		}
	}
	return absent
}

func (ld *leader) isAttached(link queue.LinkID) bool {
	ld.mu.Lock()
	defer ld.mu.Unlock()
	return slices.ContainsFunc(ld.attached[link.Node], func(a *attachment) bool { return a.link == link })
}

// deleteDoomed removes from the metadata the queues that have ended on the shard.
func (ld *leader) deleteDoomed() {
	for {
		for ids := range slices.Chunk(ld.Machine.Doomed(), maxDeletions) {
			if err := ld.config.Catalog.DeleteQueues(ld.ctx, ids); err != nil {
				nudge(ld.doomed)
				sleep(ld.ctx, maxRetryDelay)
				break
			}
		}
		select {
		case <-ld.doomed:
			// By then, the node that asked for a deletion has mostly finished it.
			if !sleep(ld.ctx, 2*syncDelay) {
				return
			}
		case <-ld.ctx.Done():
			return
		}
	}
}
