package transport

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	grpcpeer "google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

// Headers of every call. Their values are escaped, as gRPC allows only ASCII.
const (
	fromHeader        = "warren-from"
	incarnationHeader = "warren-incarnation"
	toHeader          = "warren-to"
	clusterHeader     = "warren-cluster"
)

// refusalPrefix tells the transport's refusals from a service's own errors.
const refusalPrefix = "wrong peer: "

// Caller returns the name of the node that made the call being served.
func Caller(ctx context.Context) string { return header(ctx, fromHeader) }

func header(ctx context.Context, key string) string {
	values := metadata.ValueFromIncomingContext(ctx, key)
	if len(values) == 0 {
		return ""
	}
	value, _ := url.QueryUnescape(values[0]) // A malformed value reads as empty.
	return value
}

// introduction says with each call who makes it, and whom it is meant for.
type introduction struct {
	t  *Transport
	to string
}

func (i introduction) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{
		fromHeader:        url.QueryEscape(i.t.config.Node),
		incarnationHeader: i.t.incarnation,
		toHeader:          url.QueryEscape(i.to),
		clusterHeader:     url.QueryEscape(*i.t.clusterID.Load()),
	}, nil
}

func (introduction) RequireTransportSecurity() bool { return false }

// admit refuses calls that reached this node because an address was reused.
func (t *Transport) admit(ctx context.Context) error {
	from, to := Caller(ctx), header(ctx, toHeader)
	ours, theirs := *t.clusterID.Load(), header(ctx, clusterHeader)
	var reason string
	switch {
	case ours != "" && theirs != "" && ours != theirs:
		reason = fmt.Sprintf("node %q belongs to cluster %q, but node %q to cluster %q", from, theirs, t.config.Node, ours)
	case to != "" && to != t.config.Node:
		reason = fmt.Sprintf("node %q called node %q, but reached node %q", from, to, t.config.Node)
	default:
		if ours == "" && theirs != "" && to != "" {
			t.claimedAt.Store(new(time.Now()))
		}
		t.mu.RLock()
		p := t.peers[from]
		t.mu.RUnlock()
		if p != nil {
			p.calledBy(header(ctx, incarnationHeader))
		}
		return nil
	}
	if caller, ok := grpcpeer.FromContext(ctx); ok {
		t.refusals.add(caller.Addr, reason)
	}
	return status.Error(codes.PermissionDenied, refusalPrefix+reason)
}

// ClaimedWithin reports whether a member of a cluster has lately called this node by name while it had no cluster.
func (t *Transport) ClaimedWithin(period time.Duration) bool {
	at := t.claimedAt.Load()
	return at != nil && time.Since(*at) < period
}

func (t *Transport) admitCall(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	if err := t.admit(ctx); err != nil {
		return nil, err
	}
	return handle(ctx, request)
}

func (t *Transport) admitStream(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	if *t.clusterID.Load() == "" {
		stream = provisionalStream{stream, t}
	}
	if err := t.admit(stream.Context()); err != nil {
		return err
	}
	return handle(service, stream)
}

// provisionalStream was let in before this node had a cluster, which may turn out to be another.
type provisionalStream struct {
	grpc.ServerStream
	t *Transport
}

func (s provisionalStream) RecvMsg(m any) error {
	if err := s.ServerStream.RecvMsg(m); err != nil {
		return err
	}
	return s.t.admit(s.Context())
}

// reportRefusal logs on the calling side. Streams need no such thing: a node that
// refuses them does so on every lane, is silent, and so gets pinged.
func (t *Transport) reportRefusal(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	var callee grpcpeer.Peer
	err := invoke(ctx, method, request, reply, conn, append(opts, grpc.Peer(&callee))...)
	if status.Code(err) == codes.PermissionDenied && callee.Addr != nil {
		if reason, ok := strings.CutPrefix(status.Convert(err).Message(), refusalPrefix); ok {
			t.refusals.add(callee.Addr, reason)
		}
	}
	return err
}
