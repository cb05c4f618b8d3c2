package management

import (
	"cmp"
	"encoding/base64"
	"errors"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/warrenmq/warren/amqp/broker"
	"github.com/warrenmq/warren/amqp/management/stats"
	"github.com/warrenmq/warren/amqp/wire"
	shard "github.com/warrenmq/warren/fsm/queue"
	"github.com/warrenmq/warren/proto/metapb"
)

const (
	defaultBrowseCount = 20
	// maxMessageCount bounds the messages of one get or one page of browsing.
	maxMessageCount = 10000
	// maxPropertyBytes keeps a message's properties within the frame that clients expect them in.
	maxPropertyBytes = wire.DefaultFrameMax - 64
)

// numericProperties holds the highest value of each.
var numericProperties = map[wire.Property]int64{wire.DeliveryMode: math.MaxUint8, wire.Priority: math.MaxUint8, wire.Timestamp: math.MaxInt64}

var ackModes = map[string]shard.SettleKind{
	"ack_requeue_true": shard.Requeue, "reject_requeue_true": shard.RequeueFailed,
	"ack_requeue_false": shard.Ack, "reject_requeue_false": shard.Reject,
}

type message struct {
	PayloadBytes    int            `json:"payload_bytes"`
	Redelivered     bool           `json:"redelivered"`
	Exchange        string         `json:"exchange"`
	RoutingKey      string         `json:"routing_key"`
	MessageCount    uint64         `json:"message_count"`
	Properties      map[string]any `json:"properties"`
	Payload         string         `json:"payload"`
	PayloadEncoding string         `json:"payload_encoding"`
}

func showMessages(list []stats.Browsed, encoding string) []message {
	return mapped(list, func(m stats.Browsed) message {
		shown := message{m.BodyBytes, m.Redelivered, printable(m.Exchange), printable(m.RoutingKey), m.Behind, showProperties(m.Properties), "", "string"}
		text := m.Body
		// Text stays text when it was cut in the middle of a character.
		for cut := 1; len(m.Body) < m.BodyBytes && cut < min(utf8.UTFMax, len(m.Body)+1) && !utf8.Valid(text); cut++ {
			text = m.Body[:len(m.Body)-cut]
		}
		if shown.Payload = string(text); encoding == "base64" || !utf8.Valid(text) {
			shown.Payload, shown.PayloadEncoding = base64.StdEncoding.EncodeToString(m.Body), "base64"
		}
		return shown
	})
}

func showProperties(properties wire.Properties) map[string]any {
	shown := map[string]any{}
	for property := range wire.PropertyCount {
		switch value, present := properties.Get(property); {
		case !present:
		case property == wire.Headers:
			shown[property.String()] = table{properties.Headers().Proto()}
		case numericProperties[property] != 0:
			shown[property.String()] = properties.Number(property)
		default:
			shown[property.String()] = printable(value)
		}
	}
	return shown
}

func encodeProperties(given table) (properties wire.Properties, err error) {
	properties = properties.Without(wire.Headers)
	for property := range wire.PropertyCount {
		if value := given.fields.Get(property.String()); value.GetKind() != nil {
			if properties, err = withProperty(properties, property, value); err != nil {
				return nil, err
			}
		}
	}
	taken := showProperties(properties)
	for _, field := range given.fields.GetFields() {
		if taken[string(field.Name)] == nil && field.Value.GetKind() != nil {
			return nil, badRequest("'%s' is not a message property; custom ones go into 'headers'", field.Name)
		}
	}
	if len(properties) > maxPropertyBytes {
		return nil, badRequest("the properties take more than %d bytes", maxPropertyBytes)
	}
	return properties, nil
}

