package group

import (
	"context"
	"errors"
	"slices"

	"github.com/warrenmq/warren/cluster/transport"
	"github.com/warrenmq/warren/proto/raftpb"
)

// pulser tells one node which groups this node leads. That one exchange is the
// heartbeat of them all, carries their commit indexes and announces their leader.
type pulser struct {
	host *Host
	node string
	due  chan struct{}
	stop context.CancelFunc
}

// pulseAll sends a pulse to every node that needs one, and ends the other pulsers.
func (h *Host) pulseAll() {
	wanted := map[string]bool{}
	for _, g := range h.running() {
		if l := g.leading(); l != nil {
			for _, server := range l.in.servers() {
				wanted[NodeOf(string(server.ID))] = true
			}
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, node := range h.peers {
		wanted[node] = true
	}
	delete(wanted, h.node)
	for node, p := range h.pulsers {
		// A pulser outlasts the leaderships that needed it, to tell of their end.
		if !wanted[node] && h.transport.Silent(node) > forgetTermAfter {
			p.stop()
			delete(h.pulsers, node)
			h.transport.Forget(node)
		}
	}
	for node := range wanted {
		if h.pulsers[node] == nil && h.ctx.Err() == nil {
			ctx, stop := context.WithCancel(h.ctx)
			p := &pulser{host: h, node: node, due: make(chan struct{}, 1), stop: stop}
			h.pulsers[node] = p
			h.tasks.Go(func() { p.run(ctx) })
		}
	}
	for _, p := range h.pulsers {
		wake(p.due)
	}
}

// pulseMembers sends a pulse to the nodes that hold the group's other replicas.
func (l *leadership) pulseMembers() {
	h := l.g.host
	servers := l.in.servers()
	h.mu.RLock()
	defer h.mu.RUnlock()
	for _, server := range servers {
		if p := h.pulsers[NodeOf(string(server.ID))]; p != nil {
			wake(p.due)
		}
	}
}

func (p *pulser) run(ctx context.Context) {
	for p.await(ctx) {
		if p.converse(ctx) {
			wake(p.due) // The stream broke under a pulse, which a new one may get through.
		}
	}
}

func (p *pulser) await(ctx context.Context) bool {
	select {
	case <-p.due:
		return true
	case <-ctx.Done():
		return false
	}
}

// converse sends pulses until its stream fails, and reports whether any was answered.
func (p *pulser) converse(ctx context.Context) (answered bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := p.host.client(p.node, transport.Control).Pulse(ctx)
	if err != nil {
		return false
	}
	for p.exchange(stream) == nil {
		answered = true
		if !p.await(ctx) {
			break
		}
	}
	return answered
}

func (p *pulser) exchange(stream raftpb.Raft_PulseClient) error {
	type question struct {
		follower *follower
		round    uint64
	}
	var request raftpb.PulseRequest
	var asked []question
	for _, g := range p.host.running() {
		l := g.leading()
		if l == nil {
			continue
		}
		round, claims := l.round.Load(), len(asked)
		for _, server := range l.in.servers() {
			if id := string(server.ID); NodeOf(id) == p.node {
				request.Claims, asked = append(request.Claims, l.claim(id)), append(asked, question{l.follower(id), round})
			}
		}
		if len(asked) == claims {
			request.Claims, asked = append(request.Claims, l.claim("")), append(asked, question{})
		}
	}
	if err := stream.Send(&request); err != nil {
		return err
	}
	reply, err := stream.Recv()
	if err != nil {
		return err
	}
	if len(reply.Standings) != len(asked) {
		return errors.New("the reply does not match the pulse")
	}
	for i, q := range asked {
		if q.follower != nil {
			q.follower.answered(q.round, reply.Standings[i])
		}
	}
	return nil
}

func (l *leadership) claim(to string) *raftpb.Claim {
	claim := &raftpb.Claim{Route: l.g.route(to, l.term)}
	if l.serving.Load() {
		claim.AppliedIndex = l.g.Applied()
	}
	// A successor's commit index does not hold for the entries of this term.
	if index := l.in.raft.CommitIndex(); l.in.raft.CurrentTerm() == l.term {
		claim.CommitIndex = index
	}
	return claim
}

func (s service) Pulse(stream raftpb.Raft_PulseServer) error {
	caller := transport.Caller(stream.Context())
	for {
		request, err := stream.Recv()
		if err != nil {
			return err
		}
		if err := stream.Send(s.host.answerPulse(caller, request.Claims)); err != nil {
			return err
		}
	}
}

// answerPulse never waits for Raft or for a disk.
func (h *Host) answerPulse(caller string, claims []*raftpb.Claim) *raftpb.PulseReply {
	now := h.transport.Awake()
	reply := &raftpb.PulseReply{Standings: make([]raftpb.Standing, len(claims))}
	for i, claim := range claims {
		route := claim.GetRoute()
		if in, err := h.addressee(route); err == nil {
			reply.Standings[i] = in.acceptClaim(claim)
		}
		if claim.AppliedIndex > 0 {
			h.leaders.claim(route.GetGroup(), leaderEntry{node: caller, term: route.GetTerm(), claimedAt: now})
		}
	}
	omitted := func(id uint64) bool {
		return !slices.ContainsFunc(claims, func(c *raftpb.Claim) bool { return c.GetRoute().GetGroup() == id })
	}
	h.leaders.vacate(func(id uint64, e leaderEntry) bool { return e.node == caller && omitted(id) })
	for _, g := range h.running() {
		if omitted(g.config.ID) && g.contact.disown(caller) {
			wake(g.instance.Load().doubt)
		}
	}
	return reply
}
