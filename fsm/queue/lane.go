package queue

import (
	"iter"
	"sync"
)

// A lane starts with small blocks, so that many short queues stay cheap.
const (
	smallBlockBytes   = 256
	largeBlockBytes   = 4096
	shortLaneMessages = 256
)

// block holds encoded messages, and the extras of those that have one. Only a
// lane's last block changes, and only by growing.
type block struct {
	data   []byte
	extras []*extra
	next   *block
	// generation is the shard's when the block was taken. A block of an earlier
	// one may be shared with a reader, and is not used again.
	generation uint64
}

var (
	smallBlocks = sync.Pool{New: func() any { return &block{data: make([]byte, 0, smallBlockBytes)} }}
	largeBlocks = sync.Pool{New: func() any { return &block{data: make([]byte, 0, largeBlockBytes)} }}
	spareLanes  = sync.Pool{New: func() any { return new(lane) }}
)

func (b *block) recycle() {
	clear(b.extras)
	b.data, b.extras, b.next = b.data[:0], b.extras[:0], nil
	if cap(b.data) == smallBlockBytes {
		smallBlocks.Put(b)
	} else {
		largeBlocks.Put(b)
	}
}

// cursor is a run of messages: head, then those encoded in the blocks.
type cursor struct {
	head             message
	count            int64
	first, tail      *block
	offset, extraPos int32
}

// step moves to the next message, given the contents of the first block, and
// reports whether that used the block up.
func (c *cursor) step(contents *block) (spent bool) {
	d := decoder{data: contents.data, pos: int(c.offset)}
	if d.delta(&c.head) {
		c.head.extra = contents.extras[c.extraPos]
		c.extraPos++
	}
	if d.more() {
		c.offset = int32(d.pos)
		return false
	}
	c.first, c.offset, c.extraPos = contents.next, 0, 0
	return true
}

// lane is a run of one queue's waiting messages, of which the head is both the
// first to be delivered and the first to be due. It is never empty.
type lane struct {
	cursor
	last  message
	queue *queue
	// open says that the lane is in its backlog's list of that name.
	open                  bool
	linePlace, timerPlace place
}

func newLane(q *queue, m *message) *lane {
	l := spareLanes.Get().(*lane)
	l.head, l.last, l.count, l.queue = *m, *m, 1, q
	return l
}

func (l *lane) push(m *message, generation uint64) {
	if l.first == nil || cap(l.tail.data)-len(l.tail.data) < maxDeltaBytes {
		l.addBlock(generation)
	}
	e := encoder{l.tail.data}
	e.delta(&l.last, m)
	l.tail.data = e.data
	if m.extra != nil {
		l.tail.extras = append(l.tail.extras, m.extra)
	}
	l.last = *m
	l.count++
}

func (l *lane) addBlock(generation uint64) {
	pool := &largeBlocks
	if l.count < shortLaneMessages {
		pool = &smallBlocks
	}
	b := pool.Get().(*block)
	b.generation = generation
	if l.first == nil {
		l.first = b
	} else {
		l.tail.next = b
	}
	l.tail = b
}

// advance drops the head, and reports whether a message is left.
func (l *lane) advance(generation uint64) bool {
	if l.count--; l.count == 0 {
		return false
	}
	if b := l.first; l.step(b) && b.generation == generation {
		b.recycle()
	}
	return true
}

func (l *lane) recycle() {
	*l = lane{}
	spareLanes.Put(l)
}

// frozenLane is a lane as it once was. It shares the lane's blocks and can be
// read without the lock, provided that the shard's generation was raised.
type frozenLane struct {
	cursor
	tailContents    block
	open, returning bool
	linePlace       place
}

func (l *lane) freeze() frozenLane {
	f := frozenLane{cursor: l.cursor, open: l.open, returning: l.queue.returning == l}
	if l.first != nil {
		f.tailContents = *l.tail
	}
	return f
}

func (f *frozenLane) advance() bool {
	if f.count--; f.count == 0 {
		return false
	}
	if f.first == f.tail {
		f.step(&f.tailContents)
	} else {
		f.step(f.first)
	}
	return true
}

// messages yields each message in memory that the next one reuses.
func (f *frozenLane) messages() iter.Seq[*message] {
	return func(yield func(*message) bool) {
		rest := *f
		for yield(&rest.head) && rest.advance() {
		}
	}
}
