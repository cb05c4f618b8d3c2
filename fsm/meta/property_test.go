package meta

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/fsm/routing"
	"github.com/warrenmq/warren/proto/metapb"
	"github.com/warrenmq/warren/proto/shardpb"
)

// generator makes commands over few names, so that they meet often.
type generator struct {
	*rand.Rand
	m tester
}

func oneOf[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

var (
	someExchanges = []string{"e1", "e2", "e3", "e4", "amq.topic"}
	someKeys      = []string{"1", "2", "a.b", "a.*", "#"}
)

func (g generator) vhost() string     { return oneOf(g, testVhost, testVhost, testVhost, "v") }
func (g generator) queueName() string { return fmt.Sprint("q", g.IntN(12)) }
func (g generator) user() string      { return oneOf(g, "ann", "bob") }
func (g generator) session() uint64   { return g.m.Roster().LastSession - g.Uint64N(2) }

func (g generator) binding() *metapb.Command {
	command := toQueue(oneOf(g, someExchanges...), oneOf(g, someKeys...), g.queueName())
	if g.IntN(4) == 0 {
		command = toExchange(oneOf(g, someExchanges...), oneOf(g, someKeys...), oneOf(g, someExchanges...))
	}
	command.GetBind().Vhost = g.vhost()
	return withArguments(command, oneOf(g, nil, nil, fields{"h": 1}, fields{"x-match": "any", "h": 2}))
}

func (g generator) policy() *metapb.Policy {
	return &metapb.Policy{Vhost: g.vhost(), Name: oneOf(g, "p1", "p2"), Operator: g.IntN(3) == 0, Pattern: oneOf(g, "1", "[2-5]"), Priority: g.Int64N(2)}
}

func (g generator) addition() *metapb.Command {
	switch n := g.IntN(24); {
	case n < 8:
		return g.binding()
	case n < 14:
		q := &metapb.Queue{Vhost: g.vhost(), Name: g.queueName(), Shard: 1 + g.Uint64N(2), Durable: n%2 == 0}
		if n == 8 {
			q.Owner = &metapb.Owner{Session: g.session(), Connection: g.Uint64N(2)}
		}
		return queueCommand(q)
	case n < 18:
		kind := oneOf(g, routing.Direct, routing.Fanout, routing.Topic, routing.Headers, routing.ConsistentHash, Delayed)
		command := durableExchange(oneOf(g, someExchanges...), kind,
			oneOf(g, nil, fields{DelayedTypeArgument: routing.Topic}, fields{AlternateArgument: oneOf(g, someExchanges...)}))
		e := command.GetDeclareExchange()
		e.Vhost, e.Durable, e.AutoDelete = g.vhost(), g.IntN(2) == 0, g.IntN(2) == 0
		return command
	}
	return oneOf(g, vhostCommand(g.vhost()), vhostCommand(g.vhost()), userCommand(g.user()), grantCommand(g.vhost(), g.user()),
		queueLimitCommand(g.vhost(), g.Int64N(20)-1),
		policyCommand(g.policy(), fields{"max-length": g.IntN(9), AlternateArgument: oneOf(g, someExchanges...)}),
		&metapb.Command{Change: &metapb.Command_PutParameter{PutParameter: &metapb.Parameter{Name: g.user(), Json: []byte("1")}}},
		&metapb.Command{Change: &metapb.Command_PutTopicPermission{PutTopicPermission: &metapb.TopicPermission{Vhost: g.vhost(), User: g.user(), Exchange: "e1"}}},
	)
}

func (g generator) removal() *metapb.Command {
	if bindings := g.m.Bindings(""); len(bindings) > 0 && g.IntN(3) == 0 {
		return &metapb.Command{Change: &metapb.Command_Unbind{Unbind: oneOf(g, bindings...)}}
	}
	if g.IntN(8) == 0 {
		return oneOf(g, startCommand(oneOf(g, "a", "b"), g.Uint64(), g.IntN(2) == 0),
			&metapb.Command{Change: &metapb.Command_DeleteVhost{DeleteVhost: oneOf(g, testVhost, "v")}})
	}
	return oneOf(g, dropQueues(g.m.Queue(g.vhost(), g.queueName()).GetId()), dropQueues(g.Uint64N(30), g.Uint64N(30)),
		dropExchange(g.vhost(), oneOf(g, someExchanges...), g.IntN(2) == 0), unbound(g.binding()),
		&metapb.Command{Change: &metapb.Command_DeleteUser{DeleteUser: g.user()}},
		&metapb.Command{Change: &metapb.Command_DeletePolicy{DeletePolicy: g.policy()}},
		&metapb.Command{Change: &metapb.Command_DeletePermission{DeletePermission: &metapb.Permission{Vhost: g.vhost(), User: g.user()}}},
		&metapb.Command{Change: &metapb.Command_DeleteTopicPermission{DeleteTopicPermission: &metapb.TopicPermission{Vhost: g.vhost(), User: g.user()}}},
		&metapb.Command{Change: &metapb.Command_ReleaseOwner{ReleaseOwner: &metapb.Owner{Session: g.session(), Connection: g.Uint64N(2)}}},
	)
}

func (g generator) command() *metapb.Command {
	switch n := g.IntN(20); {
	case n < 4:
		return g.removal()
	case n < 7:
		return batchCommand(g.addition(), g.addition(), g.addition(), oneOf(g, g.addition(), g.addition(), g.removal()))
	case n == 7:
		command := g.addition()
		command.Request = &metapb.RequestID{Session: g.session(), Number: g.m.Index()/20 + g.Uint64N(4), SettledBelow: g.m.Index() / 20}
		return command
	}
	return g.addition()
}

// forSeeds runs a property on several machines, each with its own generator.
func forSeeds(t *testing.T, property func(*testing.T, tester, generator)) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := newTester(t)
			property(t, m, generator{rand.New(rand.NewPCG(seed, 0)), m})
		})
	}
}

