package group

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/cluster/transport"
	"github.com/warrenmq/warren/proto/raftpb"
)

const (
	// pollTimeout is how long a poll waits for answers.
	pollTimeout = 200 * time.Millisecond
	// awaitBetterFor is how long a replica waits for a better one to lose the leader too.
	awaitBetterFor = 100 * time.Millisecond
	// giveWayFor is how long, at least, it leaves the election to a better one, which
	// may be unable to reach a majority.
	giveWayFor = time.Second
)

// deference says which better replicas another leaves the election to.
type deference int

const (
	toAll deference = iota
	toOrphans
	toNone
)

// watchLeader replaces a lost leader sooner than Raft's timers would. Once a
// majority agrees that the leader is lost, the best of them stands, and only that
// one, so the vote is not split. It is an ordinary election: a mistake here costs
// time, never data.
func (in *instance) watchLeader() {
	suspectAfter := in.g.host.suspectAfter
	for {
		silence := in.g.leaderSilence()
		switch {
		case silence >= suspectAfter:
			in.seekLeader()
		case silence > suspectAfter-pulseInterval:
			sleep(in.ctx, suspectAfter-silence, in.doubt)
		default:
			in.await(in.doubt)
		}
		if in.ctx.Err() != nil {
			return
		}
	}
}

func (in *instance) seekLeader() {
	var retry retrier
	var since time.Duration // Since when it could have been elected.
	giveWay := giveWayFor + rand.N(giveWayFor)
	for in.g.orphaned() {
		if term, resigned := in.resigned(); resigned && in.becomeFollower(term) != nil {
			return
		}
		term := in.raft.CurrentTerm()
		var poll tally
		if own := in.position(); own.Eligible {
			poll = in.poll(term, own)
		}
		if since == 0 || !poll.elects(toNone) {
			since = in.g.now()
		}
		defers := toAll
		if waited := in.g.now() - since; waited > giveWay {
			defers = toNone
		} else if waited > awaitBetterFor {
			defers = toOrphans
		}
		if poll.elects(defers) && in.standIf(term, in.g.orphaned) == nil {
			return
		}
		if !retry.wait(in.ctx, in.doubt) {
			return
		}
	}
}

// position tells how fit the replica is to stand.
func (in *instance) position() *raftpb.PollReply {
	g := in.g
	reply := &raftpb.PollReply{
		Orphaned:  g.orphaned(),
		Eligible:  in.mayStand() && !g.diskHangs(),
		Preferred: g.config.Preferred != nil && g.config.Preferred() == g.host.node,
	}
	reply.LastIndex, reply.LastTerm = in.lastEntry()
	return reply
}

func (in *instance) mayStand() bool {
	server, member := in.server(in.g.id)
	return member && server.Suffrage == raft.Voter && in.raft.State() != raft.Leader
}

// opinion is one voter's answer to a poll; the reply is nil if it gave none.
type opinion struct {
	id string
	*raftpb.PollReply
}

// tally is the outcome of a poll.
type tally struct {
	own    opinion
	others []opinion
	voters int
}

func (in *instance) poll(term uint64, own *raftpb.PollReply) tally {
	g := in.g
	ctx, cancel := context.WithTimeout(in.ctx, pollTimeout)
	defer cancel()
	voters := in.voters()
	result := tally{own: opinion{g.id, own}, voters: len(voters)}
	lostLeader, _ := g.contact.last()
	opinions, awaited := make(chan opinion, len(voters)), 0
	for _, id := range voters {
		if id == g.id {
			continue
		}
		if NodeOf(id) != lostLeader {
			awaited++
		}
		go func() {
			reply, _ := g.host.client(NodeOf(id), transport.Control).Poll(ctx, g.route(id, term))
			opinions <- opinion{id, reply}
		}()
	}
	// The lost leader is asked too, as it may have come back, but a frozen one is not waited for.
	for len(result.others) < len(voters)-1 && (awaited > 0 || !result.decided()) {
		select {
		case o := <-opinions:
			result.others = append(result.others, o)
			if NodeOf(o.id) != lostLeader {
				awaited--
			}
		case <-ctx.Done():
			return result
		}
	}
	return result
}

