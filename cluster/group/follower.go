package group

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/cluster/transport"
	"github.com/warrenmq/warren/proto/raftpb"
)

// follower is a leader's side of replication to one replica.
type follower struct {
	l      *leadership
	id     string
	ctx    context.Context // Ends with the leadership or the membership.
	cancel context.CancelCauseFunc

	match      atomic.Uint64 // The last entry that it holds durably.
	round      atomic.Uint64 // The leadership's round at the last pulse that it followed.
	standing   atomic.Int32
	answeredAt atomic.Int64
	// returned cuts short the wait between attempts to append.
	returned chan struct{}

	mu          sync.Mutex // Held for an append.
	stream      raftpb.Raft_AppendClient
	closeStream context.CancelFunc
	parts       [][]byte
}

func (l *leadership) follower(id string) *follower {
	l.mu.Lock()
	defer l.mu.Unlock()
	f := l.followers[id]
	if f == nil {
		f = &follower{l: l, id: id, returned: make(chan struct{}, 1)}
		f.ctx, f.cancel = context.WithCancelCause(l.ctx)
		f.answeredAt.Store(int64(l.g.now()))
		l.followers[id] = f
	}
	return f
}

// followerIn finds whom Raft is replicating to, unless that term's leadership is over.
func (in *instance) followerIn(term uint64, id raft.ServerID) (*follower, error) {
	// The leadership ends a little after the term, and a request put together since
	// then may mix this log's former entries with the successor's.
	if in.raft.CurrentTerm() != term {
		return nil, ErrNotLeader
	}
	l := in.g.leading()
	if l == nil || l.term != term {
		if l = in.followRole(); l == nil || l.term != term {
			return nil, ErrNotLeader
		}
	}
	return l.follower(string(id)), nil
}

func (f *follower) answered(round uint64, standing raftpb.Standing) {
	f.standing.Store(int32(standing))
	if standing != raftpb.Standing_STANDING_APART {
		f.answeredAt.Store(int64(f.l.g.now()))
		f.round.Store(round)
		wake(f.returned)
		f.l.progress.Notify()
	}
}

func (f *follower) silence() time.Duration { return f.l.g.now() - time.Duration(f.answeredAt.Load()) }

func (f *follower) present() bool {
	g := f.l.g
	return raftpb.Standing(f.standing.Load()) != raftpb.Standing_STANDING_APART &&
		f.silence() < answerFresh && !g.host.transport.Gone(NodeOf(f.id))
}

func (f *follower) awaitPresent() error {
	for retry := (retrier{delay: longestRetryDelay}); !f.present(); {
		if !retry.wait(f.ctx, f.returned) {
			break
		}
	}
	return context.Cause(f.ctx)
}

func (f *follower) caughtUp() bool {
	f.l.mu.Lock()
	settled := f.l.settledIndex
	f.l.mu.Unlock()
	return f.present() && raftpb.Standing(f.standing.Load()) == raftpb.Standing_STANDING_CAUGHT_UP && f.match.Load() >= settled
}

func (f *follower) matched(index uint64) {
	if index > f.match.Load() {
		f.match.Store(index)
		f.l.progress.Notify()
	}
}

func (w wire) AppendEntries(id raft.ServerID, _ raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	f, err := w.in.followerIn(request.Term, id)
	if err != nil {
		return err
	}
	if request.PrevLogEntry > 0 || len(request.Entries) > 0 {
		return f.append(request, response)
	}
	// A heartbeat is answered from the pulses. That only keeps Raft's lease going,
	// on which nothing but liveness rests: VerifyLeader asks afresh.
	*response = raft.AppendEntriesResponse{Term: request.Term, Success: true}
	return f.awaitPresent()
}

// append outlasts an outage. Told of it, Raft would back off, and leave a follower
// that has returned idle for up to ten seconds.
func (f *follower) append(request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	if err := f.awaitLossOfVote(request.Entries); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for retry := (retrier{}); f.exchange(request, response) != nil; {
		f.closeStream()
		f.stream = nil
		if !retry.wait(f.ctx, f.returned) {
			return context.Cause(f.ctx)
		}
	}
	if !response.Success {
		return nil
	}
	// Raft has counted the leader's own copy already, so no answer may complete a
	// majority before that copy is durable.
	if err := f.l.g.awaitDurable(f.ctx, request.Entries); err != nil {
		return cmp.Or(context.Cause(f.ctx), err)
	}
	f.matched(request.PrevLogEntry + uint64(len(request.Entries)))
	return nil
}

// awaitLossOfVote holds back a configuration that gives the follower no vote until
// it is committed, which does not need the follower. Were it the only survivor to
// hold that entry, it would neither stand nor vote for the others' shorter logs.
func (f *follower) awaitLossOfVote(entries []*raft.Log) error {
	votes := func(server raft.Server) bool { return string(server.ID) == f.id && server.Suffrage == raft.Voter }
	for _, entry := range entries {
		if entry.Type != raft.LogConfiguration || slices.ContainsFunc(raft.DecodeConfiguration(entry.Data).Servers, votes) {
			continue
		}
		// It has been promoted since, and a new leader may need it to commit anything.
		if entry.Term < f.l.term && slices.ContainsFunc(f.l.in.servers(), votes) {
			continue
		}
		if err := f.l.g.WaitApplied(f.ctx, entry.Index); err != nil {
			return cmp.Or(context.Cause(f.ctx), err)
		}
	}
	return nil
}

func (f *follower) exchange(request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	if f.stream == nil {
		var ctx context.Context
		ctx, f.closeStream = context.WithCancel(f.ctx)
		g := f.l.g
		stream, err := g.host.client(NodeOf(f.id), transport.Data).Append(ctx)
		if err != nil {
			return err
		}
		if err := stream.Send(g.route(f.id, f.l.term)); err != nil {
			return err
		}
		f.stream = stream
	}
	frame := encodeAppend(request, f.parts[:0])
	err := f.stream.SendMsg(frame)
	f.parts = frame.More
	clear(f.parts)
	if err != nil {
		return err
	}
	if err := f.stream.RecvMsg(frame); err != nil {
		return err
	}
	return decodeAppendReply(frame.Data, response)
}

// awaitDurable waits until the local log has synced the entries. Applied ones are
// committed, so a majority has them whatever this replica says.
func (g *Group) awaitDurable(ctx context.Context, entries []*raft.Log) error {
	if len(entries) == 0 {
		return nil
	}
	last := entries[len(entries)-1]
	if last.Index <= g.Applied() {
		return nil
	}
	return g.config.Store.WaitDurable(ctx, last.Index, last.Term)
}
