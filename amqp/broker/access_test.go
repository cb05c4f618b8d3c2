package broker

import (
	"context"
	"sync"
	"testing"

	"github.com/warrenmq/warren/amqp/auth"
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/fsm/meta"
	"github.com/warrenmq/warren/proto/metapb"
)

func TestLogin(t *testing.T) {
	f := newFixture(t)
	login := func(name, password string, loopback bool) error {
		return second(shared.Login(f.ctx, name, password, loopback))
	}
	f.ok(login(guest, guest, true))
	f.refused(login(guest, guest, false), wire.AccessRefused, "localhost")
	f.refused(login(guest, "wrong", true), wire.AccessRefused)
	f.refused(login(f.user, "", true), wire.AccessRefused)

	user := &metapb.User{Name: f.user}
	f.ok(shared.SetPassword(f.ctx, user, "secret"))
	f.ok(second(f.admin.PutUser(f.ctx, user)))
	f.ok(login(f.user, "secret", false))
	f.refused(second(shared.Connect(f.ctx, user, defaultVhost)), wire.NotAllowed, "refused")
	f.refused(second(shared.Connect(f.ctx, user, "none")), wire.NotAllowed, "not found")
}

func TestTheDefaultUserReplacesGuest(t *testing.T) {
	b := &Broker{hasher: auth.NewHasher(), options: Options{DefaultUser: "ops", DefaultPassword: "secret"}}
	user, err := b.firstUser(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	matched, _ := auth.NewHasher().Verify(t.Context(), user, "secret")
	if !matched || user.Name != "ops" || user.HashingAlgorithm != auth.Argon2id || !auth.HasTag(user, auth.Administrator) {
		t.Fatalf("got %v", user)
	}
}

// Each operation is refused on an open connection when any one of its needs is
// taken away, and then succeeds with its needs alone.
func TestEveryOperationNeedsItsPermissions(t *testing.T) {
	f := newFixture(t)
	f.ok(f.queue("q", nil))
	f.ok(f.exchange("e", "direct", nil))
	toQueue, toExchange := Binding{Source: "e", Destination: "q"}, Binding{Source: "e", Destination: "amq.topic", ToExchange: true}
	for _, c := range []struct {
		needs [3]string // configure, write, read
		run   func() error
	}{
		{[3]string{"^q$"}, func() error { return f.queue("q", nil) }},
		{[3]string{`^amq\.gen`}, func() error { return f.queue("", nil) }},
		{[3]string{"^q2$", "^e$", "^q2$"}, func() error { return f.queue("q2", values{deadLetterArgument: "e"}) }},
		{[3]string{"^e$"}, func() error { return f.exchange("e", "direct", nil) }},
		{[3]string{"^e2$", "^e$", "^e2$"}, func() error { return f.exchange("e2", "direct", values{meta.AlternateArgument: "e"}) }},
		{[3]string{"", "^q$", "^e$"}, func() error { return f.Bind(f.ctx, toQueue) }},
		{[3]string{"", "^q$", "^e$"}, func() error { return second(f.Unbind(f.ctx, toQueue)) }},
		{[3]string{"", "^amq.topic$", "^e$"}, func() error { return f.Bind(f.ctx, toExchange) }},
		{[3]string{"", "^e$"}, func() error { return f.checkPublish("e") }},
		{[3]string{"", "^amq.default$"}, func() error { return f.checkPublish("") }},
		{[3]string{"", "", "^q$"}, func() error { return second(f.readableQueue("q")) }},
		{[3]string{"", "", "^q$"}, func() error { return second(f.PurgeQueue(f.ctx, "q")) }},
		{[3]string{"^q$"}, func() error { return f.deleteQueue("q") }},
		{[3]string{"^e$"}, func() error { return second(f.DeleteExchange(f.ctx, &wire.ExchangeDelete{Exchange: "e"})) }},
	} {
		for i, need := range c.needs {
			if need != "" {
				granted := [3]string{".*", ".*", ".*"}
				granted[i] = "^(?!" + need + ")"
				f.grant(granted[0], granted[1], granted[2])
				f.refused(c.run(), wire.AccessRefused, [3]string{"configure", "write", "read"}[i]+" access")
			}
		}
		f.grant(c.needs[0], c.needs[1], c.needs[2])
		f.ok(c.run())
	}
}

func TestTopicPermissions(t *testing.T) {
	f := newFixture(t)
	f.ok(f.queue("q", nil))
	f.ok(second(f.admin.PutTopicPermission(f.ctx, &metapb.TopicPermission{Vhost: f.vhost, User: f.user, Exchange: "amq.topic", Write: "^w", Read: "^{username}"})))
	f.ok(f.checkPublish("amq.topic", []byte("w.1")))
	f.ok(f.Bind(f.ctx, Binding{Source: "amq.topic", Destination: "q", RoutingKey: f.user + ".#"}))
	f.refused(f.checkPublish("amq.topic", []byte("w.1"), []byte("other")), wire.AccessRefused, "topic 'other'")
	f.refused(f.Bind(f.ctx, Binding{Source: "amq.topic", Destination: "q", RoutingKey: "#"}), wire.AccessRefused, "topic '#'")
	f.ok(second(f.admin.DeleteTopicPermission(f.ctx, f.vhost, f.user, "")))
	f.ok(f.checkPublish("amq.topic", []byte("other")))
}

func TestDeletingAUserOrVhostRevokesItsConnections(t *testing.T) {
	for name, remove := range map[string]func(Admin, context.Context, string) (bool, error){"user": Admin.DeleteUser, "vhost": Admin.DeleteVhost} {
		f := newFixture(t)
		revoked := make(chan struct{})
		announce := sync.OnceFunc(func() { close(revoked) })
		f.Watch(func() {
			if f.Revoked() != nil {
				announce()
			}
		})
		f.ok(second(remove(f.admin, f.ctx, f.user)))
		<-revoked
		// A namesake gives the old connection nothing back.
		f.ok(second(f.admin.PutVhost(f.ctx, &metapb.Vhost{Name: f.vhost})))
		f.ok(second(f.admin.PutUser(f.ctx, &metapb.User{Name: f.user})))
		f.grant(".*", ".*", ".*")
		f.refused(f.queue("q", nil), wire.ConnectionForced, name)
	}
}

func TestLimits(t *testing.T) {
	f := newFixture(t)
	ofVhost, ofUser := &metapb.Limit_Vhost{Vhost: f.vhost}, &metapb.Limit_User{User: f.user}
	one := new(int64(1))
	for _, limit := range []*metapb.Limit{{Subject: ofVhost, Name: meta.MaxConnections, Value: one}, {Subject: ofUser, Name: meta.MaxConnections, Value: one}} {
		f.ok(f.admin.SetLimit(f.ctx, limit))
		f.refused(second(shared.Connect(f.ctx, shared.meta.User(f.user), f.vhost)), wire.NotAllowed, "limit (1)")
		f.Close()
		f = f.connected(f.user, f.vhost)
		f.ok(f.admin.SetLimit(f.ctx, &metapb.Limit{Subject: limit.Subject}))
	}

	f.ok(f.admin.SetLimit(f.ctx, &metapb.Limit{Subject: ofUser, Name: meta.MaxChannels, Value: one}))
	other := f.connected(f.user, f.vhost)
	f.ok(f.OpenChannel(f.ctx))
	f.refused(other.OpenChannel(f.ctx), wire.NotAllowed, "limit of (1)")
	f.Close()
	f.ok(other.OpenChannel(f.ctx))

	f.ok(f.admin.SetLimit(f.ctx, &metapb.Limit{Subject: ofVhost, Name: meta.MaxQueues, Value: one}))
	f.ok(other.queue("a", nil))
	f.refused(other.queue("b", nil), wire.PreconditionFailed, "queue limit")
	f.refused(f.admin.SetLimit(f.ctx, &metapb.Limit{Subject: ofUser, Name: meta.MaxQueues, Value: one}), wire.PreconditionFailed, meta.MaxChannels)
}
