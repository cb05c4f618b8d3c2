package wire

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"testing"
	"testing/iotest"
	"time"
)

// sources gives a socket as it is, and as TLS would: a plain stream.
var sources = map[string]func(io.Reader) io.Reader{
	"socket": func(conn io.Reader) io.Reader { return conn },
	"stream": func(conn io.Reader) io.Reader { return struct{ io.Reader }{conn} },
}

func TestFramesSurviveAnySplitUntilTheNextRead(t *testing.T) {
	const frameMax = 2 * busyBufferBytes
	rng := rand.New(rand.NewPCG(4, 4))
	noise := make([]byte, frameMax)
	for i := range noise {
		noise[i] = byte(rng.Uint32())
	}
	var sent []Frame
	var stream []byte
	for i := range 300 {
		size := rng.IntN(1 + frameMax>>rng.IntN(19))
		sent = append(sent, Frame{FrameBody, uint16(i), noise[frameMax-size:]})
		stream = AppendFrame(stream, FrameBody, uint16(i), sent[i].Payload)
	}
	for name, source := range sources {
		t.Run(name, func(t *testing.T) {
			client, server := socketPair(t)
			go func() {
				defer client.Close()
				rng := rand.New(rand.NewPCG(5, 5))
				for rest := stream; len(rest) > 0; {
					n, err := client.Write(rest[:min(len(rest), 1+rng.IntN(1<<rng.IntN(19)))])
					if err != nil {
						return
					}
					rest = rest[n:]
				}
			}()
			var held []Frame
			checked := 0
			r := NewReader(source(server), func() {
				for _, got := range held {
					if want := sent[checked]; got.Channel != want.Channel || !bytes.Equal(got.Payload, want.Payload) {
						t.Fatalf("frame %d differs", checked)
					}
					checked++
				}
				held = held[:0]
			})
			r.SetFrameMax(frameMax)
			frame, err := r.Next()
			for ; err == nil; frame, err = r.Next() {
				held = append(held, frame)
			}
			same(t, []any{err, checked, r.BytesRead()}, []any{io.EOF, len(sent), uint64(len(stream))})
		})
	}
}

func TestWaitingReaderHoldsNoLargeBuffer(t *testing.T) {
	second := AppendBody(nil, 2, make([]byte, 4000), DefaultFrameMax)
	for name, source := range sources {
		// How much of the second frame has come, and how much may then be held.
		for arrived, limit := range map[int]int{0: idleBufferBytes, 3: idleBufferBytes, 3000: len(second)} {
			client, server := socketPair(t)
			r := NewReader(source(server), nil)
			_, err := client.Write(append(AppendBody(nil, 1, make([]byte, 40_000), DefaultFrameMax), second[:arrived]...))
			must(t, err)
			_, err = r.Next()
			must(t, err)

			// A deadline that passes before the read begins leaves the buffer untouched.
			for wait := time.Millisecond; len(r.buf) > limit; wait *= 2 {
				if wait > 10*time.Second {
					t.Fatalf("%s waits with %d bytes in a buffer of %d", name, arrived, len(r.buf))
				}
				must(t, server.SetReadDeadline(time.Now().Add(wait)))
				if _, err := r.Next(); !errors.Is(err, os.ErrDeadlineExceeded) {
					t.Fatal(err)
				}
			}

			must(t, server.SetReadDeadline(time.Time{}))
			_, err = client.Write(second[arrived:])
			must(t, err)
			frame, err := r.Next()
			must(t, err)
			same(t, frame, Frame{FrameBody, 2, payloadOf(second)})
		}
	}
}

func TestBusyReaderReadsInLargePieces(t *testing.T) {
	stream := bytes.Repeat(AppendBody(nil, 1, make([]byte, 1000), DefaultFrameMax), 1000)
	reads := 0
	r := NewReader(bytes.NewReader(stream), func() { reads++ })
	for range 1000 {
		_, err := r.Next()
		must(t, err)
	}
	same(t, reads, 2+len(stream)/busyBufferBytes)
}

func TestFrameLimits(t *testing.T) {
	next := func(stream []byte) error {
		r := NewReader(bytes.NewReader(stream), nil)
		r.SetFrameMax(MinFrameMax)
		_, err := r.Next()
		return err
	}
	must(t, next(AppendFrame(nil, FrameBody, 1, make([]byte, MinFrameMax))))
	same(t, codeOf(next(AppendFrame(nil, FrameBody, 1, make([]byte, MinFrameMax+1))[:frameHeadBytes])), FrameError)
	same(t, codeOf(next(AppendFrame(nil, 4, 1, nil))), FrameError)
	same(t, codeOf(next([]byte{8, 0, 0, 0, 0, 0, 0, 0})), FrameError)
	same(t, next([]byte{8, 0, 0}), io.ErrUnexpectedEOF)
}