func withProperty(properties wire.Properties, property wire.Property, value *metapb.Value) (wire.Properties, error) {
	text, isText := value.AsText()
	if n, isNumber := value.AsInteger(); isNumber {
		text, isText = strconv.FormatInt(n, 10), true
	}
	switch highest := numericProperties[property]; {
	case property == wire.Headers:
		if value.GetTable() == nil && (value.GetList() == nil || len(value.GetList().Values) > 0) {
			return nil, badRequest("the property 'headers' must be an object")
		}
		return properties.With(property, wire.TableFromProto(value.GetTable())), nil
	case highest != 0:
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil || n < 0 || n > highest {
			return nil, badRequest("the property '%s' must be a whole number from 0 to %d", property, highest)
		}
		return properties.WithNumber(property, uint64(n)), nil
	case !isText || len(text) > wire.MaxShortString:
		return nil, badRequest("the property '%s' must be a string of up to %d bytes", property, wire.MaxShortString)
	}
	return properties.With(property, []byte(text)), nil
}

// addressed returns a message for the path's exchange.
func (r *request) addressed(routingKey string, properties table) (m broker.Message, err error) {
	if len(routingKey) > wire.MaxShortString {
		return m, badRequest("the field 'routing_key' is longer than %d bytes", wire.MaxShortString)
	}
	m.Exchange, m.RoutingKey = []byte(r.exchange("exchange")), []byte(routingKey)
	m.Properties, err = encodeProperties(properties)
	return m, err
}

func (r *request) publish(client *broker.Client) error {
	body, err := readBody[struct {
		RoutingKey *string  `json:"routing_key"`
		Properties table    `json:"properties"`
		Payload    *string  `json:"payload"`
		Payloads   []string `json:"payloads"`
		Encoding   string   `json:"payload_encoding"`
	}](r, 2*r.MaxMessageBytes+maxBodyBytes) // room for base64 and escapes
	several := len(body.Payloads) > 0
	if err := cmp.Or(err, required("routing_key", body.RoutingKey != nil), required("payload", body.Payload != nil || several)); err != nil {
		return err
	}
	switch {
	case several && body.Payload != nil, len(body.Payloads) > maxMessageCount:
		return badRequest("give either 'payload' or up to %d 'payloads'", maxMessageCount)
	case !several:
		body.Payloads = []string{*body.Payload}
	}
	m, err := r.addressed(*body.RoutingKey, body.Properties)
	if err != nil {
		return err
	}
	if several && int64(len(body.Payloads))*int64(len(m.Properties)) > r.MaxMessageBytes {
		return badRequest("the properties, repeated for each of the 'payloads', are larger than %d bytes", r.MaxMessageBytes)
	}
	bodies := make([][]byte, len(body.Payloads))
	for i, payload := range body.Payloads {
		if bodies[i], err = r.decodePayload(payload, body.Encoding); err != nil {
			return err
		}
	}
	if err := r.checkRoom(); err != nil {
		return err
	}
	var outcome struct {
		Routed  bool  `json:"routed"`
		Refused []int `json:"refused,omitempty"`
	}
	if several {
		outcome.Routed, outcome.Refused, err = client.PublishEach(r.ctx, m, bodies)
	} else {
		m.Body = bodies[0]
		outcome.Routed, err = client.Publish(r.ctx, m)
	}
	if err != nil {
		return err
	}
	return reply(r, outcome)
}

func (r *request) decodePayload(payload, encoding string) (body []byte, err error) {
	switch encoding {
	case "string":
		body = []byte(payload)
	case "base64":
		if body, err = base64.StdEncoding.DecodeString(payload); err != nil {
			return nil, badRequest("the field 'payload' is not base64: %v", err)
		}
	default:
		return nil, badRequest("the field 'payload_encoding' must be 'string' or 'base64'")
	}
	if int64(len(body)) > r.MaxMessageBytes {
		return nil, badRequest("message size %d is larger than configured max size %d", len(body), r.MaxMessageBytes)
	}
	return body, nil
}

// checkRoom refuses a publisher whom AMQP would block.
func (r *request) checkRoom() error {
	if diskFull, _ := r.broker.DiskAlarm(); diskFull || r.Stats.Server.MemoryAlarm() {
		return errors.New("publishers are blocked by a memory or disk alarm")
	}
	return nil
}

