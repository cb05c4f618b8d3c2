package wire

import "math/bits"

// Property names one of a message's properties.
type Property uint8

// The properties, in their order on the wire.
const (
	ContentType Property = iota
	ContentEncoding
	Headers
	DeliveryMode
	Priority
	CorrelationID
	ReplyTo
	Expiration
	MessageID
	Timestamp
	Type
	UserID
	AppID
	ClusterID
	// PropertyCount is the number of properties, for ranging over them.
	PropertyCount
)

var propertyNames = [PropertyCount]string{
	"content_type", "content_encoding", "headers", "delivery_mode", "priority", "correlation_id", "reply_to",
	"expiration", "message_id", "timestamp", "type", "user_id", "app_id", "cluster_id",
}

// String returns the property's name as the HTTP API spells it.
func (p Property) String() string { return propertyNames[p] }

func (p Property) flag() uint16 { return 0x8000 >> p }

func (p Property) size() int {
	switch p {
	case Headers:
		return longPrefixed
	case DeliveryMode, Priority:
		return 1
	case Timestamp:
		return 8
	}
	return shortPrefixed
}

// firstProperty returns the first of the properties that flags announce.
func firstProperty(flags uint16) Property { return Property(bits.LeadingZeros16(flags)) }

// Properties is a message's property flags and list in their wire encoding.
// The zero value has no properties. Readers return views; edits return copies
// in which the other properties keep their exact bytes.
type Properties []byte

const flagBytes = 2

var noProperties = Properties{0, 0}

func (p Properties) orEmpty() Properties {
	if len(p) < flagBytes {
		return noProperties
	}
	return p
}

// Validate checks properties that come from outside, their headers included.
func (p Properties) Validate() error {
	if len(p) < flagBytes {
		return Errorf(FrameError, "content header has no property flags")
	}
	rest := []byte(p[flagBytes:])
	for flags := be.Uint16(p); flags != 0; {
		prop := firstProperty(flags)
		if prop >= PropertyCount {
			return Errorf(SyntaxError, "content header announces an unknown property")
		}
		field, after, ok := cutSized(rest, prop.size())
		if !ok {
			return Errorf(SyntaxError, "property %s is cut short", prop)
		}
		if prop == Headers {
			if err := Table(field).Validate(); err != nil {
				return err
			}
		}
		rest, flags = after, flags&^prop.flag()
	}
	if len(rest) > 0 {
		return Errorf(SyntaxError, "content header has %d bytes after its last property", len(rest))
	}
	return nil
}

// Has reports whether a property is present, even if empty.
func (p Properties) Has(prop Property) bool {
	return len(p) >= flagBytes && be.Uint16(p)&prop.flag() != 0
}

// from returns the bytes from where prop is, or would be, to the end.
func (p Properties) from(prop Property) []byte {
	rest := []byte(p[flagBytes:])
	for flags := be.Uint16(p); firstProperty(flags) < prop; {
		earlier := firstProperty(flags)
		_, rest, _ = cutSized(rest, earlier.size())
		flags &^= earlier.flag()
	}
	return rest
}

// Get returns a property's bytes without their length: for most, the text.
func (p Properties) Get(prop Property) (value []byte, ok bool) {
	if p.Has(prop) {
		value, _, ok = cutSized(p.from(prop), prop.size())
	}
	return value, ok
}

// Number returns DeliveryMode, Priority or Timestamp, or zero if it is absent.
func (p Properties) Number(prop Property) uint64 {
	value, _ := p.Get(prop)
	var n uint64
	for _, b := range value {
		n = n<<8 | uint64(b)
	}
	return n
}

// Headers returns the headers, empty if there are none.
func (p Properties) Headers() Table {
	value, _ := p.Get(Headers)
	return value
}

// With returns a copy with a text property, or Headers, set to value.
func (p Properties) With(prop Property, value []byte) Properties {
	return p.splice(prop, value, true)
}

// WithNumber returns a copy with DeliveryMode, Priority or Timestamp set to n.
func (p Properties) WithNumber(prop Property, n uint64) Properties {
	return p.With(prop, be.AppendUint64(nil, n)[8-prop.size():])
}

// Without returns a copy that lacks the property.
func (p Properties) Without(prop Property) Properties { return p.splice(prop, nil, false) }

func (p Properties) splice(prop Property, value []byte, present bool) Properties {
	const longestPrefix = 4
	p = p.orEmpty()
	after := p.from(prop)
	out := append(make(Properties, 0, len(p)+longestPrefix+len(value)), p[:len(p)-len(after)]...)
	if p.Has(prop) {
		_, after, _ = cutSized(after, prop.size())
	}
	flags := be.Uint16(p) &^ prop.flag()
	if present {
		flags |= prop.flag()
		out = appendSized(out, value, prop.size())
	}
	be.PutUint16(out, flags)
	return append(out, after...)
}
