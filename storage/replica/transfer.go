package replica

import (
	"cmp"
	"io"

	"github.com/warrenmq/warren/storage"
	"github.com/warrenmq/warren/storage/segment"
)

// Export is the bodies of a snapshot, held in place until Close.
type Export struct {
	bodies *segment.Export // nil for the metadata, which has none
}

// Export pins the bodies of the newest snapshot, which must be at index, and
// retains the log that follows it.
func (s *Store) Export(index uint64) (*Export, error) {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	if s.metadata != nil {
		return &Export{}, nil
	}
	bodies, err := s.segments.Load().Export(index)
	if err != nil {
		return nil, err
	}
	return &Export{bodies}, nil
}

// WriteTo writes what Import reads.
func (e *Export) WriteTo(w io.Writer) (int64, error) {
	if e.bodies == nil {
		return 0, nil
	}
	return e.bodies.WriteTo(w)
}

// Close lets the bodies be freed again.
func (e *Export) Close() error {
	if e.bodies == nil {
		return nil
	}
	return e.bodies.Close()
}

// stagedImport is a complete log that waits for its snapshot.
type stagedImport struct {
	index, number uint64
	log           *segment.Log
}

// Import stages, durably, the bodies that an Export of the snapshot at index
// wrote, and reads nothing beyond them. They replace the log when a received
// snapshot at that index is closed.
func (s *Store) Import(index uint64, r io.Reader) error {
	if s.metadata != nil {
		return nil
	}
	s.DiscardImport()
	staged := &stagedImport{index: index, number: s.lastNumber.Add(1)}
	dir := s.path(logName(staged.number))
	err := segment.Import(dir, index, r, s.segmentOptions())
	if err == nil {
		err = s.fs.SyncDir(s.dir)
	}
	if err == nil {
		staged.log, err = segment.Open(dir, index, s.segmentOptions())
	}
	if err != nil {
		return cmp.Or(err, s.fs.Remove(dir))
	}
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	s.discardStaged()
	if s.staged = staged; s.closed.Load() {
		s.discardStaged()
		return storage.ErrClosed
	}
	return nil
}

// DiscardImport removes bodies that are staged and were not used.
func (s *Store) DiscardImport() {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	s.discardStaged()
}

func (s *Store) discardStaged() {
	if s.staged != nil {
		// The next Open sweeps up whatever is left.
		_ = cmp.Or(s.staged.log.Close(), s.fs.Remove(s.path(logName(s.staged.number))))
		s.staged = nil
	}
}
