package access

import (
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
)

func TestLosingAPermissionStopsWhatIsUnderWay(t *testing.T) {
	t.Parallel()
	for name, revoke := range map[string]func(tenant){
		"narrowed": func(x tenant) { x.grant(".*", "", "") },
		"deleted":  func(x tenant) { x.delete("permissions/" + x.name + "/" + x.name) },
	} {
		t.Run(name, func(t *testing.T) {
			x := newTenant(t)
			consumer, publisher := x.connect(1), x.connect(2)
			consumer.DeclareQueue("q", nil)
			publisher.Put("q", "unacknowledged")
			harness.Expect(t, consumer.Subscribe("q", nil), "unacknowledged")

			revoke(x)
			harness.Refused(t, consumer.Closed(), amqp.AccessRefused)
			publisher.Begin("", "q", harness.Text("too late"))
			harness.Refused(t, publisher.Closed(), amqp.AccessRefused)
			x.administer().Drain("q", "unacknowledged")
		})
	}
}

func TestDeletingAUserOrVhostClosesItsConnectionsEverywhere(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"user", "vhost"} {
		t.Run(kind, func(t *testing.T) {
			x, bystander := newTenant(t), newTenant(t).connect(1)
			clients := []*harness.Client{x.connect(0), x.connect(1), x.connect(2)}
			x.delete(kind + "s/" + x.name)
			for node, c := range clients {
				harness.Contains(t, harness.Refused(t, c.Closed(), amqp.ConnectionForced).Reason, kind, "deleted")
				harness.Refused(t, tryLogin(x.url(node)), amqp.AccessRefused, amqp.NotAllowed)
			}
			bystander.DeclareQueue("q", nil)
		})
	}
}

func TestPatternsAsPCREReadsThem(t *testing.T) {
	t.Parallel()
	x := newTenant(t)
	conn := harness.Dial(t, x.url(1))
	for _, c := range []struct{ pattern, allowed, refused string }{
		{`^(?!private\.).*`, "public.a", "private.a"},
		{`(?<!-old)$`, "jobs", "jobs-old"},
		{`job`, "my-jobs", "other"},
		{`(?i)^orders$`, "Orders", "Orders2"},
		{`^(\w+)-\1$`, "a-a", "a-b"},
		{`^[[:alpha:]]+\d{2}\z`, "ab12", "ab1"},
		{`^(?>a+)b`, "aab", "aac"},
		// Without a time limit, the refusal would take longer than anyone lives.
		{`^(a|aa|a?)+(?=b)`, "aab", strings.Repeat("a", 200)},
	} {
		x.grant(c.pattern, "", "")
		harness.Check(t, declareExchange(c.allowed, nil)(harness.Open(t, conn)))
		harness.Refused(t, declareExchange(c.refused, nil)(harness.Open(t, conn)), amqp.AccessRefused)
	}
	status, reply, err := x.nodes[0].Request(http.MethodPut, "/api/permissions/"+x.name+"/"+x.name, strings.NewReader(`{"configure":"(open","write":"","read":""}`))
	harness.Check(t, err)
	harness.Equal(t, "status", status, http.StatusBadRequest)
	harness.Contains(t, string(reply), "(open")
}
