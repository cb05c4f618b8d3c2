package queue

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"slices"
)

// Restore replaces the state with a snapshot. If it fails, the state is unchanged.
func (m *Machine) Restore(index uint64, in io.Reader) error {
	s, err := readShard(bufio.NewReader(in))
	if err != nil {
		return fmt.Errorf("shard snapshot at %d: %w", index, err)
	}
	s.changes.DeadLetters, s.changes.Doomed, s.changes.Due = true, true, true
	m.mu.Lock()
	m.shard = s
	m.unlockAndNotify()
	return nil
}

// restorer builds a shard with the functions that Apply uses, which count and
// rank what they add. It refuses whatever those could not cope with later.
type restorer struct {
	*frameReader
	s         *shard
	consumers []*consumer
}

func readShard(in *bufio.Reader) (*shard, error) {
	version, err := binary.ReadUvarint(in)
	if err = cmp.Or(err, checkVersion(version)); err != nil {
		return nil, err
	}
	s := newShard()
	r := restorer{frameReader: &frameReader{in: in}, s: s}
	r.load()
	shardLayout(r, &s.shardState)
	r.require(version == formatVersion && s.now != never)
	for r.item() {
		r.queue()
	}
	for r.item() {
		s.doomed[r.uint()] = struct{}{}
	}
	for r.item() {
		r.link()
	}
	for item := range r.letters(s.lastLetter) {
		r.require(item.number == item.letter.Number)
		s.addUnrouted(item)
	}
	for r.item() {
		target, last := r.uint(), r.uint()
		r.require(s.lastTransfer[target] == 0 && last < math.MaxInt64)
		s.lastTransfer[target] = last
		for item := range r.letters(last) {
			s.addTransfer(target, item)
		}
	}
	if r.failed || r.more() {
		return nil, errors.Join(ErrMalformed, r.err)
	}
	slices.SortFunc(r.consumers, func(a, b *consumer) int { return cmp.Compare(a.turn, b.turn) })
	for _, c := range r.consumers {
		if c.canTake() {
			c.joinRing()
		}
	}
	return s, nil
}

func (r *restorer) queue() {
	var image queueImage
	queueLayout(r, &image)
	r.require(r.s.queue(image.id) == nil)
	q := r.s.addQueue(&image)
	for r.item() {
		r.lane(q)
	}
	slices.SortFunc(q.open, compareOpen)
	for i := 1; i < len(q.open); i++ {
		r.require(compareOpen(q.open[i-1], q.open[i]) != 0)
	}
	r.s.restIfIdle(q)
}

func compareOpen(a, b *lane) int {
	return cmp.Or(cmp.Compare(a.last.group(), b.last.group()), cmp.Compare(b.last.due(), a.last.due()))
}

func (r *restorer) lane(q *queue) {
	var open, returning bool
	flags(r, &open, &returning)
	var l *lane
	var m message
	for r.message(q, &m) {
		if l == nil {
			l = r.s.startLane(q, &m)
		} else {
			r.require(m.group() == l.last.group())
			r.s.extend(l, &m)
		}
	}
	switch {
	case l == nil || returning && (open || m.delayed()):
		r.fail()
	case open:
		l.open = true
		q.open = append(q.open, l)
	case returning:
		q.returning = l
	}
}

// message turns m into the next message of a list, if there is one.
func (r *restorer) message(q *queue, m *message) bool {
	if !r.unmarkedItem() {
		return false
	}
	if r.delta(m) {
		m.extra = new(extra)
		extraLayout(r, m.extra)
		q.rememberKey(m)
	}
	return true
}

func (r *restorer) link() {
	var state linkState
	linkLayout(r, &state)
	r.require(r.s.links[state.Node] == nil && state.eventsAcked < math.MaxInt64)
	l := r.s.addLink(state)
	for r.item() {
		var event Event
		eventLayout(r, &event)
		r.s.emit(l, event)
	}
	for r.item() {
		r.consumer(l)
	}
	for r.item() {
		id := r.uint()
		l.uploads[id] = readList(r.frameReader, extentLayout)
	}
	for r.item() {
		id := r.uint()
		l.stages[id] = readList(r.frameReader, stagedLayout)
	}
	r.s.liveBytes += l.unfinishedBytes()
}

func readList[T any](r *frameReader, layout func(stream, *T)) []T {
	var items []T
	for r.item() {
		var item T
		layout(r, &item)
		items = append(items, item)
	}
	return items
}

func (r *restorer) consumer(l *link) {
	var image consumerImage
	consumerLayout(r, &image)
	q := r.s.queue(image.queue)
	if q == nil || l.consumers[image.id] != nil || image.active && image.role != subscriber {
		r.fail()
		return
	}
	c := r.s.addConsumer(l, q, image.consumerState)
	r.consumers = append(r.consumers, c)
	if image.active {
		q.active = c
	}
	var m message
	for previous := uint64(0); r.message(q, &m); {
		number := r.uint()
		r.require(previous < number && number <= c.lastNumber && !m.delayed())
		r.s.addUnacked(c, number, &m)
		previous = number
	}
}

// letters yields a list of letters, whose numbers must rise and not pass last.
func (r *restorer) letters(last uint64) iter.Seq[numberedLetter] {
	return func(yield func(numberedLetter) bool) {
		for previous := uint64(0); r.item(); {
			var item numberedLetter
			letterLayout(r, &item)
			r.require(previous < item.number && item.number <= last && item.letter.Reason < DropReasons)
			if previous = item.number; !yield(item) {
				return
			}
		}
	}
}
