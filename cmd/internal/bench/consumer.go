package bench

import (
	"sync/atomic"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// consumer checks and acknowledges what one connection receives.
type consumer struct {
	client   client
	clock    *clock
	size     int
	ackEvery int
	ledgers  []*ledger // for the producers that feed its queue, whose ids are consecutive
	next     []uint64  // for each ledger, the least sequence that is in order
	latency  *hdrhistogram.Histogram

	duplicated, reordered, damaged int64
	delivered                      atomic.Int64 // each message once
}

func newConsumer(w Workload, clock *clock, ledgers []*ledger) *consumer {
	return &consumer{
		clock: clock, size: w.Size, ackEvery: w.AckEvery,
		ledgers: ledgers, next: make([]uint64, len(ledgers)), latency: newHistogram(),
	}
}

// run returns when the connection ends.
func (c *consumer) run() error {
	for unacked := 1; ; unacked++ {
		d, err := c.client.receive()
		if err != nil {
			return err
		}
		c.check(d)
		if unacked == c.ackEvery {
			if err := c.client.ack(d.tag, unacked > 1); err != nil {
				return err
			}
			unacked = 0
		}
	}
}

func (c *consumer) check(d delivery) {
	id, sequence, sent := d.stamp.get()
	i := id - c.ledgers[0].from.id
	if d.size != c.size || i < 0 || i >= len(c.ledgers) || int64(sequence) >= c.ledgers[i].from.published.Load() {
		c.damaged++
		return
	}
	if !c.ledgers[i].record(sequence) {
		c.duplicated++
		return
	}
	if sequence < c.next[i] {
		c.reordered++
	}
	c.next[i] = max(c.next[i], sequence+1)
	c.clock.record(c.latency, sent, c.clock.now())
	c.delivered.Add(1)
}
