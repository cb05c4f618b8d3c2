package group

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warrenmq/warren/cluster/transport"
	"github.com/warrenmq/warren/fsm"
	"github.com/warrenmq/warren/storage"
	"github.com/warrenmq/warren/storage/disk"
	"github.com/warrenmq/warren/storage/replica"
)

const (
	testGroup = 7
	// testDeadline bounds every wait. It lies below the timeouts of endless.
	testDeadline = 30 * time.Second
)

// endless turns off every election that a mere delay could cause.
var endless = patience{suspectAfter: time.Minute, resignAfter: time.Minute, raftTimeout: time.Minute, diskStallLimit: time.Minute, handoverLimit: time.Minute}

// testCluster is some nodes in one process, with real stores and real connections.
type testCluster struct {
	t        testing.TB
	ctx      context.Context
	network  *network
	nodes    []*testNode
	kind     replica.Kind
	patience patience
	// segmentBytes is small, so that a little data brings on snapshots.
	segmentBytes int64
}

type testNode struct {
	c         *testCluster
	name      string
	dir       string
	disk      *testDisk
	log       logBuffer
	failures  chan error
	transport *transport.Transport
	host      *Host
	store     *replica.Store
	machine   *listMachine
	*Group
}

// newCluster starts nodes without replicas.
func newCluster(t testing.TB, nodes int, adjust ...func(*testCluster)) *testCluster {
	ctx, cancel := context.WithTimeout(context.Background(), testDeadline)
	c := &testCluster{t: t, ctx: ctx, network: newNetwork(t), kind: replica.Shard, patience: endless, segmentBytes: 64 << 10}
	for i := range nodes {
		c.nodes = append(c.nodes, &testNode{c: c, name: string(rune('a' + i)), dir: t.TempDir() + "/replica",
			disk: &testDisk{FS: disk.OS{}}, failures: make(chan error, 1)})
	}
	for _, f := range adjust {
		f(c)
	}
	t.Cleanup(func() {
		cancel()
		for _, n := range c.nodes {
			n.kill()
			if t.Failed() {
				t.Logf("node %s:\n%s", n.name, n.log.tail())
			}
		}
	})
	for _, n := range c.nodes {
		n.boot()
	}
	return c
}

// formed starts a group on the first voters nodes, and waits until the first leads it.
func formed(t testing.TB, nodes, voters int, adjust ...func(*testCluster)) *testCluster {
	c := newCluster(t, nodes, adjust...)
	var ids []string
	for _, n := range c.nodes[:voters] {
		ids = append(ids, n.open())
	}
	for _, n := range c.nodes[1:voters] {
		n.start(nil)
	}
	c.nodes[0].start(ids)
	c.awaitLeader(c.nodes...)
	c.converge(c.nodes[:voters]...)
	return c
}

func onFakeDisks(c *testCluster) {
	for _, n := range c.nodes {
		n.dir, n.disk.FS = "/replica", disk.NewFake()
	}
}

func eachKind(t *testing.T, test func(*testing.T, func(*testCluster))) {
	for _, kind := range []replica.Kind{replica.Shard, replica.Metadata} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			test(t, func(c *testCluster) { c.kind = kind })
		})
	}
}

func (c *testCluster) three() (*testNode, *testNode, *testNode) {
	return c.nodes[0], c.nodes[1], c.nodes[2]
}

