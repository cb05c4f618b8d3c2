package meta

import (
	"cmp"
	"math"
	"time"

	"github.com/warrenmq/warren/proto/metapb"
	"github.com/warrenmq/warren/proto/shardpb"
)

const (
	// defaultDeliveryLimit is RabbitMQ's. It holds only where the message has
	// somewhere to go, so that no default ever drops one.
	defaultDeliveryLimit = 20

	// MaxPriority is the highest x-max-priority.
	MaxPriority = 255
)

// Overflows maps the values of x-overflow to their meanings.
var Overflows = map[string]shardpb.Overflow{
	"drop-head":          shardpb.Overflow_OVERFLOW_DROP_HEAD,
	"reject-publish":     shardpb.Overflow_OVERFLOW_REJECT_PUBLISH,
	"reject-publish-dlx": shardpb.Overflow_OVERFLOW_REJECT_PUBLISH_DLX,
}

// Retries maps the values of x-delayed-retry-type to their meanings.
var Retries = map[string]shardpb.Retry{
	"disabled": shardpb.Retry_RETRY_DISABLED,
	"all":      shardpb.Retry_RETRY_ALL,
	"failed":   shardpb.Retry_RETRY_FAILED,
	"returned": shardpb.Retry_RETRY_RETURNED,
}

// Settings is what a queue's arguments and policies come to.
type Settings struct {
	InForce
	Config *shardpb.QueueConfig

	// Each of these is zero when it is left to the server's default.
	ConsumerTimeout time.Duration
	Locator         string
	Replicas        int
}

// Settings works out a queue's settings, also before it has been declared.
func (m *Machine) Settings(record *metapb.Queue) Settings {
	m.mu.RLock()
	s := subject{record, m.vhost(record.Vhost).policies, &policyCache{}}
	if q := m.queuesByID[record.Id]; q != nil {
		s = q.subject()
	}
	m.mu.RUnlock()
	return s.settings()
}

// subject is all that a queue's settings depend on. Using it needs no lock.
type subject struct {
	record   *metapb.Queue
	policies *policySet
	cache    *policyCache
}

func (q *queue) subject() subject { return subject{q.record, q.vhost.policies, &q.policy} }

func (s subject) settings() Settings {
	q := s.record
	if q.Holding {
		// Its messages are due when they expire, and then leave as dead letters.
		route := &shardpb.DeadLetterRoute{Vhost: []byte(q.Vhost), Exchange: []byte(q.Name), Delayed: true}
		return Settings{Config: &shardpb.QueueConfig{Id: q.Id, DeadLetter: true, DeadLetterRoute: route}}
	}
	kind := ApplyToClassicQueues
	if q.Type == metapb.QueueType_QUEUE_TYPE_QUORUM {
		kind = ApplyToQuorumQueues
	}
	from := sources{s.cache.match(s.policies, kind, q.Name), q.Arguments}
	settings := Settings{InForce: from.policies, Config: from.config(q)}
	timeoutMs := min(from.stricter("consumer-timeout").GetInteger(), math.MaxInt64/int64(time.Millisecond))
	settings.ConsumerTimeout = time.Duration(timeoutMs) * time.Millisecond
	settings.Locator, _ = cmp.Or(from.policyFirst("queue-leader-locator"), from.policyFirst("queue-master-locator")).AsText()
	settings.Replicas = int(max(from.argument("quorum-initial-group-size").GetInteger(), from.policies.Get("target-group-size").GetInteger()))
	return settings
}

// sources resolves a setting by its policy key; the argument is that key after "x-".
type sources struct {
	policies  InForce
	arguments *metapb.Table
}

func (s sources) argument(key string) *metapb.Value { return s.arguments.Get("x-" + key) }

func (s sources) argumentFirst(key string) *metapb.Value {
	return cmp.Or(s.argument(key), s.policies.Get(key))
}

func (s sources) policyFirst(key string) *metapb.Value {
	return cmp.Or(s.policies.Get(key), s.argument(key))
}

func (s sources) stricter(key string) *metapb.Value {
	return stricter(s.argument(key), s.policies.Get(key))
}

func (s sources) limit(key string) *int64 {
	if n, ok := s.stricter(key).AsInteger(); ok {
		return new(n)
	}
	return nil
}

// config follows RabbitMQ in whether the argument or the policy has the say.
func (s sources) config(q *metapb.Queue) *shardpb.QueueConfig {
	route := s.deadLetterRoute(q)
	config := &shardpb.QueueConfig{
		Id:                   q.Id,
		Quorum:               q.Type == metapb.QueueType_QUEUE_TYPE_QUORUM,
		AutoDelete:           q.AutoDelete,
		MessageTtlMs:         s.limit("message-ttl"),
		ExpiresMs:            s.limit("expires"),
		MaxLength:            s.limit("max-length"),
		MaxLengthBytes:       s.limit("max-length-bytes"),
		Overflow:             Overflows[string(s.argumentFirst("overflow").GetText())],
		DeadLetter:           route != nil,
		DeadLetterRoute:      route,
		MaxPriority:          uint32(min(max(s.argument("max-priority").GetInteger(), 0), MaxPriority)),
		Lazy:                 string(s.argumentFirst("queue-mode").GetText()) == "lazy",
		DeliveryLimit:        s.limit("delivery-limit"),
		SingleActiveConsumer: s.argument("single-active-consumer").GetFlag(),
		Deduplicate:          s.argumentFirst("message-deduplication").GetFlag(),
		Retry:                Retries[string(s.argumentFirst("delayed-retry-type").GetText())],
		RetryMinMs:           s.argumentFirst("delayed-retry-min").GetInteger(),
		RetryMaxMs:           s.argumentFirst("delayed-retry-max").GetInteger(),
	}
	if config.Quorum {
		config.Overflow = Overflows[string(s.policyFirst("overflow").GetText())]
		if config.DeliveryLimit == nil && config.DeadLetter {
			config.DeliveryLimit = new(int64(defaultDeliveryLimit))
		}
	}
	return config
}

func (s sources) deadLetterRoute(q *metapb.Queue) *shardpb.DeadLetterRoute {
	exchange, ok := s.argumentFirst("dead-letter-exchange").AsText()
	if !ok {
		return nil
	}
	route := &shardpb.DeadLetterRoute{Vhost: []byte(q.Vhost), Queue: []byte(q.Name), Exchange: []byte(exchange)}
	if key, ok := s.argumentFirst("dead-letter-routing-key").AsText(); ok {
		route.RoutingKey = append([]byte{}, key...) // not nil, even if empty
	}
	return route
}
