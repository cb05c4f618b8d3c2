package disk

import (
	"cmp"
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// maxWriteParts is IOV_MAX on Linux and macOS.
const maxWriteParts = 1024

// OS is the operating system's file system.
type OS struct{}

func (OS) Create(path string) (File, error) { return openFile(path, os.O_CREATE|os.O_TRUNC) }
func (OS) Open(path string) (File, error)   { return openFile(path, 0) }
func (OS) Mkdir(path string) error          { return os.Mkdir(path, 0o700) }
func (OS) Rename(from, to string) error     { return os.Rename(from, to) }
func (OS) Remove(path string) error         { return os.RemoveAll(path) }

func (OS) List(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

func (OS) SyncDir(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return cmp.Or(file.Sync(), file.Close())
}

// osFile uses its descriptor directly, so Close must not race with a write or sync.
type osFile struct {
	*os.File
	fd int
}

func openFile(path string, flags int) (File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|flags, 0o600)
	if err != nil {
		return nil, err
	}
	return &osFile{File: file, fd: int(file.Fd())}, nil
}

func (f *osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (f *osFile) Write(pos int64, parts ...[]byte) error {
	var written int
	if len(parts) > 1 {
		err := f.call("write", func() (err error) {
			written, err = unix.Pwritev(f.fd, parts[:min(len(parts), maxWriteParts)], pos)
			return err
		})
		if err != nil {
			return err
		}
	}
	for _, part := range parts {
		if written < len(part) {
			if _, err := f.WriteAt(part[written:], pos+int64(written)); err != nil {
				return err
			}
		}
		written = max(0, written-len(part))
		pos += int64(len(part))
	}
	return nil
}

// call repeats a system call that a signal interrupted, and names the file in its error.
func (f *osFile) call(op string, syscall func() error) error {
	for {
		switch err := syscall(); {
		case err == nil:
			return nil
		case !errors.Is(err, unix.EINTR):
			return &fs.PathError{Op: op, Path: f.Name(), Err: err}
		}
	}
}
