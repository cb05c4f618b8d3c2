package queue

import (
	"encoding/binary"
	"math"

	"github.com/warrenmq/warren/storage"
)

// never is the time of what does not happen. The clock stays below it.
const never = math.MaxInt64

// saturatingAdd adds two numbers, of which b is not negative.
func saturatingAdd(a, b int64) int64 {
	if a > math.MaxInt64-b {
		return math.MaxInt64
	}
	return a + b
}

// message is one queue's reference to a record.
type message struct {
	ref      storage.Extent
	bodySize int64
	// order is unique in the queue. It is negative for a message that was
	// returned to the front.
	order    int64
	deadline int64
	// retryAt is when a delayed message becomes ready or expires, and otherwise 0.
	retryAt int64
	extra   *extra
	returns uint32
	// level is the priority as the queue ranks it.
	level uint8
}

// extra holds the fields that few messages have. It is immutable.
type extra struct {
	chunks   []storage.Extent
	dedupKey string
}

func (m *message) chunks() []storage.Extent {
	if m.extra == nil {
		return nil
	}
	return m.extra.chunks
}

func (m *message) dedupKey() string {
	if m.extra == nil {
		return ""
	}
	return m.extra.dedupKey
}

func (m *message) size() int64 { return recordSize(m.ref, m.chunks()) }

func (m *message) delayed() bool { return m.retryAt != 0 }

// due returns when a waiting message next needs attention.
func (m *message) due() int64 {
	if m.delayed() {
		return m.retryAt
	}
	return m.deadline
}

// A message is stored as its difference from the one before it: a byte that says
// which fields are not as expected, the record's offset, and then those fields.
// That byte is stored plus one, since 0 ends a list of messages in a snapshot.
// Messages of one size that arrive together take two bytes each.
const (
	deltaIndex = 1 << iota
	deltaOrder
	deltaLength
	deltaOverhead
	deltaDeadline
	deltaHistory
	deltaHasExtra

	maxDeltaBytes = 2 + 6*binary.MaxVarintLen64 + 3*binary.MaxVarintLen32
)

func (m *message) overhead() int64 { return int64(m.ref.Length) - m.bodySize }

// delta writes m, but for the contents of its extra.
func (e *encoder) delta(previous, m *message) {
	flags := bit(m.ref.Index != previous.ref.Index)*deltaIndex |
		bit(m.order != previous.order+1)*deltaOrder |
		bit(m.ref.Length != previous.ref.Length)*deltaLength |
		bit(m.overhead() != previous.overhead())*deltaOverhead |
		bit(m.deadline != previous.deadline)*deltaDeadline |
		bit(m.retryAt != previous.retryAt || m.returns != previous.returns || m.level != previous.level)*deltaHistory |
		bit(m.extra != nil)*deltaHasExtra
	e.uint(flags + 1)
	if flags&deltaIndex != 0 {
		e.int(int64(m.ref.Index - previous.ref.Index))
		e.uint(uint64(m.ref.Offset))
	} else {
		e.uint(uint64(m.ref.Offset - previous.ref.Offset - previous.ref.Length))
	}
	if flags&deltaOrder != 0 {
		e.int(m.order - previous.order)
	}
	if flags&deltaLength != 0 {
		e.uint(uint64(m.ref.Length))
	}
	if flags&deltaOverhead != 0 {
		e.int(m.overhead())
	}
	if flags&deltaDeadline != 0 {
		e.int(m.deadline - previous.deadline)
	}
	if flags&deltaHistory != 0 {
		e.int(m.retryAt - previous.retryAt)
		e.uints(uint64(m.returns), uint64(m.level))
	}
}

// delta turns m into the message after it, and reports whether that has an
// extra, which the caller must supply.
func (d *decoder) delta(m *message) (hasExtra bool) {
	flags, overhead := d.uint()-1, m.overhead()
	if flags&deltaIndex != 0 {
		m.ref.Index += uint64(d.int())
		m.ref.Offset = uint32(d.uint())
	} else {
		m.ref.Offset += m.ref.Length + uint32(d.uint())
	}
	if flags&deltaOrder != 0 {
		m.order += d.int()
	} else {
		m.order++
	}
	if flags&deltaLength != 0 {
		m.ref.Length = uint32(d.uint())
	}
	if flags&deltaOverhead != 0 {
		overhead = d.int()
	}
	if flags&deltaDeadline != 0 {
		m.deadline += d.int()
	}
	if flags&deltaHistory != 0 {
		m.retryAt += d.int()
		m.returns, m.level = uint32(d.uint()), uint8(d.uint())
	}
	m.bodySize, m.extra = int64(m.ref.Length)-overhead, nil
	return flags&deltaHasExtra != 0
}
