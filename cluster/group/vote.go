package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc/status"

	"github.com/warrenmq/warren/cluster/transport"
	"github.com/warrenmq/warren/proto/raftpb"
)

var errNoVote = errors.New("the voter did not answer")

func (w wire) RequestVote(id raft.ServerID, _ raft.ServerAddress, request *raft.RequestVoteRequest, response *raft.RequestVoteResponse) error {
	reply, err := w.in.canvass(&raftpb.VoteRequest{
		Route:     w.in.g.route(string(id), request.Term),
		LastIndex: request.LastLogIndex,
		LastTerm:  request.LastLogTerm,
		Forced:    request.LeadershipTransfer,
	})
	response.Term, response.Granted = reply.GetTerm(), reply.GetGranted()
	return err
}

func (w wire) RequestPreVote(id raft.ServerID, _ raft.ServerAddress, request *raft.RequestPreVoteRequest, response *raft.RequestPreVoteResponse) error {
	reply, err := w.in.canvass(&raftpb.VoteRequest{
		Route:     w.in.g.route(string(id), request.Term),
		LastIndex: request.LastLogIndex,
		LastTerm:  request.LastLogTerm,
		PreVote:   true,
	})
	response.Term, response.Granted = reply.GetTerm(), reply.GetGranted()
	return err
}

// canvass keeps asking for as long as an election can last, so that a voter which
// starts meanwhile need not wait for the next one.
func (in *instance) canvass(request *raftpb.VoteRequest) (*raftpb.VoteReply, error) {
	ctx, cancel := context.WithTimeout(in.ctx, 2*in.g.host.raftTimeout)
	defer cancel()
	client := in.g.host.client(NodeOf(request.Route.To), transport.Control)
	for retry := (retrier{}); ; {
		reply, err := client.Vote(ctx, request)
		if err == nil {
			return reply, nil
		}
		if !retry.wait(ctx, nil) || in.raft.State() != raft.Candidate {
			// Raft takes an error with certain words in it for a granted pre-vote, so none of a peer's text is passed on.
			return nil, fmt.Errorf("%w: %s", errNoVote, status.Code(err))
		}
	}
}

func (s service) Vote(_ context.Context, request *raftpb.VoteRequest) (*raftpb.VoteReply, error) {
	in, err := s.host.addressee(request.Route)
	if err != nil {
		return nil, err
	}
	if request.PreVote {
		return in.preVote(request)
	}
	route := request.Route
	// Given an id, Raft refuses a candidate that its configuration lacks, so a voter
	// that missed a change of members could never elect the one who has it.
	header := headerOf(route)
	header.ID = nil
	// A vote and the decision to stand exclude each other.
	in.standing.Lock()
	defer in.standing.Unlock()
	answer, err := in.call(&raft.RequestVoteRequest{
		RPCHeader:          header,
		Term:               route.Term,
		LastLogIndex:       request.LastIndex,
		LastLogTerm:        request.LastTerm,
		LeadershipTransfer: request.Forced,
	})
	if err != nil {
		return nil, err
	}
	response := answer.(*raft.RequestVoteResponse)
	if response.Granted {
		in.g.contact.hear(NodeOf(route.From), route.Term, in.g.now())
	} else {
		// The vote may be split. The better rival polls again, and need not wait for its candidacy to run out.
		if term, stands := in.candidacy(); stands && term == route.Term && in.outranks(request) {
			in.g.contact.lose()
		}
		wake(in.doubt)
	}
	return &raftpb.VoteReply{Term: response.Term, Granted: response.Granted}, nil
}

func (in *instance) outranks(rival *raftpb.VoteRequest) bool {
	index, term := in.lastEntry()
	return cmp.Or(compareLogs(index, term, rival.LastIndex, rival.LastTerm), strings.Compare(rival.Route.From, in.g.id)) > 0
}

func (in *instance) preVote(request *raftpb.VoteRequest) (*raftpb.VoteReply, error) {
	route := request.Route
	in.standing.Lock()
	defer in.standing.Unlock()
	// Raft's timers also count the time for which this process was paused. And a
	// replica that has just stood would split the vote by granting one.
	if !in.g.orphaned() {
		return &raftpb.VoteReply{Term: in.raft.CurrentTerm()}, nil
	}
	answer, err := in.call(&raft.RequestPreVoteRequest{
		RPCHeader:    headerOf(route),
		Term:         route.Term,
		LastLogIndex: request.LastIndex,
		LastLogTerm:  request.LastTerm,
	})
	if err != nil {
		return nil, err
	}
	response := answer.(*raft.RequestPreVoteResponse)
	if response.Granted {
		in.g.contact.postpone(NodeOf(route.From), in.g.now())
	}
	return &raftpb.VoteReply{Term: response.Term, Granted: response.Granted}, nil
}
