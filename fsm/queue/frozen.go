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

// encodedRun is messages in a lane's encoding. Part is 0 unless they are all of such a block.
type encodedRun struct {
	data   []byte
	extras []*extra
	part   uint64
}

// encoded yields the messages after the head, block by block.
func (f *frozenLane) encoded() iter.Seq[encodedRun] {
	return func(yield func(encodedRun) bool) {
		for b, offset, extraPos := f.first, f.offset, f.extraPos; b != nil; offset, extraPos = 0, 0 {
			contents := f.contentsOf(b)
			run := encodedRun{data: contents.data[offset:], extras: contents.extras[extraPos:]}
			if offset == 0 && b != f.tail {
				run.part = b.part
			}
			if !yield(run) {
				return
			}
			b = contents.next
		}
	}
}

// digest sums up a block, so that each snapshot of a backlog need not decode it again.
type digest struct {
	// spans is left out if there are too many.
	spans     spans
	lastIndex uint64 // the highest of any span
	messages  int64
	last      message
}

// spans covers records, with those that lie together in the log merged.
type spans []storage.Extent

func (s *spans) add(e storage.Extent) {
	if n := len(*s); e.Length > 0 && (n == 0 || !(*s)[n-1].Absorb(e)) {
		*s = append(*s, e)
	}
}

// eachRecord visits the head's record, and then the spans of each block that reaches entry from.
func (f frozenLane) eachRecord(from uint64, visit recordVisitor) bool {
	more := visit(f.head.ref, f.head.chunks())
	var scratch spans
	for more && f.first != nil {
		more = visit(storage.Extent{}, f.passBlock(from, &scratch))
	}
	return more
}

// passBlock moves to the last message of the first block, and returns the spans of those that it passed.
func (f *frozenLane) passBlock(from uint64, scratch *spans) spans {
	b, before := f.first, f.count
	whole := f.offset == 0 && b != f.tail
	known := b.digest.Load()
	if whole && known != nil && (known.spans != nil || known.lastIndex < from) {
		f.head, f.count, f.first = known.last, f.count-known.messages, b.next
		if known.lastIndex < from {
			return nil
		}
		return known.spans
	}
	*scratch = (*scratch)[:0]
	for f.first == b && f.advance() {
		for _, chunk := range f.head.chunks() {
			scratch.add(chunk)
		}
		scratch.add(f.head.ref)
	}
	if whole && known == nil {
		b.digest.Store(newDigest(*scratch, before-f.count, f.head))
	}
	return *scratch
}

func newDigest(covered spans, messages int64, last message) *digest {
	d := &digest{messages: messages, last: last}
	for _, span := range covered {
		d.lastIndex = max(d.lastIndex, span.Index)
	}
	if int64(len(covered))*minMessagesPerSpan <= messages {
		d.spans = slices.Clone(covered)
	}
	return d
}
