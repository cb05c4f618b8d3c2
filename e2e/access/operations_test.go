package access

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/harness"
)

// need is one permission on one name.
type need struct{ access, name string }

// operation is tried in a vhost that furnish has filled.
type operation struct {
	name  string
	needs []need
	// elsewhere is the reply code in a vhost that is empty, or 0 for success.
	elsewhere int
	try       func(*harness.Client) error
}

var operations = []operation{
	{"exchange.declare", []need{{"configure", "new"}}, 0, declareExchange("new", nil)},
	{"exchange.declare again", []need{{"configure", "x"}}, 0, declareExchange("x", nil)},
	{"exchange.declare alternate", []need{{"configure", "new"}, {"read", "new"}, {"write", "x"}}, 0, declareExchange("new", amqp.Table{"alternate-exchange": "x"})},
	{"exchange.declare passive", nil, amqp.NotFound, func(c *harness.Client) error {
		return c.ExchangeDeclarePassive("x", "fanout", true, false, false, false, nil)
	}},
	{"exchange.delete", []need{{"configure", "x"}}, 0, func(c *harness.Client) error { return c.ExchangeDelete("x", false, false) }},
	{"exchange.bind", []need{{"read", "y"}, {"write", "x"}}, amqp.NotFound, func(c *harness.Client) error { return c.ExchangeBind("x", "", "y", false, nil) }},
	{"exchange.unbind", []need{{"read", "x"}, {"write", "y"}}, 0, func(c *harness.Client) error { return c.ExchangeUnbind("y", "", "x", false, nil) }},
	{"queue.declare", []need{{"configure", "new"}}, 0, declareQueue("new", nil)},
	{"queue.declare again", []need{{"configure", "q"}}, 0, declareQueue("q", nil)},
	{"queue.declare unnamed", []need{{"configure", "amq.gen-"}}, 0, declareQueue("", nil)},
	{"queue.declare dead letters", []need{{"configure", "new"}, {"read", "new"}, {"write", "x"}}, 0, declareQueue("new", amqp.Table{"x-dead-letter-exchange": "x"})},
	{"queue.declare dead letters by default", []need{{"configure", "new"}, {"read", "new"}, {"write", "amq.default"}}, 0, declareQueue("new", amqp.Table{"x-dead-letter-exchange": ""})},
	{"queue.declare passive", nil, amqp.NotFound, func(c *harness.Client) error {
		return failure(c.QueueDeclarePassive("q", true, false, false, false, nil))
	}},
	{"queue.delete", []need{{"configure", "q"}}, 0, func(c *harness.Client) error { return failure(c.QueueDelete("q", false, false, false)) }},
	{"queue.bind", []need{{"read", "x"}, {"write", "q"}}, amqp.NotFound, func(c *harness.Client) error { return c.QueueBind("q", "", "x", false, nil) }},
	{"queue.unbind", []need{{"read", "y"}, {"write", "q"}}, 0, func(c *harness.Client) error { return c.QueueUnbind("q", "", "y", nil) }},
	{"queue.purge", []need{{"read", "q"}}, amqp.NotFound, func(c *harness.Client) error { return failure(c.QueuePurge("q", false)) }},
	{"basic.get", []need{{"read", "q"}}, amqp.NotFound, func(c *harness.Client) error {
		_, _, err := c.Get("q", true)
		return err
	}},
	{"basic.consume", []need{{"read", "q"}}, amqp.NotFound, consume("q")},
	{"basic.consume replies", nil, 0, consume(replyQueue)},
	{"basic.publish", []need{{"write", "x"}}, amqp.NotFound, publish("x", "", nil)},
	{"basic.publish by default", []need{{"write", "amq.default"}}, 0, publish("", "q", nil)},
	{"basic.publish with a copy", []need{{"write", "amq.default"}}, 0, publish("", "none", amqp.Table{"CC": []any{"q"}})},
	{"basic.publish a reply", []need{{"write", "amq.default"}}, 0, publish("", replyQueue+".gone", nil)},
	{"tx.commit", []need{{"write", "x"}}, amqp.NotFound, func(c *harness.Client) error {
		if c.Tx() != nil || c.Publish("x", "", false, false, harness.Text("intruder")) != nil || c.TxCommit() != nil {
			return c.Closed()
		}
		return nil
	}},
}

