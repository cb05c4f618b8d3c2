package cluster

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/cluster/group"
	"github.com/warrenmq/warren/fsm/meta"
	"github.com/warrenmq/warren/proto/clusterpb"
	"github.com/warrenmq/warren/proto/metapb"
)

// steward does the metadata leader's work for one term: it admits nodes, grants
// leases, ends the sessions of the dead and plans the shards.
type steward struct {
	c     *Cluster
	group *group.Group
	term  context.Context
	began time.Time

	// admitting lets one node in at a time, so that only one starts the cluster cold.
	admitting sync.Mutex

	verifying sync.Mutex
	verified  time.Time // a majority followed this leader at some point after it

	mu      sync.Mutex
	holders map[uint64]*holder // by session
}

// leadMetadata runs for as long as this node leads the metadata.
func (c *Cluster) leadMetadata(ctx context.Context, replica *hosted) {
	s := &steward{c: c, group: replica.group, term: ctx, began: time.Now(), holders: map[uint64]*holder{}}
	if len(c.machine.Roster().Nodes) == 0 {
		if c.until(ctx, func() bool { return s.found(ctx, replica) == nil }) != nil {
			return
		}
	}
	c.steward.Store(s)
	defer c.steward.CompareAndSwap(s, nil)
	c.changed.Notify()
	var duties sync.WaitGroup
	duties.Go(func() { s.expireSessions(ctx) })
	duties.Go(func() { c.repeat(ctx, s.plan) })
	c.leadGroup(ctx, replica)
	duties.Wait()
}

// found registers the leader before anyone else, so that the roster always covers the Raft group.
func (s *steward) found(ctx context.Context, replica *hosted) error {
	found := &clusterpb.Found{Founders: max(1, s.c.founders.Load())}
	if err := s.change(ctx, &clusterpb.MembershipCommand{Change: &clusterpb.MembershipCommand_Found{Found: found}}); err != nil {
		return err
	}
	return s.register(ctx, s.c.record(replica), false)
}

func (s *steward) register(ctx context.Context, node *clusterpb.Node, coldStart bool) error {
	register := &clusterpb.Register{Node: node, ColdStart: coldStart}
	return s.change(ctx, &clusterpb.MembershipCommand{Change: &clusterpb.MembershipCommand_Register{Register: register}})
}

// change commits a membership command within this term.
func (s *steward) change(ctx context.Context, command *clusterpb.MembershipCommand) error {
	data, err := meta.Encode(&metapb.Command{Change: &metapb.Command_Membership{Membership: command}})
	if err == nil {
		_, err = s.commit(ctx, data)
	}
	return err
}

func (s *steward) commit(ctx context.Context, command []byte) (*clusterpb.SubmitResponse, error) {
	if s.term.Err() != nil {
		return nil, errNotLeader
	}
	index, result, err := s.group.Propose(command).Wait(ctx)
	if err != nil {
		return nil, err
	}
	s.group.PushCommit()
	return &clusterpb.SubmitResponse{Index: index, Result: result}, nil
}

// awaitSteward bridges the moment between winning an election and taking up the work.
func (c *Cluster) awaitSteward(ctx context.Context) (*steward, error) {
	for {
		changed := c.changed.Wait()
		if s := c.steward.Load(); s != nil && s.term.Err() == nil {
			return s, nil
		}
		if leader, _ := c.host.Leader(metadataGroup); leader != c.Name() {
			return nil, errNotLeader
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s service) Join(ctx context.Context, request *clusterpb.JoinRequest) (*clusterpb.JoinResponse, error) {
	steward, err := s.c.awaitSteward(ctx)
	if err != nil {
		return nil, err
	}
	return steward.admit(ctx, request)
}

func (s *steward) admit(ctx context.Context, request *clusterpb.JoinRequest) (*clusterpb.JoinResponse, error) {
	s.admitting.Lock()
	defer s.admitting.Unlock()
	// A deposed leader must not turn a node away on what it last knew.
	if err := s.group.VerifyLeader(ctx); err != nil {
		return nil, err
	}
	roster, process := s.c.machine.Roster(), request.GetNode().GetProcess()
	if refusal := s.judge(ctx, roster, request); refusal != nil {
		return refusal, nil
	}
	coldStart := !s.anySurvivor(ctx, roster, process)
	if ctx.Err() != nil { // The probes were cut short, and prove nothing.
		return nil, ctx.Err()
	}
	if err := s.register(ctx, request.Node, coldStart); err != nil {
		return nil, err
	}
	node := s.c.machine.Roster().Node(process.GetNode())
	if node.GetSession() == 0 || node.Process.Id != process.Id {
		return nil, fmt.Errorf("node %q was not registered", process.GetNode())
	}
	s.c.logger.Info("admitted a node", "node", process.Node, "session", node.Session, "cold_start", coldStart)
	return &clusterpb.JoinResponse{Session: node.Session}, nil
}

// judge returns nil if the node may register.
func (s *steward) judge(ctx context.Context, roster *meta.Roster, request *clusterpb.JoinRequest) *clusterpb.JoinResponse {
	node, name := request.GetNode(), request.GetNode().GetProcess().GetNode()
	known := roster.Node(name)
	refuse := func(format string, args ...any) *clusterpb.JoinResponse {
		reason := fmt.Sprintf(format, args...)
		s.c.logger.Warn("refused a node", "node", name, "reason", reason)
		return &clusterpb.JoinResponse{Verdict: clusterpb.JoinResponse_VERDICT_REFUSED, Reason: reason}
	}
	switch {
	case node.GetFormatLevel() < roster.FormatLevel:
		return refuse("the cluster uses format %d, and the node's program reads up to format %d", roster.FormatLevel, node.GetFormatLevel())
	case known == nil && request.Returning:
		return &clusterpb.JoinResponse{Verdict: clusterpb.JoinResponse_VERDICT_REMOVED}
	case known.GetSession() != 0 && known.ReplicaId != node.ReplicaId && s.c.probe(ctx, []*clusterpb.Process{known.Process})[0] != nil:
		return refuse("a node named %q is already running at %s: give each node its own --name", name, known.Process.ClusterAddr)
	case !request.Blank && known.GetReplicaId() != node.GetReplicaId():
		return &clusterpb.JoinResponse{Verdict: clusterpb.JoinResponse_VERDICT_REPLICA_RETIRED}
	}
	return nil
}

// anySurvivor reports whether a process that has registered before still runs.
func (s *steward) anySurvivor(ctx context.Context, roster *meta.Roster, joining *clusterpb.Process) bool {
	var unknown []*clusterpb.Process
	for _, node := range roster.Nodes {
		switch p := node.Process; {
		case p.Id == joining.GetId() || p.Id == s.c.self.Id:
			return true
		case p.Node != joining.GetNode() && p.Node != s.c.Name() && s.c.newestProcess(p.Node).GetId() == p.Id:
			unknown = append(unknown, p)
		}
	}
	return slices.ContainsFunc(s.c.probe(ctx, unknown), func(answer *clusterpb.ProbeResponse) bool { return answer != nil })
}
