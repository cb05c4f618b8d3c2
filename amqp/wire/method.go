package wire

import "fmt"

// MethodID is a class number and a method number, as they stand on the wire.
type MethodID uint32

const methodIDBytes = 4

// String returns the method's name in the specification, such as queue.declare-ok.
func (id MethodID) String() string {
	if m, ok := methods[id]; ok {
		return m.name
	}
	return fmt.Sprintf("method %d of class %d", uint16(id), uint16(id>>16))
}

// OfConnection reports whether the method belongs on channel 0.
func (id MethodID) OfConnection() bool { return id>>16 == classConnection }

// Method is a pointer to one of this package's method structs.
type Method interface {
	ID() MethodID
	// fields names each field to the codec, in wire order.
	fields(*codec)
}

type noFields struct{}

func (noFields) fields(*codec) {}

// PeekMethod returns the id in a method frame's payload, or zero if it has none.
func PeekMethod(payload []byte) MethodID {
	if len(payload) < methodIDBytes {
		return 0
	}
	return MethodID(be.Uint32(payload))
}

// ParseMethod decodes a method frame's payload.
func ParseMethod(payload []byte) (Method, error) {
	c := decoder(payload)
	if c.err != nil {
		return nil, c.err
	}
	id := PeekMethod(payload)
	known, ok := methods[id]
	if !ok {
		return nil, Errorf(CommandInvalid, "unknown %s", id)
	}
	m := known.blank()
	if m.fields(&c); c.err != nil {
		return nil, c.err
	}
	return m, nil
}

// AppendMethod appends m as a frame.
func AppendMethod(dst []byte, channel uint16, m Method) []byte {
	c := encoder(dst, channel, m.ID())
	m.fields(&c)
	return endFrame(c.buf, len(dst))
}

func decoder(payload []byte) codec {
	c := codec{buf: payload, decoding: true}
	c.takeBytes(methodIDBytes)
	return c
}

func encoder(dst []byte, channel uint16, id MethodID) codec {
	return codec{buf: be.AppendUint32(beginFrame(dst, FrameMethod, channel), uint32(id))}
}
