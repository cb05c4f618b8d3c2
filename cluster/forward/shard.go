package forward

import (
	"bytes"
	"context"

	"github.com/warrenmq/warren/cluster/group"
	"github.com/warrenmq/warren/fsm/queue"
	"github.com/warrenmq/warren/storage"
	"github.com/warrenmq/warren/storage/replica"
)

// Shard is this node's replica of a shard that it leads.
type Shard struct {
	ID      uint64
	Machine *queue.Machine
	// DeadLetters wakes the function given to OnLead when the machine's dead letters may have changed.
	DeadLetters chan struct{}

	group *group.Group
	store *replica.Store
}

// Record reads a stored message, which the caller must not change.
func (s *Shard) Record(ref storage.Extent, chunks []storage.Extent, cache bool) ([]byte, error) {
	record, err := s.readRecord(ref, chunks, cache)
	return record.whole(), err
}

// record is a stored message, of which only a large one has chunks before its end.
type record struct {
	chunks [][]byte
	end    []byte
}

func (r record) whole() []byte {
	if len(r.chunks) == 0 {
		return r.end
	}
	return bytes.Join(append(r.chunks, r.end), nil)
}

func (s *Shard) readRecord(ref storage.Extent, chunks []storage.Extent, cache bool) (r record, err error) {
	for _, extent := range chunks {
		chunk, err := s.read(extent, false)
		if err != nil {
			return record{}, err
		}
		r.chunks = append(r.chunks, chunk)
	}
	r.end, err = s.read(ref, cache && len(chunks) == 0)
	return r, err
}

func (s *Shard) read(extent storage.Extent, cache bool) ([]byte, error) {
	if extent.Length == 0 {
		return nil, nil
	}
	return s.store.Read(extent, cache)
}

// Host serves a shard's links whenever this node's replica leads, until the group stops.
func (ls *Links) Host(shard uint64, g *group.Group, machine *queue.Machine, store *replica.Store) {
	g.Lead(func(ctx context.Context) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(ls.ctx, cancel)()
		s := &Shard{ID: shard, Machine: machine, DeadLetters: make(chan struct{}, 1), group: g, store: store}
		// A proposal can fail while the leadership lasts, as during a handover that
		// comes to nothing. Starting over makes every link resend.
		for ls.lead(ctx, s); sleep(ctx, firstRetryDelay); {
			ls.lead(ctx, s)
		}
	})
}

// OnLead sets the function that runs for each shard while this node leads it.
func (ls *Links) OnLead(fn func(context.Context, *Shard)) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.onLead = fn
	ls.leadersChanged.Notify()
}

// Led returns the shards that this node leads now.
func (ls *Links) Led() []*Shard {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	shards := make([]*Shard, 0, len(ls.leaders))
	for _, ld := range ls.leaders {
		shards = append(shards, ld.Shard)
	}
	return shards
}

// await waits until ready, which runs under mu, holds.
func (ls *Links) await(ctx context.Context, ready func() bool) error {
	for {
		ls.mu.Lock()
		changed, ok := ls.leadersChanged.Wait(), ready()
		ls.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// awaitLeader covers the moment between an election and the winner's first
// commit. If this node is not about to lead, the link hears of the one that does.
func (ls *Links) awaitLeader(ctx context.Context, shard uint64) (ld *leader, err error) {
	err = ls.await(ctx, func() bool {
		ld = ls.leaders[shard]
		return ld != nil && ld.ctx.Err() == nil
	})
	return ld, err
}

func (ls *Links) runOnLead(ctx context.Context, s *Shard) {
	var fn func(context.Context, *Shard)
	if ls.await(ctx, func() bool { fn = ls.onLead; return fn != nil }) == nil {
		fn(ctx, s)
	}
}
