package queue

import (
	"cmp"
	"io"
	"maps"
	"slices"

	"github.com/warrenmq/warren/fsm"
	"github.com/warrenmq/warren/storage"
)

// Write stores the capture. Replicas in the same state write the same bytes, though in other frames.
func (s *snapshot) Write(out io.Writer) error {
	w := &frameWriter{out: out}
	w.write([]byte{formatVersion})
	shardLayout(w, &s.shardState)
	queueID := func(q *queueImage) uint64 { return q.id }
	interleave(s.dormant, sorted(s.queues, queueID), queueID, w.dormantQueue, w.queue)
	w.end()
	writeSorted(w, s.doomed, func(id *uint64) uint64 { return *id }, func(id *uint64) { w.uint(*id) })
	writeSorted(w, s.links, func(l *linkImage) string { return l.Node }, w.link)
	w.letters(s.unrouted)
	writeMap(w, s.lastTransfer, func(target, last uint64) {
		w.uint(last)
		w.letters(s.outgoing[target])
	})
	w.flush()
	return w.err
}

// sorted leaves items as they are, since Extents may be reading them.
func sorted[T any, K cmp.Ordered](items []T, key func(*T) K) []*T {
	pointers := make([]*T, len(items))
	for i := range items {
		pointers[i] = &items[i]
	}
	slices.SortFunc(pointers, func(a, b *T) int { return cmp.Compare(key(a), key(b)) })
	return pointers
}

func writeSorted[T any, K cmp.Ordered](w *frameWriter, items []T, key func(*T) K, write func(*T)) {
	for _, item := range sorted(items, key) {
		w.item()
		write(item)
	}
	w.end()
}

func writeMap[V any](w *frameWriter, items map[uint64]V, write func(uint64, V)) {
	for _, id := range slices.Sorted(maps.Keys(items)) {
		w.item()
		w.uint(id)
		write(id, items[id])
	}
	w.end()
}

func writeList[T any](w *frameWriter, items []T, layout func(stream, *T)) {
	for i := range items {
		w.item()
		layout(w, &items[i])
	}
	w.end()
}

func (w *frameWriter) dormantQueue(d dormantQueue) {
	w.item()
	w.raw(d.image)
	w.end()
}

func (w *frameWriter) queue(q *queueImage) {
	w.item()
	queueLayout(w, q)
	for i := range q.lanes {
		l := &q.lanes[i]
		w.item()
		flags(w, &l.open, &l.returning)
		w.message(new(message), &l.head)
		for run := range l.encoded() {
			w.run(run)
		}
		w.end()
	}
	w.end()
}

// run puts a part into frames of its own, so that its bytes depend on nothing around it.
func (w *frameWriter) run(run encodedRun) {
	parts, ok := w.out.(fsm.PartWriter)
	if !ok || run.part == 0 {
		w.encodedMessages(run.data, run.extras)
		return
	}
	if w.flush(); w.err == nil {
		w.err = parts.WritePart(run.part, func(out io.Writer) error {
			part := frameWriter{out: out}
			part.encodedMessages(run.data, run.extras)
			part.flush()
			return part.err
		})
	}
}

// encodedMessages writes what message would, from a lane's own encoding.
func (w *frameWriter) encodedMessages(data []byte, extras []*extra) {
	if len(extras) == 0 {
		w.endFullFrame()
		w.raw(data)
		return
	}
	var ignored message
	for d := (decoder{data: data}); d.more(); {
		start := d.pos
		hasExtra := d.delta(&ignored)
		w.endFullFrame()
		w.raw(data[start:d.pos])
		if hasExtra {
			extraLayout(w, extras[0])
			extras = extras[1:]
		}
	}
}

// message adds m to a list, and then makes it the previous one.
func (w *frameWriter) message(previous, m *message) {
	w.endFullFrame()
	w.delta(previous, m)
	if m.extra != nil {
		extraLayout(w, m.extra)
	}
	*previous = *m
}

func (w *frameWriter) link(l *linkImage) {
	linkLayout(w, &l.linkState)
	writeList(w, l.outbox, eventLayout)
	writeSorted(w, l.consumers, func(c *consumerImage) uint64 { return c.id }, func(c *consumerImage) {
		consumerLayout(w, c)
		var previous message
		for i := range c.unacked {
			w.message(&previous, &c.unacked[i].message)
			w.uint(c.unacked[i].number)
		}
		w.end()
	})
	writeMap(w, l.uploads, func(_ uint64, chunks []storage.Extent) { writeList(w, chunks, extentLayout) })
	writeMap(w, l.stages, func(_ uint64, steps []staged) { writeList(w, steps, stagedLayout) })
}

func (w *frameWriter) letters(tree *letterTree) {
	if tree != nil {
		tree.Ascend(func(item numberedLetter) bool {
			w.item()
			letterLayout(w, &item)
			return true
		})
	}
	w.end()
}
