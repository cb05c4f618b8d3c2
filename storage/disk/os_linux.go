package disk

import (
	"errors"

	"golang.org/x/sys/unix"
)

func (f *osFile) Sync() error {
	return f.call("fdatasync", func() error { return unix.Fdatasync(f.fd) })
}

func (f *osFile) Allocate(size int64) error {
	err := f.call("fallocate", func() error { return unix.Fallocate(f.fd, 0, 0, size) })
	if errors.Is(err, unix.EOPNOTSUPP) {
		return f.Truncate(size)
	}
	return err
}