// decided reports whether a majority has answered.
func (t tally) decided() bool {
	answers := 1
	for _, o := range t.others {
		if o.PollReply != nil {
			answers++
		}
	}
	return answers > t.voters/2
}

// elects reports whether the replica that polled should stand.
func (t tally) elects(defers deference) bool {
	support := 1
	for _, o := range t.others {
		logOrder := compareLogs(o.GetLastIndex(), o.GetLastTerm(), t.own.LastIndex, t.own.LastTerm)
		switch {
		case o.GetLeads():
			return false
		case o.GetEligible() && (defers == toAll || defers == toOrphans && o.Orphaned) && cmp.Or(logOrder, breakTie(o, t.own)) > 0:
			return false
		case o.GetOrphaned() && logOrder <= 0:
			support++
		}
	}
	return t.voters > 0 && support > t.voters/2
}

func compareLogs(index, term, otherIndex, otherTerm uint64) int {
	return cmp.Or(cmp.Compare(term, otherTerm), cmp.Compare(index, otherIndex))
}

func breakTie(a, b opinion) int {
	switch {
	case a.Preferred == b.Preferred:
		return strings.Compare(b.id, a.id)
	case a.Preferred:
		return 1
	default:
		return -1
	}
}

// standIf starts an election if the replica is still a voter in term, does not lead,
// and the condition still holds. Raft itself checks none of this.
func (in *instance) standIf(term uint64, condition func() bool) error {
	in.standing.Lock()
	defer in.standing.Unlock()
	if in.raft.CurrentTerm() != term || !in.mayStand() || !condition() {
		return errors.New("the replica is not a voting follower in that term")
	}
	// Raft does not restart an election under way, and only a later term ends one.
	if in.raft.State() == raft.Candidate {
		term++
		if err := in.becomeFollower(term); err != nil {
			return err
		}
	}
	in.g.contact.hear(in.g.host.node, term+1, in.g.now())
	_, err := in.call(&raft.TimeoutNowRequest{RPCHeader: headerOf(in.g.route("", term))})
	return err
}

// becomeFollower hands Raft a heartbeat from nobody. It leaves the log and the vote
// alone, and is ignored if the term has passed.
func (in *instance) becomeFollower(term uint64) error {
	_, err := in.call(&raft.AppendEntriesRequest{RPCHeader: headerOf(&raftpb.Route{}), Term: term})
	return err
}

// candidacy reports whether the replica has just stood, and in which term.
func (in *instance) candidacy() (term uint64, stands bool) {
	node, term := in.g.contact.last()
	return term, node == in.g.host.node && !in.g.orphaned() && (term > in.raft.CurrentTerm() || in.raft.State() == raft.Candidate)
}

func (s service) Poll(_ context.Context, route *raftpb.Route) (*raftpb.PollReply, error) {
	in, err := s.host.addressee(route)
	if err != nil {
		return nil, err
	}
	in.g.PushCommit() // A replica that has just started need not wait for the next pulse.
	reply := in.position()
	if term, stands := in.candidacy(); stands {
		// A poll from that very term comes from a voter that has turned this replica down.
		refused := route.Term >= term
		reply.Orphaned, reply.Leads, reply.Eligible = refused, !refused, false
	} else if _, resigned := in.resigned(); !resigned {
		reply.Leads = in.raft.State() == raft.Leader
	}
	// The poller gives way to a better replica, so that one should not sit out its retry delay.
	if reply.Orphaned && reply.Eligible && route.Term <= in.raft.CurrentTerm() {
		in.hasten()
	}
	return reply, nil
}

func (s service) Stand(_ context.Context, route *raftpb.Route) (*raftpb.StandReply, error) {
	in, err := s.host.addressee(route)
	if err != nil {
		return nil, err
	}
	return &raftpb.StandReply{}, in.standIf(route.Term, func() bool { return !in.g.diskHangs() })
}

// hasten wakes the search for a leader, though not so often that replicas which
// lack a majority keep each other polling.
func (in *instance) hasten() {
	if now := in.g.now(); now > time.Duration(in.hastenAfter.Load()) {
		in.hastenAfter.Store(int64(now + longestRetryDelay))
		wake(in.doubt)
	}
}
