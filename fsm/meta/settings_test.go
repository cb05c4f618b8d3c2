package meta

import (
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/proto/metapb"
	"github.com/warrenmq/warren/proto/shardpb"
)

func TestPrecedence(t *testing.T) {
	const quorum = metapb.QueueType_QUEUE_TYPE_QUORUM
	for name, c := range map[string]struct {
		queueType                   metapb.QueueType
		arguments, policy, operator fields
		want                        string
	}{
		"the lowest limit holds": {
			arguments: fields{"x-max-length": 1, "x-message-ttl": 9, "x-expires": 9, "x-max-length-bytes": 0},
			policy:    fields{"max-length": 9, "message-ttl": 2, "expires": 9},
			operator:  fields{"max-length": 9, "message-ttl": 9, "expires": 3},
			want:      "max_length:1 message_ttl_ms:2 expires_ms:3 max_length_bytes:0",
		},
		"a classic queue's overflow argument beats the policy": {
			arguments: fields{"x-overflow": "drop-head"}, policy: fields{"overflow": "reject-publish"},
		},
		"a quorum queue's does not": {
			queueType: quorum, arguments: fields{"x-overflow": "drop-head"}, policy: fields{"overflow": "reject-publish"},
			want: "quorum:true overflow:OVERFLOW_REJECT_PUBLISH",
		},
		"the operator beats the policy": {
			policy: fields{"overflow": "reject-publish", "queue-mode": "lazy"}, operator: fields{"overflow": "drop-head"}, want: "lazy:true",
		},
		"no default delivery limit without a dead-letter exchange": {queueType: quorum, want: "quorum:true"},
		"nor on a classic queue": {
			arguments: fields{"x-dead-letter-exchange": ""},
			want:      `dead_letter:true dead_letter_route:{vhost:"/" queue:"q"}`,
		},
		"but on a quorum queue with one": {
			queueType: quorum, policy: fields{"dead-letter-exchange": "dlx", "dead-letter-routing-key": ""},
			want: `quorum:true dead_letter:true delivery_limit:20 dead_letter_route:{vhost:"/" queue:"q" exchange:"dlx" routing_key:""}`,
		},
		"the dead-letter argument beats the policy": {
			arguments: fields{"x-dead-letter-exchange": "mine"}, policy: fields{"dead-letter-exchange": "theirs", "dead-letter-routing-key": "k"},
			want: `dead_letter:true dead_letter_route:{vhost:"/" queue:"q" exchange:"mine" routing_key:"k"}`,
		},
		"any delivery limit is lower than none": {
			arguments: fields{"x-delivery-limit": -1}, policy: fields{"delivery-limit": 50}, operator: fields{"delivery-limit": -1},
			want: "delivery_limit:50",
		},
		"extensions": {
			arguments: fields{"x-max-priority": 5, "x-single-active-consumer": true, "x-message-deduplication": true, "x-delayed-retry-min": 10},
			policy:    fields{"delayed-retry-type": "failed", "delayed-retry-max": 99},
			want:      "max_priority:5 single_active_consumer:true deduplicate:true retry:RETRY_FAILED retry_min_ms:10 retry_max_ms:99",
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newTester(t)
			q := m.must(queueCommand(&metapb.Queue{Name: "q", Type: c.queueType, Arguments: c.arguments.table()})).Queue
			m.must(policyCommand(&metapb.Policy{Name: "p"}, c.policy), policyCommand(&metapb.Policy{Name: "p", Operator: true}, c.operator))
			want := &shardpb.QueueConfig{}
			if err := prototext.Unmarshal([]byte("id:1 "+c.want), want); err != nil {
				t.Fatal(err)
			}
			if got := m.Settings(q).Config; !proto.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
}

func TestOnlyTheHighestMatchingPolicyApplies(t *testing.T) {
	m := newTester(t)
	q := m.must(durableQueue("orders")).Queue
	for _, step := range []struct {
		policy *metapb.Policy
		want   string
	}{
		{&metapb.Policy{Name: "lookahead", Pattern: `^(?!amq\.)`, Priority: -1}, "lookahead"},
		{&metapb.Policy{Name: "other name", Pattern: "^rders", Priority: 9}, "lookahead"},
		{&metapb.Policy{Name: "exchanges", ApplyTo: ApplyToExchanges, Priority: 9}, "lookahead"},
		{&metapb.Policy{Name: "quorum", ApplyTo: ApplyToQuorumQueues, Priority: 9}, "lookahead"},
		{&metapb.Policy{Name: "broken", Pattern: "(", Priority: 9}, "lookahead"},
		{&metapb.Policy{Name: "classic", Pattern: "der", ApplyTo: ApplyToClassicQueues, Priority: 1}, "classic"},
		{&metapb.Policy{Name: "queues", ApplyTo: ApplyToQueues}, "classic"},
		{&metapb.Policy{Name: "classic", Pattern: "changed"}, "queues"},
	} {
		m.must(policyCommand(step.policy, fields{"max-length": 1}))
		if got := m.Settings(q).Policy.GetName(); got != step.want {
			t.Errorf("after %v the policy is %q, want %q", step.policy, got, step.want)
		}
	}
	if got := m.ExchangePolicies(testVhost, "amq.topic").Policy.GetName(); got != "exchanges" {
		t.Errorf("the exchange's policy is %q", got)
	}
}

func TestSettingsOfAQueueNotYetDeclared(t *testing.T) {
	m := newTester(t)
	m.must(policyCommand(&metapb.Policy{Name: "p"}, fields{"queue-master-locator": "random", "consumer-timeout": 2000, "target-group-size": 5}),
		policyCommand(&metapb.Policy{Name: "p", Operator: true}, fields{"target-group-size": 3}))
	got := m.Settings(&metapb.Queue{Vhost: testVhost, Name: "q", Arguments: fields{"x-queue-master-locator": "min-masters", "x-consumer-timeout": 1000}.table()})
	if got.Locator != "random" || got.ConsumerTimeout != time.Second || got.Replicas != 5 || len(got.Definition().Fields) != 3 {
		t.Errorf("got %+v", got)
	}
}
