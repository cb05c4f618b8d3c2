package queue

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/warrenmq/warren/proto/shardpb"
	"github.com/warrenmq/warren/storage"
)

// copyID names a message in one queue by its record, which is unique.
type copyID struct {
	queue  uint64
	record string
}

// client is what a simulated node knows of a consumer or holder.
type client struct {
	id, queue uint64
	noAck     bool
	getter    bool
	held      map[uint64]copyID
	last      uint64
}

type simNode struct {
	*node
	clients []*client
}

// simulation sends random commands, and keeps its own account of every message
// from nothing but the events.
type simulation struct {
	*rig
	*rand.Rand
	nodes   []*simNode
	configs []*config
	lastID  uint64

	deadlines map[string]int64
	// mayRepeat and seen say that a copy was put back unsent, and was delivered.
	mayRepeat, seen, finished map[copyID]bool
	autoAcked                 map[uint64]uint64
	// used has every extent that the machine has handed out, and the last index at which it did.
	used map[storage.Extent]int
}

func newSimulation(r *rig, seed uint64) *simulation {
	s := &simulation{
		rig: r, Rand: rand.New(rand.NewPCG(seed, 0)),
		deadlines: map[string]int64{}, autoAcked: map[uint64]uint64{}, used: map[storage.Extent]int{},
		mayRepeat: map[copyID]bool{}, seen: map[copyID]bool{}, finished: map[copyID]bool{},
	}
	for _, name := range []string{"a", "b"} {
		s.nodes = append(s.nodes, &simNode{node: r.node(name, 1)})
	}
	s.configs = []*config{s.newConfig(), s.newConfig(), s.newConfig()}
	r.configure(s.configs...)
	return s
}

func (s *simulation) oneIn(n int) bool { return s.IntN(n) == 0 }

func (s *simulation) id() uint64 {
	s.lastID++
	return s.lastID
}

func (s *simulation) maybe(oneIn int, from, below int64) *int64 {
	if !s.oneIn(oneIn) {
		return nil
	}
	return new(from + s.Int64N(below-from))
}

func pick[T any](s *simulation, items []T) T { return items[s.IntN(len(items))] }

func (s *simulation) newConfig() *config {
	return &config{
		Id: s.id(), Quorum: s.oneIn(2), AutoDelete: s.oneIn(8), DeadLetter: s.oneIn(2), Lazy: s.oneIn(2),
		MessageTtlMs: s.maybe(3, 0, 200), ExpiresMs: s.maybe(6, 20, 200), DeliveryLimit: s.maybe(2, -1, 3),
		MaxLength: s.maybe(3, 0, 20), MaxLengthBytes: s.maybe(4, 0, 200), Overflow: shardpb.Overflow(s.IntN(3)),
		MaxPriority: uint32(s.IntN(2) * s.IntN(8)), SingleActiveConsumer: s.oneIn(3), Deduplicate: s.oneIn(3),
		Retry: shardpb.Retry(s.IntN(4)), RetryMinMs: s.Int64N(20), RetryMaxMs: s.Int64N(50),
	}
}

func (s *simulation) step() {
	s.now += s.Int64N(6)
	n := pick(s, s.nodes)
	switch s.IntN(60) {
	case 0:
		// A node sees what timers deliver to it before it goes, so that the account is whole.
		s.pass(0)
		s.collect(n)
		if s.oneIn(2) {
			s.apply(func(e *Entry) { e.AddExpire(n.Node, n.Epoch) })
		}
		*n = simNode{node: s.node(n.Node, n.Epoch+1)}
	case 1, 2:
		c := pick(s, s.configs)
		c.MessageTtlMs, c.DeliveryLimit = s.maybe(3, 0, 200), s.maybe(2, -1, 3)
		if c.Overflow == shardpb.Overflow_OVERFLOW_DROP_HEAD {
			c.MaxLength = s.maybe(3, 0, 20)
		}
		s.configure(c)
	case 3, 4, 5, 6:
		s.replaceDoomed()
	default:
		for range s.IntN(8) {
			s.command(n)
		}
	}
	s.collect(n)
	n.flush()
	s.collect(n)
}

func (s *simulation) replaceDoomed() {
	sync := &shardpb.Sync{Deleted: s.m.Doomed()}
	for i, c := range s.configs {
		if slices.Contains(sync.Deleted, c.Id) {
			s.configs[i] = s.newConfig()
			sync.Queues = append(sync.Queues, s.configs[i])
		}
	}
	s.sync(sync)
}

