package queue

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/warrenmq/warren/proto/shardpb"
	"github.com/warrenmq/warren/storage"
)

type config = shardpb.QueueConfig

const plentyOfCredit = 1 << 40

// rig is a machine with its log. Beside it runs a twin that is restored from its
// own snapshot before every entry, so each test also shows that its feature
// survives a restart at any point.
type rig struct {
	t       testing.TB
	m, twin *Machine
	log     [][]byte
	now     int64
	version uint64
}

func newRig(t testing.TB, queues ...*config) *rig {
	r := &rig{t: t, m: New(), twin: New(), log: [][]byte{nil}, now: 1_700_000_000_000}
	r.sync(&shardpb.Sync{Queues: queues})
	return r
}

func (r *rig) apply(fill func(*Entry)) {
	r.t.Helper()
	var e Entry
	e.Reset(r.now)
	fill(&e)
	data := e.Seal()
	r.log = append(r.log, data)
	index := uint64(len(r.log) - 1)
	mustApply(r.t, r.m, index, data)
	if r.twin == nil {
		return
	}
	mustApply(r.t, r.twin, index, data)
	saved := save(r.t, r.twin)
	if !bytes.Equal(saved, saveAwake(r.t, r.m)) {
		r.t.Fatalf("entry %d: a restored machine differs from one that ran straight through", index)
	}
	r.twin = restore(r.t, saved)
}

func mustApply(t testing.TB, m *Machine, index uint64, data []byte) {
	if _, err := m.Apply(index, data); err != nil {
		t.Fatal(err)
	}
}

// save returns a snapshot in a single frame, so that equal states give equal bytes.
func save(t testing.TB, m *Machine) []byte {
	var out bytes.Buffer
	if err := m.Snapshot().Write(&out); err != nil {
		t.Fatal(err)
	}
	return inOneFrame(out.Bytes())
}

// saveAwake is save, but puts back the very queues that it made dormant.
func saveAwake(t testing.TB, m *Machine) []byte {
	awake := maps.Clone(m.shard.awake)
	saved := save(t, m)
	for id, q := range awake {
		if _, rested := m.shard.dormant.Delete(dormantQueue{id: id}); rested {
			m.shard.awake[id] = q
			m.shard.byAge.set(q, &q.agePlace, rank{first: int64(id)})
		}
	}
	return saved
}

func inOneFrame(saved []byte) []byte {
	var contents []byte
	for frames := (decoder{data: saved, pos: 1}); frames.more(); {
		contents = append(contents, frames.bytes()...)
	}
	joined := encoder{[]byte{formatVersion}}
	joined.bytes(contents)
	return joined.data
}

func restore(t testing.TB, saved []byte) *Machine {
	m := New()
	if err := m.Restore(0, bytes.NewReader(saved)); err != nil {
		t.Fatal(err)
	}
	return m
}

func (r *rig) sync(sync *shardpb.Sync) {
	if sync.Version == 0 {
		r.version++
		sync.Version = r.version
	}
	r.apply(func(e *Entry) { e.AddSync(sync) })
}

func (r *rig) configure(queues ...*config) { r.sync(&shardpb.Sync{Queues: queues}) }

// pass moves the clock and applies a tick.
func (r *rig) pass(ms int64) {
	r.now += ms
	r.apply(func(*Entry) {})
}

func (r *rig) read(ref storage.Extent, chunks []storage.Extent) string {
	var record []byte
	for _, x := range append(chunks[:len(chunks):len(chunks)], ref) {
		record = append(record, r.log[x.Index][x.Offset:x.Offset+x.Length]...)
	}
	return string(record)
}

func (r *rig) stats(id uint64) Stats {
	r.t.Helper()
	stats, ok := r.m.Stats(id)
	if !ok {
		r.t.Fatalf("queue %d does not exist", id)
	}
	return stats
}

func (r *rig) wantReady(id uint64, want string) {
	r.t.Helper()
	var got []string
	for _, m := range r.m.Browse(id, 0, math.MaxInt) {
		got = append(got, r.read(m.Ref, m.Chunks))
	}
	equal(r.t, "ready", strings.Join(got, " "), want)
}

