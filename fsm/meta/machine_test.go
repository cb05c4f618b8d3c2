package meta

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/fsm/routing"
	"github.com/warrenmq/warren/proto/metapb"
)

func TestQueueIDsAreNeverReused(t *testing.T) {
	m := newTester(t)
	first := m.must(durableQueue("q")).Queue
	if again := m.must(durableQueue("q")); !again.Existed || again.Queue.Id != first.Id {
		t.Fatalf("redeclare gave %v", again)
	}
	m.must(dropQueues(first.Id))
	m = m.restarted()
	second := m.must(durableQueue("q")).Queue
	m.must(dropQueues(first.Id))
	if second.Id == first.Id || m.Queue(testVhost, "q") == nil {
		t.Fatal("deleting the old queue again removed the new one")
	}
	if !m.QueueDeleted(first.Id) || m.QueueDeleted(second.Id) || m.QueueDeleted(second.Id+1) {
		t.Fatal("only the first queue is deleted")
	}
}

func TestAutoDeleteExchangesGoWithTheirLastOutgoingBinding(t *testing.T) {
	m := newTester(t)
	q := m.must(durableQueue("q")).Queue
	for _, name := range []string{"a", "b", "never-bound"} {
		m.must(exchangeCommand(&metapb.Exchange{Name: name, Type: routing.Direct, AutoDelete: true}))
	}
	m.must(toExchange("a", "", "b"), toQueue("b", "1", "q"), toQueue("b", "2", "q"), unbound(toQueue("never-bound", "", "q")))
	m.expect(metapb.Status_STATUS_IN_USE, dropExchange(testVhost, "b", true))
	if m.must(unbound(toQueue("b", "1", "q"))); m.Exchange(testVhost, "b") == nil {
		t.Fatal("b went while it had a binding")
	}
	m.must(dropQueues(q.Id))
	if m.Exchange(testVhost, "a") != nil || m.Exchange(testVhost, "b") != nil || m.Exchange(testVhost, "never-bound") == nil {
		t.Fatalf("left: %v", m.Exchanges(testVhost))
	}
}

func TestBindRefusals(t *testing.T) {
	m := newTester(t)
	m.must(durableQueue("q"), durableExchange("hash", routing.ConsistentHash, nil))
	for _, command := range []*metapb.Command{toQueue("none", "", "q"), toQueue("hash", "1", "none"), toExchange("hash", "1", "q")} {
		m.expect(metapb.Status_STATUS_NOT_FOUND, command)
	}
	for _, command := range []*metapb.Command{
		toQueue("", "q", "q"), toExchange("amq.topic", "", ""), toQueue("hash", "heavy", "q"),
		withArguments(toQueue("amq.match", "", "q"), fields{"x-match": "\xff"}),
	} {
		m.expect(metapb.Status_STATUS_INVALID, command)
	}
	if got := m.Bindings(""); len(got) != 0 {
		t.Fatalf("refused bindings were kept: %v", got)
	}
}

func TestExclusiveAndTransientLifetimes(t *testing.T) {
	m := newTester(t)
	m.must(startCommand("b", 1, false))
	owned := func(name string, session, connection uint64) *metapb.Command {
		return queueCommand(&metapb.Queue{Name: name, Durable: true, Owner: &metapb.Owner{Session: session, Connection: connection}})
	}
	m.must(owned("a1", 1, 1), owned("a2", 1, 2), owned("b1", 2, 1), durableQueue("durable"), queueCommand(&metapb.Queue{Name: "transient"}),
		exchangeCommand(&metapb.Exchange{Name: "transient", Type: routing.Fanout}), toQueue("transient", "", "durable"))

	m.must(&metapb.Command{Change: &metapb.Command_ReleaseOwner{ReleaseOwner: &metapb.Owner{Session: 1, Connection: 1}}})
	m.wantNames(m.queueNames(), "a2", "b1", "durable", "transient")

	m = m.restarted()
	m.must(startCommand("a", 2, false))
	m.wantNames(m.queueNames(), "b1", "durable", "transient")
	m.expect(metapb.Status_STATUS_SESSION_ENDED, owned("late", 1, 3))

	m.must(startCommand("a", 3, true))
	m.wantNames(m.queueNames(), "durable")
	if m.Exchange(testVhost, "transient") != nil || len(m.Bindings("")) != 0 {
		t.Fatal("a cold start left the transient exchange or its binding")
	}
}