const steps = 400

// allRoutes describes the matchers, which no snapshot shows.
func (m tester) allRoutes() (routes []string) {
	var targets Targets
	content := testContent{fields{"h": 1}.table()}
	for _, exchange := range someExchanges {
		for _, key := range someKeys {
			m.Route(testVhost, exchange, keysOf(key), content, &targets)
			routes = append(routes, fmt.Sprint(exchange, key, m.reached(&targets)))
		}
	}
	return routes
}

func TestSnapshotPlusReplayEqualsAStraightRun(t *testing.T) {
	forSeeds(t, func(t *testing.T, straight tester, g generator) {
		replica := straight.restarted()
		for step := range steps {
			entry := entryOf(t, g.command())
			if got, want := replica.feed(entry), straight.feed(entry); !proto.Equal(got, want) {
				t.Fatalf("step %d: got %v, want %v", step, got, want)
			}
			if g.IntN(10) != 0 {
				continue
			}
			replica = replica.restarted()
			version := g.Uint64N(straight.Index())
			if !bytes.Equal(replica.saved(), straight.saved()) || !slices.Equal(replica.allRoutes(), straight.allRoutes()) ||
				!proto.Equal(replica.SyncSince(1, version), straight.SyncSince(1, version)) {
				t.Fatalf("step %d: the states differ", step)
			}
		}
	})
}

func TestLaterEntriesLeaveASnapshotUnchanged(t *testing.T) {
	forSeeds(t, func(t *testing.T, m tester, g generator) {
		for range steps / 40 {
			want, snapshot := m.saved(), m.Snapshot()
			for range 40 {
				m.feed(entryOf(t, g.command()))
			}
			var got bytes.Buffer
			if err := snapshot.Write(&got); err != nil || !bytes.Equal(got.Bytes(), want) {
				t.Fatalf("the snapshot changed before index %d (%v)", m.Index(), err)
			}
		}
	})
}

func TestARefusedCommandChangesNothing(t *testing.T) {
	forSeeds(t, func(t *testing.T, m tester, g generator) {
		rollbacks := 0
		for range steps {
			command, state, routes := g.command(), m.saved(), m.allRoutes()
			command.Request = nil // a refusal would be remembered
			result := m.feed(entryOf(t, command))
			if result.Status != metapb.Status_STATUS_OK && (!bytes.Equal(m.saved(), state) || !slices.Equal(m.allRoutes(), routes)) {
				t.Fatalf("%v gave %v, yet changed the state", command, result)
			}
			rollbacks += int(min(result.Position, 1))
		}
		if rollbacks == 0 {
			t.Fatal("no batch failed half-way")
		}
	})
}

// follower keeps one shard's queues as the shard's machine would.
type follower struct {
	shard, version uint64
	queues         map[uint64]*shardpb.QueueConfig
}

