package meta

import (
	"sync/atomic"

	"github.com/warrenmq/warren/proto/clusterpb"
)

// Membership is the part of the metadata that describes the cluster itself:
// nodes, their sessions, and shards. The zero value is an empty cluster.
// Roster may be called from any goroutine; the other methods belong to the
// goroutine that applies the log.
type Membership struct {
	roster atomic.Pointer[Roster]
}

// MembershipEffects is what a membership command means for the topology.
type MembershipEffects struct {
	// Ended lists the sessions whose exclusive queues must go.
	Ended []uint64
	// ColdStart says that non-durable queues and exchanges must go.
	ColdStart bool
	// Leap is not 0 after a disaster recovery. Queue ids must then skip that
	// many, and every shard needs a complete list of its queues.
	Leap uint64
}

// Roster returns the current nodes and shards. The pointer changes when they do.
func (m *Membership) Roster() *Roster {
	if r := m.roster.Load(); r != nil {
		return r
	}
	return &emptyRoster
}

// Apply runs one command. A command that no longer fits the state does nothing.
func (m *Membership) Apply(cmd *clusterpb.MembershipCommand) MembershipEffects {
	before := m.Roster()
	next := before.clone()
	effects := next.apply(cmd)
	for _, node := range before.Nodes {
		if node.Session != 0 && !next.Live(node.Session) {
			effects.Ended = append(effects.Ended, node.Session)
		}
	}
	m.roster.Store(next)
	return effects
}

// Snapshot captures the state. Later commands leave the capture unchanged.
func (m *Membership) Snapshot() *clusterpb.MembershipSnapshot {
	r := m.Roster()
	return &clusterpb.MembershipSnapshot{
		Founders: r.Founders, FormatLevel: r.FormatLevel,
		LastSession: r.LastSession, LastShard: r.LastShard,
		Nodes: r.Nodes, Shards: r.Shards,
	}
}

// Restore replaces the state with a snapshot's.
func (m *Membership) Restore(s *clusterpb.MembershipSnapshot) {
	m.roster.Store(&Roster{
		Founders: s.GetFounders(), FormatLevel: s.GetFormatLevel(),
		LastSession: s.GetLastSession(), LastShard: s.GetLastShard(),
		Nodes: s.GetNodes(), Shards: s.GetShards(),
	})
}
