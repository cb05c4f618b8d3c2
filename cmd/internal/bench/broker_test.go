package bench

import (
	"bytes"
	"net"
	"sync"
	"testing"

	"github.com/warrenmq/warren/amqp/wire"
)

// faultyBroker is just enough of a broker for a run, and can mishandle messages
// as no real one will on request. It sends at once, whatever the prefetch.
type faultyBroker struct {
	// mangle says what to enqueue for the nth publish of a connection, and whether to ack it.
	mangle func(n uint64, body []byte) (bodies [][]byte, ack bool)

	mu     sync.Mutex
	queues map[string]*faultyQueue
	bound  []string
}

type faultyQueue struct {
	ready     [][]byte
	consumers []*session
	turn      int
}

type session struct {
	conn      net.Conn
	tag       string
	delivered uint64
}

func startBroker(t *testing.T, mangle func(uint64, []byte) ([][]byte, bool)) (*faultyBroker, Cluster) {
	b := &faultyBroker{mangle: mangle, queues: map[string]*faultyQueue{}}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go b.serve(&session{conn: conn})
		}
	}()
	cluster, err := ParseCluster([]string{"amqp://" + listener.Addr().String()})
	if err != nil {
		t.Fatal(err)
	}
	return b, cluster
}

func faithful(_ uint64, body []byte) ([][]byte, bool) { return [][]byte{body}, true }

// write ignores errors, which end the session at its next read.
func (s *session) write(frames []byte) { _, _ = s.conn.Write(frames) }

func (b *faultyBroker) serve(s *session) {
	defer s.conn.Close()
	frames := wire.NewReader(s.conn, nil)
	if _, err := frames.ReadGreeting(); err != nil {
		return
	}
	s.write(wire.AppendMethod(nil, 0, &wire.ConnectionStart{VersionMinor: 9, Mechanisms: "PLAIN", Locales: "en_US"}))
	var key string
	var size, published uint64
	var body []byte
	for frame, err := frames.Next(); err == nil; frame, err = frames.Next() {
		b.mu.Lock()
		switch frame.Type {
		case wire.FrameMethod:
			m, _ := wire.ParseMethod(frame.Payload)
			if publish, ok := m.(*wire.BasicPublish); ok {
				key, body = string(publish.RoutingKey), nil
			} else if answer := b.answer(s, m); answer != nil {
				s.write(wire.AppendMethod(nil, frame.Channel, answer))
			}
		case wire.FrameHeader:
			size, _, _ = wire.ParseContentHeader(frame.Payload)
		case wire.FrameBody:
			if body = append(body, frame.Payload...); uint64(len(body)) == size {
				published++
				b.publish(s, key, published, body)
			}
		}
		b.dispatch()
		b.mu.Unlock()
	}
}

func (b *faultyBroker) answer(s *session, m wire.Method) wire.Method {
	switch m := m.(type) {
	case *wire.ConnectionStartOk:
		return &wire.ConnectionTune{Tuning: wire.Tuning{FrameMax: wire.MinFrameMax}}
	case *wire.ConnectionOpen:
		return &wire.ConnectionOpenOk{}
	case *wire.ConnectionClose:
		return &wire.ConnectionCloseOk{}
	case *wire.ChannelOpen:
		return &wire.ChannelOpenOk{}
	case *wire.ExchangeDeclare:
		return &wire.ExchangeDeclareOk{}
	case *wire.ExchangeDelete:
		b.bound = nil
		return &wire.ExchangeDeleteOk{}
	case *wire.QueueDeclare:
		b.queues[m.Queue] = new(faultyQueue)
		return &wire.QueueDeclareOk{Queue: m.Queue}
	case *wire.QueueBind:
		b.bound = append(b.bound, m.Queue)
		return &wire.QueueBindOk{}
	case *wire.QueueDelete:
		delete(b.queues, m.Queue)
		return &wire.QueueDeleteOk{}
	case *wire.ConfirmSelect:
		return &wire.ConfirmSelectOk{}
	case *wire.BasicQos:
		return &wire.BasicQosOk{}
	case *wire.BasicConsume:
		s.tag = m.ConsumerTag
		b.queues[m.Queue].consumers = append(b.queues[m.Queue].consumers, s)
		return &wire.BasicConsumeOk{ConsumerTag: s.tag}
	}
	return nil
}

func (b *faultyBroker) publish(s *session, key string, n uint64, body []byte) {
	bodies, ack := b.mangle(n, bytes.Clone(body))
	targets := []string{key}
	if key == "" {
		targets = b.bound
	}
	for _, name := range targets {
		if q := b.queues[name]; q != nil {
			q.ready = append(q.ready, bodies...)
		}
	}
	if ack {
		s.write((&wire.BasicAck{DeliveryTag: n, Multiple: n%2 == 0}).AppendFrame(nil, 1))
	} else {
		s.write((&wire.BasicNack{DeliveryTag: n}).AppendFrame(nil, 1))
	}
}

func (b *faultyBroker) dispatch() {
	for _, q := range b.queues {
		for ; len(q.ready) > 0 && len(q.consumers) > 0; q.ready, q.turn = q.ready[1:], q.turn+1 {
			s := q.consumers[q.turn%len(q.consumers)]
			s.delivered++
			deliver := wire.BasicDeliver{ConsumerTag: s.tag, DeliveryTag: s.delivered}
			s.write(wire.AppendContent(deliver.AppendFrame(nil, 1), 1, nil, q.ready[0], wire.MinFrameMax))
		}
	}
}

func (b *faultyBroker) queueCount() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.queues)
}