func (c *testCluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *testCluster) await(what string, holds func() bool) {
	c.t.Helper()
	for !holds() {
		if !sleep(c.ctx, time.Millisecond, nil) {
			c.t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// awaitLeader waits until the nodes agree that one of them leads.
func (c *testCluster) awaitLeader(among ...*testNode) (leader *testNode) {
	c.t.Helper()
	c.await("there is a leader", func() bool {
		name, _ := among[0].host.Leader(testGroup)
		leader = nil
		for _, n := range among {
			if known, _ := n.host.Leader(testGroup); known != name {
				return false
			}
			if n.name == name {
				leader = n
			}
		}
		return leader != nil
	})
	return leader
}

// converge waits until the nodes have applied all that their leader has, and compares them.
func (c *testCluster) converge(nodes ...*testNode) {
	c.t.Helper()
	leader := c.awaitLeader(nodes...)
	leader.PushCommit()
	for _, n := range nodes {
		c.must(n.WaitApplied(c.ctx, leader.Applied()))
		if got, want := n.contents(), leader.contents(); !slices.Equal(got, want) {
			c.t.Fatalf("node %s holds %d values, which differ from the %d of its leader", n.name, len(got), len(want))
		}
	}
}

func (n *testNode) boot() {
	c := n.c
	var names []string
	for _, peer := range c.nodes {
		names = append(names, peer.name)
	}
	level := slog.LevelDebug
	if _, benchmark := c.t.(*testing.B); benchmark {
		level = slog.LevelInfo
	}
	logger := slog.New(slog.NewTextHandler(&n.log, &slog.HandlerOptions{Level: level}))
	t := transport.New(transport.Config{Node: n.name, Listener: c.network.listen(n.name, names), Logger: logger,
		Resolve: func(to string) (string, bool) { return c.network.address(n.name, to) }})
	n.transport, n.host = t, NewHost(t, logger)
	n.host.patience = c.patience
	n.host.SetPeers(names)
	go func() {
		if err := t.Serve(); err != nil {
			c.t.Error(err)
		}
	}()
}

// open opens the node's store, making it if need be, and returns its id.
func (n *testNode) open() string {
	options := replica.Options{FS: n.disk, SegmentBytes: n.c.segmentBytes, OnFailure: func(error) {}}
	store, err := replica.Open(n.dir, options)
	if errors.Is(err, os.ErrNotExist) {
		store, err = replica.Create(n.dir, n.c.kind, n.name, options)
	}
	n.c.must(err)
	n.store = store
	return store.ID()
}

func (n *testNode) start(bootstrap []string) {
	n.machine = &listMachine{t: n.c.t}
	failures := n.failures
	var err error
	n.Group, err = n.host.Start(Config{ID: testGroup, Store: n.store, Machine: n.machine, Bootstrap: bootstrap,
		Preferred: func() string { return "c" }, OnFailure: func(err error) { failures <- err }})
	n.c.must(err)
}

// kill breaks the connections first, so that the node gets to say no goodbye.
func (n *testNode) kill() {
	if n.transport == nil {
		return
	}
	n.transport.Close()
	n.disk.syncs.open()
	n.host.Close()
	if n.store != nil {
		_ = n.store.Close() // It fails after a power cut.
	}
	n.transport, n.store = nil, nil
}

func (n *testNode) restart() {
	n.kill()
	n.boot()
	n.open()
	n.start(nil)
}

func (n *testNode) commit(value string) uint64 {
	n.c.t.Helper()
	index, _, err := n.Propose([]byte(value)).Wait(n.c.ctx)
	n.c.must(err)
	return index
}

func (n *testNode) member(id string) Member {
	members := n.Status().Members
	return members[slices.IndexFunc(members, func(m Member) bool { return m.ID == id })]
}

// contents reads the machine's values, from the log if it is a shard's.
func (n *testNode) contents() (values []string) {
	n.c.t.Helper()
	for _, item := range n.machine.Snapshot().(listSnapshot) {
		value := item.Start
		if n.c.kind == replica.Shard {
			body, err := n.store.Read(item.Extent, false)
			n.c.must(err)
			value = string(body)
		}
		values = append(values, value)
	}
	return values
}

// listMachine keeps each entry that does not begin with "-", and forgets all at "clear".
type listMachine struct {
	t     testing.TB
	mu    sync.Mutex
	items []listItem
	index uint64
	live  atomic.Int64
}

type listItem struct {
	Extent storage.Extent
	Start  string
}

var errTooNew = fmt.Errorf("command: %w", storage.ErrNewerFormat)

func (m *listMachine) Apply(index uint64, data []byte) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.advance(index)
	switch {
	case data[0] == '-':
	case string(data) == "too new":
		return nil, errTooNew
	case string(data) == "clear":
		m.items = nil
		m.live.Store(0)
	default:
		m.items = append(m.items, listItem{storage.Extent{Index: index, Length: uint32(len(data))}, string(data[:min(len(data), 32)])})
		m.live.Add(int64(len(data)))
	}
	return data, nil
}

func (m *listMachine) advance(index uint64) {
	if index <= m.index {
		m.t.Errorf("the machine went from index %d to %d", m.index, index)
	}
	m.index = index
}

func (m *listMachine) Snapshot() fsm.Snapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	return listSnapshot(slices.Clone(m.items))
}

func (m *listMachine) Restore(index uint64, r io.Reader) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.advance(index)
	m.items = nil
	err := json.NewDecoder(r).Decode(&m.items)
	m.live.Store(0)
	for _, item := range m.items {
		m.live.Add(int64(item.Extent.Length))
	}
	return err
}

func (m *listMachine) LiveBytes() int64 { return m.live.Load() }

type listSnapshot []listItem

func (s listSnapshot) Write(w io.Writer) error { return json.NewEncoder(w).Encode(s) }

func (s listSnapshot) Extents(uint64) iter.Seq[storage.Extent] {
	return func(yield func(storage.Extent) bool) {
		for _, item := range s {
			if !yield(item.Extent) {
				return
			}
		}
	}
}

// testDisk can make syncs hang, and reads return garbage.
type testDisk struct {
	disk.FS
	syncs   gate
	garbled atomic.Bool
}

type testFile struct {
	disk.File
	disk *testDisk
}

func (d *testDisk) wrap(f disk.File, err error) (disk.File, error) { return testFile{f, d}, err }
func (d *testDisk) Create(path string) (disk.File, error)          { return d.wrap(d.FS.Create(path)) }
func (d *testDisk) Open(path string) (disk.File, error)            { return d.wrap(d.FS.Open(path)) }

func (f testFile) Sync() error {
	f.disk.syncs.pass(nil)
	return f.File.Sync()
}

func (f testFile) ReadAt(p []byte, pos int64) (int, error) {
	n, err := f.File.ReadAt(p, pos)
	if f.disk.garbled.Load() {
		for i := range p[:n] {
			p[i] ^= 0x55
		}
	}
	return n, err
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) count(text string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Count(b.text.String(), text)
}

func (b *logBuffer) tail() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	const shownBytes = 6000
	return b.text.String()[max(0, b.text.Len()-shownBytes):]
}