func TestBodyIsSplitToFrameMax(t *testing.T) {
	const room = MinFrameMax - FrameOverhead
	for size, frames := range map[int]int{0: 0, 1: 1, room: 1, room + 1: 2, 3 * room: 3} {
		same(t, len(AppendBody(nil, 1, make([]byte, size), MinFrameMax)), size+frames*FrameOverhead)
	}
}

var sampleProperties = Properties{}.WithNumber(DeliveryMode, 2).With(Headers, Table(everyType)).With(MessageID, []byte("id"))

func publishFrames(props Properties) []byte {
	publish := BasicPublish{Exchange: []byte("orders"), RoutingKey: []byte("eu.created")}
	return AppendContent(publish.AppendFrame(nil, 1), 1, props, make([]byte, 1000), DefaultFrameMax)
}

// endless repeats its bytes.
type endless struct {
	data []byte
	at   int
}

func (e *endless) Read(p []byte) (n int, err error) {
	for n < len(p) {
		copied := copy(p[n:], e.data[e.at:])
		n, e.at = n+copied, (e.at+copied)%len(e.data)
	}
	return n, nil
}

// relay returns a step that does the codec's share of one message: read a
// publish, write a delivery and a confirm, and read an ack.
func relay(t testing.TB, props Properties) func() {
	r := NewReader(&endless{data: (&BasicAck{DeliveryTag: 1}).AppendFrame(publishFrames(props), 1)}, nil)
	out := make([]byte, 0, 4096)
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	next := func() []byte {
		frame, err := r.Next()
		check(err)
		return frame.Payload
	}
	return func() {
		var publish BasicPublish
		check(publish.Decode(next()))
		deliver := BasicDeliver{ConsumerTag: "tag", DeliveryTag: 1, Exchange: publish.Exchange, RoutingKey: publish.RoutingKey}
		out = deliver.AppendFrame(out[:0], 1)
		size, props, err := ParseContentHeader(next())
		check(err)
		if _, ok := props.Headers().Get("CC"); ok || props.Has(Expiration) || props.Number(DeliveryMode) != 2 {
			t.Fatal("misread the properties")
		}
		out = AppendContentHeader(out, 1, size, props)
		out = AppendBody(out, 1, next(), DefaultFrameMax)
		var ack BasicAck
		check(ack.Decode(next()))
		out = ack.AppendFrame(out, 1)
	}
}

func TestMessagePathDoesNotAllocate(t *testing.T) {
	same(t, testing.AllocsPerRun(1000, relay(t, sampleProperties)), 0)
}

func BenchmarkRelay(b *testing.B) {
	for name, props := range map[string]Properties{"plain": sampleProperties.Without(Headers), "17 headers": sampleProperties} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for step := relay(b, props); b.Loop(); {
				step()
			}
		})
	}
}

func BenchmarkAddHeader(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		sampleProperties.With(Headers, sampleProperties.Headers().With("x-delivery-count", IntValue(1)))
	}
}

func FuzzFrames(f *testing.F) {
	f.Add(AppendHeartbeat(publishFrames(sampleProperties)))
	for id := range methods {
		f.Add(AppendMethod(nil, 1, randomMethod(id, rand.New(rand.NewPCG(6, 6)))))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		r := NewReader(iotest.HalfReader(bytes.NewReader(stream)), nil)
		var rewritten []byte
		for frame, err := r.Next(); err == nil; frame, err = r.Next() {
			rewritten = AppendFrame(rewritten, frame.Type, frame.Channel, frame.Payload)
			if m, err := ParseMethod(frame.Payload); err == nil {
				again, err := ParseMethod(payloadOf(AppendMethod(nil, 1, m)))
				must(t, err)
				same(t, again, m)
			}
			if _, props, err := ParseContentHeader(frame.Payload); err == nil {
				for prop := range PropertyCount {
					without := props.Without(prop)
					must(t, without.Validate())
					if value, ok := props.Get(prop); ok {
						same(t, without.With(prop, value), props)
					}
				}
			}
		}
		if !bytes.HasPrefix(stream, rewritten) {
			t.Fatal("the frames read are not the ones sent")
		}
	})
}
