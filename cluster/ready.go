package cluster

import (
	"context"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/cluster/placement"
	"github.com/warrenmq/warren/cluster/transport"
	"github.com/warrenmq/warren/fsm/meta"
	"github.com/warrenmq/warren/proto/clusterpb"
)

const (
	progressTimeout = time.Second
	// settlingTime is how long readiness waits for what is welcome but not
	// needed: leaderships coming home, and a leader for every shard.
	settlingTime = 3 * time.Second
	// drainTimeout bounds the handing over of leaderships.
	drainTimeout = 3 * time.Second
)

// Ready reports whether clients can be served now, and this node has caught up
// in all its groups, so that the cluster can bear the loss of another.
func (c *Cluster) Ready() bool {
	return c.standing.inTouch() && c.caughtUp.Load() && !c.draining.Load() &&
		!c.machine.Roster().Node(c.Name()).GetLeaving()
}

// keepReadiness decides once that the node has caught up. Replicas that it is given later do not count.
func (c *Cluster) keepReadiness(ctx context.Context) {
	if _, err := c.Serving(ctx); err != nil {
		return
	}
	var remind reminder
	err := c.until(ctx, func() bool {
		if remind.due() {
			c.logger.Info("waiting for the shards to get their replicas")
		}
		return c.shardsExist()
	})
	if err != nil {
		return
	}
	began := time.Now()
	lastLed := map[uint64]time.Time{metadataGroup: began} // of the groups still awaited
	for _, shard := range c.machine.Roster().Shards {
		lastLed[shard.Id] = began
	}
	err = c.until(ctx, func() bool {
		if remind.due() {
			c.logger.Info("waiting to catch up", "groups", slices.Sorted(maps.Keys(lastLed)))
		}
		for id, led := range lastLed {
			leader, _ := c.host.Leader(id)
			if leader != "" {
				lastLed[id] = time.Now()
			}
			// A shard that cannot elect fails its own queues, and must not keep clients from the others.
			abandoned := leader == "" && id != metadataGroup && time.Since(led) > settlingTime
			if abandoned || leader != "" && c.settledIn(ctx, id, leader, time.Since(began) < settlingTime) {
				delete(lastLed, id)
			}
		}
		return len(lastLed) == 0
	})
	if err == nil {
		c.caughtUp.Store(true)
		c.logger.Info("ready", "node", c.Name(), "after", time.Since(c.standing.epoch).Round(time.Millisecond))
	}
}

// shardsExist reports whether every running node has its home shards, and every shard the replicas it can get.
func (c *Cluster) shardsExist() bool {
	layout := c.layout(c.machine.Roster())
	return len(layout.Shards) > 0 && placement.Provided(layout)
}

// settledIn reports whether this node need not wait for a group any longer.
func (c *Cluster) settledIn(ctx context.Context, id uint64, leader string, patient bool) bool {
	if id == metadataGroup {
		return c.caughtUpIn(ctx, id)
	}
	roster := c.machine.Roster()
	if patient && roster.Shard(id).GetHome() == c.Name() && leader != c.Name() {
		return false
	}
	assigned := roster.Replica(id, c.Name())
	return assigned == nil || assigned.Retiring || assigned.Voter && c.caughtUpIn(ctx, id)
}

func progressCall() method[*clusterpb.ProgressRequest, *clusterpb.ProgressResponse] {
	return method[*clusterpb.ProgressRequest, *clusterpb.ProgressResponse]{service.Progress, clusterpb.ControlClient.Progress, transport.Control}
}

func (c *Cluster) caughtUpIn(ctx context.Context, id uint64) bool {
	h := c.replicas.running(id)
	if h == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, progressTimeout)
	defer cancel()
	progress, err := progressCall().atLeader(ctx, c, id, &clusterpb.ProgressRequest{Group: id, ReplicaId: h.store.ID()})
	return err == nil && progress.Seated && h.group.WaitApplied(ctx, progress.Index) == nil
}

func (s service) Progress(ctx context.Context, request *clusterpb.ProgressRequest) (*clusterpb.ProgressResponse, error) {
	h := s.c.replicas.running(request.Group)
	if leader, _ := s.c.host.Leader(request.Group); h == nil || leader != s.c.Name() {
		return nil, errNotLeader
	}
	if err := h.group.VerifyLeader(ctx); err != nil {
		return nil, err
	}
	response := &clusterpb.ProgressResponse{Index: h.group.Applied()}
	h.group.PushCommit()
	members := h.group.Status().Members
	seats := s.c.seatsOf(s.c.machine.Roster(), h.id, members)
	others := 0
	for _, m := range members {
		if m.Voter && m.CaughtUp && m.ID != request.ReplicaId {
			others++
		}
		response.Seated = response.Seated || m.ID == request.ReplicaId && slices.Contains(seats, seat{m.ID, m.Node, m.Voter})
	}
	response.Dispensable = others > len(votingNodes(members))/2
	return response, nil
}

// Drain turns the node unready and hands its leaderships to others. Its clients can still be served.
func (c *Cluster) Drain(ctx context.Context) {
	c.draining.Store(true)
	c.changed.Notify()
	ctx, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	err := c.until(ctx, func() bool {
		roster := c.currentRoster()
		return roster == nil || !c.metadataReachable() || roster.Holder(c.Session()).GetCondition().GetDraining() &&
			!slices.ContainsFunc(c.replicas.all(), func(h *hosted) bool { return c.canHandOver(roster, h) })
	})
	if err != nil && c.ctx.Err() == nil {
		c.logger.Warn("stopping without having handed over every leadership")
	}
}

func (c *Cluster) canHandOver(roster *meta.Roster, h *hosted) bool {
	leader, _ := c.host.Leader(h.id)
	return h.group != nil && leader == c.Name() && len(c.heirs(roster, h.id, h.group.Status().Members)) > 0
}

// metadataReachable spares the last nodes to stop the wait for a majority that is gone.
func (c *Cluster) metadataReachable() bool {
	h := c.replicas.running(metadataGroup)
	if h == nil {
		return false
	}
	voters := votingNodes(h.group.Status().Members)
	return len(slices.DeleteFunc(slices.Clone(voters), c.unresponsive)) > len(voters)/2
}

func (c *Cluster) condition() *clusterpb.Condition {
	return &clusterpb.Condition{Draining: c.draining.Load(), DiskFull: c.diskFull.Load()}
}

// keepCondition tells the cluster when this node drains or its disk fills.
func (c *Cluster) keepCondition(ctx context.Context) {
	c.repeat(ctx, func(ctx context.Context) (more bool) {
		node, condition := c.machine.Roster().Holder(c.Session()), c.condition()
		if node == nil || proto.Equal(node.Condition, condition) {
			return false
		}
		set := &clusterpb.SetCondition{Session: node.Session, Condition: condition}
		return c.changeRoster(ctx, &clusterpb.MembershipCommand{Change: &clusterpb.MembershipCommand_SetCondition{SetCondition: set}}) != nil
	})
}
