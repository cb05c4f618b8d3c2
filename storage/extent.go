// Package storage holds what the stores below it have in common.
package storage

// Extent names bytes within the data of one log entry. It says nothing about
// files, so it stays valid through compaction and is the same on every replica.
type Extent struct {
	Index          uint64
	Offset, Length uint32
}