// wantDead compares the unrouted dead letters, each written as record/reason.
func (r *rig) wantDead(want string) {
	r.t.Helper()
	var got []string
	for _, l := range r.m.Unrouted(0, math.MaxInt) {
		got = append(got, r.read(l.Ref, l.Chunks)+"/"+l.Reason.String())
	}
	equal(r.t, "dead letters", strings.Join(got, " "), want)
}

// wantDue compares the time until the next tick, which is -1 if none is needed.
func (r *rig) wantDue(ms int64) {
	r.t.Helper()
	got := int64(-1)
	if due, ok := r.m.NextDue(); ok {
		got = due - r.now
	}
	equal(r.t, "next due", got, ms)
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// node is the sending end of a link.
type node struct {
	Batch
	LinkID
	r          *rig
	sent, seen uint64
}

func (r *rig) node(name string, epoch uint64) *node { return &node{r: r, LinkID: LinkID{name, epoch}} }

// start returns a rig with one queue, whose id is 1, and a node.
func start(t testing.TB, c *config) (*rig, *node) {
	c.Id = 1
	r := newRig(t, c)
	return r, r.node("a", 1)
}

func (n *node) seal() []byte {
	header := BatchHeader{Node: n.Node, Epoch: n.Epoch, FirstSeq: n.sent + 1, EventsAcked: n.seen}
	n.sent += uint64(n.Count())
	return n.Seal(header)
}

func (n *node) flush() {
	n.r.t.Helper()
	n.r.apply(func(e *Entry) { e.AddBatch(n.seal()) })
}

func (n *node) events() []Event {
	progress, events := n.r.m.Events(n.Node, n.Epoch, n.seen, math.MaxInt, nil)
	n.seen = progress.Through
	return events
}

// put publishes each word of bodies as p says, by default to queue 1.
func (n *node) put(p Publish, bodies string) {
	if p.Queues == nil {
		p.Queues = []uint64{1}
	}
	for body := range strings.FieldsSeq(bodies) {
		p.Body, p.BodySize = []byte(body), uint64(len(body))
		n.Publish(&p)
	}
}

func (n *node) publish(bodies string) { n.put(Publish{}, bodies) }

func ttl(ms int64) Publish { return Publish{HasTTL: true, TTL: ms} }

// consume starts a consumer, by default on queue 1 and with plenty of credit.
func (n *node) consume(c Consume) {
	if c.Queue == 0 {
		c.Queue = 1
	}
	if c.CreditBytes == 0 {
		c.CreditBytes = plentyOfCredit
	}
	n.Consume(c)
}

func (n *node) settle(consumer uint64, kind SettleKind, numbers ...uint64) {
	for _, number := range numbers {
		n.Settle(Settle{Consumer: consumer, Kind: kind, First: number, Count: 1})
	}
}

// want sends what is pending and compares the new events. A delivery reads
// consumer:record, then * if it is redelivered, then any x-delivery-count.
func (n *node) want(want string) {
	n.r.t.Helper()
	n.flush()
	var got []string
	for _, e := range n.events() {
		got = append(got, n.r.describe(e))
	}
	equal(n.r.t, "events", strings.Join(got, " "), want)
}

func (r *rig) describe(e Event) string {
	delivery := fmt.Sprintf("%d:%s", e.Consumer, r.read(e.Ref, e.Chunks))
	if e.Redelivered {
		delivery += "*"
	}
	if e.DeliveryCount > 0 {
		delivery += fmt.Sprint(e.DeliveryCount)
	}
	switch {
	case e.Kind == Delivery:
		return delivery
	case e.Kind == Cancelled:
		return fmt.Sprintf("cancelled(%d)", e.Consumer)
	case e.Number > 0:
		return fmt.Sprintf("got(%s,%d)", delivery, e.Messages)
	case e.QueueDeleted:
		return "deleted"
	case e.Messages+e.Consumers > 0:
		return fmt.Sprintf("ok(%d,%d)", e.Messages, e.Consumers)
	}
	return [...]string{OK: "ok", Rejected: "rejected", NotFound: "not-found", InUse: "in-use", NotEmpty: "not-empty", Empty: "empty"}[e.Status]
}
