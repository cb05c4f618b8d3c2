package meta

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/proto/clusterpb"
)

// Roster is an immutable view of the nodes and shards.
type Roster struct {
	// Founders is how many nodes must register before shards are made; 0 until the cluster is founded.
	Founders uint32
	// FormatLevel is the newest format that every node supports. It never falls.
	FormatLevel uint32
	LastSession uint64
	LastShard   uint64
	Nodes       []*clusterpb.Node  // in the order they joined
	Shards      []*clusterpb.Shard // by id
}

var emptyRoster Roster

// Node returns the named node, or nil.
func (r *Roster) Node(name string) *clusterpb.Node {
	return firstMatch(r.Nodes, func(n *clusterpb.Node) bool { return n.GetProcess().GetNode() == name })
}

// Holder returns the node whose current session this is, or nil.
func (r *Roster) Holder(session uint64) *clusterpb.Node {
	return firstMatch(r.Nodes, func(n *clusterpb.Node) bool { return session != 0 && n.Session == session })
}

// Live reports whether the session has begun and not ended.
func (r *Roster) Live(session uint64) bool { return r.Holder(session) != nil }

// Shard returns the shard with this id, or nil.
func (r *Roster) Shard(id uint64) *clusterpb.Shard {
	return firstMatch(r.Shards, func(s *clusterpb.Shard) bool { return s.Id == id })
}

// Replica returns the replica of a shard that is assigned to a node, or nil.
func (r *Roster) Replica(shard uint64, node string) *clusterpb.Replica {
	return firstMatch(r.Shard(shard).GetReplicas(), func(replica *clusterpb.Replica) bool { return replica.Node == node })
}

// Vacated reports whether a node is neither the home nor a replica of any shard.
func (r *Roster) Vacated(node string) bool {
	return !slices.ContainsFunc(r.Shards, func(s *clusterpb.Shard) bool {
		return s.Home == node || r.Replica(s.Id, node) != nil
	})
}

// clone makes a deep copy for a command to edit. Membership changes are rare and the records few.
func (r *Roster) clone() *Roster {
	next := *r
	next.Nodes, next.Shards = deepCopies(r.Nodes), deepCopies(r.Shards)
	return &next
}

func deepCopies[M proto.Message](records []M) []M {
	copies := make([]M, len(records))
	for i, record := range records {
		copies[i] = proto.CloneOf(record)
	}
	return copies
}

func firstMatch[T any](records []*T, matches func(*T) bool) *T {
	if i := slices.IndexFunc(records, matches); i >= 0 {
		return records[i]
	}
	return nil
}
