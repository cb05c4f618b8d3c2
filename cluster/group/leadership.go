package group

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/cluster/transport"
)

// leadership is one term in which this replica leads.
type leadership struct {
	g      *Group
	in     *instance
	term   uint64
	ctx    context.Context
	cancel context.CancelCauseFunc
	// firstIndex is where the log ended as the term began.
	firstIndex uint64

	// serving is set once every entry of earlier terms has been applied.
	serving   atomic.Bool
	proposals proposalQueue
	// round counts calls of VerifyLeader, so that each can tell the pulses sent after it.
	round atomic.Uint64
	// progress is notified when a follower answers or a proposal completes.
	progress transport.Signal

	mu        sync.Mutex
	followers map[string]*follower
	// A follower keeps up if it holds what was committed a tick ago.
	settledIndex, nextSettledIndex uint64
}

// duty is a function registered with Lead.
type duty struct {
	run    func(context.Context)
	oneRun sync.Mutex
}

// Lead registers fn to run, in a goroutine of its own, for each term in which this
// replica leads, the present one included. It starts once all entries of earlier
// terms are applied and its previous run has returned. It must return when ctx ends.
func (g *Group) Lead(fn func(ctx context.Context)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	d := &duty{run: fn}
	g.duties = append(g.duties, d)
	if l := g.leading(); l != nil && l.serving.Load() {
		l.perform(d)
	}
}

func (l *leadership) perform(d *duty) {
	l.g.working.Go(func() {
		d.oneRun.Lock()
		defer d.oneRun.Unlock()
		if l.ctx.Err() == nil {
			d.run(l.ctx)
		}
	})
}

// leading returns the present leadership, or nil.
func (g *Group) leading() *leadership {
	if l := g.leadership.Load(); l != nil && l.ctx.Err() == nil {
		return l
	}
	return nil
}

func (in *instance) watchRole() {
	for in.await(in.roleChanged) {
		in.followRole()
	}
	in.followRole()
}

// followRole begins or ends a leadership to match Raft, and returns the present one.
func (in *instance) followRole() *leadership {
	<-in.started
	g := in.g
	g.mu.Lock()
	defer g.mu.Unlock()
	// Raft leaves the role before it changes the term, so equal readings bracket one leadership.
	term := in.raft.CurrentTerm()
	leads := in.raft.State() == raft.Leader && in.raft.CurrentTerm() == term && in.ctx.Err() == nil
	last := g.leadership.Load()
	if last != nil && (!leads || last.term != term) {
		last.end()
	}
	if leads && (last == nil || last.term != term) {
		in.beginLeadership(term)
	}
	return g.leading()
}

func (in *instance) beginLeadership(term uint64) {
	g := in.g
	first := in.raft.LastIndex()
	l := &leadership{g: g, in: in, term: term, firstIndex: first, settledIndex: first, followers: map[string]*follower{}}
	l.ctx, l.cancel = context.WithCancelCause(in.ctx)
	g.contact.hear(g.host.node, term, g.now())
	// An empty command opens the term. Unlike a barrier it reaches every replica's
	// machine goroutine, so Applied means the same on all of them.
	l.proposals.mu.Lock()
	g.leadership.Store(l)
	l.enqueue(newProposal(nil))
	l.proposals.mu.Unlock()
	g.host.pulseAll()
}

func (l *leadership) serve() {
	g := l.g
	g.mu.Lock()
	defer g.mu.Unlock()
	if l.ctx.Err() != nil {
		return
	}
	l.serving.Store(true)
	for _, d := range g.duties {
		l.perform(d)
	}
	g.host.leaders.claim(g.config.ID, leaderEntry{node: g.host.node, term: l.term, claimedAt: g.now()})
	g.host.pulseAll()
	g.logger.Info("leading", "term", l.term)
}

