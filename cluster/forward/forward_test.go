package forward

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/warrenmq/warren/cluster/group"
	"github.com/warrenmq/warren/fsm/queue"
	"github.com/warrenmq/warren/proto/shardpb"
)

func TestMessagesArriveOnceAndInOrderAcrossLeaderChanges(t *testing.T) {
	const messages, perLeader = 6000, 500
	c := startCluster(t, &shardpb.QueueConfig{Id: 1})
	publisher, consumer := &client{}, c[1].consume(t, 1, true)
	for tag := uint64(1); tag <= messages; tag++ {
		c[0].publish(t, publisher, tag, strconv.AppendUint(nil, tag, 10), 1)
		if tag%perLeader == 0 {
			eventually(t, "a handover", func() bool {
				leader, next, _ := c.roles(t)
				return leader.group.Transfer(t.Context(), next.name) == nil
			})
		}
	}
	consumer.await(t, "every delivery", func() bool { return len(consumer.deliveries) >= messages })
	publisher.await(t, "every confirm", func() bool { return len(publisher.tags) >= messages })
	for i := range messages {
		if publisher.tags[i] != uint64(i+1) || publisher.outcomes[i] != nil {
			t.Fatalf("confirm %d is for tag %d: %v", i+1, publisher.tags[i], publisher.outcomes[i])
		}
		if d := consumer.deliveries[i]; string(d.Record) != strconv.Itoa(i+1) || d.Redelivered {
			t.Fatalf("delivery %d is %q, redelivered %t", i+1, d.Record, d.Redelivered)
		}
	}
}

func TestEachPublishOfARunHasItsOwnOutcome(t *testing.T) {
	c := startCluster(t, &shardpb.QueueConfig{Id: 1},
		&shardpb.QueueConfig{Id: 2, MaxLength: new(int64(1)), Overflow: shardpb.Overflow_OVERFLOW_REJECT_PUBLISH})
	_, follower, _ := c.roles(t)
	publisher := &client{}
	for i, id := range []uint64{1, 2, 2, 1, 2, 1} {
		check(t, follower.link.Publish(t.Context(), &queue.Publish{Queues: []uint64{id}}, publisher, uint64(i+1)))
	}
	check(t, follower.link.Sync(t.Context()))
	publisher.await(t, "six outcomes", func() bool { return len(publisher.tags) == 6 })
	if want := []error{nil, nil, ErrRejected, nil, ErrRejected, nil}; !slices.Equal(publisher.outcomes, want) || !slices.IsSorted(publisher.tags) {
		t.Fatalf("tags %v ended with %v, want %v", publisher.tags, publisher.outcomes, want)
	}
}

func TestLargeMessagesReachEveryQueueWhole(t *testing.T) {
	c := startCluster(t, &shardpb.QueueConfig{Id: 1}, &shardpb.QueueConfig{Id: 2})
	_, second, third := c.roles(t)
	consumers := []*client{third.consume(t, 1, true), third.consume(t, 2, true)}
	var bodies [][]byte
	random := rand.NewChaCha8([32]byte{})
	for i, size := range []int{0, chunkBytes, chunkBytes + 1, 3*fullFrameBytes + 7, maxPendingBytes + 1} {
		body := make([]byte, size)
		_, _ = random.Read(body)
		bodies = append(bodies, body)
		second.publish(t, &client{}, uint64(i), body, 1, 2)
	}
	for _, consumer := range consumers {
		consumer.await(t, "every delivery", func() bool { return len(consumer.deliveries) == len(bodies) })
		for i, d := range consumer.deliveries {
			if !bytes.Equal(d.Record, bodies[i]) {
				t.Fatalf("a message of %d bytes arrived changed, with %d", len(bodies[i]), len(d.Record))
			}
		}
	}
}

func TestPublishWaitsForALeaderThatDoesNotKnowTheQueueYet(t *testing.T) {
	c := startCluster(t)
	leader, follower, _ := c.roles(t)
	name := make([]byte, 255)
	longestRoute := &shardpb.DeadLetterRoute{Vhost: name, Queue: name, Exchange: name, RoutingKey: name}
	var queues []*shardpb.QueueConfig
	for id := range uint64(2*maxSyncQueues + 1) {
		queues = append(queues, &shardpb.QueueConfig{Id: id + 1, DeadLetterRoute: longestRoute})
	}
	last := uint64(len(queues))
	follower.learn(queues...)
	follower.publish(t, &client{}, 1, []byte("early"), last)
	eventually(t, "the batch to be sent", func() bool {
		follower.link.mu.Lock()
		defer follower.link.mu.Unlock()
		return follower.link.sent == 1
	})
	leader.learn(queues...)
	counts, err := follower.link.Inspect(t.Context(), last, false)
	if err != nil || counts.Messages != 1 {
		t.Fatalf("the queue holds %d messages (%v), want 1", counts.Messages, err)
	}
}

