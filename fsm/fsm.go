// Package fsm defines what Raft asks of a state machine. The machines below it
// do no I/O and read no clock, so that every replica reaches the same state.
package fsm

import (
	"io"
	"iter"

	"github.com/warrenmq/warren/storage"
)

// RecoveryLeap is added to session numbers, queue ids and the metadata's index by a disaster
// recovery. The surviving metadata may be behind the shards, but never by this much.
const RecoveryLeap = 1 << 30

// Machine is replicated state. Apply, Snapshot and Restore share one goroutine.
type Machine interface {
	// Apply runs a committed entry and returns the answer for its proposer.
	// It fails only for an entry of a newer format, and the node then stops.
	Apply(index uint64, data []byte) ([]byte, error)
	// Snapshot captures the state quickly. Later entries leave the capture unchanged.
	Snapshot() Snapshot
	// Restore replaces the state with the snapshot taken at index.
	Restore(index uint64, r io.Reader) error
	// LiveBytes estimates how much of the log the state still refers to.
	// Any goroutine may call it.
	LiveBytes() int64
}

// Snapshot is an immutable capture of a machine.
type Snapshot interface {
	// Write makes use of a w that is a PartWriter.
	Write(w io.Writer) error
	// Extents yields every part of the log that the capture refers to, in no
	// particular order and possibly more than once. One may have absorbed others.
	// Those in entries before from may be left out.
	Extents(from uint64) iter.Seq[storage.Extent]
}

// PartWriter can take part of a snapshot over from the previous one.
type PartWriter interface {
	// WritePart has the effect of write. For as long as the process runs, one id
	// must mean the same bytes.
	WritePart(id uint64, write func(io.Writer) error) error
}
