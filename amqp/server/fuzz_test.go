package server

import (
	"errors"
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/warrenmq/warren/amqp/broker"
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/e2e/harness"
)

func methods(channel uint16, all ...wire.Method) (frames []byte) {
	for _, m := range all {
		frames = wire.AppendMethod(frames, channel, m)
	}
	return frames
}

func message(key string, properties wire.Properties, body []byte) []byte {
	publish := methods(1, &wire.BasicPublish{RoutingKey: []byte(key), Mandatory: true})
	return wire.AppendContent(publish, 1, properties, body, wire.DefaultFrameMax)
}

// opening is a whole handshake, and the opening of channel 1.
var opening = slices.Concat([]byte(wire.Greeting), methods(0,
	&wire.ConnectionStartOk{Mechanism: "PLAIN", Response: "\x00guest\x00guest"},
	&wire.ConnectionTuneOk{},
	&wire.ConnectionOpen{VirtualHost: "/"},
), methods(1, &wire.ChannelOpen{}))

// steps are whole requests, which a fuzzer would take long to find by itself.
func steps() [][]byte {
	small, large := []byte("body"), make([]byte, 3*wire.DefaultFrameMax)
	all := [][]byte{
		message("q", nil, small), message("q", nil, large), message("nowhere", nil, large), message("q", nil, nil),
		message("q", nil, large)[:2*wire.DefaultFrameMax],
		message("q", wire.Properties(nil).With(wire.ReplyTo, []byte(broker.ReplyQueue)), small),
		message("q", wire.Properties(nil).With(wire.Expiration, []byte("1")), small),
	}
	for _, m := range []wire.Method{
		&wire.QueueDeclare{Queue: "q", Exclusive: true}, &wire.QueueDelete{Queue: "q"}, &wire.QueuePurge{},
		&wire.BasicConsume{Queue: "q", ConsumerTag: "c"}, &wire.BasicConsume{}, &wire.BasicConsume{NoAck: true, ConsumerTag: "c"},
		&wire.BasicConsume{Queue: broker.ReplyQueue, NoAck: true}, &wire.BasicCancel{ConsumerTag: "c"},
		&wire.BasicGet{}, &wire.BasicQos{PrefetchCount: 1, Global: true}, &wire.BasicQos{Global: true}, &wire.BasicQos{PrefetchCount: 2},
		&wire.BasicAck{DeliveryTag: 1}, &wire.BasicAck{Multiple: true}, &wire.BasicNack{Multiple: true, Requeue: true},
		&wire.BasicRecover{Requeue: true}, &wire.ConfirmSelect{}, &wire.TxSelect{}, &wire.TxCommit{}, &wire.TxRollback{},
		&wire.ChannelClose{}, &wire.ChannelCloseOk{}, &wire.ChannelOpen{},
	} {
		all = append(all, methods(1, m))
	}
	return all
}

// FuzzConnection sends the requests that a script picks, then any bytes. The
// server must answer in whole frames, hang up, and keep nothing.
func FuzzConnection(f *testing.F) {
	const longestScript = 64
	s, steps := startServer(f, startBroker(f), Config{}), steps()
	f.Add(false, []byte{}, opening)
	f.Add(false, []byte{}, []byte("GET / HTTP/1.1\r\n\r\n"))
	f.Add(true, []byte{7, 23, 0, 1, 2, 3, 16, 10, 11, 15, 21, 17, 14, 27}, methods(0, &wire.ConnectionClose{}))
	f.Add(true, []byte{7, 0, 0, 15, 24, 19, 1, 26, 20, 2, 25, 22, 4}, []byte{})
	f.Add(true, []byte{7, 13, 5, 12, 6, 8, 19, 0, 28, 29}, message("q", nil, []byte("body")))
	f.Fuzz(func(t *testing.T, open bool, script, tail []byte) {
		var input []byte
		if open {
			input = slices.Clone(opening)
		}
		for _, pick := range script[:min(len(script), longestScript)] {
			input = append(input, steps[int(pick)%len(steps)]...)
		}
		socket, err := net.Dial("tcp", s.AMQPAddr)
		harness.Check(t, err)
		defer socket.Close()
		harness.Check(t, socket.SetDeadline(time.Now().Add(harness.Patience)))
		go func() {
			// The server may rightly hang up before it has read everything.
			_, _ = socket.Write(append(input, tail...))
			_ = socket.(*net.TCPConn).CloseWrite()
		}()
		if open {
			requireWholeFrames(t, socket)
		} else {
			_, _ = io.Copy(io.Discard, socket)
		}
		s.requireIdle(t)
	})
}

func requireWholeFrames(t *testing.T, socket net.Conn) {
	reader := wire.NewReader(socket, nil)
	for {
		frame, err := reader.Next()
		if err == nil && frame.Type == wire.FrameMethod {
			_, err = wire.ParseMethod(frame.Payload)
		}
		_, garbled := errors.AsType[*wire.Error](err)
		if failure, ok := errors.AsType[net.Error](err); garbled || ok && failure.Timeout() {
			t.Fatal(err)
		}
		if err != nil {
			return
		}
	}
}
