package snapshot

import (
	"encoding/json"
	"errors"
	"io"
	"math"
	"path/filepath"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/storage"
	"github.com/warrenmq/warren/storage/disk"
	"github.com/warrenmq/warren/storage/envelope"
)

// Reader yields the state in a snapshot file, and no byte that it has not checked.
type Reader struct {
	// Parts names those that have been read so far.
	Parts []string

	fs       disk.FS
	part     *Reader // the one being read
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
	r := &Reader{fs: fsys, path: path, file: file, source: io.NewSectionReader(file, 0, math.MaxInt64), onDamage: onDamage}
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
	for len(r.block) == 0 && r.err == nil {
		if r.block, r.err = r.nextBlock(); errors.Is(r.err, storage.ErrDamaged) {
			r.onDamage(r.err)
		}
	}
	n := copy(p, r.block)
	r.block = r.block[n:]
	return n, r.err
}

// nextBlock is empty where a part begins or ends.
func (r *Reader) nextBlock() ([]byte, error) {
	if r.part != nil {
		block, err := r.part.nextBlock()
		if errors.Is(err, io.EOF) {
			err, r.part = r.part.Close(), nil
		}
		return block, err
	}
	block, err := envelope.Read(r.source, blockKind, blockBytes)
	if err != nil || len(block) > 0 {
		return block, envelope.Blame(r.path, err)
	}
	name, err := envelope.Read(r.source, partKind, maxNameBytes)
	switch {
	case err != nil:
		return nil, envelope.Blame(r.path, err)
	case len(name) == 0:
		return nil, io.EOF
	}
	return nil, r.openPart(string(name))
}

func (r *Reader) openPart(name string) error {
	path := filepath.Join(filepath.Dir(r.path), name)
	meta, part, err := Open(r.fs, path, nil)
	if r.part, r.Parts = part, append(r.Parts, name); err == nil && meta.ID != name {
		return envelope.Blame(path, storage.Damaged("it is not the file that the snapshot names"))
	}
	return err
}

// Close closes the files.
func (r *Reader) Close() error {
	if r.part != nil {
		r.part.Close()
	}
	return r.file.Close()
}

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