func (r *request) traceRoute(client *broker.Client) error {
	body, err := readBody[struct {
		RoutingKey string `json:"routing_key"`
		Headers    table  `json:"headers"`
	}](r, maxBodyBytes)
	if err != nil {
		return err
	}
	m, err := r.addressed(body.RoutingKey, table{}.with("headers", &metapb.Value{Kind: &metapb.Value_Table{Table: cmp.Or(body.Headers.fields, &metapb.Table{})}}))
	if err != nil {
		return err
	}
	queues, delayed, err := client.Trace(r.ctx, m)
	if err != nil {
		return err
	}
	return reply(r, struct {
		Queues  []string `json:"queues"`
		Delayed bool     `json:"delayed"`
	}{orEmpty(queues), delayed})
}

func (r *request) getMessages(client *broker.Client) error {
	body, err := readBody[struct {
		Count    *number `json:"count"`
		AckMode  string  `json:"ackmode"`
		Encoding string  `json:"encoding"`
		Truncate number  `json:"truncate"`
	}](r, maxBodyBytes)
	if err := cmp.Or(err, required("count", body.Count != nil)); err != nil {
		return err
	}
	settlement, known := ackModes[body.AckMode]
	switch {
	case !known:
		return badRequest("the field 'ackmode' must be ack_requeue_true, ack_requeue_false, reject_requeue_true or reject_requeue_false")
	case !slices.Contains([]string{"auto", "base64"}, body.Encoding):
		return badRequest("the field 'encoding' must be 'auto' or 'base64'")
	case *body.Count < 0 || body.Truncate < 0:
		return badRequest("the fields 'count' and 'truncate' cannot be negative")
	}
	q, err := client.ReadableQueue(r.ctx, r.path["queue"])
	if err != nil {
		return err
	}
	var taken []stats.Browsed
	err = client.Borrow(r.ctx, q, func(source *broker.Consumer) error {
		wanted := min(int(*body.Count), maxMessageCount)
		for size := 0; len(taken) < wanted && size < stats.MaxPageBytes; {
			deliveries, remaining, err := source.Take(r.ctx, uint64(wanted-len(taken)))
			if err != nil {
				return err
			} else if len(deliveries) == 0 {
				break
			}
			for i := 0; i < len(deliveries) && size < stats.MaxPageBytes; i++ {
				m, err := stats.Open(&deliveries[i], remaining+uint64(len(deliveries)-1-i), cmp.Or(int(body.Truncate), math.MaxInt))
				if err != nil {
					return err
				}
				taken, size = append(taken, m), size+len(deliveries[i].Record)
			}
		}
		source.Settle(settlement, 1, uint64(len(taken)))
		return nil
	})
	if err != nil {
		return err
	}
	return reply(r, showMessages(taken, body.Encoding))
}

func (r *request) browseMessages(client *broker.Client) error {
	offset, badOffset := r.queryNumber("offset", 0, 0, math.MaxInt32)
	count, badCount := r.queryNumber("count", defaultBrowseCount, 1, maxMessageCount)
	truncate, badTruncate := r.queryNumber("truncate", 0, 0, math.MaxInt32)
	q, err := client.ReadableQueue(r.ctx, r.path["queue"])
	if err := cmp.Or(err, badOffset, badCount, badTruncate); err != nil {
		return err
	}
	found, err := r.Stats.Browse(r.ctx, q, offset, count, cmp.Or(truncate, math.MaxInt))
	if err != nil {
		return err
	}
	return reply(r, showMessages(found, r.query("encoding")))
}

func (r *request) redrive(client *broker.Client) error {
	body, err := readBody[struct {
		Count number `json:"count"`
	}](r, maxBodyBytes)
	if err == nil && body.Count < 0 {
		err = badRequest("the field 'count' cannot be negative")
	}
	if err := cmp.Or(err, r.checkRoom()); err != nil {
		return err
	}
	result, err := client.Redrive(r.ctx, r.path["queue"], cmp.Or(uint64(body.Count), math.MaxUint64))
	if err != nil {
		return err
	}
	return reply(r, map[string]uint64{"moved": result.Moved, "skipped": result.Skipped, "remaining": result.Remaining})
}