func TestDeletingAUserOrVhostTakesWhatBelongsToIt(t *testing.T) {
	m := newTester(t)
	m.must(userCommand("u"), userCommand("v"), grantCommand(testVhost, "u"), grantCommand(testVhost, "v"))
	access := m.AccessIndex()
	m.must(durableQueue("q"), durableExchange("later", Delayed, fields{DelayedTypeArgument: "direct"}))
	if m.AccessIndex() != access {
		t.Fatal("a declare moved the access index")
	}
	m.must(&metapb.Command{Change: &metapb.Command_DeleteUser{DeleteUser: "u"}}, userCommand("u"))
	if m.Permission(testVhost, "u") != nil || m.Permission(testVhost, "v") == nil || m.AccessIndex() == access {
		t.Fatalf("permissions: %v", m.Permissions(""))
	}
	m.must(&metapb.Command{Change: &metapb.Command_DeleteVhost{DeleteVhost: testVhost}}, vhostCommand(testVhost))
	if len(m.QueueCounts()) != 0 || len(m.Permissions("")) != 0 {
		t.Fatalf("left queues %v and permissions %v", m.QueueCounts(), m.Permissions(""))
	}
}

func TestQueueLimit(t *testing.T) {
	m := newTester(t)
	m.must(queueLimitCommand(testVhost, 1), vhostCommand(testVhost), durableQueue("a"), durableQueue("a"))
	m.expect(metapb.Status_STATUS_LIMIT_REACHED, durableQueue("b"))
	m.must(queueLimitCommand(testVhost, -1), durableQueue("b"))
}

func TestSeedRunsOnce(t *testing.T) {
	m := newTester(t)
	seed := batchCommand(userCommand("guest"))
	seed.GetBatch().Seed = true
	m.must(seed, &metapb.Command{Change: &metapb.Command_DeleteUser{DeleteUser: "guest"}})
	m = m.restarted()
	if m.must(seed); !m.Seeded() || m.User("guest") != nil {
		t.Fatal("a second seed brought the deleted user back")
	}
}

func TestRequestsRunOnce(t *testing.T) {
	m := newTester(t)
	request := func(number, settledBelow uint64) *metapb.Command {
		command := durableQueue("q")
		command.Request = &metapb.RequestID{Session: 1, Number: number, SettledBelow: settledBelow}
		return command
	}
	first := m.must(request(1, 1))
	m.must(dropQueues(first.Queue.Id))
	m = m.restarted()
	if again := m.must(request(1, 1)); !proto.Equal(again, first) || m.Queue(testVhost, "q") != nil {
		t.Fatalf("the repeat gave %v, or ran; the first gave %v", again, first)
	}
	m.must(request(3, 3))
	m.expect(metapb.Status_STATUS_STALE, request(2, 1))

	for number := range uint64(MaxPendingRequests + 10) {
		m.must(request(4+number, 3))
	}
	if kept := len(m.requests[1].Results); kept != MaxPendingRequests {
		t.Fatalf("%d results are kept", kept)
	}
	m.must(startCommand("a", 2, false))
	if m.expect(metapb.Status_STATUS_SESSION_ENDED, request(1<<20, 3)); len(m.requests) != 0 {
		t.Fatal("results outlived their session")
	}
}

func TestQueuesArePagedInOrder(t *testing.T) {
	m := newTester(t)
	m.must(vhostCommand("v"), durableExchange("hidden", Delayed, fields{DelayedTypeArgument: "topic"}))
	m.must(queueCommand(&metapb.Queue{Vhost: "v", Name: "b"}), queueCommand(&metapb.Queue{Vhost: "v", Name: "a"}))
	m.must(durableQueue("z"), durableQueue("x"), durableQueue("y"))
	const all = "xyzab"
	for offset := range len(all) + 1 {
		for limit := range len(all) + 2 {
			page, total := m.Queues("", offset, limit)
			got := ""
			for _, q := range page {
				got += q.Name
			}
			if want := all[offset:min(offset+limit, len(all))]; got != want || total != len(all) {
				t.Errorf("offset %d, limit %d: %q of %d, want %q", offset, limit, got, total, want)
			}
		}
	}
}

func TestNewerFormatsAreRefusedByName(t *testing.T) {
	m := newTester(t)
	_, applyErr := m.Apply(9, encode(&metapb.Command{Format: format + 1}))
	var snapshot bytes.Buffer
	if _, err := protodelim.MarshalTo(&snapshot, &metapb.SnapshotHeader{Format: format + 1}); err != nil {
		t.Fatal(err)
	}
	for _, err := range []error{applyErr, m.Restore(9, &snapshot)} {
		if !strings.Contains(fmt.Sprint(err), "has format 2") {
			t.Errorf("got %v", err)
		}
	}
}

func TestTruncatedSnapshotChangesNothing(t *testing.T) {
	m := newTester(t)
	m.must(durableQueue("q"), toQueue("amq.topic", "#", "q"))
	saved := m.saved()
	for size := range len(saved) {
		if m.Restore(99, bytes.NewReader(saved[:size])) == nil {
			t.Fatalf("%d of %d bytes were restored", size, len(saved))
		}
	}
	if !bytes.Equal(m.saved(), saved) {
		t.Fatal("a failed restore changed the state")
	}
}