func TestConsumerThatDoesNotDrainIsSentOneWindow(t *testing.T) {
	c := startCluster(t, &shardpb.QueueConfig{Id: 1})
	const messages, size = 100, firstWindowBytes/8 - queue.EventOverhead
	stuck := c[0].consume(t, 1, false)
	for tag := range uint64(messages) {
		c[0].publish(t, &client{}, tag, make([]byte, size), 1)
	}
	counts, err := c[0].link.Inspect(t.Context(), 1, false)
	check(t, err)
	stuck.await(t, "its window", func() bool { return len(stuck.deliveries) == 8 })
	if counts.Messages != messages-8 {
		t.Fatalf("%d messages are left for others, want %d", counts.Messages, messages-8)
	}
}

func TestEndedSessionLosesItsDeliveries(t *testing.T) {
	c := startCluster(t, &shardpb.QueueConfig{Id: 1})
	leader, second, third := c.roles(t)
	lost := second.consume(t, 1, false)
	third.publish(t, &client{}, 1, []byte("held"), 1)
	lost.await(t, "the delivery", func() bool { return len(lost.deliveries) == 1 })
	heir := third.consume(t, 1, true)

	leader.catalog.change(func() { leader.catalog.ended[second.session] = true })
	lost.await(t, "the news", func() bool { return errors.Is(lost.ended, ErrExpired) })
	heir.await(t, "the redelivery", func() bool { return len(heir.deliveries) == 1 && heir.deliveries[0].Redelivered })
}

func TestShardWithoutMajorityFailsItsPublishes(t *testing.T) {
	c := startCluster(t, &shardpb.QueueConfig{Id: 1})
	leader, second, third := c.roles(t)
	second.host.Stop(testShard)
	third.host.Stop(testShard)
	publisher := &client{}
	leader.publish(t, publisher, 1, nil, 1)
	publisher.await(t, "an outcome", func() bool { return len(publisher.outcomes) == 1 })
	if !errors.Is(publisher.outcomes[0], ErrUnavailable) {
		t.Fatalf("the publish ended with %v", publisher.outcomes[0])
	}
}

func TestHeadLargerThanAnEntryArrivesWhole(t *testing.T) {
	c := startCluster(t, &shardpb.QueueConfig{Id: 1})
	consumer, head := c[0].consume(t, 1, true), bytes.Repeat([]byte("h"), group.MaxEntryBytes)
	check(t, c[0].link.Publish(t.Context(), &queue.Publish{Queues: []uint64{1}, Head: head, Body: []byte("body")}, nil, 0))
	check(t, c[0].link.Sync(t.Context()))
	consumer.await(t, "the delivery", func() bool { return len(consumer.deliveries) == 1 })
	if !bytes.Equal(consumer.deliveries[0].Record, append(head, "body"...)) {
		t.Fatal("the message arrived changed")
	}
}

func TestGetLooksPastAnyNumberOfExpiredMessages(t *testing.T) {
	link := startCluster(t, &shardpb.QueueConfig{Id: 1})[0].link
	// The messages of one batch expire together, far more of them than one entry removes.
	check(t, link.Run(t.Context(), func(b *queue.Batch) {
		for range 100_000 {
			b.Publish(&queue.Publish{Queues: []uint64{1}, HasTTL: true, TTL: 1})
		}
		b.Publish(&queue.Publish{Queues: []uint64{1}, Body: []byte("live")})
	}))
	for getter := link.Getter(1, nil); ; {
		d, _, found, err := getter.Get(t.Context(), true)
		if !found {
			t.Fatalf("the queue was called empty (%v)", err)
		}
		if string(d.Record) == "live" {
			return
		}
	}
}

func TestSyncAfterAPauseOfADeletedConsumerSucceeds(t *testing.T) {
	n := startCluster(t, &shardpb.QueueConfig{Id: 1})[0]
	gone := n.consume(t, 1, false)
	_, err := n.link.Delete(t.Context(), 1, false, false)
	check(t, err)
	gone.consumer.Pause()
	check(t, n.link.Sync(t.Context()))
}

func TestAckThatNothingFollowsIsCommitted(t *testing.T) {
	c := startCluster(t, &shardpb.QueueConfig{Id: 1})
	leader, second, third := c.roles(t)
	third.consume(t, 1, true)
	second.publish(t, &client{}, 1, []byte("only"), 1)
	eventually(t, "the ack", func() bool {
		shards := leader.links.Led()
		return len(shards) == 1 && shards[0].Machine.Totals().Acked == 1
	})
}
