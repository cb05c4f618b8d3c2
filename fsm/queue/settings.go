package queue

import (
	"math"

	"github.com/warrenmq/warren/proto/shardpb"
)

// unlimited is the value of a limit or a duration that is not set.
const unlimited = math.MaxInt64

// settings is a queue's configuration. No number in it is negative, and
// durations are in milliseconds.
type settings struct {
	messageTTL, expires       int64
	maxLength, maxLengthBytes int64
	deliveryLimit             int64
	retryMin, retryMax        int64
	// route is an encoded shardpb.DeadLetterRoute.
	route         string
	overflow      shardpb.Overflow
	retry         shardpb.Retry
	maxPriority   uint8
	quorum        bool
	singleActive  bool
	requeueToBack bool
	autoDelete    bool
	deadLetter    bool
	lazy          bool
	deduplicate   bool
}

func settingsOf(c *shardpb.QueueConfig) settings {
	s := settings{
		messageTTL:     limitOf(c.MessageTtlMs),
		expires:        limitOf(c.ExpiresMs),
		maxLength:      limitOf(c.MaxLength),
		maxLengthBytes: limitOf(c.MaxLengthBytes),
		deliveryLimit:  limitOf(c.DeliveryLimit),
		retryMin:       max(c.RetryMinMs, 0),
		retryMax:       c.RetryMaxMs,
		route:          string(marshal(c.DeadLetterRoute)),
		overflow:       c.Overflow,
		retry:          c.Retry,
		maxPriority:    uint8(min(c.MaxPriority, math.MaxUint8)),
		quorum:         c.Quorum,
		singleActive:   c.SingleActiveConsumer,
		requeueToBack:  c.Quorum && c.GetDeliveryLimit() < 0,
		autoDelete:     c.AutoDelete,
		deadLetter:     c.DeadLetter,
		lazy:           c.Lazy,
		deduplicate:    c.Deduplicate,
	}
	if s.retryMax <= 0 {
		s.retryMax = s.retryMin
	}
	return s
}

func limitOf(value *int64) int64 {
	if value == nil || *value < 0 {
		return unlimited
	}
	return *value
}

func (s *settings) hasTwoLevels() bool { return s.quorum && s.maxPriority == 0 }

func (s *settings) levelOf(priority uint8) uint8 {
	if s.hasTwoLevels() {
		return uint8(bit(priority >= highPriority))
	}
	return min(priority, s.maxPriority)
}

// retryDelay returns how long a message waits after its latest return: longer
// by the minimum each time, up to the maximum.
func (s *settings) retryDelay(kind SettleKind, returns uint32) int64 {
	delayed := s.retry == shardpb.Retry_RETRY_ALL ||
		s.retry == shardpb.Retry_RETRY_FAILED && kind == RequeueFailed ||
		s.retry == shardpb.Retry_RETRY_RETURNED && kind == Requeue
	switch {
	case !delayed:
		return 0
	case s.retryMin > s.retryMax/int64(returns):
		return s.retryMax
	}
	return s.retryMin * int64(returns)
}

// shownCount returns a message's x-delivery-count, or 0 if it has none.
func (s *settings) shownCount(m *message) uint32 {
	if !s.quorum {
		return 0
	}
	return m.returns
}
