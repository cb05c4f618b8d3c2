package queue

import (
	"sync"
	"sync/atomic"
)

// A lane starts with small blocks, so that many short queues stay cheap. Those of a
// very long one are large enough to be stored once each, as parts of snapshots.
const (
	smallBlockBytes   = 256
	largeBlockBytes   = 4096
	partBlockBytes    = 128 << 10
	shortLaneMessages = 256
	longLaneMessages  = 64 << 10
)

var lastPart atomic.Uint64

// block holds encoded messages, and the extras of those that have one. Only a
// lane's last block changes, and only by growing.
type block struct {
	blockContents
	// generation is the shard's when the block was taken. A block of an earlier
	// one may be shared with a reader, and is not used again.
	generation uint64
	// part is 0 unless the block has partBlockBytes.
	part uint64
	// digest is set by readers, once the block has stopped growing.
	digest atomic.Pointer[digest]
}

type blockContents struct {
	data   []byte
	extras []*extra
	next   *block
}

func newBlock(bytes int) *block {
	return &block{blockContents: blockContents{data: make([]byte, 0, bytes)}}
}

var (
	smallBlocks = sync.Pool{New: func() any { return newBlock(smallBlockBytes) }}
	largeBlocks = sync.Pool{New: func() any { return newBlock(largeBlockBytes) }}
	spareLanes  = sync.Pool{New: func() any { return new(lane) }}
)

func (b *block) recycle() {
	clear(b.extras)
	b.data, b.extras, b.next = b.data[:0], b.extras[:0], nil
	switch cap(b.data) {
	case smallBlockBytes:
		smallBlocks.Put(b)
	case largeBlockBytes:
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
func (c *cursor) step(contents *blockContents) (spent bool) {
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
	var b *block
	switch {
	case l.count < shortLaneMessages:
		b = smallBlocks.Get().(*block)
	case l.count < longLaneMessages:
		b = largeBlocks.Get().(*block)
	default:
		b = newBlock(partBlockBytes)
		b.part = lastPart.Add(1)
	}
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
	if b := l.first; l.step(&b.blockContents) && b.generation == generation {
		b.recycle()
	}
	return true
}

func (l *lane) recycle() {
	*l = lane{}
	spareLanes.Put(l)
}
