package queue

import (
	"cmp"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/proto/shardpb"
	"github.com/warrenmq/warren/storage"
)

// lock takes mu and returns what it guards.
func (m *Machine) lock() *shard {
	m.mu.Lock()
	return m.shard
}

// Events appends to buf a link's events after number after: at least one if there
// is any, and more until their Cost reaches maxBytes. A link that has not started
// on this replica has made no progress.
func (m *Machine) Events(node string, epoch, after uint64, maxBytes int, buf []Event) (Progress, []Event) {
	s := m.lock()
	defer m.mu.Unlock()
	switch l := s.links[node]; {
	case l == nil || l.Epoch < epoch:
		return Progress{Through: after}, buf
	case l.Epoch > epoch || l.expired:
		return Progress{Through: after, Expired: true}, buf
	default:
		return l.events(after, maxBytes, buf)
	}
}

// Version returns the metadata index that the queues are in step with.
func (m *Machine) Version() uint64 {
	s := m.lock()
	defer m.mu.Unlock()
	return s.version
}

// NextDue returns the time at which the leader should propose a tick. It may be past.
func (m *Machine) NextDue() (ms int64, ok bool) {
	s := m.lock()
	defer m.mu.Unlock()
	return s.nextDue(), s.nextDue() != never
}

// Holders lists the links that would release something if they expired.
func (m *Machine) Holders() []LinkID {
	s := m.lock()
	defer m.mu.Unlock()
	var holders []LinkID
	for _, l := range s.links {
		if len(l.consumers)+len(l.uploads)+len(l.stages)+len(l.outbox.items()) > 0 {
			holders = append(holders, l.LinkID)
		}
	}
	slices.SortFunc(holders, func(a, b LinkID) int { return cmp.Compare(a.Node, b.Node) })
	return holders
}

// Doomed lists the queues that are gone from the shard but not from the metadata.
func (m *Machine) Doomed() []uint64 {
	s := m.lock()
	defer m.mu.Unlock()
	return slices.Sorted(maps.Keys(s.doomed))
}

// Stats describes a queue, if it exists.
func (m *Machine) Stats(id uint64) (Stats, bool) {
	s := m.lock()
	defer m.mu.Unlock()
	q := s.awake[id]
	if q == nil {
		d, found := s.dormant.Get(dormantQueue{id: id})
		if !found {
			return Stats{}, false
		}
		return s.waker.stats(d), true
	}
	stats := Stats{Queue: id, Counts: q.counts}
	if q.active != nil {
		stats.Active = ConsumerID{q.active.link.LinkID, q.active.id}
	}
	return stats, true
}

// EachStats describes every queue, by rising id. It calls fn outside the lock,
// and entries may be applied in between.
func (m *Machine) EachStats(fn func(Stats)) {
	s := m.lock()
	ids := slices.AppendSeq(make([]uint64, 0, len(s.awake)), maps.Keys(s.awake))
	dormant := s.dormant.Clone()
	m.mu.Unlock()
	slices.Sort(ids)
	var w waker
	interleave(dormant, ids, func(id uint64) uint64 { return id }, func(d dormantQueue) { fn(w.stats(d)) }, func(id uint64) {
		if stats, ok := m.Stats(id); ok {
			fn(stats)
		}
	})
}

// Totals describes the shard.
func (m *Machine) Totals() Totals {
	s := m.lock()
	defer m.mu.Unlock()
	return Totals{Counts: s.counts, Queues: len(s.awake) + s.dormant.Len(), DeadLetters: s.letters}
}

// Browsed is a ready message. Its record is Chunks followed by Ref.
type Browsed struct {
	Ref           storage.Extent
	Chunks        []storage.Extent
	Redelivered   bool
	DeliveryCount uint32
}

// Browse returns up to n ready messages in the order of delivery, skipping the
// first from. It changes nothing, and walks the queue outside the lock.
func (m *Machine) Browse(id uint64, from, n int) []Browsed {
	s := m.lock()
	q := s.awake[id]
	if q == nil {
		m.mu.Unlock()
		return nil
	}
	s.generation++
	lanes, settings, now := q.freeze(), q.settings, s.now
	order := lineup[*frozenLane]{twoLevels: q.twoLevels, highStreak: q.highStreak}
	m.mu.Unlock()

	for i := range lanes {
		order.set(&lanes[i], &lanes[i].linePlace, &lanes[i].head)
	}
	var found []Browsed
	for l, ok := order.next(); ok && len(found) < n; l, ok = order.next() {
		if head := &l.head; head.deadline > now {
			order.served(head)
			if from--; from < 0 {
				found = append(found, Browsed{head.ref, head.chunks(), head.returns > 0, settings.shownCount(head)})
			}
		}
		if l.advance() {
			order.set(l, &l.linePlace, &l.head)
		} else {
			order.lineOf(&l.head).remove(&l.linePlace)
		}
	}
	return found
}

// Unrouted returns up to n dead letters that wait for a Route, after number after.
func (m *Machine) Unrouted(after uint64, n int) []DeadLetter {
	s := m.lock()
	items := lettersAfter(s.unrouted, after, n)
	m.mu.Unlock()
	letters := make([]DeadLetter, 0, len(items))
	routes := routeCache{}
	for _, item := range items {
		letters = append(letters, routes.complete(item))
	}
	return letters
}

// Transfers returns up to n of the transfers that wait for a target, after number after.
func (m *Machine) Transfers(target, after uint64, n int) []Transfer {
	var items []numberedLetter
	if out := m.lock().outgoing[target]; out != nil {
		items = lettersAfter(out.letters, after, n)
	}
	m.mu.Unlock()
	transfers := make([]Transfer, 0, len(items))
	routes := routeCache{}
	for _, item := range items {
		transfers = append(transfers, Transfer{Target: target, Number: item.number, Letter: routes.complete(item), Via: item.via})
	}
	return transfers
}

func lettersAfter(tree *letterTree, after uint64, n int) []numberedLetter {
	found := make([]numberedLetter, 0, max(min(n, tree.Len()), 0))
	tree.AscendGreaterOrEqual(numberedLetter{number: after}, func(item numberedLetter) bool {
		if item.number > after && len(found) < n {
			found = append(found, item)
		}
		return len(found) < n
	})
	return found
}

// routeCache decodes each route once for a page of letters.
type routeCache map[string]*shardpb.DeadLetterRoute

func (c routeCache) complete(item numberedLetter) DeadLetter {
	letter := *item.letter
	if letter.Route = c[item.route]; letter.Route == nil && item.route != "" {
		if route := new(shardpb.DeadLetterRoute); proto.Unmarshal([]byte(item.route), route) == nil {
			letter.Route, c[item.route] = route, route
		}
	}
	return letter
}

// TransferTargets lists the queues that transfers wait for.
func (m *Machine) TransferTargets() []uint64 {
	s := m.lock()
	defer m.mu.Unlock()
	return slices.Sorted(maps.Keys(s.outgoing))
}

// IdleTargets lists the other queues that transfers are numbered for. Each is
// remembered until DropTarget says that it was deleted.
func (m *Machine) IdleTargets() []uint64 {
	s := m.lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.lastTransfer)), func(target uint64) bool {
		return s.outgoing[target] != nil
	})
}
