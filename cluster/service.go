package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/warrenmq/warren/cluster/transport"
	"github.com/warrenmq/warren/proto/clusterpb"
)

// unresponsiveAfter is the silence at which a node is not worth asking.
const unresponsiveAfter = time.Second

var (
	errNotLeader = status.Error(codes.FailedPrecondition, "this node does not lead the group")
	errNoLeader  = errors.New("the group has no leader")
)

// service answers the Control calls. Its methods stand in the files of their topics.
type service struct {
	clusterpb.UnimplementedControlServer
	c *Cluster
}

// method is one Control call, in its local and its remote form.
type method[Request, Response any] struct {
	local  func(service, context.Context, Request) (Response, error)
	remote func(clusterpb.ControlClient, context.Context, Request, ...grpc.CallOption) (Response, error)
	lane   transport.Lane
}

// at makes the call on a node, which may be this one.
func (m method[Request, Response]) at(ctx context.Context, c *Cluster, node string, request Request) (Response, error) {
	if node == c.Name() {
		return m.local(service{c: c}, ctx, request)
	}
	return m.remote(clusterpb.NewControlClient(c.transport.Conn(node, m.lane)), ctx, request)
}

// atLeader makes the call on a group's leader, and gives up as soon as there is another.
func (m method[Request, Response]) atLeader(ctx context.Context, c *Cluster, group uint64, request Request) (response Response, err error) {
	leader, _ := c.host.Leader(group)
	if leader == "" {
		return response, errNoLeader
	}
	ctx, cancel := c.untilSucceeded(ctx, group, leader)
	defer cancel()
	return m.at(ctx, c, leader, request)
}

// atAnyLeader is for a node that may not be told who leads, as it is no member
// yet. It asks all peers at once, since any of them may be frozen.
func (m method[Request, Response]) atAnyLeader(ctx context.Context, c *Cluster, group uint64, request Request) (Response, error) {
	leader, _ := c.host.Leader(group)
	if leader != "" {
		return m.atLeader(ctx, c, group, request)
	}
	ctx, cancel := c.untilSucceeded(ctx, group, leader)
	defer cancel()
	type answer struct {
		response Response
		err      error
	}
	peers := slices.DeleteFunc(c.peerNames(), c.unresponsive)
	answers := make(chan answer, len(peers))
	for _, node := range peers {
		go func() {
			response, err := m.at(ctx, c, node, request)
			answers <- answer{response, err}
		}()
	}
	last := answer{err: errNoLeader}
	for i := 0; i < len(peers) && last.err != nil; i++ {
		last = <-answers
	}
	return last.response, last.err
}

// untilSucceeded derives a context that ends when a group has a leader other than the given one.
func (c *Cluster) untilSucceeded(ctx context.Context, group uint64, leader string) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		for ctx.Err() == nil {
			changed := c.host.Changed()
			if now, _ := c.host.Leader(group); now != leader && now != "" {
				cancel()
			}
			select {
			case <-ctx.Done():
			case <-changed:
			}
		}
	}()
	return ctx, cancel
}

func (c *Cluster) unresponsive(node string) bool {
	return node != c.Name() && (c.transport.Gone(node) || c.transport.Silent(node) > unresponsiveAfter)
}

// Handler answers a call from another node.
type Handler = func(ctx context.Context, request []byte) ([]byte, error)

// Handle offers a named call to all nodes.
func (c *Cluster) Handle(name string, handler Handler) { c.handlers.Store(name, handler) }

// Call makes a named call on a node, which may be this one. Of another node's error, only the text arrives.
func (c *Cluster) Call(ctx context.Context, node, name string, request []byte) ([]byte, error) {
	// The name may come from a client, and the transport keeps connections to all whom it is asked for.
	if node != c.Name() && c.machine.Roster().Node(node) == nil {
		return nil, fmt.Errorf("%w: %q", ErrUnknownNode, node)
	}
	call := method[*clusterpb.CallRequest, *clusterpb.Payload]{service.Call, clusterpb.ControlClient.Call, transport.Data}
	response, err := call.at(ctx, c, node, &clusterpb.CallRequest{Name: name, Data: request})
	return response.GetData(), err
}

func (s service) Call(ctx context.Context, request *clusterpb.CallRequest) (*clusterpb.Payload, error) {
	handler, ok := s.c.handlers.Load(request.Name)
	if !ok {
		return nil, status.Errorf(codes.Unimplemented, "node %s does not offer the call %q", s.c.Name(), request.Name)
	}
	data, err := handler.(Handler)(ctx, request.Data)
	return &clusterpb.Payload{Data: data}, err
}
