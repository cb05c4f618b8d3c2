package cluster

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// setAside moves a replica, if there is one, out of use. It replaces the copy
// that was set aside before, so that they cannot fill the disk.
func (f *folder) setAside(group uint64) error { return f.moveOut(group, f.setAsidePath(group)) }

// keepLastCopy moves a replica that may have no other copy to where nothing deletes it.
func (f *folder) keepLastCopy(group uint64) error {
	const uniqueLetters = 8
	return f.moveOut(group, filepath.Join(f.dir, lastCopiesDir, groupDirName(group)+"-"+rand.Text()[:uniqueLetters]))
}

func (f *folder) moveOut(group uint64, target string) error {
	if _, err := os.Stat(f.groupDir(group)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := errors.Join(os.RemoveAll(target), os.MkdirAll(filepath.Dir(target), 0o700)); err != nil {
		return err
	}
	return rename(f.groupDir(group), target)
}

func (f *folder) setAsidePath(group uint64) string {
	return filepath.Join(f.dir, setAsideDir, groupDirName(group))
}

func (f *folder) setAsideGroups() []uint64 {
	groups, _ := groupsIn(filepath.Join(f.dir, setAsideDir)) // Most folders have none.
	return groups
}

// setAsideBytes leaves out what it cannot read.
func (f *folder) setAsideBytes() (total uint64) {
	_ = filepath.Walk(filepath.Join(f.dir, setAsideDir), func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			total += uint64(info.Size())
		}
		return nil
	})
	return total
}
