package queue

import (
	"iter"
	"slices"

	"github.com/warrenmq/warren/storage"
)

// minMessagesPerSpan keeps digests to two bytes a message.
const minMessagesPerSpan = 8

// frozenLane is a lane as it once was. It shares the lane's blocks and can be
// read without the lock, provided that the shard's generation was raised.
type frozenLane struct {
	cursor
	tailContents    blockContents
	open, returning bool
	linePlace       place
}

func (l *lane) freeze() frozenLane {
	f := frozenLane{cursor: l.cursor, open: l.open, returning: l.queue.returning == l}
	if l.first != nil {
		f.tailContents = l.tail.blockContents
	}
	return f
}

func (f *frozenLane) contentsOf(b *block) *blockContents {
	if b == f.tail {
		return &f.tailContents
	}
	return &b.blockContents
}

func (f *frozenLane) advance() bool {
	if f.count--; f.count == 0 {
		return false
	}
	f.step(f.contentsOf(f.first))
	return true
}

// encoded yields the messages after the head, block by block.
func (f *frozenLane) encoded() iter.Seq2[[]byte, []*extra] {
	return func(yield func([]byte, []*extra) bool) {
		for b, offset, extraPos := f.first, f.offset, f.extraPos; b != nil; offset, extraPos = 0, 0 {
			contents := f.contentsOf(b)
			if !yield(contents.data[offset:], contents.extras[extraPos:]) {
				return
			}
			b = contents.next
		}
	}
}

// digest sums up a block, so that each snapshot of a backlog need not decode it again.
type digest struct {
	spans    spans
	messages int64
	last     message
}

// spans covers records, with those that lie together in the log merged.
type spans []storage.Extent

func (s *spans) add(e storage.Extent) {
	if n := len(*s); e.Length > 0 && (n == 0 || !(*s)[n-1].Absorb(e)) {
		*s = append(*s, e)
	}
}

// eachRecord visits the head's record, and then the spans of each block.
func (f frozenLane) eachRecord(visit recordVisitor) bool {
	more := visit(f.head.ref, f.head.chunks())
	var scratch digest
	for more && f.first != nil {
		more = visit(storage.Extent{}, f.passBlock(&scratch).spans)
	}
	return more
}

// passBlock moves to the last message of the first block, and sums up those that it passed.
func (f *frozenLane) passBlock(scratch *digest) *digest {
	b := f.first
	whole := f.offset == 0 && b != f.tail
	if known := b.digest.Load(); whole && known != nil {
		f.head, f.count, f.first = known.last, f.count-known.messages, b.next
		return known
	}
	scratch.spans, scratch.messages = scratch.spans[:0], 0
	for ; f.first == b && f.advance(); scratch.messages++ {
		for _, chunk := range f.head.chunks() {
			scratch.spans.add(chunk)
		}
		scratch.spans.add(f.head.ref)
	}
	if whole && int64(len(scratch.spans))*minMessagesPerSpan <= scratch.messages {
		b.digest.Store(&digest{slices.Clone(scratch.spans), scratch.messages, f.head})
	}
	return scratch
}
