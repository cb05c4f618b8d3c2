package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/cluster/transport"
)

var (
	// ErrNotMember means that the group has no such replica, or no such voter.
	ErrNotMember = errors.New("not a member of the group")
	// ErrNotCaughtUp means that a replica is away or behind. Nothing was changed.
	ErrNotCaughtUp = errors.New("the replica has not caught up")
	// errOwnVote has the reason that follower.awaitLossOfVote gives.
	errOwnVote = errors.New("a replica cannot demote or remove itself; transfer the leadership first")
)

// changeQueueLimit is how long a change of members waits for the one before it to commit.
const changeQueueLimit = 10 * time.Second

// Role is a replica's part in its group.
type Role int

const (
	Follower Role = iota
	Candidate
	Leader
	Stopped
)

func (r Role) String() string {
	return [...]string{"follower", "candidate", "leader", "stopped"}[r]
}

// Status is one replica's view of its group.
type Status struct {
	Role Role
	Term uint64
	// LastIndex is where its log ends.
	LastIndex, CommitIndex, Applied uint64
	// CaughtUp is set on a leader that serves, and on a follower that has a leader and keeps up with it.
	CaughtUp bool
	// Members is the latest configuration, which may not be committed yet.
	Members []Member
}

// Member is one replica of a group.
type Member struct {
	ID    string
	Node  string
	Voter bool
	// Only the leader knows the rest. Match is the last entry that the member is
	// known to hold; Online means that it answers; CaughtUp that it also keeps up.
	Match            uint64
	Online, CaughtUp bool
}

// Status does not wait for Raft or for the disk.
func (g *Group) Status() Status {
	in, l := g.instance.Load(), g.leading()
	s := Status{Term: in.raft.CurrentTerm(), Applied: g.Applied(), CommitIndex: in.raft.CommitIndex(), LastIndex: in.raft.LastIndex()}
	switch {
	case g.ctx.Err() != nil:
		s.Role = Stopped
	case l != nil:
		s.Role, s.Term, s.CaughtUp = Leader, l.term, l.serving.Load()
	default:
		s.CaughtUp = g.keepsUp() && !g.orphaned()
		if in.raft.State() == raft.Candidate {
			s.Role = Candidate
		}
	}
	for _, server := range in.servers() {
		id := string(server.ID)
		m := Member{ID: id, Node: NodeOf(id), Voter: server.Suffrage == raft.Voter}
		if l != nil && id == g.id {
			m.Match, m.Online, m.CaughtUp = s.LastIndex, true, s.CaughtUp
		} else if l != nil {
			f := l.follower(id)
			m.Match, m.Online, m.CaughtUp = f.match.Load(), f.present(), f.caughtUp()
		}
		s.Members = append(s.Members, m)
	}
	return s
}

// AddNonvoter starts replication to a replica. It leaves a member as it is.
func (g *Group) AddNonvoter(ctx context.Context, replicaID string) error {
	return g.change(ctx, func(l *leadership) error {
		if _, member := l.in.server(replicaID); member {
			return nil
		}
		defer g.host.pulseAll()
		return l.reconfigure(ctx, func(r *raft.Raft) raft.Future {
			return r.AddNonvoter(raft.ServerID(replicaID), raft.ServerAddress(replicaID), 0, changeQueueLimit)
		})
	})
}

// Promote gives a member the vote, provided that it is caught up: it counts towards
// the majority at once.
func (g *Group) Promote(ctx context.Context, replicaID string) error {
	return g.change(ctx, func(l *leadership) error {
		server, member := l.in.server(replicaID)
		if !member {
			return fmt.Errorf("replica %s: %w", replicaID, ErrNotMember)
		}
		if server.Suffrage == raft.Voter {
			return nil
		}
		if err := l.follower(replicaID).awaitCaughtUp(ctx); err != nil {
			return err
		}
		return l.reconfigure(ctx, func(r *raft.Raft) raft.Future {
			return r.AddVoter(server.ID, server.Address, 0, changeQueueLimit)
		})
	})
}

