// Package envelope wraps stored bytes with their kind, format version and checksum.
//
// The wrapping is the same in every format version, and the checksum covers the
// version, so a flipped bit is never taken for a newer format.
package envelope

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"syscall"

	"github.com/warrenmq/warren/storage"
)

const (
	// Version is the format of every stored file.
	Version = 1
	// Overhead is the size of the kind, version, length and checksum.
	Overhead = 16
)

// Kind is four letters that say what an envelope holds.
type Kind string

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum continues the CRC-32C seed over data.
func Checksum(seed uint32, data []byte) uint32 {
	return crc32.Update(seed, castagnoli, data)
}

// Wrap returns payload in an envelope.
func Wrap(kind Kind, payload []byte) []byte {
	b := append(make([]byte, 0, Overhead+len(payload)), kind...)
	b = binary.LittleEndian.AppendUint32(b, Version)
	b = binary.LittleEndian.AppendUint32(b, uint32(len(payload)))
	b = binary.LittleEndian.AppendUint32(b, Checksum(Checksum(0, b), payload))
	return append(b, payload...)
}

// Read reads exactly one envelope, of at most maxBytes of payload.
func Read(r io.Reader, kind Kind, maxBytes int) ([]byte, error) {
	var head [Overhead]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return nil, err
	}
	length := binary.LittleEndian.Uint32(head[8:])
	if Kind(head[:4]) != kind || int64(length) > int64(maxBytes) {
		return nil, storage.Damaged("bad %s header", kind)
	}
	payload := make([]byte, length)
	if _, err := io.ReadFull(r, payload); err != nil {
		return nil, err
	}
	if Checksum(Checksum(0, head[:12]), payload) != binary.LittleEndian.Uint32(head[12:]) {
		return nil, storage.Damaged("bad %s checksum", kind)
	}
	if version := binary.LittleEndian.Uint32(head[4:]); version > Version {
		return nil, fmt.Errorf("%w: version %d, and this release reads %d", storage.ErrNewerFormat, version, Version)
	}
	return payload, nil
}

// ReadAt reads the envelope at pos.
func ReadAt(r io.ReaderAt, pos int64, kind Kind, maxBytes int) ([]byte, error) {
	return Read(io.NewSectionReader(r, pos, int64(Overhead+maxBytes)), kind, maxBytes)
}

// Blame names the file behind a read error. The file is known to have been
// synced, so its absence, its early end and an unreadable sector are all damage.
func Blame(path string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		err = storage.Damaged("the file is missing")
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		err = storage.Damaged("the file is truncated")
	case errors.Is(err, syscall.EIO):
		err = storage.Damaged("the disk cannot read the file")
	}
	return fmt.Errorf("%s: %w", path, err)
}
