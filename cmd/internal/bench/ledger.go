package bench

import (
	"encoding/binary"
	"sync"
	"time"
)

const (
	stampBytes   = 16
	sequenceBits = 48
)

// stamp begins every body: the producer, its count of earlier messages, and
// the time of sending since the run began.
type stamp [stampBytes]byte

func (s *stamp) set(producer int, sequence uint64, sent time.Duration) {
	binary.BigEndian.PutUint64(s[:], uint64(producer)<<sequenceBits|sequence)
	binary.BigEndian.PutUint64(s[8:], uint64(sent))
}

func (s *stamp) get() (producer int, sequence uint64, sent time.Duration) {
	id := binary.BigEndian.Uint64(s[:])
	return int(id >> sequenceBits), id & (1<<sequenceBits - 1), time.Duration(binary.BigEndian.Uint64(s[8:]))
}

// sequenceSet takes one bit for each number up to its largest.
type sequenceSet []uint64

// add reports whether n is new.
func (s *sequenceSet) add(n uint64) bool {
	for n/64 >= uint64(len(*s)) {
		*s = append(*s, 0)
	}
	had := s.has(n)
	(*s)[n/64] |= 1 << (n % 64)
	return !had
}

func (s sequenceSet) has(n uint64) bool { return n/64 < uint64(len(s)) && s[n/64]&(1<<(n%64)) != 0 }

// ledger records which of one producer's messages came out of one queue.
type ledger struct {
	from *producer
	mu   sync.Mutex // the queue's consumers share it
	seen sequenceSet
}

// record reports whether the message came for the first time.
func (l *ledger) record(sequence uint64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.seen.add(sequence)
}

// missing counts the confirmed messages not seen. The producer must have ended.
func (l *ledger) missing() (n int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for sequence := range l.from.sent {
		if !l.seen.has(sequence) && !l.from.refused.has(sequence) {
			n++
		}
	}
	return n
}
