// Package snapshot reads and writes snapshot files: Raft's metadata, then the
// machine's state in checksummed blocks. An empty block is followed by the name of a
// part, which is a file of the same kind that several snapshots share, or by none at the end.
package snapshot

import (
	"bufio"
	"cmp"
	"encoding/json"
	"path/filepath"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/storage/disk"
	"github.com/warrenmq/warren/storage/envelope"
)

const (
	metaKind     envelope.Kind = "WSNP"
	blockKind    envelope.Kind = "WBLK"
	partKind     envelope.Kind = "WPRT"
	maxNameBytes               = 255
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
	// pending gathers small envelopes, such as the names of parts, for one write.
	pending []byte
}

func (w *blockWriter) put(kind envelope.Kind, payload []byte) error {
	if w.pending = append(w.pending, envelope.Wrap(kind, payload)...); len(w.pending) < blockBytes {
		return nil
	}
	return w.flush()
}

func (w *blockWriter) flush() error {
	b := w.pending
	w.pending = b[:0]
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

// Include adds the state of a finished file in the same folder, given its name and size.
func (w *Writer) Include(part string, size int64) error {
	w.size += size
	return cmp.Or(w.buffer.Flush(), w.blocks.put(blockKind, nil), w.blocks.put(partKind, []byte(part)))
}

// Finish makes the file, its name and those of its parts durable, and returns the size of the state.
func (w *Writer) Finish() (int64, error) {
	size, err := w.FinishPart()
	return size, cmp.Or(err, w.fs.SyncDir(filepath.Dir(w.path)))
}

// FinishPart leaves the name to be made durable by the snapshot that includes the file.
func (w *Writer) FinishPart() (int64, error) {
	file := w.blocks.file
	return w.size, cmp.Or(w.Include("", 0), w.blocks.flush(), file.Sync(), file.Close())
}

// Abort removes the file, finished or not.
func (w *Writer) Abort() error {
	w.blocks.file.Close()
	return w.fs.Remove(w.path)
}
