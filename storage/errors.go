package storage

import (
	"errors"
	"fmt"
)

var (
	// ErrDamaged means that something once synced is missing or fails its checksum.
	// The replica must not serve or vote again.
	ErrDamaged = errors.New("damaged")
	// ErrNewerFormat means that a later release wrote the file.
	ErrNewerFormat = errors.New("written in a newer format")
	// ErrFreed means that neither the snapshot nor the log holds an extent.
	ErrFreed = errors.New("extent is not stored")
	// ErrTruncated means that the log does not hold an entry, or holds another at its index.
	ErrTruncated = errors.New("entry is not in the log")
	// ErrClosed is returned by a store after Close.
	ErrClosed = errors.New("store is closed")
)

// Damaged returns an ErrDamaged that says what is wrong.
func Damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrDamaged, fmt.Sprintf(format, args...))
}
