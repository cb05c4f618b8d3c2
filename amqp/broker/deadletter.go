package broker

import (
	"context"
	"encoding/binary"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/cluster/forward"
	"github.com/warrenmq/warren/fsm/meta"
	"github.com/warrenmq/warren/fsm/queue"
)

const (
	// maxLettersPerRound bounds the dead letters that are routed, or sent to one queue, at once.
	maxLettersPerRound = 2048
	// maxTargetsPerRound bounds the targets that one round of commands names, since they share a log entry.
	maxTargetsPerRound = 16 << 10
	// While a target takes all that it is sent, and still has more than
	// maxTransferLag waiting, rounds of routing are lagDelay apart.
	maxTransferLag = 8 * maxLettersPerRound
	lagDelay       = 50 * time.Millisecond
	// A target that takes nothing is tried again after these delays.
	firstTransferDelay = 5 * time.Millisecond
	maxTransferDelay   = time.Second
	// sweepInterval is how often the numbering for deleted targets is dropped.
	sweepInterval = time.Minute
)

// courier moves the dead letters and due delayed messages of a shard that this
// node leads. It commits each one's targets on the shard, which numbers them for
// each target; publishes them under those numbers; and only then lets the shard
// forget them. Every step is safe to repeat, so the next leader just carries on.
type courier struct {
	broker *Broker
	shard  *forward.Shard
	// home is this node's link to the shard.
	home    *forward.Link
	targets meta.Targets
	lagging atomic.Bool
}

func (b *Broker) forwardDeadLetters(ctx context.Context, shard *forward.Shard) {
	c := &courier{broker: b, shard: shard, home: b.cluster.Links().To(shard.ID)}
	var tasks sync.WaitGroup
	defer tasks.Wait()
	sweep := time.NewTicker(sweepInterval)
	defer sweep.Stop()
	// Each target has a goroutine of its own, so a full one holds up no other.
	busy, idle := map[uint64]bool{}, make(chan uint64)
	for {
		var retry <-chan time.Time
		if err := c.route(ctx); err != nil {
			b.log.Debug("dead letters wait", "shard", shard.ID, "cause", err)
			retry = time.After(maxTransferDelay / 10)
		}
		for _, target := range shard.Machine.TransferTargets() {
			if !busy[target] {
				busy[target] = true
				tasks.Go(func() { c.serve(ctx, target, idle) })
			}
		}
		if c.lagging.Swap(false) {
			time.Sleep(lagDelay)
		}
		select {
		case <-shard.DeadLetters:
		case <-retry:
		case target := <-idle:
			delete(busy, target)
		case <-sweep.C:
			c.dropDeleted(ctx, shard.Machine.IdleTargets()...)
		case <-ctx.Done():
			return
		}
	}
}

// route commits the targets of the oldest dead letters that have none.
func (c *courier) route(ctx context.Context) error {
	letters := c.shard.Machine.Unrouted(0, maxLettersPerRound)
	if len(letters) == 0 {
		return nil
	}
	if err := c.broker.cluster.AwaitLease(ctx); err != nil {
		return err
	}
	routes, err := routeRound(letters, func(letter *queue.DeadLetter) (queue.Route, error) {
		message, err := c.read(letter)
		if err != nil {
			return queue.Route{}, err
		}
		return c.routeOf(letter, &message), nil
	})
	if err != nil {
		return err
	}
	return c.home.Run(ctx, func(b *queue.Batch) {
		for _, route := range routes {
			b.Route(route)
		}
	})
}

// routeRound routes as many of the letters as one round has room for, and at least one.
func routeRound(letters []queue.DeadLetter, routeOf func(*queue.DeadLetter) (queue.Route, error)) ([]queue.Route, error) {
	routes := make([]queue.Route, 0, len(letters))
	for i, targets := 0, 0; i < len(letters) && targets < maxTargetsPerRound; i++ {
		route, err := routeOf(&letters[i])
		if err != nil {
			return nil, err
		}
		routes, targets = append(routes, route), targets+len(route.Targets)
	}
	return routes, nil
}

func (c *courier) read(letter *queue.DeadLetter) (Message, error) {
	var message Message
	record, err := c.shard.Record(letter.Ref, letter.Chunks, true)
	if err == nil {
		err = message.Decode(record)
	}
	if err == nil {
		message.bury(letter)
	}
	return message, err
}