// end may be called more than once. The caller holds the group's lock.
func (l *leadership) end() {
	g := l.g
	l.cancel(ErrNotLeader)
	if !l.proposals.close() {
		return
	}
	g.config.Store.Retain()
	g.host.leaders.vacate(func(id uint64, e leaderEntry) bool { return id == g.config.ID && e.node == g.host.node })
	g.host.pulseAll()
	g.logger.Info("no longer leading", "term", l.term)
}

// resign ends the leadership ahead of Raft, whose main loop may be stuck in a write.
// Leaving the group out of the pulses makes the followers elect another leader at once.
func (l *leadership) resign() {
	l.g.mu.Lock()
	defer l.g.mu.Unlock()
	l.end()
	l.g.contact.lose()
	wake(l.in.doubt)
}

// resigned reports whether Raft still holds a leadership that has ended.
func (in *instance) resigned() (term uint64, resigned bool) {
	l := in.g.leadership.Load()
	if l == nil {
		return 0, false
	}
	return l.term, l.ctx.Err() != nil && in.raft.State() == raft.Leader && in.raft.CurrentTerm() == l.term
}

// majority reports whether this replica and the followers that agree are most of the voters.
func (l *leadership) majority(agrees func(*follower) bool) bool {
	voters, count := l.in.voters(), 0
	for _, id := range voters {
		if id == l.g.id || agrees(l.follower(id)) {
			count++
		}
	}
	return count > len(voters)/2
}

func (l *leadership) tick() {
	g := l.g
	if g.diskHangs() && len(l.in.voters()) > 1 {
		g.logger.Error("giving up the leadership because a write to disk hangs", "for", g.config.Store.Stalled())
		l.resign()
		return
	}
	if !l.majority(func(f *follower) bool { return f.silence() < g.host.resignAfter }) {
		g.logger.Warn("giving up the leadership because no majority answers")
		l.resign()
		return
	}
	g.contact.hear(g.host.node, l.term, g.now())
	l.mu.Lock()
	l.settledIndex, l.nextSettledIndex = max(l.settledIndex, l.nextSettledIndex), l.in.raft.CommitIndex()
	for id, f := range l.followers {
		if _, member := l.in.server(id); !member {
			f.cancel(ErrNotMember)
			delete(l.followers, id)
		}
	}
	l.mu.Unlock()
	l.retainLog()
}

// retainLog asks the store to keep the log that each follower still needs. An absent one
// can be sent a snapshot instead, so it must not keep the disk full and publishers blocked.
func (l *leadership) retainLog() {
	diskLow := l.g.config.DiskLow != nil && l.g.config.DiskLow()
	l.mu.Lock()
	defer l.mu.Unlock()
	needed := make([]uint64, 0, len(l.followers))
	for _, f := range l.followers {
		if !diskLow || f.silence() < l.g.host.resignAfter {
			needed = append(needed, cmp.Or(f.match.Load(), l.firstIndex))
		}
	}
	if l.ctx.Err() == nil {
		l.g.config.Store.Retain(needed...)
	}
}

// await waits until a condition on the followers or the proposals holds.
func (l *leadership) await(ctx context.Context, holds func() bool) error {
	for {
		progress := l.progress.Wait()
		if ok := holds(); l.ctx.Err() != nil {
			return ErrNotLeader
		} else if ok {
			return nil
		}
		select {
		case <-progress:
		case <-l.ctx.Done():
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// VerifyLeader returns nil if, at some moment after the call began, no later leader
// had been elected. It costs one pulse to each follower, and writes nothing.
func (g *Group) VerifyLeader(ctx context.Context) error {
	l := g.leading()
	if l == nil {
		return ErrNotLeader
	}
	// Raft's own check counts non-voters, and answers to requests sent before it.
	round := l.round.Add(1)
	l.pulseMembers()
	return l.await(ctx, func() bool {
		return l.majority(func(f *follower) bool { return f.round.Load() >= round }) && l.in.raft.CurrentTerm() == l.term
	})
}
