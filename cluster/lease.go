package cluster

import (
	"context"
	"maps"
	"time"

	"github.com/warrenmq/warren/cluster/transport"
	"github.com/warrenmq/warren/proto/clusterpb"
)

const (
	// deathGrace is how long a session outlives a process that is certainly dead.
	deathGrace = time.Second
	// silenceLimit is how long a session lasts without a renewal.
	silenceLimit = 7 * time.Second
	// expiryInterval is how often sessions are looked at.
	expiryInterval = 250 * time.Millisecond
	// verificationReuse lets the renewals of several nodes share one round of heartbeats.
	verificationReuse = 100 * time.Millisecond
)

// holder is what the metadata leader knows of one session.
type holder struct {
	// These are guarded by the steward's mu. The durations are times on the transport's awake clock.
	leaseEnd time.Time
	heard    time.Duration
	alive    time.Duration // when its process was last not known to be dead

	// turn is held by the one goroutine that asks the node how far it is, which also guards applied.
	turn    chan struct{}
	applied uint64
}

// holder is called with mu held. A session may hold a lease from an earlier
// leader, and all of those were granted before this term began.
func (s *steward) holder(session uint64) *holder {
	if s.holders[session] == nil {
		now := s.c.transport.Awake()
		s.holders[session] = &holder{leaseEnd: s.began.Add(leaseLength), heard: now, alive: now, turn: make(chan struct{}, 1)}
	}
	return s.holders[session]
}

func (s service) Renew(ctx context.Context, request *clusterpb.RenewRequest) (*clusterpb.RenewResponse, error) {
	steward, err := s.c.awaitSteward(ctx)
	if err != nil {
		return nil, err
	}
	return steward.grantLease(ctx, request.Session)
}

// grantLease counts the lease from a moment at which no later leader can have existed.
func (s *steward) grantLease(ctx context.Context, session uint64) (*clusterpb.RenewResponse, error) {
	asked := time.Now() // The node counts from an earlier moment still.
	verified, err := s.verify(ctx, asked)
	if err != nil {
		return nil, err
	}
	if roster := s.c.machine.Roster(); !roster.Live(session) {
		if session > roster.LastSession {
			return nil, errNotLeader
		}
		return &clusterpb.RenewResponse{SessionEnded: true}, nil
	}
	end := verified.Add(leaseLength)
	s.mu.Lock()
	defer s.mu.Unlock()
	h := s.holder(session)
	h.heard = s.c.transport.Awake()
	if end.After(h.leaseEnd) {
		h.leaseEnd = end
	}
	// The index is read under the lock: a command either sees this lease and waits, or is covered by it.
	return &clusterpb.RenewResponse{LeaseNanos: int64(end.Sub(asked)), Index: s.c.machine.Index()}, nil
}

func (s *steward) verify(ctx context.Context, asked time.Time) (time.Time, error) {
	s.verifying.Lock()
	defer s.verifying.Unlock()
	if now := time.Now(); asked.Sub(s.verified) > verificationReuse {
		if err := s.group.VerifyLeader(ctx); err != nil {
			return time.Time{}, err
		}
		s.verified = now
	}
	if s.term.Err() != nil {
		return time.Time{}, errNotLeader
	}
	return s.verified, nil
}

// awaitHolders returns when no node can route by metadata older than an applied index.
func (s *steward) awaitHolders(ctx context.Context, index uint64) error {
	type lease struct {
		node   string
		holder *holder
		end    time.Time
	}
	var leases []lease
	s.mu.Lock()
	for _, node := range s.c.machine.Roster().Nodes {
		if node.Session != 0 && node.Process.Node != s.c.Name() {
			h := s.holder(node.Session)
			leases = append(leases, lease{node.Process.Node, h, h.leaseEnd})
		}
	}
	s.mu.Unlock()
	// Later leases need not be waited for: they are valid only from this index on.
	for _, l := range leases {
		valid, cancel := context.WithDeadline(ctx, l.end)
		s.awaitHolder(valid, l.node, l.holder, index)
		cancel()
	}
	return ctx.Err()
}

// awaitHolder asks for the newest index, so one answer serves all who wait their turn.
func (s *steward) awaitHolder(ctx context.Context, node string, h *holder, index uint64) {
	select {
	case h.turn <- struct{}{}:
		defer func() { <-h.turn }()
	case <-ctx.Done():
		return
	}
	call := method[*clusterpb.Position, *clusterpb.Position]{service.Await, clusterpb.ControlClient.Await, transport.Control}
	for pause := firstRetryPause; h.applied < index && !s.c.transport.Gone(node); pause *= 2 {
		if reached, err := call.at(ctx, s.c, node, &clusterpb.Position{Index: s.c.machine.Index()}); err == nil {
			h.applied = reached.Index
		} else if !sleep(ctx, pause) {
			return
		}
	}
}

func (s service) Await(ctx context.Context, position *clusterpb.Position) (*clusterpb.Position, error) {
	if err := s.c.awaitIndex(ctx, position.Index); err != nil {
		return nil, err
	}
	return &clusterpb.Position{Index: s.c.machine.Index()}, nil
}

func (s *steward) expireSessions(ctx context.Context) {
	for ok := true; ok; ok = sleep(ctx, expiryInterval) {
		for _, node := range s.overdue() {
			err := s.change(ctx, &clusterpb.MembershipCommand{Change: &clusterpb.MembershipCommand_EndSession{EndSession: node.Session}})
			if err == nil {
				s.c.logger.Warn("a node is dead or cut off; released what its clients held", "node", node.Process.Node)
			}
		}
	}
}

func (s *steward) overdue() (nodes []*clusterpb.Node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	roster, now := s.c.machine.Roster(), s.c.transport.Awake()
	maps.DeleteFunc(s.holders, func(session uint64, _ *holder) bool { return !roster.Live(session) })
	for _, node := range roster.Nodes {
		if node.Session == 0 || node.Process.Id == s.c.self.Id {
			continue
		}
		h := s.holder(node.Session)
		if node.Process.Node != s.c.Name() && !s.c.transport.Gone(node.Process.Node) {
			h.alive = now
		}
		if now-max(h.alive, h.heard) >= deathGrace || now-h.heard >= silenceLimit {
			nodes = append(nodes, node)
		}
	}
	return nodes
}
