package forward

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/warrenmq/warren/cluster/transport"
	"github.com/warrenmq/warren/fsm/queue"
	"github.com/warrenmq/warren/storage"
)

// report tells a node how far its link has come, and what has happened since the last one.
type report struct {
	queue.Progress
	events []event
}

// event is a machine's event with the record that it refers to.
type event struct {
	queue.Event
	record record
}

func (e *event) delivery() Delivery {
	record := e.record.whole()
	return Delivery{
		Number:        e.Number,
		Record:        record,
		Redelivered:   e.Redelivered,
		DeliveryCount: e.DeliveryCount,
		Cost:          len(record) + queue.EventOverhead,
	}
}

// On the wire, a report is the lengths of its index and of its records, 4 bytes
// each, then the index as varints, then the records. Events that share a record,
// as those of a fan-out do, share its bytes. A long report spans several frames.
const (
	reportPrefixBytes = 8
	// fullFrameBytes is the size at which a frame takes no more records or chunks.
	fullFrameBytes = 512 << 10
	// copyBelowBytes is the mean size of parts under which gRPC is quicker with a joined copy.
	copyBelowBytes = 8 << 10
)

const (
	flagRedelivered = 1 << iota
	flagQueueDeleted
)

var errMalformedReport = errors.New("malformed report from the shard's leader")

type frameSender interface{ SendMsg(frame any) error }
type frameReceiver interface{ RecvMsg(frame any) error }

func receiveFrame(stream frameReceiver) ([]byte, error) {
	var frame transport.Frame
	err := stream.RecvMsg(&frame)
	return frame.Data, err
}

func flag(set bool, bit uint64) uint64 {
	if set {
		return bit
	}
	return 0
}

type reportWriter struct {
	stream  frameSender
	index   []byte
	parts   [][]byte
	offsets map[storage.Extent]uint64
}

func (w *reportWriter) put(numbers ...uint64) {
	for _, n := range numbers {
		w.index = binary.AppendUvarint(w.index, n)
	}
}

func (w *reportWriter) send(r *report) error {
	w.encode(r)
	defer clear(w.parts)
	for parts := w.parts; len(parts) > 0; {
		n, size := 0, 0
		for ; n < len(parts) && size < fullFrameBytes; n++ {
			size += len(parts[n])
		}
		frame := transport.Frame{More: parts[:n]}
		if size < n*copyBelowBytes {
			frame = transport.Frame{Data: bytes.Join(parts[:n], nil)}
		}
		if err := w.stream.SendMsg(&frame); err != nil {
			return err
		}
		parts = parts[n:]
	}
	return nil
}

func (w *reportWriter) addPart(part []byte) uint64 {
	if len(part) > 0 {
		w.parts = append(w.parts, part)
	}
	return uint64(len(part))
}

// encode leaves the report in parts.
func (w *reportWriter) encode(r *report) {
	if w.offsets == nil {
		w.offsets = map[storage.Extent]uint64{}
	}
	w.index, w.parts = append(w.index[:0], make([]byte, reportPrefixBytes)...), append(w.parts[:0], nil)
	w.put(r.Applied, r.Through, flag(r.Expired, 1))
	mayShare := slices.ContainsFunc(r.events, func(e event) bool { return e.Consumer != r.events[0].Consumer })
	var recordBytes uint64
	for i := range r.events {
		e := &r.events[i]
		offset, shared := w.offsets[e.Ref]
		// A record that ends with its chunks has an empty Ref, which need not be its own.
		if !shared || e.Ref.Length == 0 {
			offset = recordBytes
			for _, chunk := range e.record.chunks {
				recordBytes += w.addPart(chunk)
			}
			recordBytes += w.addPart(e.record.end)
			if mayShare {
				w.offsets[e.Ref] = offset
			}
		}
		w.put(uint64(e.Kind), flag(e.Redelivered, flagRedelivered)|flag(e.QueueDeleted, flagQueueDeleted),
			e.Consumer, e.Number, uint64(e.DeliveryCount), offset, uint64(e.Cost()-queue.EventOverhead))
		if e.Kind == queue.Outcome {
			w.put(e.Seq, uint64(e.Status), e.Messages, e.Consumers)
		}
	}
	binary.BigEndian.PutUint32(w.index, uint32(len(w.index)-reportPrefixBytes))
	binary.BigEndian.PutUint32(w.index[4:], uint32(recordBytes))
	w.parts[0] = bytes.Clone(w.index)
	clear(w.offsets)
}

type reportReader struct {
	stream    frameReceiver
	report    report
	index     []byte
	malformed bool
}

// next returns a report that is valid until the next call.
func (rr *reportReader) next(context.Context) (*report, error) {
	clear(rr.report.events)
	first, err := receiveFrame(rr.stream)
	if err != nil {
		return nil, err
	}
	if len(first) < reportPrefixBytes {
		return nil, errMalformedReport
	}
	indexBytes, recordBytes := int(binary.BigEndian.Uint32(first)), int(binary.BigEndian.Uint32(first[4:]))
	data, err := rr.complete(first[reportPrefixBytes:], indexBytes+recordBytes)
	if err != nil {
		return nil, err
	}
	return rr.decode(data[:indexBytes], data[indexBytes:])
}

// complete receives what follows the first frame of a long report.
func (rr *reportReader) complete(first []byte, size int) ([]byte, error) {
	if len(first) >= size {
		return first, nil
	}
	data := append(make([]byte, 0, size), first...)
	for len(data) < size {
		frame := transport.Frame{Prefix: data}
		if err := rr.stream.RecvMsg(&frame); err != nil {
			return nil, err
		}
		data = frame.Data
	}
	return data, nil
}

func (rr *reportReader) number() uint64 {
	n, size := binary.Uvarint(rr.index)
	if size <= 0 {
		rr.index, rr.malformed = nil, true
		return 0
	}
	rr.index = rr.index[size:]
	return n
}

func (rr *reportReader) decode(index, records []byte) (*report, error) {
	r := &rr.report
	rr.index, r.events = index, r.events[:0]
	r.Applied, r.Through, r.Expired = rr.number(), rr.number(), rr.number() != 0
	for len(rr.index) > 0 {
		var e event
		e.Kind = queue.EventKind(rr.number())
		flags := rr.number()
		e.Redelivered, e.QueueDeleted = flags&flagRedelivered != 0, flags&flagQueueDeleted != 0
		e.Consumer, e.Number, e.DeliveryCount = rr.number(), rr.number(), uint32(rr.number())
		offset, length := rr.number(), rr.number()
		if offset > uint64(len(records)) || length > uint64(len(records))-offset {
			return nil, errMalformedReport
		}
		e.record.end = records[offset : offset+length : offset+length]
		if e.Kind == queue.Outcome {
			e.Seq, e.Status, e.Messages, e.Consumers = rr.number(), queue.Status(rr.number()), rr.number(), rr.number()
		}
		r.events = append(r.events, e)
	}
	rr.index = nil
	if rr.malformed {
		return nil, errMalformedReport
	}
	return r, nil
}
