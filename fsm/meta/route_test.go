package meta

import (
	"testing"

	"github.com/warrenmq/warren/fsm/routing"
	"github.com/warrenmq/warren/proto/metapb"
)

// newRouter has the queues a and b on shard 1, and c on shard 2.
func newRouter(t *testing.T) tester {
	m := newTester(t)
	m.must(durableQueue("a"), durableQueue("b"), queueCommand(&metapb.Queue{Name: "c", Shard: 2}))
	return m
}

func (m tester) routed(exchange string, keys ...string) []string {
	m.Helper()
	var targets Targets
	if !m.Route(testVhost, exchange, keysOf(keys...), testContent{}, &targets) {
		m.Fatalf("no exchange %q", exchange)
	}
	return m.reached(&targets)
}

func TestOneCopyPerQueue(t *testing.T) {
	m := newRouter(t)
	m.must(durableExchange("left", routing.Fanout, nil), durableExchange("right", routing.Fanout, nil),
		toExchange("amq.topic", "k.*", "left"), toExchange("amq.topic", "#", "right"), toQueue("amq.topic", "cc", "b"),
		toQueue("left", "", "a"), toQueue("right", "", "a"), toQueue("left", "", "c"),
		toExchange("left", "", "left"), toExchange("right", "", "amq.topic"))
	m.wantNames(m.routed("amq.topic", "k.1"), "a", "c")
	m.wantNames(m.routed("amq.topic", "k.1", "cc", "k.2", "cc"), "a", "b", "c")
	m.wantNames(m.routed("", "c", "a", "none", "c"), "a", "c")
}

func TestArgumentsArePartOfABinding(t *testing.T) {
	m := newRouter(t)
	plain, marked := toQueue("amq.direct", "k", "a"), withArguments(toQueue("amq.direct", "k", "a"), fields{"n": 1})
	m.must(plain, plain, marked, unbound(plain))
	m.wantNames(m.routed("amq.direct", "k"), "a")
	m.must(unbound(marked))
	m.wantNames(m.routed("amq.direct", "k"))
}

func TestAlternates(t *testing.T) {
	m := newRouter(t)
	m.must(durableExchange("first", routing.Direct, fields{AlternateArgument: "second"}),
		durableExchange("second", routing.Direct, nil), durableExchange("empty", routing.Fanout, nil),
		durableExchange("loop", routing.Direct, fields{AlternateArgument: "loop"}),
		durableExchange("dangling", routing.Direct, fields{AlternateArgument: "none"}),
		toQueue("first", "hit", "a"), toExchange("first", "void", "empty"), toQueue("second", "next", "b"), toQueue("amq.fanout", "", "c"))
	m.wantNames(m.routed("first", "next"), "b")
	m.wantNames(m.routed("first", "hit", "next"), "a")
	m.wantNames(m.routed("first", "other"))

	m.must(policyCommand(&metapb.Policy{Name: "p", Pattern: "^(first|second)$"}, fields{AlternateArgument: "amq.fanout"}))
	m.wantNames(m.routed("first", "other"), "c")
	m.wantNames(m.routed("first", "next"), "b")
	m.wantNames(m.routed("first", "void"))
	m.wantNames(m.routed("loop", "k"))
	m.wantNames(m.routed("dangling", "k"))
}

func TestConsistentHashPicksOneQueueDespiteCC(t *testing.T) {
	m := newRouter(t)
	m.must(durableExchange("hash", routing.ConsistentHash, nil), toQueue("hash", "1", "a"), toQueue("hash", "1", "b"), toQueue("hash", "1", "c"))
	got := m.routed("hash", "1", "2", "3", "4", "5", "6", "7", "8")
	if len(got) != 1 {
		t.Fatalf("reached %q", got)
	}
	m.wantNames(m.restarted().routed("hash", "1"), got...)
}

func TestDelayedExchange(t *testing.T) {
	m := newRouter(t)
	later := m.must(durableExchange("later", Delayed, fields{DelayedTypeArgument: routing.Topic})).Exchange
	m.must(durableExchange("again", Delayed, fields{DelayedTypeArgument: routing.Fanout}),
		toQueue("amq.fanout", "", "a"), toExchange("amq.fanout", "", "later"), toQueue("later", "k.*", "b"),
		toExchange("later", "#", "again"), toQueue("again", "", "c"))
	const year = 365 * 24 * 3600 * 1000
	var targets Targets
	for _, delay := range []any{year, "31536000000"} {
		m.Route(testVhost, "amq.fanout", keysOf("k.1"), testContent{fields{DelayHeader: delay}.table()}, &targets)
		m.wantNames(m.reached(&targets), "a")
		if len(targets.Held) != 1 || targets.Held[0] != (Held{2, later.HoldingQueue}) || targets.DelayMs != year || !targets.ByContent {
			t.Fatalf("delay %#v gave %+v", delay, targets)
		}
	}
	for _, delay := range []any{0, -5, "soon", nil} {
		m.Route(testVhost, "later", keysOf("k.1"), testContent{fields{DelayHeader: delay}.table()}, &targets)
		m.wantNames(m.reached(&targets), "b", "c")
	}
	delayed := testContent{fields{DelayHeader: year}.table()}
	m.RouteDue(later.HoldingQueue, keysOf("k.1"), delayed, &targets)
	m.wantNames(m.reached(&targets), "b", "c")

	if m.must(dropQueues(later.HoldingQueue)); m.QueueDeleted(later.HoldingQueue) {
		t.Fatal("the holding queue went without its exchange")
	}
	m.must(dropExchange(testVhost, "later", false))
	if m.RouteDue(later.HoldingQueue, keysOf("k.1"), delayed, &targets) || !targets.Empty() || !m.QueueDeleted(later.HoldingQueue) {
		t.Fatal("the holding queue outlived its exchange")
	}
}

func TestRouteAllocatesNothingAndSaysWhenContentMatters(t *testing.T) {
	m := newRouter(t)
	m.must(toQueue("amq.topic", "a.*", "a"), toExchange("amq.topic", "a.b", "amq.fanout"), toQueue("amq.fanout", "", "c"),
		withArguments(toQueue("amq.match", "", "b"), fields{"h": 1}))
	var targets Targets
	keys, content := keysOf("a.b", "b"), &testContent{fields{"h": 1}.table()}
	for _, exchange := range []string{"amq.match", "amq.topic", ""} {
		allocations := testing.AllocsPerRun(10, func() { m.Route(testVhost, exchange, keys, content, &targets) })
		if allocations != 0 || targets.Empty() || targets.ByContent != (exchange == "amq.match") {
			t.Errorf("exchange %q: %v allocations, %+v", exchange, allocations, targets)
		}
	}
}
