package forward

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/warrenmq/warren/cluster/group"
	"github.com/warrenmq/warren/fsm/queue"
	"github.com/warrenmq/warren/proto/shardpb"
)

const (
	// fullEntryBytes is the size at which an entry takes only small batches, and
	// maxEntryBytes that at which it takes none.
	fullEntryBytes = 640 << 10
	maxEntryBytes  = 1 << 20
	// smallBatchBytes is the size up to which a batch may pass those of other links.
	smallBatchBytes = 16 << 10
	// patience is how long acks that nothing waits for may wait for other commands. In an
	// entry of their own, they would make the next publish wait for two commits.
	patience = time.Millisecond
	// maxWaitingBytes bounds the batches that wait for an entry; beyond it, links wait.
	maxWaitingBytes = 16 << 20
	// maxSyncQueues keeps queue settings within an entry, even with the longest names.
	maxSyncQueues = 2048
)

// proposer turns whatever has arrived into log entries. An entry is made by
// whoever adds to an idle proposer, or when the last one commits.
// With one entry in flight, acks can pass the publishes that wait, and no entry
// can commit after a sync that failed, taking new queues for deleted ones.
type proposer struct {
	shard     *Shard
	catalog   Catalog
	waiting   *semaphore.Weighted
	proposals chan *group.Proposal

	mu sync.Mutex
	// busy is set while an entry is in flight, and for good once one has failed.
	busy     bool
	batches  []waitingBatch
	expiring []queue.LinkID
	// impatient ends the wait of patient batches; it is nil unless they wait.
	impatient *time.Timer
	ticking   bool
	entry     queue.Entry

	// The shard's queues must be in step with metadata index needed before the
	// batches go in. They are in step with synced, and have that version, after syncs.
	needed, synced, version uint64
	syncs                   []*shardpb.Sync
}

type waitingBatch struct {
	node    string
	data    []byte
	patient bool
}

func newProposer(shard *Shard, catalog Catalog) *proposer {
	return &proposer{
		shard: shard, catalog: catalog, version: shard.Machine.Version(),
		waiting: semaphore.NewWeighted(maxWaitingBytes), proposals: make(chan *group.Proposal, 1),
	}
}

// run waits for each entry in turn, until one fails.
func (p *proposer) run(ctx context.Context) error {
	defer p.change(func() { p.busy = true })
	for {
		select {
		case proposal := <-p.proposals:
			if _, _, err := proposal.Wait(ctx); err != nil {
				return err
			}
			runtime.Gosched() // Batches that are about to arrive make it into the next entry.
			p.change(func() { p.busy = false })
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (p *proposer) addBatch(ctx context.Context, batch []byte, header queue.BatchHeader) error {
	if err := p.waiting.Acquire(ctx, weight(batch)); err != nil {
		return err
	}
	p.change(func() {
		p.batches = append(p.batches, waitingBatch{header.Node, batch, header.MetaIndex == patientIndex && len(batch) <= smallBatchBytes})
		p.needed = max(p.needed, header.MetaIndex)
	})
	return nil
}

func weight(batch []byte) int64 { return min(int64(len(batch)), maxWaitingBytes) }

// tick moves the machine's clock, unless an entry is under way to do so.
func (p *proposer) tick() { p.change(func() { p.ticking = !p.busy }) }

func (p *proposer) sync() { p.change(func() { p.needed = max(p.needed, p.catalog.Index()) }) }

func (p *proposer) expire(link queue.LinkID) {
	p.change(func() {
		if !slices.Contains(p.expiring, link) {
			p.expiring = append(p.expiring, link)
		}
	})
}

// change runs fn under the lock, and then proposes an entry if it may.
func (p *proposer) change(fn func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	fn()
	if p.busy {
		return
	}
	p.findSyncs()
	switch {
	case len(p.syncs)+len(p.expiring) > 0 || p.ticking || slices.ContainsFunc(p.batches, func(b waitingBatch) bool { return !b.patient }):
		if p.impatient != nil {
			p.impatient.Stop()
		}
		p.busy, p.impatient = true, nil
		p.proposals <- p.shard.group.Propose(p.takeEntry())
	case len(p.batches) > 0 && p.impatient == nil:
		p.impatient = time.AfterFunc(patience, p.tick)
	}
}

func (p *proposer) findSyncs() {
	if len(p.syncs) > 0 || p.synced >= p.needed {
		return
	}
	p.synced = p.catalog.Index()
	sync := p.catalog.SyncSince(p.shard.ID, p.version)
	if sync == nil {
		return
	}
	p.version = sync.Version
	for len(sync.Queues) > maxSyncQueues {
		p.syncs = append(p.syncs, &shardpb.Sync{Version: sync.Version, Partial: true, Queues: sync.Queues[:maxSyncQueues]})
		sync.Queues = sync.Queues[maxSyncQueues:]
	}
	p.syncs = append(p.syncs, sync)
}

// takeBatches fills an entry in order of arrival, and then adds the small batches
// that have none of their own link ahead. Those are mostly acks: left behind the
// publishes, they would slow consumers until a backlog grew.
func (p *proposer) takeBatches() (taken [][]byte) {
	var size int
	var heldBack []string
	p.batches = slices.DeleteFunc(p.batches, func(b waitingBatch) bool {
		if slices.Contains(heldBack, b.node) {
			return false
		}
		if size >= fullEntryBytes && (len(b.data) > smallBatchBytes || size >= maxEntryBytes) {
			heldBack = append(heldBack, b.node)
			return false
		}
		taken, size = append(taken, b.data), size+len(b.data)
		p.waiting.Release(weight(b.data))
		return true
	})
	return taken
}

func (p *proposer) takeEntry() []byte {
	var batches [][]byte
	if len(p.syncs) <= 1 && p.synced >= p.needed {
		batches = p.takeBatches()
	}
	entry := &p.entry
	entry.Reset(time.Now().UnixMilli())
	if len(p.syncs) > 0 {
		entry.AddSync(p.syncs[0])
		p.syncs = slices.Delete(p.syncs, 0, 1)
	}
	for _, batch := range batches {
		entry.AddBatch(batch)
	}
	for _, link := range p.expiring {
		entry.AddExpire(link.Node, link.Epoch)
	}
	p.expiring, p.ticking = nil, false
	return entry.Seal()
}