// Demote takes the vote from another member, and keeps it as a replica.
func (g *Group) Demote(ctx context.Context, replicaID string) error {
	if replicaID == g.id {
		return errOwnVote
	}
	return g.change(ctx, func(l *leadership) error {
		return l.reconfigure(ctx, func(r *raft.Raft) raft.Future {
			return r.DemoteVoter(raft.ServerID(replicaID), 0, changeQueueLimit)
		})
	})
}

// Remove takes another replica out of the group.
func (g *Group) Remove(ctx context.Context, replicaID string) error {
	if replicaID == g.id {
		return errOwnVote
	}
	return g.change(ctx, func(l *leadership) error {
		return l.reconfigure(ctx, func(r *raft.Raft) raft.Future {
			return r.RemoveServer(raft.ServerID(replicaID), 0, changeQueueLimit)
		})
	})
}

// change runs one transfer or change of members at a time, on the leader.
func (g *Group) change(ctx context.Context, run func(*leadership) error) error {
	select {
	case g.changing <- struct{}{}:
		defer func() { <-g.changing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	l := g.leading()
	if l == nil {
		return ErrNotLeader
	}
	return run(l)
}

func (l *leadership) reconfigure(ctx context.Context, request func(*raft.Raft) raft.Future) error {
	outcome := make(chan error, 1)
	go func() { outcome <- request(l.in.raft).Error() }()
	select {
	case err := <-outcome:
		switch {
		case errors.Is(err, raft.ErrNotLeader):
			return ErrNotLeader
		case errors.Is(err, raft.ErrLeadershipLost), errors.Is(err, raft.ErrRaftShutdown):
			return ErrLeadershipLost
		}
		return err
	case <-l.in.ctx.Done():
		return ErrLeadershipLost
	case <-ctx.Done():
		return ctx.Err()
	}
}

// awaitCaughtUp asks the follower afresh, so that a stale answer cannot pass for one.
func (f *follower) awaitCaughtUp(ctx context.Context) error {
	l := f.l
	waiting, cancel := context.WithTimeout(ctx, l.g.host.handoverLimit)
	defer cancel()
	round := l.round.Add(1)
	for retry := (retrier{}); !l.g.host.transport.Gone(NodeOf(f.id)); {
		l.pulseMembers()
		if l.await(waiting, func() bool { return f.round.Load() >= round }) == nil && f.caughtUp() {
			return nil
		}
		if l.ctx.Err() != nil {
			return ErrNotLeader
		}
		if !retry.wait(waiting, nil) {
			break
		}
	}
	return cmp.Or(ctx.Err(), fmt.Errorf("replica %s: %w", f.id, ErrNotCaughtUp))
}

// Transfer hands the leadership to the voter on a node, and returns once that node
// serves. Proposals in flight are committed first; later ones wait, and fail with
// ErrNotLeader if the transfer succeeds.
//
// It does without Raft's own transfer, which refuses proposals for good if it is
// stuck behind a follower that has gone away.
func (g *Group) Transfer(ctx context.Context, node string) error {
	return g.change(ctx, func(l *leadership) error {
		if node == g.host.node {
			return nil
		}
		voters := l.in.voters()
		i := slices.IndexFunc(voters, func(id string) bool { return NodeOf(id) == node })
		if i < 0 {
			return fmt.Errorf("node %s: %w", node, ErrNotMember)
		}
		f := l.follower(voters[i])
		if err := f.awaitCaughtUp(ctx); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeoutCause(ctx, g.host.handoverLimit, fmt.Errorf("node %s did not take over in time", node))
		defer cancel()
		l.hold(true)
		defer l.hold(false)
		err := l.await(ctx, func() bool { return l.proposals.drained() && f.match.Load() >= l.in.raft.LastIndex() })
		if err != nil {
			return err
		}
		if _, err := g.host.client(node, transport.Control).Stand(ctx, g.route(f.id, l.term)); err != nil {
			return fmt.Errorf("handing over to node %s: %w", node, err)
		}
		return g.awaitSuccessor(ctx, l.term, node)
	})
}

func (g *Group) awaitSuccessor(ctx context.Context, term uint64, node string) error {
	for {
		changed := g.host.Changed()
		if leader, newTerm := g.host.Leader(g.config.ID); newTerm > term && leader == node {
			return nil
		} else if newTerm > term && leader != "" {
			return fmt.Errorf("node %s was elected instead of %s", leader, node)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
