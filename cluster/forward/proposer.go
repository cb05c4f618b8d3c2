package forward

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/warrenmq/warren/cluster/group"
	"github.com/warrenmq/warren/fsm/queue"
	"github.com/warrenmq/warren/proto/shardpb"
)

const (
	// fullEntryBytes is the size at which an entry takes no more batches.
	fullEntryBytes = 256 << 10
	// Batches gather while this many entries are uncommitted, unless they fill an entry.
	eagerEntries       = 2
	maxEntriesInFlight = 8
	// maxWaitingBytes bounds the batches that wait for an entry; beyond it, links wait.
	maxWaitingBytes = 16 << 20
	// maxSyncQueues keeps queue settings within an entry, even with the longest names.
	maxSyncQueues = 2048
)

// proposer turns whatever has arrived into log entries. It has no timer: an
// entry is made by whoever adds to an idle proposer, or when an earlier one commits.
type proposer struct {
	shard     *Shard
	catalog   Catalog
	waiting   *semaphore.Weighted
	proposals chan *group.Proposal

	mu         sync.Mutex
	stopped    bool
	inFlight   int
	batches    [][]byte
	batchBytes int
	expiring   []queue.LinkID
	ticking    bool

	// The shard's queues must be in step with metadata index needed before the
	// batches go in. They are in step with synced, and have that version, after syncs.
	needed, synced, version uint64
	syncs                   []*shardpb.Sync
	// syncing holds later entries back until one with a sync has committed. If it
	// failed and they did not, the shard would take new queues for deleted ones.
	syncing bool
}

func newProposer(shard *Shard, catalog Catalog) *proposer {
	return &proposer{
		shard: shard, catalog: catalog, version: shard.Machine.Version(),
		waiting: semaphore.NewWeighted(maxWaitingBytes), proposals: make(chan *group.Proposal, maxEntriesInFlight),
	}
}

// run waits for each entry in turn, until one fails.
func (p *proposer) run(ctx context.Context) error {
	defer p.change(func() { p.stopped = true })
	for {
		select {
		case proposal := <-p.proposals:
			if _, _, err := proposal.Wait(ctx); err != nil {
				return err
			}
			p.change(func() {
				p.inFlight--
				p.syncing = p.syncing && p.inFlight > 0
			})
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (p *proposer) addBatch(ctx context.Context, batch []byte, metaIndex uint64) error {
	if err := p.waiting.Acquire(ctx, weight(batch)); err != nil {
		return err
	}
	p.change(func() {
		p.batches, p.batchBytes = append(p.batches, batch), p.batchBytes+len(batch)
		p.needed = max(p.needed, metaIndex)
	})
	return nil
}

func weight(batch []byte) int64 { return min(int64(len(batch)), maxWaitingBytes) }

// tick moves the machine's clock, unless an entry is under way to do so.
func (p *proposer) tick() { p.change(func() { p.ticking = p.inFlight == 0 }) }

func (p *proposer) sync() { p.change(func() { p.needed = max(p.needed, p.catalog.Index()) }) }

func (p *proposer) expire(link queue.LinkID) {
	p.change(func() {
		if !slices.Contains(p.expiring, link) {
			p.expiring = append(p.expiring, link)
		}
	})
}

// change runs fn under the lock, and then proposes all that it may.
func (p *proposer) change(fn func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	fn()
	for p.mayPropose() {
		p.findSyncs()
		if len(p.syncs)+len(p.batches)+len(p.expiring) == 0 && !p.ticking {
			return
		}
		p.inFlight++
		p.proposals <- p.shard.group.Propose(p.takeEntry())
	}
}

func (p *proposer) mayPropose() bool {
	return !p.stopped && !p.syncing &&
		(p.inFlight < eagerEntries || p.inFlight < maxEntriesInFlight && p.batchBytes >= fullEntryBytes)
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

func (p *proposer) takeEntry() []byte {
	batches, size := 0, 0
	if len(p.syncs) <= 1 && p.synced >= p.needed {
		for batches < len(p.batches) && size < fullEntryBytes {
			size += len(p.batches[batches])
			batches++
		}
	}
	var entry queue.Entry
	const sectionBytes = 4
	entry.Reset(time.Now().UnixMilli(), size+batches*sectionBytes)
	if len(p.syncs) > 0 {
		entry.AddSync(p.syncs[0])
		p.syncs, p.syncing = slices.Delete(p.syncs, 0, 1), true
	}
	for _, batch := range p.batches[:batches] {
		entry.AddBatch(batch)
		p.waiting.Release(weight(batch))
	}
	p.batches, p.batchBytes = slices.Delete(p.batches, 0, batches), p.batchBytes-size
	for _, link := range p.expiring {
		entry.AddExpire(link.Node, link.Epoch)
	}
	p.expiring, p.ticking = nil, false
	return entry.Bytes()
}
