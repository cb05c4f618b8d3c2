package server

import (
	"io"
	"slices"
	"sync"

	"github.com/warrenmq/warren/amqp/broker"
	"github.com/warrenmq/warren/amqp/wire"
)

const (
	// writeBytes is how much is gathered for one write.
	writeBytes = 256 << 10
	// maxPooledBytes keeps a buffer that a burst has inflated out of the pool.
	maxPooledBytes = 4 * writeBytes
)

var outputs = sync.Pool{New: func() any { return new(output) }}

// output is frames on their way to a socket.
type output struct {
	frames []byte
	// long holds the bodies that are framed only as they are written, so that
	// many consumers of a large message share one copy.
	long      []longBody
	longBytes int
	// drained is the credit that consumers get back once this is written.
	drained []credit
}

type longBody struct {
	// at is the body's place in frames.
	at      int
	channel uint16
	data    []byte
}

type credit struct {
	to   *broker.Consumer
	cost int
}

func (o *output) size() int {
	if o == nil {
		return 0
	}
	return len(o.frames) + o.longBytes
}

// content adds a message's header and body. The body must never change.
func (o *output) content(channel uint16, m *broker.Message, frameMax int) {
	o.frames = wire.AppendContentHeader(o.frames, channel, uint64(len(m.Body)), m.Properties)
	if len(m.Body) <= writeBytes {
		o.frames = wire.AppendBody(o.frames, channel, m.Body, frameMax)
		return
	}
	o.long = append(o.long, longBody{len(o.frames), channel, m.Body})
	o.longBytes += len(m.Body)
}

func (o *output) writeTo(w io.Writer, frameMax int) error {
	from := 0
	for _, body := range o.long {
		if _, err := w.Write(o.frames[from:body.at]); err != nil {
			return err
		}
		if err := body.writeTo(w, frameMax); err != nil {
			return err
		}
		from = body.at
	}
	if from == len(o.frames) {
		return nil
	}
	_, err := w.Write(o.frames[from:])
	return err
}

func (b longBody) writeTo(w io.Writer, frameMax int) error {
	scratch := outputs.Get().(*output)
	defer scratch.release()
	payloadBytes := frameMax - wire.FrameOverhead
	for part := range slices.Chunk(b.data, max(1, writeBytes/payloadBytes)*payloadBytes) {
		scratch.frames = wire.AppendBody(scratch.frames[:0], b.channel, part, frameMax)
		if _, err := w.Write(scratch.frames); err != nil {
			return err
		}
	}
	return nil
}

func (o *output) release() {
	if cap(o.frames) > maxPooledBytes {
		return
	}
	clear(o.long)
	clear(o.drained)
	*o = output{frames: o.frames[:0], long: o.long[:0], drained: o.drained[:0]}
	outputs.Put(o)
}
