package group

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/proto/raftpb"
)

// contact is what a replica last heard from whoever leads, or is about to.
type contact struct {
	claim     atomic.Pointer[raftpb.Claim]
	catchUpTo atomic.Uint64

	mu   sync.Mutex
	node string
	term uint64
	at   time.Duration // On the awake clock, so that a pause of this process blames no one.
	lost bool          // Nobody was heard yet, or that node has said that it no longer leads.

	claimedAt time.Duration
}

func (c *contact) hear(node string, term uint64, now time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if term >= c.term {
		c.node, c.term, c.at, c.lost = node, term, now, false
	}
}

// postpone keeps the replica out of elections for a while.
func (c *contact) postpone(node string, now time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.node, c.at, c.lost = node, now, false
}

func (c *contact) claimed(claim *raftpb.Claim, now time.Duration) {
	c.hear(NodeOf(claim.Route.From), claim.Route.Term, now)
	c.mu.Lock()
	defer c.mu.Unlock()
	previous := c.claim.Load()
	if claim.Route.Term < previous.GetRoute().GetTerm() {
		return
	}
	// Under load no follower ever has what its leader has just applied.
	target := previous.GetAppliedIndex()
	if target == 0 || now-c.claimedAt > answerFresh {
		target = claim.AppliedIndex
	}
	c.claim.Store(claim)
	c.claimedAt = now
	if target > 0 {
		c.catchUpTo.Store(target)
	}
}

// disown notes that a pulse from node left the group out, and reports whether that
// costs it its leader. A pulse sent before the node's first claim says nothing.
func (c *contact) disown(node string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	route := c.claim.Load().GetRoute()
	if c.lost || c.node != node || route.GetTerm() != c.term || NodeOf(route.GetFrom()) != node {
		return false
	}
	c.lost = true
	return true
}

func (c *contact) lose() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lost = true
}

func (c *contact) last() (node string, term uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.node, c.term
}

func (g *Group) now() time.Duration { return g.host.transport.Awake() }

// leaderSilence tells for how long the replica has done without a leader. One that
// is known to be lost has been silent for ever.
func (g *Group) leaderSilence() time.Duration {
	if g.leading() != nil {
		return 0
	}
	c := &g.contact
	c.mu.Lock()
	node, at, lost := c.node, c.at, c.lost
	c.mu.Unlock()
	if lost || node != g.host.node && g.host.transport.Gone(node) {
		return math.MaxInt64
	}
	return g.now() - at
}

func (g *Group) orphaned() bool { return g.leaderSilence() >= g.host.suspectAfter }
