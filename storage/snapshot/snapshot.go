// Package snapshot reads and writes snapshot files: Raft's metadata, then the
// machine's state in checksummed blocks, then an empty block.
package snapshot

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"math"
	"path/filepath"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/storage"
	"github.com/warrenmq/warren/storage/disk"
	"github.com/warrenmq/warren/storage/envelope"
)

const (
	metaKind     envelope.Kind = "WSNP"
	blockKind    envelope.Kind = "WBLK"
	maxMetaBytes               = 1 << 20
	blockBytes                 = 64 << 10
	// syncEveryBytes keeps a large snapshot from stalling the log's syncs with one long flush.
	syncEveryBytes = 4 << 20
)

// Writer writes one snapshot file.
type Writer struct {
	fs     disk.FS
	path   string
	blocks blockWriter
	buffer *bufio.Writer
	size   int64
}

type blockWriter struct {
	file        disk.File
	pos, synced int64
}

func (w *blockWriter) put(kind envelope.Kind, payload []byte) error {
	b := envelope.Wrap(kind, payload)
	if err := w.file.Write(w.pos, b); err != nil {
		return err
	}
	if w.pos += int64(len(b)); w.pos-w.synced < syncEveryBytes {
		return nil
	}
	w.synced = w.pos
	return w.file.Sync()
}

func (w *blockWriter) Write(p []byte) (int, error) {
	for block := range slices.Chunk(p, blockBytes) {
		if err := w.put(blockKind, block); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// Create starts a snapshot file. The caller ends it with Finish or Abort.
func Create(fsys disk.FS, path string, meta raft.SnapshotMeta) (*Writer, error) {
	encoded, err := json.Marshal(meta)
	if err != nil {
		return nil, err
	}
	file, err := fsys.Create(path)
	if err != nil {
		return nil, err
	}
	w := &Writer{fs: fsys, path: path, blocks: blockWriter{file: file}}
	w.buffer = bufio.NewWriterSize(&w.blocks, blockBytes)
	if err := w.blocks.put(metaKind, encoded); err != nil {
		return nil, cmp.Or(err, w.Abort())
	}
	return w, nil
}

func (w *Writer) Write(p []byte) (int, error) {
	n, err := w.buffer.Write(p)
	w.size += int64(n)
	return n, err
}

// Finish makes the file and its name durable, and returns the size of the state.
func (w *Writer) Finish() (int64, error) {
	file := w.blocks.file
	return w.size, cmp.Or(w.buffer.Flush(), w.blocks.put(blockKind, nil), file.Sync(), file.Close(), w.fs.SyncDir(filepath.Dir(w.path)))
}

// Abort removes the file, finished or not.
func (w *Writer) Abort() error {
	w.blocks.file.Close()
	return w.fs.Remove(w.path)
}

// Reader yields the state in a snapshot file, and no byte that it has not checked.
type Reader struct {
	path     string
	file     disk.File
	source   io.Reader
	block    []byte
	err      error
	onDamage func(error)
}

// Open returns a file's metadata, without Size, and a reader of its state.
// Damage that the reader meets is also given to onDamage.
func Open(fsys disk.FS, path string, onDamage func(error)) (raft.SnapshotMeta, *Reader, error) {
	var meta raft.SnapshotMeta
	file, err := fsys.Open(path)
	if err != nil {
		return meta, nil, envelope.Blame(path, err)
	}
	r := &Reader{path: path, file: file, source: io.NewSectionReader(file, 0, math.MaxInt64), onDamage: onDamage}
	encoded, err := envelope.Read(r.source, metaKind, maxMetaBytes)
	if err == nil && json.Unmarshal(encoded, &meta) != nil {
		err = storage.Damaged("bad snapshot metadata")
	}
	if err != nil {
		file.Close()
		return meta, nil, envelope.Blame(path, err)
	}
	return meta, r, nil
}

func (r *Reader) Read(p []byte) (int, error) {
	if len(r.block) == 0 && r.err == nil {
		r.block, r.err = envelope.Read(r.source, blockKind, blockBytes)
		switch r.err = envelope.Blame(r.path, r.err); {
		case errors.Is(r.err, storage.ErrDamaged):
			r.onDamage(r.err)
		case r.err == nil && len(r.block) == 0:
			r.err = io.EOF
		}
	}
	n := copy(p, r.block)
	r.block = r.block[n:]
	return n, r.err
}

// Close closes the file.
func (r *Reader) Close() error { return r.file.Close() }

// Drain checks the rest of the state and returns its size. It calls pace with
// the size of each block, and stops at the first error of either.
func (r *Reader) Drain(pace func(bytes int) error) (size int64, err error) {
	buffer := make([]byte, blockBytes)
	for err == nil {
		var n int
		if n, err = r.Read(buffer); err == nil {
			size, err = size+int64(n), pace(n)
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return size, err
}
