// Package bolt is a Raft log in raft-boltdb that notices damage, which bolt
// itself does not: it checksums no values, and trusts every page.
package bolt

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/warrenmq/warren/storage"
	"github.com/warrenmq/warren/storage/envelope"
)

const (
	// lockTimeout bounds the wait for a file that another process holds.
	lockTimeout = time.Second
	// trailerBytes is the format version and checksum after an entry's extensions.
	trailerBytes = 5
)

// Log is a raft.LogStore.
type Log struct {
	path    string
	store   *raftboltdb.BoltStore
	writeMu sync.Mutex // holds the file still while it is checked
}

// Create makes the file of an empty log. The caller syncs its folder.
func Create(path string) error {
	store, err := raftboltdb.NewBoltStore(path)
	if err != nil {
		return err
	}
	return store.Close()
}

// Open checks every entry of the log at path, and writes to it only if all are sound.
func Open(path string) (*Log, error) {
	if err := checkPages(path); err != nil {
		return nil, envelope.Blame(path, err)
	}
	l, err := open(path, true)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(l.checkEntries(func(int) error { return nil }), l.Close()); err != nil {
		return nil, err
	}
	return open(path, false)
}

func open(path string, readOnly bool) (*Log, error) {
	l := &Log{path: path}
	options := &bbolt.Options{Timeout: lockTimeout, ReadOnly: readOnly, FreelistType: bbolt.FreelistMapType}
	err := l.guard(func() (err error) {
		l.store, err = raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: options})
		var errno syscall.Errno
		switch {
		case errors.Is(err, bolterrors.ErrTimeout):
			return errors.New("another process is using the file")
		case err == nil, errors.As(err, &errno):
			return err
		}
		return storage.Damaged("%v", err)
	})
	if err != nil {
		return nil, err
	}
	return l, nil
}

// guard turns the panics and memory faults that a bad page causes into ErrDamaged.
func (l *Log) guard(op func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = storage.Damaged("%v", cause)
		}
		if err != nil && !errors.Is(err, raft.ErrLogNotFound) {
			err = fmt.Errorf("%s: %w", l.path, err)
		}
	}()
	return op()
}

// checksum covers an entry whose extensions end with the format version.
func checksum(entry *raft.Log) uint32 {
	head := binary.LittleEndian.AppendUint64(nil, entry.Index)
	head = binary.LittleEndian.AppendUint64(head, entry.Term)
	head = binary.LittleEndian.AppendUint64(head, uint64(len(entry.Data)))
	head = append(head, byte(entry.Type))
	return envelope.Checksum(envelope.Checksum(envelope.Checksum(0, head), entry.Data), entry.Extensions)
}

// StoreLog appends one entry, durably.
func (l *Log) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

// StoreLogs appends entries, durably.
func (l *Log) StoreLogs(entries []*raft.Log) error {
	stored := make([]*raft.Log, len(entries))
	for i, entry := range entries {
		s := &raft.Log{Index: entry.Index, Term: entry.Term, Type: entry.Type, Data: entry.Data}
		s.Extensions = append(slices.Clone(entry.Extensions), envelope.Version)
		s.Extensions = binary.LittleEndian.AppendUint32(s.Extensions, checksum(s))
		stored[i] = s
	}
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	return l.guard(func() error { return l.store.StoreLogs(stored) })
}

// GetLog loads and checks an entry.
func (l *Log) GetLog(index uint64, entry *raft.Log) error {
	return l.guard(func() error {
		var s raft.Log
		err := l.store.GetLog(index, &s)
		if errors.Is(err, raft.ErrLogNotFound) || errors.Is(err, bolterrors.ErrDatabaseNotOpen) {
			return err
		}
		n := len(s.Extensions) - trailerBytes
		if err != nil || n < 0 || s.Index != index {
			return storage.Damaged("entry %d cannot be decoded", index)
		}
		version, sum := s.Extensions[n], binary.LittleEndian.Uint32(s.Extensions[n+1:])
		if s.Extensions = s.Extensions[:n+1]; checksum(&s) != sum {
			return storage.Damaged("bad checksum in entry %d", index)
		}
		if version > envelope.Version {
			return fmt.Errorf("%w: entry %d has version %d", storage.ErrNewerFormat, index, version)
		}
		*entry = raft.Log{Index: s.Index, Term: s.Term, Type: s.Type, Data: s.Data, Extensions: append([]byte(nil), s.Extensions[:n]...)}
		return nil
	})
}

// FirstIndex returns the oldest entry's index, or zero.
func (l *Log) FirstIndex() (index uint64, err error) {
	err = l.guard(func() (err error) { index, err = l.store.FirstIndex(); return err })
	return index, err
}

// LastIndex returns the newest entry's index, or zero.
func (l *Log) LastIndex() (index uint64, err error) {
	err = l.guard(func() (err error) { index, err = l.store.LastIndex(); return err })
	return index, err
}

// DeleteRange removes entries, durably.
func (l *Log) DeleteRange(from, to uint64) error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	return l.guard(func() error { return l.store.DeleteRange(from, to) })
}

// Scrub checks every page and entry. It calls pace with the size of each entry,
// and stops at the first error of either.
func (l *Log) Scrub(pace func(bytes int) error) error {
	l.writeMu.Lock()
	err := checkPages(l.path)
	l.writeMu.Unlock()
	if err != nil {
		return envelope.Blame(l.path, err)
	}
	return l.checkEntries(pace)
}

func (l *Log) checkEntries(pace func(bytes int) error) error {
	index, last, err := l.bounds()
	if err == nil && (index > last || index == 0 && last != 0) {
		err = envelope.Blame(l.path, storage.Damaged("the entries are out of order"))
	}
	for ; err == nil && index != 0 && index <= last; index++ {
		var entry raft.Log
		if err = l.GetLog(index, &entry); err == nil {
			err = pace(len(entry.Data))
		} else if errors.Is(err, raft.ErrLogNotFound) {
			err = l.checkDeleted(index)
		}
	}
	return err
}

func (l *Log) bounds() (first, last uint64, err error) {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if last, err = l.LastIndex(); err != nil || last == 0 {
		return 0, 0, err
	}
	first, err = l.FirstIndex()
	return first, last, err
}

// checkDeleted tells an entry that Raft has just deleted from a hole in the log.
func (l *Log) checkDeleted(index uint64) error {
	first, last, err := l.bounds()
	if err == nil && first <= index && index <= last && errors.Is(l.GetLog(index, new(raft.Log)), raft.ErrLogNotFound) {
		err = envelope.Blame(l.path, storage.Damaged("entry %d is missing", index))
	}
	return err
}

// DiskBytes returns the size of the file.
func (l *Log) DiskBytes() int64 {
	info, err := os.Stat(l.path)
	if err != nil {
		return 0
	}
	return info.Size()
}

// Close releases the file.
func (l *Log) Close() error { return l.store.Close() }
