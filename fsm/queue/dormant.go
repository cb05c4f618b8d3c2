package queue

import "github.com/google/btree"

// dormantQueue is a queue without messages, consumers or a timer, held as a snapshot
// would store it. It takes a sixth of the memory, and costs snapshots and the garbage
// collector next to nothing. Replicas may differ in which queues are dormant.
type dormantQueue struct {
	id    uint64
	image []byte
}

type dormantTree = btree.BTreeG[dormantQueue]

func newDormantTree() *dormantTree {
	const degree = 32
	return btree.NewG(degree, func(a, b dormantQueue) bool { return a.id < b.id })
}

// waker decodes dormant queues, each into the memory of the last.
type waker struct {
	reader frameReader
	image  queueImage
}

func (w *waker) decode(d dormantQueue) *queueImage {
	w.reader.decoder, w.image = decoder{data: d.image}, queueImage{}
	queueLayout(&w.reader, &w.image)
	return &w.image
}

func (w *waker) stats(d dormantQueue) Stats { return Stats{Queue: d.id, Counts: w.decode(d).counts} }

// queue returns a queue, woken if need be, or nil.
func (s *shard) queue(id uint64) *queue {
	if q := s.awake[id]; q != nil {
		return q
	}
	d, found := s.dormant.Delete(dormantQueue{id: id})
	if !found {
		return nil
	}
	return s.addQueue(s.waker.decode(d))
}

// restIfIdle may make a queue dormant, after which q must not be used.
func (s *shard) restIfIdle(q *queue) {
	if q.waiting() > 0 || len(q.consumers) > 0 || q.timerPlace != 0 {
		return
	}
	w := frameWriter{encoder: encoder{s.scratch[:0]}}
	queueLayout(&w, &queueImage{queueState: q.queueState, highStreak: q.highStreak, sources: q.sources})
	s.scratch = w.data
	s.dormant.ReplaceOrInsert(dormantQueue{q.id, append([]byte(nil), w.data...)})
	s.forget(q)
}

// interleave visits dormant queues and sorted others together, by rising id.
func interleave[T any](dormant *dormantTree, others []T, id func(T) uint64, visitDormant func(dormantQueue), visit func(T)) {
	dormant.Ascend(func(d dormantQueue) bool {
		for ; len(others) > 0 && id(others[0]) < d.id; others = others[1:] {
			visit(others[0])
		}
		visitDormant(d)
		return true
	})
	for _, other := range others {
		visit(other)
	}
}
