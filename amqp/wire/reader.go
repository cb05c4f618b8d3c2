package wire

import (
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
)

const (
	// idleBufferBytes is all that a Reader holds while it waits between frames.
	idleBufferBytes = 2 << 10
	// A wait for the rest of a frame up to this size holds only that frame's size.
	maxFittedBytes = 32 << 10
	// busyBufferBytes bounds one read, unless a single frame is larger.
	busyBufferBytes = 256 << 10
)

var busyBuffers = sync.Pool{New: func() any { return new([busyBufferBytes]byte) }}

// Reader parses frames in place, many for each read of its source. It borrows
// a large buffer while bytes are arriving and returns it before it waits.
type Reader struct {
	src        io.Reader
	beforeRead func()
	frameMax   int
	bytesRead  atomic.Uint64

	buf        []byte // idle[:], or a borrowed buffer
	start, end int    // buf[start:end] is read and not yet parsed
	need       int    // how many bytes from start the caller is waiting for
	filled     bool   // the last read used all the room it was given
	err        error  // ends the stream once the buffered bytes are parsed

	socket     syscall.RawConn    // nil unless src is a plain socket
	readSocket func(uintptr) bool // tryRead, bound once to save an allocation for each read
	idle       [idleBufferBytes]byte
}

// NewReader returns a Reader that accepts frames up to DefaultFrameMax. It is
// fastest when src is the *net.TCPConn itself rather than a wrapper.
//
// beforeRead, if not nil, is called before each read of src, which may block:
// the moment to flush batched work and renew deadlines. All payloads returned
// so far stay valid until it returns, and no longer.
func NewReader(src io.Reader, beforeRead func()) *Reader {
	r := &Reader{src: src, beforeRead: beforeRead, frameMax: DefaultFrameMax}
	r.buf = r.idle[:]
	if conn, ok := src.(syscall.Conn); ok {
		r.socket, r.err = conn.SyscallConn()
		r.readSocket = r.tryRead
	}
	return r
}

// SetFrameMax sets the size of the largest frame accepted.
func (r *Reader) SetFrameMax(bytes int) { r.frameMax = bytes }

// BytesRead counts the bytes received, parts of frames too. Any goroutine may call it.
func (r *Reader) BytesRead() uint64 { return r.bytesRead.Load() }

// ReadGreeting returns the eight bytes that precede a client's first frame.
func (r *Reader) ReadGreeting() (string, error) {
	if err := r.await(len(Greeting)); err != nil {
		return "", err
	}
	r.start += len(Greeting)
	return string(r.buf[r.start-len(Greeting) : r.start]), nil
}

// Next returns the next frame. A malformed one is an *Error, after which the
// stream cannot be followed. After an error of the source, such as a missed
// deadline, Next may be called again.
func (r *Reader) Next() (Frame, error) {
	if err := r.await(frameHeadBytes); err != nil {
		return Frame{}, err
	}
	head := r.buf[r.start:r.end]
	kind, channel, size := FrameType(head[0]), be.Uint16(head[1:]), be.Uint32(head[3:])
	if (kind < FrameMethod || kind > FrameBody) && kind != FrameHeartbeat {
		return Frame{}, Errorf(FrameError, "unknown frame type %d", kind)
	}
	// Some clients leave the envelope out of the count, and RabbitMQ lets them.
	if int64(size) > int64(r.frameMax) {
		return Frame{}, Errorf(FrameError, "frame of %d bytes is larger than the agreed frame_max of %d", int64(size)+FrameOverhead, r.frameMax)
	}
	if err := r.await(int(size) + FrameOverhead); err != nil {
		return Frame{}, err
	}
	from := r.start + frameHeadBytes
	to := from + int(size)
	if r.buf[to] != frameEnd {
		return Frame{}, Errorf(FrameError, "frame ends with 0x%02X instead of 0x%02X", r.buf[to], frameEnd)
	}
	r.start = to + 1
	return Frame{Type: kind, Channel: channel, Payload: r.buf[from:to:to]}, nil
}

// await returns once n unparsed bytes are buffered.
func (r *Reader) await(n int) error {
	if r.end-r.start >= n {
		return nil
	}
	return r.fill(n)
}

func (r *Reader) fill(n int) error {
	r.need = n
	for r.end-r.start < n {
		if err := r.err; err != nil {
			r.err = nil
			if errors.Is(err, io.EOF) && r.end > r.start {
				return io.ErrUnexpectedEOF
			}
			return err
		}
		if r.beforeRead != nil {
			r.beforeRead()
		}
		if r.socket == nil {
			r.readStream()
		} else if err := r.socket.Read(r.readSocket); err != nil {
			r.err = err
		}
	}
	return nil
}

// tryRead reads without blocking, so the large buffer is never held in a wait.
func (r *Reader) tryRead(fd uintptr) (done bool) {
	if r.bytesRead.Load() < maxFittedBytes && r.need <= maxFittedBytes {
		// Thousands of new clients may be between a read and their next wait at once.
		r.fit(r.need)
	} else {
		r.grow()
	}
	n, err := syscall.Read(int(fd), r.buf[r.end:])
	switch {
	case err == syscall.EAGAIN:
		if r.end-r.start <= idleBufferBytes {
			r.fit(r.end - r.start)
		} else if r.need <= maxFittedBytes {
			r.fit(r.need)
		}
		return false
	case err == syscall.EINTR:
	case err != nil:
		r.err = os.NewSyscallError("read", err)
	case n == 0:
		r.err = io.EOF
	default:
		r.received(n)
	}
	return true
}

// readStream serves sources, such as TLS, that cannot say whether they would
// block. It expects more to follow only after a read that filled the buffer.
func (r *Reader) readStream() {
	if r.filled || r.need > maxFittedBytes {
		r.grow()
	} else {
		r.fit(r.need)
	}
	var n int
	n, r.err = r.src.Read(r.buf[r.end:])
	r.received(n)
}

func (r *Reader) received(n int) {
	r.end += n
	r.filled = r.end == len(r.buf)
	r.bytesRead.Add(uint64(n))
}

// grow makes room for the awaited bytes and a large read.
func (r *Reader) grow() {
	switch {
	case r.need > max(len(r.buf), busyBufferBytes):
		r.moveTo(make([]byte, r.need))
	case len(r.buf) < busyBufferBytes:
		r.moveTo(busyBuffers.Get().(*[busyBufferBytes]byte)[:])
	case r.start > 0:
		r.moveTo(r.buf)
	}
}

// fit gives up the large buffer for one that holds n bytes.
func (r *Reader) fit(n int) {
	switch {
	case n <= idleBufferBytes:
		r.moveTo(r.idle[:])
	case n == len(r.buf):
		r.moveTo(r.buf)
	default:
		r.moveTo(make([]byte, n))
	}
}

// moveTo puts the unparsed bytes at the start of buf and reads into it from now on.
func (r *Reader) moveTo(buf []byte) {
	old := r.buf
	r.buf, r.start, r.end = buf, 0, copy(buf, old[r.start:r.end])
	if len(old) == busyBufferBytes && len(buf) != busyBufferBytes {
		busyBuffers.Put((*[busyBufferBytes]byte)(old))
	}
}
