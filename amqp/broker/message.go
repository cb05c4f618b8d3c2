package broker

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/cluster/forward"
	"github.com/warrenmq/warren/fsm/queue"
)

const recordFormat = 1

// maxExpirationMillis is a hundred years, which keeps deadlines far from overflow.
const maxExpirationMillis = 100 * 365 * 24 * 60 * 60 * 1000

// The headers that the broker acts on.
const (
	headerCC            = "CC"
	headerBCC           = "BCC"
	headerDeduplication = "x-deduplication-header"
	headerDeliveryCount = "x-delivery-count"
)

var errBadRecord = errors.New("stored message is malformed")

// Message is a view of one message; it owns none of its bytes.
//
// A shard stores it as one record: the format; Died; the exchange, the routing key,
// each BCC key and the properties, all behind their lengths; then the body.
type Message struct {
	Exchange, RoutingKey []byte
	// BCC holds the keys of the BCC header, which a stored message has lost.
	BCC        [][]byte
	Properties wire.Properties
	Body       []byte
	// Died says that the broker, rather than a client, wrote the x-death header.
	Died bool
}

// appendHead appends all of the message's record but the body.
func (m *Message) appendHead(dst []byte) []byte {
	var died byte
	if m.Died {
		died = 1
	}
	dst = appendField(append(dst, recordFormat, died), m.Exchange)
	dst = appendField(dst, m.RoutingKey)
	dst = binary.AppendUvarint(dst, uint64(len(m.BCC)))
	for _, key := range m.BCC {
		dst = appendField(dst, key)
	}
	return appendField(dst, m.Properties)
}

func appendField(dst, field []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(field))), field...)
}

// Decode makes m a view of a stored record.
func (m *Message) Decode(record []byte) error {
	if len(record) < 2 {
		return errBadRecord
	}
	if record[0] != recordFormat {
		return fmt.Errorf("stored message has format %d, but this version reads only format %d", record[0], recordFormat)
	}
	m.Died = record[1] != 0
	r := recordReader{rest: record[2:]}
	m.Exchange, m.RoutingKey, m.BCC = r.field(), r.field(), nil
	for n := r.length(); n > 0 && r.err == nil; n-- {
		m.BCC = append(m.BCC, r.field())
	}
	m.Properties = r.field()
	m.Body = r.rest
	return r.err
}

type recordReader struct {
	rest []byte
	err  error
}

// length reads a number that cannot exceed the bytes that follow it.
func (r *recordReader) length() int {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 || n > uint64(len(r.rest)-size) {
		r.rest, r.err = nil, errBadRecord
		return 0
	}
	r.rest = r.rest[size:]
	return int(n)
}

func (r *recordReader) field() []byte {
	n := r.length()
	field := r.rest[:n:n]
	r.rest = r.rest[n:]
	return field
}

// appendKeys appends every key that the message is routed by.
func (m *Message) appendKeys(keys [][]byte) [][]byte {
	cc, _ := m.Properties.Headers().Get(headerCC)
	return append(appendTexts(append(keys, m.RoutingKey), cc), m.BCC...)
}

func appendTexts(texts [][]byte, array wire.Value) [][]byte {
	for item := range array.Items() {
		if text, ok := item.Text(); ok {
			texts = append(texts, text)
		}
	}
	return texts
}

// command returns the command that stores the message, without its queues.
// The record's head is built in scratch.
func (m *Message) command(scratch []byte) (queue.Publish, error) {
	p := queue.Publish{
		Head:     m.appendHead(scratch[:0]),
		Body:     m.Body,
		BodySize: uint64(len(m.Body)),
		Priority: uint8(m.Properties.Number(wire.Priority)),
	}
	if key, ok := m.Properties.Headers().Get(headerDeduplication); ok {
		p.DedupKey = key.Bytes()
		if n, isInt := key.Int(); isInt {
			// Clients choose an integer's width freely.
			p.DedupKey = wire.IntValue(n).Bytes()
		}
	}
	if text, ok := m.Properties.Get(wire.Expiration); ok {
		millis, err := strconv.ParseInt(string(text), 10, 64)
		if err != nil || millis < 0 || millis > maxExpirationMillis {
			return p, wire.Errorf(wire.PreconditionFailed,
				"invalid expiration '%s': must be a whole number of milliseconds from 0 to %d", string(text), maxExpirationMillis)
		}
		p.HasTTL, p.TTL = true, millis
	}
	return p, nil
}

// Open makes m a delivery's message as its consumer is to see it.
func (m *Message) Open(d *forward.Delivery) error {
	if err := m.Decode(d.Record); err != nil {
		return wire.Errorf(wire.InternalError, "%v", err)
	}
	if d.DeliveryCount > 0 {
		headers := m.Properties.Headers().With(headerDeliveryCount, wire.IntValue(int64(d.DeliveryCount)))
		m.Properties = m.Properties.With(wire.Headers, headers)
	}
	return nil
}
