package group

import (
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/proto/raftpb"
)

// acceptClaim takes a leader's heartbeat. It changes nothing in Raft itself: the
// library's fast path for heartbeats races with its main loop and can make logs diverge.
func (in *instance) acceptClaim(claim *raftpb.Claim) raftpb.Standing {
	term := in.raft.CurrentTerm()
	if claim.Route.Term < term {
		return raftpb.Standing_STANDING_APART
	}
	// No proposal is taken once the successor is known, however busy Raft's main loop is.
	if l := in.g.leading(); l != nil && l.term < claim.Route.Term {
		l.resign()
	}
	in.g.contact.claimed(claim, in.g.now())
	news := claim.Route.Term > term || claim.CommitIndex > in.raft.CommitIndex() || in.raft.Leader() == ""
	if news || time.Since(in.raft.LastContact()) > in.g.host.raftTimeout/4 {
		wake(in.heartbeat)
	}
	switch {
	case claim.Route.Term > term:
		return raftpb.Standing_STANDING_APART
	case in.g.keepsUp():
		return raftpb.Standing_STANDING_CAUGHT_UP
	default:
		return raftpb.Standing_STANDING_FOLLOWING
	}
}

// feedHeartbeats passes the latest claim to Raft's main loop, one at a time.
func (in *instance) feedHeartbeats() {
	answers := make(chan raft.RPCResponse, 1)
	for in.await(in.heartbeat) {
		claim := in.g.contact.claim.Load()
		request := &raft.AppendEntriesRequest{RPCHeader: headerOf(claim.Route), Term: claim.Route.Term}
		if claim.CommitIndex > in.raft.CommitIndex() {
			// Only the leader writes entries of its term, so a log that ends in one is a prefix of its log.
			if index, term := in.lastEntry(); term == claim.Route.Term {
				request.LeaderCommitIndex = min(claim.CommitIndex, index)
			}
		}
		if _, err := in.deliver(request, answers); err != nil {
			return
		}
	}
}

// keepsUp reports whether the machine has reached what its leader had applied a pulse ago.
func (g *Group) keepsUp() bool {
	target := g.contact.catchUpTo.Load()
	return target > 0 && g.Applied() >= target
}

// PushCommit tells the followers of the commit index now rather than with the next
// entry or pulse. It does not block, and does nothing on a follower.
func (g *Group) PushCommit() {
	if l := g.leading(); l != nil {
		l.pulseMembers()
	}
}
