package broker

import (
	"fmt"
	"strings"
	"testing"

	"github.com/warrenmq/warren/amqp/auth"
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/fsm/meta"
	"github.com/warrenmq/warren/proto/metapb"
)

func TestPolicyValidation(t *testing.T) {
	f := newFixture(t)
	put := func(p *metapb.Policy, definition values) error {
		p.Vhost, p.Name, p.Definition = f.vhost, "p", definition.proto()
		return second(f.admin.PutPolicy(f.ctx, p))
	}
	for word, err := range map[string]error{
		"invalid pattern":      put(&metapb.Policy{Pattern: "("}, values{"expires": 1}),
		"apply-to":             put(&metapb.Policy{ApplyTo: "streams"}, values{"expires": 1}),
		"empty":                put(&metapb.Policy{}, nil),
		"'max-priority'":       put(&metapb.Policy{}, values{"max-priority": 1}),
		"'max-length'":         put(&metapb.Policy{}, values{"max-length": "5"}),
		"federation is not":    put(&metapb.Policy{}, values{"federation-upstream-set": "all"}),
		"by an operator polic": put(&metapb.Policy{Operator: true}, values{"dead-letter-exchange": "e"}),
	} {
		f.refused(err, wire.PreconditionFailed, word)
	}
	f.ok(put(&metapb.Policy{Pattern: `^(?!amq\.)`}, values{"ha-mode": "all", "max-length": 5, meta.AlternateArgument: "e"}))
	f.ok(f.queue("q", nil))
	if got := shared.meta.Settings(shared.meta.Queue(f.vhost, "q")).Config.GetMaxLength(); got != 5 {
		t.Fatalf("the policy gave a max length of %d", got)
	}
}

func TestAdministrationNeedsTags(t *testing.T) {
	f := newFixture(t)
	maker := shared.Admin(&metapb.User{Name: f.user, Tags: []string{string(auth.Policymaker)}})
	monitor := shared.Admin(&metapb.User{Name: f.user, Tags: []string{string(auth.Monitoring)}})
	policy := func(a Admin, vhost string, operator bool) error {
		return second(a.PutPolicy(f.ctx, &metapb.Policy{Vhost: vhost, Name: "p", Operator: operator, Definition: values{"expires": 1}.proto()}))
	}
	f.ok(policy(maker, f.vhost, false))
	f.ok(second(maker.PutParameter(f.ctx, &metapb.Parameter{Name: f.user, Json: []byte(`"a"`)})))
	f.ok(second(maker.DeleteParameter(f.ctx, f.user)))
	for _, err := range []error{
		policy(maker, defaultVhost, false), policy(maker, f.vhost, true), policy(monitor, f.vhost, false),
		second(monitor.DeletePolicy(f.ctx, f.vhost, "p", false)), second(monitor.DeleteParameter(f.ctx, "p")),
		second(maker.PutVhost(f.ctx, &metapb.Vhost{Name: "new"})), second(maker.DeleteVhost(f.ctx, f.vhost)),
		second(maker.PutUser(f.ctx, &metapb.User{Name: f.user})), second(maker.DeleteUser(f.ctx, f.user)),
		second(maker.PutPermission(f.ctx, fullPermission(defaultVhost, f.user))), second(maker.DeletePermission(f.ctx, f.vhost, f.user)),
		second(maker.DeleteTopicPermission(f.ctx, f.vhost, f.user, "")), maker.SetLimit(f.ctx, &metapb.Limit{Subject: &metapb.Limit_User{User: f.user}}),
	} {
		f.refused(err, wire.AccessRefused)
	}
}

func TestImportIsAllOrNothing(t *testing.T) {
	const noteBytes = 100 << 10
	for name, queues := range map[string]int{"one batch": 2, "several batches": maxBatchBytes/noteBytes + 2} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			vhost := f.vhost + "-imported"
			d := &Definitions{
				Vhosts:    []*metapb.Vhost{{Name: vhost, DefaultQueueType: metapb.QueueType_QUEUE_TYPE_QUORUM}},
				Exchanges: []*metapb.Exchange{{Vhost: vhost, Name: "e", Type: "fanout"}, {Vhost: vhost, Name: "amq.topic", Type: "topic"}},
				Bindings:  []*metapb.Binding{{Vhost: vhost, Source: "e", Destination: "misspelt"}},
			}
			for i := range queues {
				d.Queues = append(d.Queues, &metapb.Queue{
					Vhost: vhost, Name: fmt.Sprint("q", i), Durable: true, Arguments: values{"note": strings.Repeat("x", noteBytes)}.proto(),
				})
			}
			f.refused(shared.Import(f.ctx, d), wire.NotFound, "misspelt")
			if shared.meta.Vhost(vhost) != nil {
				t.Fatal("part of a refused import was applied")
			}
			d.Bindings[0].Destination = "q0"
			f.ok(shared.Import(f.ctx, d))
			f.ok(shared.Import(f.ctx, d))
			page, total := shared.meta.Queues(vhost, 0, 1)
			if total != queues || page[0].Type != metapb.QueueType_QUEUE_TYPE_QUORUM || len(shared.meta.BindingsFrom(vhost, "e")) != 1 {
				t.Fatalf("%d queues and the bindings %v", total, shared.meta.Bindings(vhost))
			}
		})
	}
}
