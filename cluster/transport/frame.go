package transport

import (
	"bytes"
	"math/bits"
	"sync"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/mem"
)

// Frame is a gRPC message of raw bytes. Pass a *Frame to SendMsg and RecvMsg of
// any stream, whatever message types its service declares.
type Frame struct {
	// Data is sent without a copy, so it must never change afterwards. On receipt
	// it is the whole message, in new memory that the receiver may keep.
	Data []byte
	// More is sent after Data, as part of the same message and under the same rule.
	// The list itself may be reused once SendMsg has returned.
	More [][]byte
	// Prefix, if it is set before a receipt, has the message appended to it to make Data.
	Prefix []byte
}

// codec passes frames through and leaves everything else to protobuf.
type codec struct{}

var protoCodec = encoding.GetCodecV2(proto.Name)

func (codec) Name() string { return proto.Name }

func (codec) Marshal(message any) (mem.BufferSlice, error) {
	frame, ok := message.(*Frame)
	if !ok {
		return protoCodec.Marshal(message)
	}
	parts := append(make(mem.BufferSlice, 0, 1+len(frame.More)), mem.SliceBuffer(frame.Data))
	for _, part := range frame.More {
		parts = append(parts, mem.SliceBuffer(part))
	}
	return parts, nil
}

func (codec) Unmarshal(parts mem.BufferSlice, message any) error {
	frame, ok := message.(*Frame)
	if !ok {
		return protoCodec.Unmarshal(parts, message)
	}
	if data := frame.Prefix; data != nil {
		for _, part := range parts {
			data = append(data, part.ReadOnlyData()...)
		}
		*frame = Frame{Data: data}
		return nil
	}
	// Unlike Materialize, bytes.Join does not clear the memory that it is about to fill.
	const usualParts = 64
	pieces := make([][]byte, 0, usualParts)
	for _, part := range parts {
		pieces = append(pieces, part.ReadOnlyData())
	}
	*frame = Frame{Data: bytes.Join(pieces, nil)}
	return nil
}

func init() { experimental.SetDefaultBufferPool(new(bufferPool)) }

// largestPooledExponent makes 4 MiB the largest buffer that is kept for reuse.
const largestPooledExponent = 22

// bufferPool has a size for every power of two. gRPC's own pools clear each buffer
// on reuse, and its default one has no size between 32 KiB and 1 MiB.
type bufferPool [largestPooledExponent + 1]sync.Pool

func (p *bufferPool) Get(length int) *[]byte {
	capacity := length
	if exponent := bits.Len(uint(max(length, 1) - 1)); exponent < len(p) {
		if buffer, ok := p[exponent].Get().(*[]byte); ok {
			*buffer = (*buffer)[:length]
			return buffer
		}
		capacity = 1 << exponent
	}
	buffer := make([]byte, length, capacity)
	return &buffer
}

func (p *bufferPool) Put(buffer *[]byte) {
	if exponent := bits.Len(uint(cap(*buffer))) - 1; exponent >= 0 && exponent < len(p) {
		p[exponent].Put(buffer)
	}
}
