// Package disk is the file layer under the stores: the operating system's, or a
// fake that loses power.
package disk

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
)

// FS is a file system. A name survives a power cut only after SyncDir of its folder.
type FS interface {
	// Create makes an empty file that only its owner can read, replacing any other.
	Create(path string) (File, error)
	// Open opens an existing file for reading and writing.
	Open(path string) (File, error)
	// Mkdir makes one folder that only its owner can enter.
	Mkdir(path string) error
	// List returns the sorted names in a folder.
	List(dir string) ([]string, error)
	Rename(from, to string) error
	// Remove deletes a file or a tree, if it exists.
	Remove(path string) error
	SyncDir(dir string) error
}

// File is an open file. Its contents survive a power cut only after Sync.
type File interface {
	io.ReaderAt
	io.Closer
	// Write stores parts one after another, starting at pos.
	Write(pos int64, parts ...[]byte) error
	// Allocate extends the file with zeros to size and reserves the space.
	Allocate(size int64) error
	Size() (int64, error)
	Sync() error
}

// MakeDirs durably makes dir and any missing parents.
func MakeDirs(fsys FS, dir string) error {
	parent := filepath.Dir(dir)
	err := fsys.Mkdir(dir)
	if errors.Is(err, fs.ErrNotExist) && parent != dir {
		if err = MakeDirs(fsys, parent); err == nil {
			err = fsys.Mkdir(dir)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return fsys.SyncDir(parent)
}

// Replace durably gives path the contents data. A crash leaves the old or the new.
func Replace(fsys FS, path string, data []byte) error {
	temporary := path + ".new"
	file, err := fsys.Create(temporary)
	if err != nil {
		return err
	}
	if err := cmp.Or(file.Write(0, data), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := fsys.Rename(temporary, path); err != nil {
		return err
	}
	return fsys.SyncDir(filepath.Dir(path))
}

// Sweep removes everything in dir that stray reports.
func Sweep(fsys FS, dir string, stray func(name string) bool) error {
	names, err := fsys.List(dir)
	for _, name := range names {
		if stray(name) {
			err = cmp.Or(err, fsys.Remove(filepath.Join(dir, name)))
		}
	}
	return err
}
