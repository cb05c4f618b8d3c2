package replica

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/storage"
	"github.com/warrenmq/warren/storage/disk"
	"github.com/warrenmq/warren/storage/envelope"
)

// The state file has two pages, written in turn, so that a torn write leaves the
// previous state. Each page holds its state twice, so that a flipped bit does not
// bring back a previous vote.
const (
	stateName                    = "state"
	stateKind      envelope.Kind = "WSTA"
	stateCopyBytes               = 2048
	statePageBytes               = 2 * stateCopyBytes
	statePages                   = 2
)

// state is everything about a replica that changes atomically.
type state struct {
	ID       string
	Kind     Kind
	Sequence uint64

	Term, VoteTerm uint64
	Vote           string

	// Snapshot and Log number the files in use. Snapshot is zero for none.
	Snapshot, Log uint64
	// SyncedThrough is an index that a bolt log is known to have reached.
	SyncedThrough uint64
}

func (s state) page() ([]byte, error) {
	encoded, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	wrapped := envelope.Wrap(stateKind, encoded)
	if len(wrapped) > stateCopyBytes {
		return nil, fmt.Errorf("the replica's state has %d bytes; the limit is %d", len(wrapped), stateCopyBytes)
	}
	page := make([]byte, statePageBytes)
	copy(page, wrapped)
	copy(page[stateCopyBytes:], wrapped)
	return page, nil
}

type stateFile struct {
	fs        disk.FS
	path      string
	file      disk.File
	onFailure func(error)
	unsaved   atomic.Bool

	mu       sync.Mutex
	current  state
	voteTerm uint64 // waits for its candidate
	err      error
}

func createState(fsys disk.FS, dir string, initial state) error {
	page, err := initial.page()
	if err != nil {
		return err
	}
	return disk.Replace(fsys, filepath.Join(dir, stateName), slices.Repeat(page, statePages))
}

func openState(fsys disk.FS, dir string, onFailure func(error)) (*stateFile, error) {
	f := &stateFile{fs: fsys, path: filepath.Join(dir, stateName), onFailure: onFailure}
	var err error
	if f.file, f.current, err = f.load(); err != nil {
		return nil, err
	}
	return f, nil
}

// load opens the file and returns the newest sound copy in it.
func (f *stateFile) load() (disk.File, state, error) {
	file, err := f.fs.Open(f.path)
	if err != nil {
		return nil, state{}, envelope.Blame(f.path, err)
	}
	newest, err := newestState(file)
	if err != nil {
		file.Close()
		return nil, state{}, envelope.Blame(f.path, err)
	}
	return file, newest, nil
}

func newestState(file disk.File) (newest state, err error) {
	pages := make([]byte, statePages*statePageBytes)
	if _, err := file.ReadAt(pages, 0); err != nil {
		return newest, err
	}
	for slot := range slices.Chunk(pages, stateCopyBytes) {
		encoded, err := envelope.Read(bytes.NewReader(slot), stateKind, stateCopyBytes)
		if errors.Is(err, storage.ErrNewerFormat) {
			return newest, err
		}
		var s state
		if err == nil && json.Unmarshal(encoded, &s) == nil && s.Sequence >= newest.Sequence {
			newest = s
		}
	}
	if newest.ID == "" {
		return newest, storage.Damaged("no copy of the state is sound")
	}
	return newest, nil
}

func (f *stateFile) get() state {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.current
}

// update changes the state durably, with one write and one sync.
func (f *stateFile) update(change func(*state)) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.err != nil {
		return f.err
	}
	next := f.current
	if change(&next); next == f.current && !f.unsaved.Load() {
		return nil
	}
	next.Sequence++
	if f.err = f.save(next); f.err != nil {
		f.onFailure(f.err)
		return f.err
	}
	f.current = next
	f.unsaved.Store(false)
	return nil
}

func (f *stateFile) save(s state) error {
	page, err := s.page()
	if err != nil {
		return err
	}
	return cmp.Or(f.file.Write(int64(s.Sequence%statePages)*statePageBytes, page), f.file.Sync())
}

// flush saves a term that is so far only in memory.
func (f *stateFile) flush() error {
	if !f.unsaved.Load() {
		return nil
	}
	return f.update(func(*state) {})
}

func (f *stateFile) scrub() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.err != nil {
		return f.err
	}
	file, stored, err := f.load()
	if err != nil {
		return err
	}
	defer file.Close()
	if stored.Sequence != f.current.Sequence {
		return envelope.Blame(f.path, storage.Damaged("the newest state is lost"))
	}
	return nil
}

func (f *stateFile) close() error {
	err := f.flush()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.err = storage.ErrClosed
	return cmp.Or(err, f.file.Close())
}
