package broker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/proto/metapb"
)

// shared is a broker on a real cluster of one node. Each test has a vhost of its own on it.
var (
	shared   *Broker
	fixtures atomic.Int64
)

func TestMain(m *testing.M) {
	if err := withSharedBroker(func() { m.Run() }); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func withSharedBroker(run func()) error {
	dir, err := os.MkdirTemp("", "warren-broker")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	anyPort, quiet := netip.MustParseAddrPort("127.0.0.1:0"), slog.New(slog.DiscardHandler)
	node, err := cluster.Start(cluster.Config{
		Name: "solo", DataDir: dir, HomeShards: 2, Logger: quiet,
		ClusterBind: anyPort, ClusterAdvertise: anyPort, GossipBind: anyPort, GossipAdvertise: anyPort,
	})
	if err != nil {
		return err
	}
	defer node.Close()
	shared = New(node, Options{Logger: quiet})
	defer shared.Close()
	ctx := context.Background()
	if err := node.AwaitLease(ctx); err != nil {
		return err
	}
	if err := shared.Seed(ctx); err != nil {
		return err
	}
	if _, err := node.Serving(ctx); err != nil {
		return err
	}
	run()
	return nil
}

// fixture is a new vhost, and a connection to it of a new user who may do everything there.
type fixture struct {
	*testing.T
	*Client
	ctx   context.Context
	admin Admin
}

func newFixture(t *testing.T) fixture {
	name := fmt.Sprint("fixture-", fixtures.Add(1))
	f := fixture{T: t, ctx: t.Context(), admin: shared.Admin(shared.meta.User(guest))}
	f.ok(second(f.admin.PutVhost(f.ctx, &metapb.Vhost{Name: name})))
	f.ok(second(f.admin.PutUser(f.ctx, &metapb.User{Name: name})))
	f.ok(second(f.admin.PutPermission(f.ctx, fullPermission(name, name))))
	return f.connected(name, name)
}

func (f fixture) connected(user, vhost string) fixture {
	f.Helper()
	client, err := shared.Connect(f.ctx, shared.meta.User(user), vhost)
	f.ok(err)
	f.Cleanup(client.Close)
	f.Client = client
	return f
}

func second[T any](_ T, err error) error { return err }

func (f fixture) ok(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// refused checks an error's code, and that its text has each of the words.
func (f fixture) refused(err error, code wire.Code, words ...string) {
	f.Helper()
	refusal, ok := errors.AsType[*wire.Error](err)
	if !ok || refusal.Code != code {
		f.Errorf("got %v, want %v", err, code)
		return
	}
	for _, word := range words {
		if !strings.Contains(refusal.Detail, word) {
			f.Errorf("%q lacks %q", refusal.Detail, word)
		}
	}
}

func (f fixture) grant(configure, write, read string) {
	f.Helper()
	f.ok(second(f.admin.PutPermission(f.ctx, &metapb.Permission{Vhost: f.vhost, User: f.user, Configure: configure, Write: write, Read: read})))
}

// values is a table of arguments.
type values map[string]any

func (v values) proto() *metapb.Table {
	table := map[string]*metapb.Value{}
	for name, value := range v {
		switch value := value.(type) {
		case string:
			table[name] = metapb.Text(value)
		case int:
			table[name] = metapb.Integer(int64(value))
		case bool:
			table[name] = metapb.Flag(value)
		case float64:
			table[name] = &metapb.Value{Kind: &metapb.Value_Real{Real: value}}
		default:
			table[name] = &metapb.Value{}
		}
	}
	return metapb.NewTable(table)
}

func (f fixture) declare(m wire.QueueDeclare) error { return second(f.DeclareQueue(f.ctx, &m)) }

func (f fixture) queue(name string, arguments values) error {
	return f.declare(wire.QueueDeclare{Queue: name, Durable: true, Arguments: wire.TableFromProto(arguments.proto())})
}

func (f fixture) exchange(name, kind string, arguments values) error {
	return second(f.DeclareExchange(f.ctx, &wire.ExchangeDeclare{Exchange: name, Type: kind, Durable: true, Arguments: wire.TableFromProto(arguments.proto())}))
}

func (f fixture) deleteQueue(name string) error {
	_, _, err := f.DeleteQueue(f.ctx, &wire.QueueDelete{Queue: name})
	return err
}