func (s *simulation) command(n *simNode) {
	queue := pick(s, s.configs).Id
	switch roll := s.IntN(100); {
	case roll < 40:
		s.publish(n, queue)
	case roll < 44:
		c := &client{id: s.id(), queue: queue, noAck: s.oneIn(6), getter: s.oneIn(3), held: map[uint64]copyID{}}
		n.clients = append(n.clients, c)
		if !c.getter {
			n.Consume(Consume{
				Consumer: c.id, Queue: queue, NoAck: c.noAck, Prefetch: uint32(s.IntN(5)), Paused: s.oneIn(9),
				Priority: s.Int64N(3) - 1, Exclusive: s.oneIn(12), CreditBytes: s.Int64N(2000),
			})
		}
	case roll < 47:
		n.Commit(math.MaxInt64)
	case roll < 48:
		pick(s, []func(){
			func() { n.Discard(math.MaxInt64) }, func() { n.Purge(queue) }, func() { n.Inspect(queue, true) },
			func() { n.Delete(queue, s.oneIn(2), s.oneIn(2)) }, func() { n.DropTarget(1) },
		})()
	case roll < 54:
		for _, letter := range s.m.Unrouted(uint64(s.IntN(2)*s.IntN(50)), 6) {
			n.Route(Route{Number: letter.Number, Targets: []uint64{1, 2}[s.IntN(3):], DropReason: DropUnroutable, Via: []byte("via")})
		}
		for _, transfer := range s.m.Transfers(uint64(1+s.IntN(2)), 0, 12) {
			n.Transferred(transfer.Target, transfer.Number)
		}
	case len(n.clients) > 0:
		s.act(n, s.IntN(len(n.clients)))
	}
}

func (s *simulation) publish(n *simNode, queue uint64) {
	p := Publish{Queues: []uint64{queue}, Priority: uint8(s.IntN(10)), HasTTL: s.oneIn(3), TTL: s.Int64N(300)}
	if other := pick(s, s.configs).Id; other != queue {
		p.Queues = append(p.Queues, other)
	}
	if s.oneIn(3) {
		p.DedupKey = []byte{byte(s.IntN(8))}
	}
	var chunk string
	if s.oneIn(10) {
		p.Upload, chunk = s.id(), "chunk-"
		n.Chunk(p.Upload, []byte(chunk))
		if s.oneIn(2) {
			n.flush()
			s.collect(n)
		}
	}
	body := fmt.Sprint("m", s.id())
	if s.oneIn(10) {
		p.Stage = math.MaxInt64
	} else if p.HasTTL {
		s.deadlines[chunk+body] = s.now + p.TTL
	}
	n.put(p, body)
}

func (s *simulation) act(n *simNode, i int) {
	c := n.clients[i]
	switch roll := s.IntN(40); {
	case roll < 1:
		n.Cancel(c.id)
		n.flush()
		s.collect(n)
		if len(c.held) == 0 {
			n.clients = slices.Delete(n.clients, i, i+1)
		}
		c.getter = false
	case roll < 3:
		n.Release(c.id)
		n.flush()
		s.collect(n)
		n.clients = slices.Delete(n.clients, i, i+1)
	case roll < 5:
		n.Adjust(c.id, uint32(s.IntN(5)), s.oneIn(4))
	case roll < 16 && c.getter:
		n.Get(c.id, c.queue, c.noAck)
	case roll < 16:
		n.Credit(c.id, s.Int64N(2000))
	case c.last > 0:
		settle := Settle{Consumer: c.id, Kind: SettleKind(s.IntN(5)), First: c.last - s.Uint64N(min(c.last, 8))}
		settle.Count = 1 + s.Uint64N(c.last-settle.First+1)
		n.Settle(settle)
		for number := settle.First; number < settle.First+settle.Count; number++ {
			if id, ok := c.held[number]; ok {
				s.finished[id] = settle.Kind == Ack || settle.Kind == Reject
				s.mayRepeat[id] = settle.Kind == Unsent
				delete(c.held, number)
			}
		}
	}
}

// collect takes every node's events, and notes all extents that a reader can see.
// The sender's come first, since only it can have passed a message on in the entry.
func (s *simulation) collect(sender *simNode) {
	for _, n := range append([]*simNode{sender}, s.nodes...) {
		for _, e := range n.events() {
			if e.Number > 0 {
				s.delivered(n.clients[slices.IndexFunc(n.clients, func(c *client) bool { return c.id == e.Consumer })], e)
			}
		}
	}
	for _, letter := range s.m.Unrouted(0, math.MaxInt) {
		s.use(letter.Ref, letter.Chunks)
	}
	for _, target := range s.m.TransferTargets() {
		for _, transfer := range s.m.Transfers(target, 0, math.MaxInt) {
			s.use(transfer.Letter.Ref, transfer.Letter.Chunks)
		}
	}
}

func (s *simulation) use(ref storage.Extent, chunks []storage.Extent) {
	s.used[ref] = len(s.log) - 1
	for _, chunk := range chunks {
		s.used[chunk] = len(s.log) - 1
	}
}

func (s *simulation) delivered(c *client, e Event) {
	id := copyID{c.queue, s.read(e.Ref, e.Chunks)}
	deadline, mortal := s.deadlines[id.record]
	switch {
	case e.Number != c.last+1:
		s.t.Fatalf("%v: delivery %d follows %d", id, e.Number, c.last)
	case s.finished[id]:
		s.t.Fatalf("%v was delivered after it was settled", id)
	case s.seen[id] && !s.mayRepeat[id] && !e.Redelivered, !s.seen[id] && e.Redelivered:
		s.t.Fatalf("%v: redelivered is %t", id, e.Redelivered)
	case mortal && s.now > deadline:
		s.t.Fatalf("%v was delivered %d ms after it expired", id, s.now-deadline)
	}
	s.use(e.Ref, e.Chunks)
	c.last++
	s.seen[id], s.mayRepeat[id], s.finished[id] = true, false, c.noAck
	if c.noAck {
		s.autoAcked[c.queue]++
	} else {
		c.held[e.Number] = id
	}
}
