package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/warrenmq/warren/cluster/transport"
	"github.com/warrenmq/warren/proto/clusterpb"
)

const (
	// leaseLength is the longest that a declare waits for a node that has gone quiet.
	leaseLength   = 600 * time.Millisecond
	renewInterval = 150 * time.Millisecond
	// renewTimeout outlasts the lease, so that an overloaded node stays in touch.
	renewTimeout = 3 * time.Second
	joinTimeout  = 5 * time.Second
	// resignTimeout is short because the last nodes to stop have no majority to resign to.
	resignTimeout = 500 * time.Millisecond
)

// keepSession registers this process, and again whenever its session has been ended.
func (c *Cluster) keepSession(ctx context.Context) {
	for returning := false; ; returning = true {
		session, err := c.join(ctx, returning)
		if errors.Is(err, ErrRemoved) {
			c.removed.Store(true)
			c.changed.Notify()
			// Exiting would make a supervisor start the node again, and it would then join anew.
			c.logger.Warn("this node was removed from the cluster and now idles; started again, it joins as a new node")
			return
		}
		if err != nil {
			c.stop(err)
			return
		}
		c.setSession(session)
		c.holdLease(ctx, session)
		if ctx.Err() != nil || !c.loseSession() {
			return
		}
	}
}

func (c *Cluster) setSession(session uint64) {
	c.standing.session.Store(session)
	c.links.SetSession(session)
	c.changed.Notify()
}

// loseSession reports whether the node should register again.
func (c *Cluster) loseSession() bool {
	c.standing.mu.Lock()
	resigned := c.standing.resigned
	c.standing.mu.Unlock()
	if resigned {
		return false
	}
	c.logger.Warn("the cluster ended this node's session")
	c.endServing(ErrSessionLost)
	c.setSession(0)
	return true
}

func (c *Cluster) join(ctx context.Context, returning bool) (session uint64, err error) {
	var response *clusterpb.JoinResponse
	var remind reminder
	err = c.until(ctx, func() bool {
		var failure error
		if response, failure = c.askToJoin(ctx, returning); failure != nil && remind.due() {
			c.logger.Info("waiting for a majority of the cluster", "visible", len(c.members())+1)
		}
		if response.GetVerdict() == clusterpb.JoinResponse_VERDICT_REPLICA_RETIRED {
			c.loseReplica(metadataGroup, errors.New("the cluster has replaced or removed this metadata replica"))
			return false
		}
		return failure == nil
	})
	if err != nil {
		return 0, err
	}
	switch response.Verdict {
	case clusterpb.JoinResponse_VERDICT_ADMITTED:
		return response.Session, nil
	case clusterpb.JoinResponse_VERDICT_REMOVED:
		return 0, ErrRemoved
	default:
		return 0, fmt.Errorf("the cluster refused this node: %s", response.Reason)
	}
}

func (c *Cluster) askToJoin(ctx context.Context, returning bool) (*clusterpb.JoinResponse, error) {
	lost := c.replicas.loss(metadataGroup) != nil
	replica := c.replicas.running(metadataGroup)
	if lost || replica == nil {
		return nil, errors.New("the metadata replica is not running")
	}
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	call := method[*clusterpb.JoinRequest, *clusterpb.JoinResponse]{service.Join, clusterpb.ControlClient.Join, transport.Control}
	return call.atAnyLeader(ctx, c, metadataGroup,
		&clusterpb.JoinRequest{Node: c.record(replica), Blank: replica.blank, Returning: returning})
}

// record describes this node for the roster.
func (c *Cluster) record(metadata *hosted) *clusterpb.Node {
	return &clusterpb.Node{
		Process: c.self, Zone: c.config.Zone, HomeShards: uint32(c.config.HomeShards),
		FormatLevel: FormatLevel, ReplicaId: metadata.store.ID(), Condition: c.condition(),
	}
}

// holdLease renews the lease until the session or ctx ends.
func (c *Cluster) holdLease(ctx context.Context, session uint64) {
	for ended := false; !ended; {
		next := time.Now().Add(renewInterval)
		var remind reminder
		err := c.until(ctx, func() bool {
			var failure error
			if ended, failure = c.renew(ctx, session); failure != nil && remind.due() {
				c.logger.Info("waiting for a lease from the metadata leader", "cause", failure)
			}
			return failure == nil
		})
		if err != nil || !ended && !sleep(ctx, time.Until(next)) {
			return
		}
	}
}

func (c *Cluster) renew(ctx context.Context, session uint64) (ended bool, err error) {
	sent := time.Now()
	ctx, cancel := context.WithTimeout(ctx, renewTimeout)
	defer cancel()
	call := method[*clusterpb.RenewRequest, *clusterpb.RenewResponse]{service.Renew, clusterpb.ControlClient.Renew, transport.Control}
	ask := call.atLeader
	if !c.standing.leased() {
		ask = call.atAnyLeader
	}
	response, err := ask(ctx, c, metadataGroup, &clusterpb.RenewRequest{Session: session})
	if err != nil || response.SessionEnded {
		return response.GetSessionEnded(), err
	}
	if err := c.awaitIndex(ctx, response.Index); err != nil {
		return false, fmt.Errorf("this node has applied entry %d of %d: %w", c.machine.Index(), response.Index, err)
	}
	c.extendLease(sent, time.Duration(response.LeaseNanos))
	return false, nil
}

// resign gives back the lease and ends the session, so that no declare waits
// for this node and its clients' queues are released at once.
func (c *Cluster) resign() {
	s := &c.standing
	s.mu.Lock()
	s.resigned = true
	s.mu.Unlock()
	if !c.endServing(ErrClosed) || !c.metadataReachable() {
		return
	}
	ctx, cancel := context.WithTimeout(c.ctx, resignTimeout)
	defer cancel()
	if err := c.changeRoster(ctx, &clusterpb.MembershipCommand{Change: &clusterpb.MembershipCommand_EndSession{EndSession: c.Session()}}); err != nil {
		c.logger.Info("could not end the session; it will expire", "cause", err)
	}
}