func (f *follower) catchUp(m tester) *shardpb.Sync {
	m.Helper()
	sync := m.SyncSince(f.shard, f.version)
	for _, config := range sync.GetQueues() {
		f.queues[config.Id] = config
	}
	for _, id := range sync.GetDeleted() {
		delete(f.queues, id)
	}
	if sync.GetComplete() {
		maps.DeleteFunc(f.queues, func(id uint64, _ *shardpb.QueueConfig) bool { return !slices.Contains(sync.Keep, id) })
	}
	f.version = max(f.version, sync.GetVersion())
	for id, config := range f.queues {
		if q := m.QueueByID(id); q.GetShard() != f.shard || !proto.Equal(config, m.Settings(q).Config) {
			m.Fatalf("shard %d has %v for queue %v", f.shard, config, q)
		}
	}
	if len(f.queues) != m.QueueCounts()[f.shard] || m.SyncSince(f.shard, f.version) != nil {
		m.Fatalf("shard %d is not current after %v", f.shard, sync)
	}
	return sync
}

func TestSyncsKeepAShardInStep(t *testing.T) {
	forSeeds(t, func(t *testing.T, m tester, g generator) {
		followers := []*follower{{1, 0, map[uint64]*shardpb.QueueConfig{}}, {2, 0, map[uint64]*shardpb.QueueConfig{}}}
		for range steps {
			m.feed(entryOf(t, g.command()))
			if g.IntN(3) == 0 {
				oneOf(g, followers...).catchUp(m)
			}
		}
	})
}

func TestSyncHoldsOnlyWhatChangedUntilDeletionsAreForgotten(t *testing.T) {
	m := newTester(t)
	near, far := &follower{1, 0, map[uint64]*shardpb.QueueConfig{}}, &follower{1, 0, map[uint64]*shardpb.QueueConfig{}}
	m.must(durableQueue("stays"), durableQueue("goes"), vhostCommand("v"))
	near.catchUp(m)
	far.catchUp(m)
	m.must(queueCommand(&metapb.Queue{Name: "elsewhere", Shard: 2}), policyCommand(&metapb.Policy{Vhost: "v", Name: "p"}, fields{"expires": 1}))
	if sync := near.catchUp(m); sync != nil {
		t.Fatalf("changes to other shards and vhosts gave %v", sync)
	}
	m.must(dropQueues(m.Queue(testVhost, "goes").Id))
	for range maxDeletions + 1 {
		m.must(dropQueues(m.must(durableQueue("brief")).Queue.Id))
		if sync := near.catchUp(m); sync.Complete || len(sync.Queues) != 0 || len(sync.Deleted) > 2 {
			t.Fatalf("a follower that keeps up got %v", sync)
		}
	}
	if !far.catchUp(m.restarted()).Complete || len(m.shards[1].deletions) > maxDeletions {
		t.Fatal("the list of deletions is not bounded")
	}
}

// populated returns the entries that lead to a state with something of every kind, and that state.
func populated(t testing.TB) (entries [][]byte, state []byte) {
	m := newTester(t)
	g := generator{rand.New(rand.NewPCG(1, 0)), m}
	for range 120 {
		entries = append(entries, entryOf(t, g.command()))
		m.feed(entries[len(entries)-1])
	}
	return entries, m.saved()
}

// FuzzApply checks that no entry panics, or leaves a state that cannot be read or restored.
func FuzzApply(f *testing.F) {
	entries, state := populated(f)
	for i := 1; i < len(entries); i += 2 {
		f.Add(entries[i-1], entries[i])
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		m := tester{t, New()}
		if err := m.Restore(1000, bytes.NewReader(state)); err != nil {
			t.Fatal(err)
		}
		for _, entry := range [][]byte{first, second} {
			if _, err := m.Apply(m.Index()+1, entry); err != nil {
				return // a newer format
			}
		}
		m.SyncSince(1, 0)
		if replica := m.restarted(); !bytes.Equal(replica.saved(), m.saved()) || !slices.Equal(replica.allRoutes(), m.allRoutes()) {
			t.Fatal("the state changed on its way through a snapshot")
		}
	})
}

// FuzzRestore checks that no snapshot makes Restore panic.
func FuzzRestore(f *testing.F) {
	_, state := populated(f)
	f.Add(state)
	f.Fuzz(func(t *testing.T, data []byte) {
		if m := New(); m.Restore(1, bytes.NewReader(data)) != nil && m.Index() != 0 {
			t.Fatal("a failed restore moved the index")
		}
	})
}
