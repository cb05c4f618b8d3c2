package meta

import (
	"maps"
	"slices"
	"sync/atomic"

	"github.com/warrenmq/warren/proto/clusterpb"
)

// Membership is the part of the metadata that describes the cluster itself:
// nodes, their sessions, and shards. The zero value is an empty cluster.
// Roster may be called from any goroutine; the other methods belong to the
// goroutine that applies the log.
type Membership struct {
	roster  atomic.Pointer[Roster]
	answers map[uint64]*clusterpb.Answers // by session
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
			delete(m.answers, node.Session)
		}
	}
	m.roster.Store(next)
	return effects
}

// Once calls run unless the request was seen before, and returns the result of
// the first call. It returns false, without calling run, if the request's
// session has ended or its sender has given up on it. A nil request always runs.
func (m *Membership) Once(request *clusterpb.Request, run func() []byte) ([]byte, bool) {
	if request == nil {
		return run(), true
	}
	if !m.Roster().Live(request.Session) {
		return nil, false
	}
	answers := m.answersOf(request.Session)
	if request.Floor > answers.Floor {
		answers.Floor = request.Floor
		maps.DeleteFunc(answers.Results, func(number uint64, _ []byte) bool { return number < request.Floor })
	}
	if request.Number < answers.Floor {
		return nil, false
	}
	result, seen := answers.Results[request.Number]
	if !seen {
		result = run()
		answers.Results[request.Number] = result
	}
	return result, true
}

func (m *Membership) answersOf(session uint64) *clusterpb.Answers {
	if m.answers == nil {
		m.answers = map[uint64]*clusterpb.Answers{}
	}
	if m.answers[session] == nil {
		m.answers[session] = &clusterpb.Answers{Session: session, Results: map[uint64][]byte{}}
	}
	return m.answers[session]
}

// Snapshot captures the state. Later commands leave the capture unchanged.
func (m *Membership) Snapshot() *clusterpb.MembershipSnapshot {
	r := m.Roster()
	snapshot := &clusterpb.MembershipSnapshot{
		Founders: r.Founders, FormatLevel: r.FormatLevel,
		LastSession: r.LastSession, LastShard: r.LastShard,
		Nodes: r.Nodes, Shards: r.Shards,
	}
	for _, session := range slices.Sorted(maps.Keys(m.answers)) {
		a := m.answers[session]
		snapshot.Answers = append(snapshot.Answers,
			&clusterpb.Answers{Session: session, Floor: a.Floor, Results: maps.Clone(a.Results)})
	}
	return snapshot
}

// Restore replaces the state with a snapshot's.
func (m *Membership) Restore(s *clusterpb.MembershipSnapshot) {
	m.answers = nil
	for _, saved := range s.GetAnswers() {
		answers := m.answersOf(saved.Session)
		answers.Floor = saved.Floor
		maps.Copy(answers.Results, saved.Results)
	}
	m.roster.Store(&Roster{
		Founders: s.GetFounders(), FormatLevel: s.GetFormatLevel(),
		LastSession: s.GetLastSession(), LastShard: s.GetLastShard(),
		Nodes: s.GetNodes(), Shards: s.GetShards(),
	})
}
