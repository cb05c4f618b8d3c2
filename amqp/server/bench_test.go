package server

import (
	"bytes"
	"net"
	"runtime"
	"testing"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/e2e/harness"
)

func dial(b *testing.B, addr string, requests ...wire.Method) (net.Conn, *wire.Reader) {
	socket, err := net.Dial("tcp", addr)
	harness.Check(b, err)
	b.Cleanup(func() { socket.Close() })
	_, err = socket.Write(append(bytes.Clone(opening), methods(1, requests...)...))
	harness.Check(b, err)
	return socket, wire.NewReader(socket, nil)
}

func await(b *testing.B, reader *wire.Reader, id wire.MethodID) []byte {
	for {
		frame, err := reader.Next()
		if err != nil {
			b.Fatal(err)
		}
		if frame.Type == wire.FrameMethod && wire.PeekMethod(frame.Payload) == id {
			return frame.Payload
		}
	}
}

// BenchmarkThrough publishes, confirms, delivers and acks messages on one node.
func BenchmarkThrough(b *testing.B) {
	const batch, batchesAhead = 250, 8
	s := startServer(b, startBroker(b), Config{})
	for name, size := range map[string]int{"16B": 16, "1kB": 1000} {
		b.Run(name, func(b *testing.B) {
			queue := harness.Name(b)
			socket, reader := dial(b, s.AMQPAddr,
				&wire.QueueDeclare{Queue: queue}, &wire.ConfirmSelect{}, &wire.BasicQos{PrefetchCount: batch * batchesAhead}, &wire.BasicConsume{})
			await(b, reader, wire.IDBasicConsumeOk)
			publishes := bytes.Repeat(message(queue, nil, make([]byte, size)), batch)
			out := bytes.Repeat(publishes, batchesAhead-1)
			b.ReportAllocs()
			for tag := uint64(1); b.Loop(); tag++ {
				if tag%batch == 1 {
					out = append(out, publishes...)
					_, err := socket.Write(out)
					harness.Check(b, err)
					out = out[:0]
				}
				await(b, reader, wire.IDBasicDeliver)
				out = (&wire.BasicAck{DeliveryTag: tag}).AppendFrame(out, 1)
			}
		})
	}
}

// BenchmarkIdleConnection reports the memory of a connection with one channel.
func BenchmarkIdleConnection(b *testing.B) {
	const connections = 2000
	s := startServer(b, startBroker(b), Config{})
	for b.Loop() {
		runtime.GC()
		before := MemoryUsed()
		for range connections {
			_, reader := dial(b, s.AMQPAddr)
			await(b, reader, wire.IDChannelOpenOk)
		}
		runtime.GC()
		b.ReportMetric(float64(MemoryUsed()-before)/connections, "B/connection")
		for _, c := range s.allConnections() {
			c.terminate(net.ErrClosed)
		}
		s.requireIdle(b)
	}
}
