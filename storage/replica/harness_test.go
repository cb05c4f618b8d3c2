package replica

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/storage"
	"github.com/warrenmq/warren/storage/disk"
	"github.com/warrenmq/warren/storage/segment"
)

const (
	testDir          = "/data/shard-1"
	testSegmentBytes = 64 << 10
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler)) // a warning for each simulated crash
	m.Run()
}

func testOptions(fsys disk.FS) Options {
	return Options{FS: fsys, SegmentBytes: testSegmentBytes, OnFailure: func(error) {}}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func create(t testing.TB, dir string, kind Kind, opts Options) *Store {
	s := must(Create(dir, kind, "node", opts))
	t.Cleanup(func() { s.Close() })
	return s
}

func reopen(t testing.TB, dir string, opts Options) *Store {
	t.Helper()
	s, err := Open(dir, opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// entryAt is the one entry that the tests ever store at an index and term.
func entryAt(index, term uint64) *raft.Log {
	rng := rand.New(rand.NewPCG(index, term))
	data := make([]byte, []int{40, 300, 3000, 20000}[rng.IntN(4)]+rng.IntN(100))
	_, _ = rand.NewChaCha8([32]byte{byte(index), byte(index >> 8), byte(term)}).Read(data)
	return &raft.Log{Index: index, Term: term, Data: data}
}

func entries(first, last, term uint64) (list []*raft.Log) {
	for index := first; index <= last; index++ {
		list = append(list, entryAt(index, term))
	}
	return list
}

// message is an extent with what it must read as. A list of them is the tests' machine state.
type message struct {
	storage.Extent
	Body []byte
}

func messageIn(entry *raft.Log) message {
	offset := len(entry.Data) / 2
	body := entry.Data[offset : offset+min(len(entry.Data)-offset, 200)]
	return message{storage.Extent{Index: entry.Index, Offset: uint32(offset), Length: uint32(len(body))}, body}
}

func writeSnapshot(s *Store, index, term uint64, live []message, local bool) error {
	sink, err := s.Snapshots().Create(1, index, term, raft.Configuration{}, 0, nil)
	if err != nil {
		return err
	}
	var extents []storage.Extent
	for _, m := range live {
		extents = append(extents, m.Extent)
	}
	if local {
		s.Keep(sink, listed(extents))
	}
	// Each full run of messages is a part.
	const partMessages = 8
	for run := range slices.Chunk(live, partMessages) {
		write := func(w io.Writer) error { return json.NewEncoder(w).Encode(run) }
		if local && len(run) == partMessages {
			err = sink.(partWriter).WritePart(run[0].Index<<32|run[partMessages-1].Index, write)
		} else {
			err = write(sink)
		}
		if err != nil {
			return errors.Join(err, sink.Cancel())
		}
	}
	return sink.Close()
}

type partWriter interface {
	WritePart(id uint64, write func(io.Writer) error) error
}

// listed leaves out all that it may.
func listed(extents []storage.Extent) segment.Extents {
	return func(from uint64) iter.Seq[storage.Extent] {
		return slices.Values(slices.DeleteFunc(slices.Clone(extents), func(e storage.Extent) bool { return e.Index < from }))
	}
}

func readSnapshot(s *Store) (index uint64, live []message, err error) {
	list, _ := s.Snapshots().List()
	if len(list) == 0 {
		return 0, nil, nil
	}
	meta, r, err := s.Snapshots().Open(list[0].ID)
	if err != nil {
		return 0, nil, err
	}
	defer r.Close()
	encoded, err := io.ReadAll(r)
	if err != nil {
		return 0, nil, err
	}
	if int64(len(encoded)) != meta.Size {
		return 0, nil, fmt.Errorf("the snapshot has %d bytes and claims %d", len(encoded), meta.Size)
	}
	for runs := json.NewDecoder(bytes.NewReader(encoded)); err == nil && runs.More(); {
		var run []message
		err = runs.Decode(&run)
		live = append(live, run...)
	}
	return meta.Index, live, err
}

func checkBodies(s *Store, live []message) error {
	for i, m := range live {
		body, err := s.Read(m.Extent, i%2 == 0)
		if err != nil {
			return fmt.Errorf("read %+v: %w", m.Extent, err)
		}
		if !bytes.Equal(body, m.Body) {
			return fmt.Errorf("%+v reads as other bytes", m.Extent)
		}
	}
	return nil
}

// readAll checks everything that s serves, and returns the terms of its entries by index.
func readAll(s *Store) (snapshotIndex uint64, terms map[uint64]uint64, err error) {
	snapshotIndex, live, err := readSnapshot(s)
	if err == nil {
		err = checkBodies(s, live)
	}
	terms = map[uint64]uint64{}
	first, last := must(s.Log().FirstIndex()), must(s.Log().LastIndex())
	if first > snapshotIndex+1 {
		return 0, nil, fmt.Errorf("the log starts at %d, after a snapshot at %d", first, snapshotIndex)
	}
	for index := max(first, 1); index <= last && err == nil; index++ {
		var entry raft.Log
		if err = s.Log().GetLog(index, &entry); err == nil && !bytes.Equal(entry.Data, entryAt(index, entry.Term).Data) {
			err = fmt.Errorf("entry %d reads as other bytes", index)
		}
		terms[index] = entry.Term
	}
	if err == nil {
		err = s.Scrub(context.Background())
	}
	return snapshotIndex, terms, err
}

func export(s *Store, index uint64) []byte {
	e := must(s.Export(index))
	defer e.Close()
	var stream bytes.Buffer
	if n := must(e.WriteTo(&stream)); n != int64(stream.Len()) {
		panic(fmt.Sprint("WriteTo counted ", n, " of ", stream.Len()))
	}
	return stream.Bytes()
}

// filesUnder lists the files of a replica.
func filesUnder(fsys disk.FS, dir string) (paths []string) {
	for _, name := range must(fsys.List(dir)) {
		path := filepath.Join(dir, name)
		if isLog, _ := filepath.Match(logPrefix+"*", name); isLog {
			paths = append(paths, filesUnder(fsys, path)...)
		} else {
			paths = append(paths, path)
		}
	}
	return paths
}

func readFile(fsys disk.FS, path string) []byte {
	file := must(fsys.Open(path))
	defer file.Close()
	data := make([]byte, must(file.Size()))
	must(file.ReadAt(data, 0))
	return data
}

func flipBit(fsys disk.FS, path string, pos int) {
	file := must(fsys.Open(path))
	defer file.Close()
	b := make([]byte, 1)
	must(file.ReadAt(b, int64(pos)))
	b[0] ^= 1 << (pos % 8)
	check(errors.Join(file.Write(int64(pos), b), file.Sync()))
}

func vote(s *Store, term uint64, candidate string) error {
	stable := s.Stable()
	return errors.Join(stable.SetUint64([]byte(keyTerm), term), stable.SetUint64([]byte(keyVoteTerm), term), stable.Set([]byte(keyVote), []byte(candidate)))
}

// spyFS counts reads and file syncs, and can hold the syncs up.
type spyFS struct {
	disk.FS
	bytesRead, syncs, created atomic.Int64
	syncGate                  sync.RWMutex
}

type spyFile struct {
	disk.File
	spy *spyFS
}

func (s *spyFS) Create(path string) (disk.File, error) {
	if filepath.Ext(path) == ".seg" {
		s.created.Add(1)
	}
	file, err := s.FS.Create(path)
	return spyFile{file, s}, err
}

func (s *spyFS) Open(path string) (disk.File, error) {
	file, err := s.FS.Open(path)
	return spyFile{file, s}, err
}

func (f spyFile) ReadAt(p []byte, pos int64) (int, error) {
	n, err := f.File.ReadAt(p, pos)
	f.spy.bytesRead.Add(int64(n))
	return n, err
}

func (f spyFile) Sync() error {
	f.spy.syncGate.RLock()
	defer f.spy.syncGate.RUnlock()
	f.spy.syncs.Add(1)
	return f.File.Sync()
}
