package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/warrenmq/warren/cluster/group"
	"github.com/warrenmq/warren/cluster/placement"
	"github.com/warrenmq/warren/fsm/meta"
	"github.com/warrenmq/warren/proto/clusterpb"
)

// transferPause follows a handover that failed, because writes wait while one is tried.
const transferPause = 5 * time.Second

// seat is a replica's rightful place in its Raft group.
type seat struct {
	id, node string
	voter    bool
}

// seatsOf says who should be in a group. The metadata's voters depend on who votes now.
func (c *Cluster) seatsOf(roster *meta.Roster, id uint64, members []group.Member) (seats []seat) {
	if id != metadataGroup {
		for _, r := range roster.Shard(id).GetReplicas() {
			if r.Id != "" && !r.Retiring {
				seats = append(seats, seat{r.Id, r.Node, true})
			}
		}
		return seats
	}
	voters := placement.MetadataVoters(c.layout(roster), votingNodes(members))
	for _, node := range roster.Nodes {
		if node.ReplicaId != "" {
			seats = append(seats, seat{node.ReplicaId, node.Process.Node, slices.Contains(voters, node.Process.Node)})
		}
	}
	return seats
}

func votingNodes(members []group.Member) (nodes []string) {
	for _, m := range members {
		if m.Voter {
			nodes = append(nodes, m.Node)
		}
	}
	return nodes
}

// seatChange is one change to a Raft configuration.
type seatChange struct {
	action seatAction
	id     string
}

type seatAction string

const (
	addNonvoter seatAction = "add"
	promote     seatAction = "promote"
	demote      seatAction = "demote"
	remove      seatAction = "remove"
)

var seatActions = map[seatAction]func(*group.Group, context.Context, string) error{
	addNonvoter: (*group.Group).AddNonvoter,
	promote:     (*group.Group).Promote,
	demote:      (*group.Group).Demote,
	remove:      (*group.Group).Remove,
}

// nextSeatChange picks a step that keeps a working majority. Newcomers follow
// before they vote, and vote before anyone but a replaced replica goes.
// If there is no step, settled says whether there never will be.
func nextSeatChange(seats []seat, members []group.Member) (change *seatChange, settled bool) {
	seatOf := func(m group.Member) (seat, bool) {
		i := slices.IndexFunc(seats, func(s seat) bool { return s.id == m.ID })
		if i < 0 {
			return seat{}, false
		}
		return seats[i], true
	}
	for _, m := range members {
		replaced := slices.ContainsFunc(seats, func(s seat) bool { return s.node == m.Node })
		if _, seated := seatOf(m); !seated && (!m.Voter || replaced && majorityWithout(members, m)) {
			return &seatChange{remove, m.ID}, false
		}
	}
	for _, s := range seats {
		if !slices.ContainsFunc(members, func(m group.Member) bool { return m.ID == s.id || m.Node == s.node }) {
			return &seatChange{addNonvoter, s.id}, false
		}
	}
	awaited := false
	for _, m := range members {
		if s, _ := seatOf(m); s.voter && !m.Voter {
			if m.CaughtUp {
				return &seatChange{promote, m.ID}, false
			}
			awaited = true
		}
	}
	settled = !awaited
	for _, m := range members {
		if s, _ := seatOf(m); m.Voter && !s.voter {
			if !awaited && majorityWithout(members, m) {
				return &seatChange{demote, m.ID}, false
			}
			settled = false
		}
	}
	return nil, settled
}

// majorityWithout reports whether the voters that answer can do without one member.
func majorityWithout(members []group.Member, without group.Member) bool {
	voters, online := 0, 0
	for _, m := range members {
		if m.Voter && m.ID != without.ID {
			voters++
			if m.Online {
				online++
			}
		}
	}
	return online > voters/2
}

// leadGroup keeps a group's members and its leadership where the roster wants them.
func (c *Cluster) leadGroup(ctx context.Context, h *hosted) {
	var transferFailed time.Time
	c.repeat(ctx, func(ctx context.Context) (more bool) {
		roster := c.machine.Roster()
		if h.id != metadataGroup { // The metadata's leader is always current.
			if roster = c.currentRoster(); roster == nil || roster.Shard(h.id) == nil {
				return false
			}
		}
		members := h.group.Status().Members
		change, settled := nextSeatChange(c.seatsOf(roster, h.id, members), members)
		stepDown := change != nil && change.id == h.store.ID()
		if change != nil && !stepDown {
			if err := seatActions[change.action](h.group, ctx, change.id); err == nil {
				c.logger.Info("changed a group's members", "group", groupDirName(h.id), "action", change.action, "replica", change.id)
				c.changed.Notify()
			}
			return true
		}
		if h.id != metadataGroup && !c.reportMembers(ctx, roster.Shard(h.id), members) {
			return true
		}
		successor, wanted := c.successor(roster, h.id, members, stepDown)
		if successor != "" && time.Since(transferFailed) > transferPause {
			if err := h.group.Transfer(ctx, successor); err != nil && ctx.Err() == nil {
				transferFailed = time.Now()
				c.logger.Warn("could not hand over a leadership", "group", groupDirName(h.id), "to", successor, "cause", err)
			}
		}
		return wanted || !settled
	})
}

// reportMembers reports whether the roster already shows the group as it is.
func (c *Cluster) reportMembers(ctx context.Context, shard *clusterpb.Shard, members []group.Member) (upToDate bool) {
	report := &clusterpb.ReportMembers{Shard: shard.Id}
	for _, m := range members {
		if m.Voter {
			report.Voters = append(report.Voters, m.ID)
		} else {
			report.Nonvoters = append(report.Nonvoters, m.ID)
		}
	}
	outdated := slices.ContainsFunc(shard.Replicas, func(r *clusterpb.Replica) bool {
		voter := slices.Contains(report.Voters, r.Id)
		return r.Voter != voter || r.Retiring && !voter && !slices.Contains(report.Nonvoters, r.Id)
	})
	if outdated {
		// The next round sees whether it went through.
		_ = c.changeRoster(ctx, &clusterpb.MembershipCommand{Change: &clusterpb.MembershipCommand_ReportMembers{ReportMembers: report}})
	}
	return !outdated
}

// successor says whether another node should lead a group, and names it once it is able to.
func (c *Cluster) successor(roster *meta.Roster, id uint64, members []group.Member, stepDown bool) (node string, wanted bool) {
	home, heirs := roster.Shard(id).GetHome(), c.heirs(roster, id, members)
	caughtUp := slices.DeleteFunc(slices.Clone(heirs), func(m group.Member) bool { return !m.CaughtUp })
	isHome := func(m group.Member) bool { return m.Node == home }
	switch {
	case slices.ContainsFunc(caughtUp, isHome):
		return home, true
	case !stepDown && !c.draining.Load():
		return "", slices.ContainsFunc(heirs, isHome)
	case len(caughtUp) == 0:
		return "", true
	default:
		// Going by the group's id spreads a node's groups over the others.
		return caughtUp[id%uint64(len(caughtUp))].Node, true
	}
}

// heirs returns the other voters that are running and mean to stay.
func (c *Cluster) heirs(roster *meta.Roster, id uint64, members []group.Member) []group.Member {
	seats := c.seatsOf(roster, id, members)
	return slices.DeleteFunc(slices.Clone(members), func(m group.Member) bool {
		node := roster.Node(m.Node)
		return !m.Voter || m.Node == c.Name() || !slices.Contains(seats, seat{m.ID, m.Node, true}) ||
			!c.online(node) || node.Condition.GetDraining()
	})
}
