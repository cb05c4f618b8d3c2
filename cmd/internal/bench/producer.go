package bench

import (
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"os"
	"sync/atomic"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// settled marks a slot of the window whose confirm has come.
const settled = time.Duration(-1)

// producer keeps a window of unconfirmed messages full, or follows a schedule.
type producer struct {
	id     int
	client client
	clock  *clock
	body   []byte
	quota  uint64 // how many to send at most
	// Message n is due at offset+n*interval. Both are zero without a rate.
	interval, offset float64

	sent    uint64
	oldest  uint64          // the first message that awaits its confirm
	window  []time.Duration // when each message from oldest on was sent; a ring
	heldUp  bool            // behind schedule because the window was full
	refused sequenceSet
	latency *hdrhistogram.Histogram

	published, confirmed, nacked atomic.Int64
}

func newProducer(id int, w Workload, clock *clock) *producer {
	p := &producer{
		id: id, clock: clock, body: make([]byte, w.Size), quota: math.MaxUint64,
		window: make([]time.Duration, w.Window), latency: newHistogram(),
	}
	rand.Read(p.body) // so that nothing on the way can compress it
	n := w.producerCount()
	if w.Backlog > 0 {
		p.quota = uint64((w.Backlog + id) / n)
	}
	if w.Rate > 0 {
		gap := float64(time.Second) / float64(w.Rate)
		p.interval, p.offset = gap*float64(n), gap*float64(id)
	}
	return p
}

// run returns once the time or the quota is used up and every confirm is in.
func (p *producer) run() error {
	for now := p.clock.now(); ; {
		more := p.sent < p.quota && now < p.clock.until
		due := time.Duration(p.offset + p.interval*float64(p.sent))
		full := p.sent-p.oldest == uint64(len(p.window))
		p.heldUp = p.interval > 0 && due <= now && (full || p.heldUp)

		var err error
		switch {
		case !more && p.oldest == p.sent:
			return nil
		case !more || full:
			err = p.await(time.Time{})
		case due > now:
			err = p.await(p.clock.start.Add(min(due, p.clock.until)))
		case p.heldUp:
			// Time spent waiting for the broker is latency, sent or not.
			err = p.send(due)
		default:
			err = p.send(now)
		}
		if err != nil {
			return err
		}
		now = p.clock.now()
	}
}

func (p *producer) slot(sequence uint64) *time.Duration {
	return &p.window[sequence%uint64(len(p.window))]
}

func (p *producer) send(at time.Duration) error {
	(*stamp)(p.body).set(p.id, p.sent, at)
	*p.slot(p.sent) = at
	p.sent++
	p.published.Add(1)
	return p.client.publish(p.body)
}

// await takes in one confirm, unless the deadline comes first.
func (p *producer) await(deadline time.Time) error {
	c, err := p.client.awaitConfirm(deadline)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil
	}
	if err != nil {
		return err
	}
	if c.tag > p.sent || !c.multiple && (c.tag <= p.oldest || *p.slot(c.tag - 1) == settled) {
		return fmt.Errorf("the broker confirmed publish %d, which was not awaiting a confirm", c.tag)
	}
	first := c.tag - 1
	if c.multiple {
		first = p.oldest
	}
	now, count := p.clock.now(), int64(0)
	for sequence := first; sequence < c.tag; sequence++ {
		sent := *p.slot(sequence)
		if sent == settled {
			continue
		}
		*p.slot(sequence) = settled
		count++
		if c.acked {
			p.clock.record(p.latency, sent, now)
		} else {
			p.refused.add(sequence)
		}
	}
	if c.acked {
		p.confirmed.Add(count)
	} else {
		p.nacked.Add(count)
	}
	for p.oldest < p.sent && *p.slot(p.oldest) == settled {
		p.oldest++
	}
	return nil
}
