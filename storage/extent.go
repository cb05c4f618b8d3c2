// Package storage holds what the stores below it have in common.
package storage

// Extent names bytes within the data of one log entry. It says nothing about
// files, so it stays valid through compaction and is the same on every replica.
type Extent struct {
	Index          uint64
	Offset, Length uint32
}

// MergeGapBytes is the widest gap that is copied rather than skipped. It
// spans the command between two messages, and a record costs about as much.
const MergeGapBytes = 64

// Absorb extends r over e if e starts within it or closely after it.
func (r *Extent) Absorb(e Extent) bool {
	if r.Index != e.Index || e.Offset < r.Offset || e.Offset-r.Offset > r.Length+MergeGapBytes {
		return false
	}
	r.Length = max(r.Length, e.Offset-r.Offset+e.Length)
	return true
}
