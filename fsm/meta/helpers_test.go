package meta

import (
	"bytes"
	"cmp"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/proto/clusterpb"
	"github.com/warrenmq/warren/proto/metapb"
)

const testVhost = "/"

// tester drives a machine through its log, as Raft would.
type tester struct {
	testing.TB
	*Machine
}

// newTester returns a machine with one vhost and with session 1 live on node a.
func newTester(t testing.TB) tester {
	m := tester{t, New()}
	m.must(vhostCommand(testVhost), startCommand("a", 1, false))
	return m
}

func entryOf(t testing.TB, command *metapb.Command) []byte {
	t.Helper()
	data, err := Encode(command)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func (m tester) feed(data []byte) *metapb.Result {
	m.Helper()
	answer, err := m.Apply(m.Index()+1, data)
	result := &metapb.Result{}
	if err == nil {
		err = proto.Unmarshal(answer, result)
	}
	if err != nil {
		m.Fatal(err)
	}
	return result
}

func (m tester) expect(status metapb.Status, command *metapb.Command) *metapb.Result {
	m.Helper()
	result := m.feed(entryOf(m, command))
	if result.Status != status {
		m.Fatalf("%v gave %v, want %v", command, result, status)
	}
	return result
}

func (m tester) must(commands ...*metapb.Command) (last *metapb.Result) {
	m.Helper()
	for _, command := range commands {
		last = m.expect(metapb.Status_STATUS_OK, command)
	}
	return last
}

func (m tester) saved() []byte {
	m.Helper()
	var out bytes.Buffer
	if err := m.Snapshot().Write(&out); err != nil {
		m.Fatal(err)
	}
	return out.Bytes()
}

func (m tester) restarted() tester {
	m.Helper()
	next := tester{m.TB, New()}
	if err := next.Restore(m.Index(), bytes.NewReader(m.saved())); err != nil {
		m.Fatal(err)
	}
	return next
}

func (m tester) queueNames() (names []string) {
	page, _ := m.Queues("", 0, 1000)
	for _, q := range page {
		names = append(names, q.Name)
	}
	return names
}

// reached names the queues among some targets, in order.
func (m tester) reached(t *Targets) (names []string) {
	m.Helper()
	for _, shard := range t.Shards {
		for _, id := range shard.Queues {
			q := m.QueueByID(id)
			if q.GetShard() != shard.Shard {
				m.Fatalf("queue %d (%v) is listed under shard %d", id, q, shard.Shard)
			}
			names = append(names, q.Name)
		}
	}
	slices.Sort(names)
	return names
}

func (m tester) wantNames(got []string, want ...string) {
	m.Helper()
	if !slices.Equal(got, want) {
		m.Errorf("got %q, want %q", got, want)
	}
}

// testContent is a message that has headers and no other properties.
type testContent struct{ headers *metapb.Table }

func (c testContent) Headers() *metapb.Table { return c.headers }
func (c testContent) Property(string) []byte { return nil }

func keysOf(keys ...string) (all [][]byte) {
	for _, key := range keys {
		all = append(all, []byte(key))
	}
	return all
}

// fields is a table of strings, integers and booleans.
type fields map[string]any

func (f fields) table() *metapb.Table {
	values := map[string]*metapb.Value{}
	for name, value := range f {
		switch v := value.(type) {
		case string:
			values[name] = metapb.Text(v)
		case int:
			values[name] = metapb.Integer(int64(v))
		case bool:
			values[name] = metapb.Flag(v)
		}
	}
	return metapb.NewTable(values)
}

func membershipCommand(command *clusterpb.MembershipCommand) *metapb.Command {
	return &metapb.Command{Change: &metapb.Command_Membership{Membership: command}}
}

func startCommand(node string, process uint64, cold bool) *metapb.Command {
	register := &clusterpb.Register{Node: &clusterpb.Node{Process: &clusterpb.Process{Node: node, Id: process}}, ColdStart: cold}
	return membershipCommand(&clusterpb.MembershipCommand{Change: &clusterpb.MembershipCommand_Register{Register: register}})
}

func vhostCommand(name string) *metapb.Command {
	return &metapb.Command{Change: &metapb.Command_PutVhost{PutVhost: &metapb.Vhost{Name: name}}}
}

func userCommand(name string) *metapb.Command {
	return &metapb.Command{Change: &metapb.Command_PutUser{PutUser: &metapb.User{Name: name}}}
}

func grantCommand(vhost, user string) *metapb.Command {
	return &metapb.Command{Change: &metapb.Command_PutPermission{PutPermission: &metapb.Permission{Vhost: vhost, User: user}}}
}

func queueLimitCommand(vhost string, limit int64) *metapb.Command {
	return &metapb.Command{Change: &metapb.Command_SetLimit{SetLimit: &metapb.Limit{
		Subject: &metapb.Limit_Vhost{Vhost: vhost}, Name: MaxQueues, Value: &limit,
	}}}
}

func queueCommand(q *metapb.Queue) *metapb.Command {
	q.Vhost, q.Shard = cmp.Or(q.Vhost, testVhost), cmp.Or(q.Shard, 1)
	return &metapb.Command{Change: &metapb.Command_DeclareQueue{DeclareQueue: q}}
}

func durableQueue(name string) *metapb.Command {
	return queueCommand(&metapb.Queue{Name: name, Durable: true})
}

func dropQueues(ids ...uint64) *metapb.Command {
	return &metapb.Command{Change: &metapb.Command_DeleteQueues{DeleteQueues: &metapb.DeleteQueues{Ids: ids}}}
}

func exchangeCommand(e *metapb.Exchange) *metapb.Command {
	e.Vhost = cmp.Or(e.Vhost, testVhost)
	return &metapb.Command{Change: &metapb.Command_DeclareExchange{DeclareExchange: e}}
}

func durableExchange(name, kind string, arguments fields) *metapb.Command {
	e := &metapb.Exchange{Name: name, Type: kind, Durable: true, Arguments: arguments.table()}
	if kind == Delayed {
		e.HoldingShard = 2
	}
	return exchangeCommand(e)
}

func dropExchange(vhost, name string, ifUnused bool) *metapb.Command {
	return &metapb.Command{Change: &metapb.Command_DeleteExchange{DeleteExchange: &metapb.DeleteExchange{Vhost: vhost, Name: name, IfUnused: ifUnused}}}
}

func toQueue(source, key, queue string) *metapb.Command {
	return &metapb.Command{Change: &metapb.Command_Bind{Bind: &metapb.Binding{Vhost: testVhost, Source: source, RoutingKey: key, Destination: queue}}}
}

func toExchange(source, key, exchange string) *metapb.Command {
	command := toQueue(source, key, exchange)
	command.GetBind().ToExchange = true
	return command
}

func withArguments(bind *metapb.Command, arguments fields) *metapb.Command {
	bind.GetBind().Arguments = arguments.table()
	return bind
}

func unbound(bind *metapb.Command) *metapb.Command {
	return &metapb.Command{Change: &metapb.Command_Unbind{Unbind: bind.GetBind()}}
}

func policyCommand(p *metapb.Policy, definition fields) *metapb.Command {
	p.Vhost, p.ApplyTo, p.Definition = cmp.Or(p.Vhost, testVhost), cmp.Or(p.ApplyTo, ApplyToAll), definition.table()
	return &metapb.Command{Change: &metapb.Command_PutPolicy{PutPolicy: p}}
}

func batchCommand(commands ...*metapb.Command) *metapb.Command {
	return &metapb.Command{Change: &metapb.Command_Batch{Batch: &metapb.Batch{Commands: commands}}}
}