func (c *courier) routeOf(letter *queue.DeadLetter, message *Message) queue.Route {
	metadata, keys, content := c.broker.meta, message.appendKeys(nil), &routedContent{properties: message.Properties}
	var deaths []death
	if letter.Route.Delayed {
		metadata.RouteDue(letter.Queue, keys, content, &c.targets)
	} else {
		metadata.Route(string(letter.Route.Vhost), string(message.Exchange), keys, content, &c.targets)
		deaths = message.deaths()
	}
	route := queue.Route{Number: letter.Number, DropReason: queue.DropUnroutable}
	for _, shard := range c.targets.Shards {
		for _, id := range shard.Queues {
			if closesCycle(deaths, metadata.QueueByID(id).GetName()) {
				route.DropReason = queue.DropCycle
			} else {
				route.Targets = append(route.Targets, id)
			}
		}
	}
	for _, held := range c.targets.Held {
		route.Targets, route.Via = append(route.Targets, held.Queue), binary.AppendVarint(nil, c.targets.DelayMs)
	}
	return route
}

// serve transfers a target's dead letters until it has none, and then names it on idle.
func (c *courier) serve(ctx context.Context, target uint64, idle chan<- uint64) {
	window, delay := maxLettersPerRound, firstTransferDelay
	for ctx.Err() == nil {
		transfers := c.shard.Machine.Transfers(target, 0, window)
		if len(transfers) == 0 {
			break
		}
		// A refused letter is written to the target's log all the same, so few are risked.
		taken := c.transfer(ctx, transfers)
		if taken < len(transfers) {
			window = taken
		} else if taken == maxLettersPerRound && len(c.shard.Machine.Transfers(target, transfers[0].Number+maxTransferLag, 1)) > 0 {
			c.lagging.Store(true)
		}
		window = min(max(2*window, 1), maxLettersPerRound)
		if taken > 0 {
			delay = firstTransferDelay
			continue
		}
		c.dropDeleted(ctx, target)
		select {
		case <-time.After(delay):
			delay = min(2*delay, maxTransferDelay)
		case <-ctx.Done():
		}
	}
	select {
	case idle <- target:
	case <-ctx.Done():
	}
}

// transfer publishes dead letters to one target and returns how many are done with.
func (c *courier) transfer(ctx context.Context, transfers []queue.Transfer) int {
	first := transfers[0]
	target := c.broker.meta.QueueByID(first.Target)
	if target == nil {
		return 0
	}
	link, queues := c.broker.cluster.Links().To(target.Shard), []uint64{target.Id}
	var stored receipt
	var p queue.Publish
	for _, t := range transfers {
		message, err := c.read(&t.Letter)
		if err == nil {
			p, err = message.command(p.Head)
		}
		if err == nil {
			p.Queues, p.FromShard, p.TransferNumber = queues, c.shard.ID, t.Number
			p.OldestTransfer = t.Number == first.Number
			if target.Holding {
				p.HasTTL = true
				p.TTL, _ = binary.Varint(t.Via)
			}
			err = link.Publish(ctx, &p, &stored, t.Number)
		}
		if err != nil {
			break
		}
	}
	_ = link.Sync(ctx) // The receipt tells how far they came.
	through := stored.through.Load()
	if through == 0 || c.home.Run(ctx, func(b *queue.Batch) { b.Transferred(target.Id, through) }) != nil {
		return 0
	}
	return int(through - first.Number + 1)
}

func (c *courier) dropDeleted(ctx context.Context, targets ...uint64) {
	var deleted []uint64
	for _, target := range targets {
		if len(deleted) < maxTargetsPerRound && c.broker.meta.QueueDeleted(target) {
			deleted = append(deleted, target)
		}
	}
	if len(deleted) > 0 {
		// If this fails, the targets come up again.
		_ = c.home.Run(ctx, func(b *queue.Batch) {
			for _, target := range deleted {
				b.DropTarget(target)
			}
		})
	}
}

// receipt holds the highest transfer that a target has stored. A target takes
// them only in order, so it has all the lower ones too.
type receipt struct{ through atomic.Uint64 }

func (r *receipt) Confirmed(first, count uint64) { r.through.Store(first + count - 1) }
func (r *receipt) Refused(uint64, error)         {}