const replyQueue = "amq.rabbitmq.reply-to"

func failure[T any](_ T, err error) error { return err }

func declareExchange(name string, args amqp.Table) func(*harness.Client) error {
	return func(c *harness.Client) error {
		return c.ExchangeDeclare(name, "fanout", true, false, false, false, args)
	}
}

func declareQueue(name string, args amqp.Table) func(*harness.Client) error {
	return func(c *harness.Client) error { return failure(c.QueueDeclare(name, true, false, false, false, args)) }
}

func consume(queue string) func(*harness.Client) error {
	return func(c *harness.Client) error { return failure(c.Consume(queue, "", true, false, false, false, nil)) }
}

func publish(exchange, key string, headers amqp.Table) func(*harness.Client) error {
	return func(c *harness.Client) error {
		if err := c.Confirm(false); err != nil {
			return err
		}
		confirmation, err := c.PublishWithDeferredConfirm(exchange, key, false, false, amqp.Publishing{Headers: headers, Body: []byte("intruder")})
		if err != nil || !confirmation.Wait() {
			return c.Closed()
		}
		return nil
	}
}

// furnish leads exchange x through y to queue q, which holds a message. The
// function that it returns requires that nothing of this has changed.
func furnish(t *testing.T, admin *harness.Client) (requireUntouched func()) {
	admin.DeclareExchange("x", "fanout", nil)
	admin.DeclareExchange("y", "fanout", nil)
	admin.DeclareQueue("q", nil)
	harness.Check(t, admin.ExchangeBind("y", "", "x", false, nil))
	admin.Bind("q", "y", "")
	admin.Put("q", "kept")
	return func() {
		admin.Send("x", "", harness.Text("routed"))
		admin.Drain("q", "kept", "routed")
		harness.Equal(t, "something was made", admin.HasQueue("new") || admin.HasExchange("new"), false)
	}
}

// patternFor matches the names of the needs of one kind of access.
func patternFor(access string, needs []need) string {
	patterns := []string{"^nothing$"}
	for _, n := range needs {
		if n.access == access {
			patterns = append(patterns, "^"+regexp.QuoteMeta(n.name))
		}
	}
	return strings.Join(patterns, "|")
}

// One connection sees every change of permissions, which are made through another node.
func TestEveryOperationNeedsExactlyItsPermissions(t *testing.T) {
	t.Parallel()
	for _, op := range operations {
		t.Run(op.name, func(t *testing.T) {
			x := newTenant(t)
			requireUntouched, conn := furnish(t, x.administer()), harness.Dial(t, x.url(1))
			for _, withheld := range op.needs {
				patterns := map[string]string{"configure": ".*", "write": ".*", "read": ".*"}
				patterns[withheld.access] = "^(?!" + regexp.QuoteMeta(withheld.name) + ")"
				x.grant(patterns["configure"], patterns["write"], patterns["read"])
				refusal := harness.Refused(t, op.try(harness.Open(t, conn)), amqp.AccessRefused)
				harness.Contains(t, refusal.Reason, withheld.access+" access", "'"+withheld.name, x.name)
			}
			requireUntouched()
			x.grant(patternFor("configure", op.needs), patternFor("write", op.needs), patternFor("read", op.needs))
			harness.Check(t, op.try(harness.Open(t, conn)))
		})
	}
}

func TestNoOperationReachesAnotherVhost(t *testing.T) {
	t.Parallel()
	victim := newTenant(t)
	requireUntouched := furnish(t, victim.administer())
	for _, op := range operations {
		t.Run(op.name, func(t *testing.T) {
			if err := op.try(newTenant(t).connect(1)); op.elsewhere != 0 {
				harness.Refused(t, err, op.elsewhere)
			} else {
				harness.Check(t, err)
			}
		})
	}
	requireUntouched()

	stranger := newTenant(t)
	for _, vhost := range []string{victim.name, "missing"} {
		harness.Contains(t, harness.Refused(t, tryLogin(loginURL(victim.nodes[1], stranger.name, stranger.name, vhost)), amqp.NotAllowed).Reason, vhost)
	}
}

