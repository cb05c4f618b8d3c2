package group

import (
	"errors"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/warrenmq/warren/proto/raftpb"
)

// wire is the transport as one Raft instance sees it.
type wire struct{ in *instance }

var (
	_ raft.Transport   = wire{}
	_ raft.WithPreVote = wire{} // Without it, Raft quietly turns pre-vote off.
)

func (w wire) Consumer() <-chan raft.RPC     { return w.in.rpcs }
func (w wire) LocalAddr() raft.ServerAddress { return raft.ServerAddress(w.in.g.id) }

func (wire) EncodePeer(_ raft.ServerID, addr raft.ServerAddress) []byte { return []byte(addr) }
func (wire) DecodePeer(addr []byte) raft.ServerAddress                  { return raft.ServerAddress(addr) }

// SetHeartbeatHandler drops the handler; see acceptClaim.
func (wire) SetHeartbeatHandler(func(raft.RPC)) {}

// AppendEntriesPipeline declines. Entries that arrive during one append go out
// together in the next, and the reply is read by the goroutine that waits for it.
func (wire) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

// TimeoutNow is not used: Group.Transfer stands in for Raft's own transfer.
func (wire) TimeoutNow(raft.ServerID, raft.ServerAddress, *raft.TimeoutNowRequest, *raft.TimeoutNowResponse) error {
	return errors.ErrUnsupported
}

// service answers the calls of other nodes.
type service struct {
	raftpb.UnimplementedRaftServer
	host *Host
}

func (g *Group) route(to string, term uint64) *raftpb.Route {
	return &raftpb.Route{Group: g.config.ID, From: g.id, To: to, Term: term}
}

func headerOf(route *raftpb.Route) raft.RPCHeader {
	from := []byte(route.From)
	return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: from, Addr: from}
}

var errNoReplica = status.Error(codes.Unavailable, "this node does not run that replica")

// addressee finds the running replica that a call is meant for. One rebuilt under a
// new id has forgotten the votes and entries of the old one, and must not stand in for it.
func (h *Host) addressee(route *raftpb.Route) (*instance, error) {
	if g := h.group(route.GetGroup()); g != nil && g.id == route.GetTo() {
		if in := g.instance.Load(); in.ctx.Err() == nil {
			return in, nil
		}
	}
	return nil, errNoReplica
}
