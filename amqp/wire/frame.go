// Package wire encodes and decodes AMQP 0-9-1 with RabbitMQ's extensions:
// frames, methods, field tables, content properties and reply codes.
//
// Encoders append to a byte slice. Decoders report malformed input as *Error.
// Decoded []byte fields alias the input; strings and the tables of methods are
// copies.
package wire

import "encoding/binary"

// Greeting is the protocol header that opens a connection.
const Greeting = "AMQP\x00\x00\x09\x01"

const (
	// FrameOverhead is the size of a frame apart from its payload.
	FrameOverhead = frameHeadBytes + 1
	// MinFrameMax is the least frame size that peers may agree on.
	MinFrameMax = 4096
	// DefaultFrameMax is the frame size that clients expect to be offered.
	DefaultFrameMax = 128 << 10
	// MaxShortString is the longest name, key or text property, in bytes.
	MaxShortString = 255

	frameHeadBytes = 7
	frameEnd       = 0xCE
	// Class, weight and body size come before a content header's properties.
	contentHeadBytes = 12
)

var be = binary.BigEndian

// FrameType says what a frame's payload holds.
type FrameType uint8

// The frame types.
const (
	FrameMethod    FrameType = 1
	FrameHeader    FrameType = 2
	FrameBody      FrameType = 3
	FrameHeartbeat FrameType = 8
)

// Frame is one frame without its envelope.
type Frame struct {
	Type    FrameType
	Channel uint16
	Payload []byte
}

// beginFrame leaves the size open for endFrame to fill in.
func beginFrame(dst []byte, kind FrameType, channel uint16) []byte {
	return append(dst, byte(kind), byte(channel>>8), byte(channel), 0, 0, 0, 0)
}

// endFrame completes the frame that begins at dst[start].
func endFrame(dst []byte, start int) []byte {
	be.PutUint32(dst[start+3:], uint32(len(dst)-start-frameHeadBytes))
	return append(dst, frameEnd)
}

// AppendFrame appends a frame with the given payload.
func AppendFrame(dst []byte, kind FrameType, channel uint16, payload []byte) []byte {
	return endFrame(append(beginFrame(dst, kind, channel), payload...), len(dst))
}

// AppendHeartbeat appends a heartbeat frame.
func AppendHeartbeat(dst []byte) []byte { return AppendFrame(dst, FrameHeartbeat, 0, nil) }

// AppendContentHeader appends the frame that announces a body. The protocol
// cannot split it, so it is sent whole whatever the agreed frame size.
func AppendContentHeader(dst []byte, channel uint16, bodySize uint64, props Properties) []byte {
	out := beginFrame(dst, FrameHeader, channel)
	out = append(out, 0, classBasic, 0, 0)
	out = be.AppendUint64(out, bodySize)
	return endFrame(append(out, props.orEmpty()...), len(dst))
}

// AppendBody appends body as frames of at most frameMax bytes, none if it is
// empty. A long body may be appended in several calls.
func AppendBody(dst []byte, channel uint16, body []byte, frameMax int) []byte {
	for len(body) > 0 {
		n := min(len(body), frameMax-FrameOverhead)
		dst = AppendFrame(dst, FrameBody, channel, body[:n])
		body = body[n:]
	}
	return dst
}

// AppendContent appends a content header and its body.
func AppendContent(dst []byte, channel uint16, props Properties, body []byte, frameMax int) []byte {
	return AppendBody(AppendContentHeader(dst, channel, uint64(len(body)), props), channel, body, frameMax)
}

// ParseContentHeader reads a header frame's payload and validates its properties.
func ParseContentHeader(payload []byte) (bodySize uint64, props Properties, err error) {
	if len(payload) < contentHeadBytes {
		return 0, nil, Errorf(FrameError, "content header is cut short")
	}
	if class := be.Uint16(payload); class != classBasic {
		return 0, nil, Errorf(UnexpectedFrame, "expected content header for class %d, got one for class %d", classBasic, class)
	}
	props = Properties(payload[contentHeadBytes:])
	if err := props.Validate(); err != nil {
		return 0, nil, err
	}
	return be.Uint64(payload[4:]), props, nil
}