func TestForwardingStaysInItsVhost(t *testing.T) {
	t.Parallel()
	requireUntouched, c := furnish(t, newTenant(t).administer()), newTenant(t).connect(1)
	c.DeclareExchange("unbound", "fanout", amqp.Table{"alternate-exchange": "x"})
	c.Send("unbound", "", harness.Text("alternate"))
	harness.Receive(t, c.Returns)

	c.DeclareQueue("dying", amqp.Table{"x-message-ttl": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "q"})
	c.DeclareQueue("q", nil)
	c.Put("dying", "dead")
	c.Drain("q", "dead")
	requireUntouched()
}

func TestRepliesStayInTheirVhost(t *testing.T) {
	t.Parallel()
	x, stranger := newTenant(t), newTenant(t)
	caller := x.connect(1)
	caller.DeclareQueue("requests", nil)
	replies, err := caller.Consume(replyQueue, "", true, false, false, false, nil)
	harness.Check(t, err)
	caller.Send("", "requests", amqp.Publishing{ReplyTo: replyQueue})
	address := caller.Take("requests").ReplyTo
	for node := range x.nodes {
		outsider, insider := stranger.connect(node), x.connect(node)
		outsider.Put(address, "forged")
		insider.Put(address, "real")
		harness.Expect(t, replies, "real")
		harness.Equal(t, "who sees the address", []bool{outsider.HasQueue(address), insider.HasQueue(address)}, []bool{false, true})
	}
}

func TestTopicPermissionsCoverEveryKey(t *testing.T) {
	t.Parallel()
	x := newTenant(t)
	c, own := x.connect(1), x.name+".news"
	c.DeclareQueue("q", nil)
	c.DeclareExchange("x", "fanout", nil)
	c.Send("amq.topic", "other", harness.Text("before the rule"))
	x.put("topic-permissions/"+x.name+"/"+x.name, object{"exchange": "amq.topic", "write": `^{username}\.`, "read": `^{vhost}\.`})
	harness.Refused(t, publish("amq.topic", "other", nil)(c), amqp.AccessRefused)

	uses := func(key string) []func(*harness.Client) error {
		return []func(*harness.Client) error{
			publish("amq.topic", key, nil),
			publish("amq.topic", own, amqp.Table{"CC": []any{key}}),
			publish("amq.topic", own, amqp.Table{"BCC": []any{key}}),
			func(c *harness.Client) error { return c.QueueBind("q", key, "amq.topic", false, nil) },
			func(c *harness.Client) error { return c.QueueUnbind("q", key, "amq.topic", nil) },
			func(c *harness.Client) error { return c.ExchangeBind("x", key, "amq.topic", false, nil) },
			func(c *harness.Client) error { return c.ExchangeUnbind("x", key, "amq.topic", false, nil) },
		}
	}
	for _, use := range uses("#") {
		harness.Contains(t, harness.Refused(t, use(harness.Open(t, c.Conn)), amqp.AccessRefused).Reason, "topic '#'")
	}
	for _, use := range slices.Concat(uses(own), []func(*harness.Client) error{publish("amq.direct", "other", nil)}) {
		harness.Check(t, use(harness.Open(t, c.Conn)))
	}
	x.delete("topic-permissions/" + x.name + "/" + x.name)
	harness.Check(t, publish("amq.topic", "other", nil)(harness.Open(t, c.Conn)))
}

func TestOnlyAnImpersonatorSignsForOthers(t *testing.T) {
	t.Parallel()
	x := newTenant(t)
	c := x.connect(1)
	c.Send("amq.fanout", "", amqp.Publishing{UserId: x.name})
	c.Begin("amq.fanout", "", amqp.Publishing{UserId: "guest"})
	harness.Refused(t, c.Closed(), amqp.PreconditionFailed)
	x.put("users/"+x.name, object{"tags": "impersonator"})
	harness.Open(t, c.Conn).Send("amq.fanout", "", amqp.Publishing{UserId: "guest"})
}
