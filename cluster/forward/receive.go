package forward

import "github.com/warrenmq/warren/fsm/queue"

// maxKeptDeliveries bounds the scratch space that an idle consumer keeps.
const maxKeptDeliveries = 1024

// receive handles a report from the leader that the link is attached to in an epoch.
func (l *Link) receive(epoch uint64, r *report) error {
	if r.Expired {
		l.abandon(epoch, ErrExpired)
		return ErrExpired
	}
	l.receiving.Lock()
	defer l.receiving.Unlock()
	if err := l.lock(epoch); err != nil {
		return err
	}
	l.eventsSeen = r.Through
	l.mu.Unlock()

	var c *Consumer
	for i := range r.events {
		e := &r.events[i]
		if e.Kind != queue.Delivery {
			l.deliverArrived()
			l.handle(e)
			c = nil
			continue
		}
		if c == nil || c.id != e.Consumer {
			c = l.consumer(e.Consumer)
		}
		if c != nil && c.getter {
			c.taken = append(c.taken, e.delivery())
		} else if c != nil && c.sink != nil {
			if len(c.arrived) == 0 {
				l.touched = append(l.touched, c)
			}
			c.arrived = append(c.arrived, e.delivery())
		}
	}
	l.deliverArrived()

	l.mu.Lock()
	l.forget(r.Applied)
	l.mu.Unlock()
	l.confirmThrough(r.Applied)
	return nil
}

func (l *Link) consumer(id uint64) *Consumer {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.consumers[id]
}

// deliverArrived gives each consumer its deliveries in one call.
func (l *Link) deliverArrived() {
	for _, c := range l.touched {
		c.received.Add(uint64(len(c.arrived)))
		c.sink.Deliver(c.arrived)
		clear(c.arrived)
		c.arrived = c.arrived[:0]
		if cap(c.arrived) > maxKeptDeliveries {
			c.arrived = nil
		}
	}
	clear(l.touched)
	l.touched = l.touched[:0]
}

func (l *Link) handle(e *event) {
	if e.Kind == queue.Cancelled {
		if c := l.unregister(e.Consumer); c != nil {
			c.end(ErrNotFound)
		}
		return
	}
	l.confirmThrough(e.Seq - 1)
	if w, ok := l.takeWaiter(e.Seq); ok {
		w.answer(e)
	}
}

// confirmThrough ends the wait for commands up to seq, which had no outcome but success.
func (l *Link) confirmThrough(seq uint64) {
	for {
		w, ok := l.takeWaiter(seq)
		if !ok {
			return
		}
		w.succeed()
	}
}
