package disk

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

const sectorBytes = 512

// ErrPowerCut is returned by every call to a Fake that has failed.
var ErrPowerCut = errors.New("the disk lost power")

// Fake is an FS in memory that remembers what has been synced.
type Fake struct {
	mu     sync.Mutex
	root   *node
	budget int // changes left before the disk fails; negative for no limit
	failed bool
}

// node is a folder if names is not nil, and otherwise a file.
type node struct {
	names, syncedNames map[string]*node
	data, syncedData   []byte
	unsynced           []write
}

type write struct {
	pos  int
	data []byte
}

func newFolder() *node {
	return &node{names: map[string]*node{}, syncedNames: map[string]*node{}}
}

// NewFake returns an empty disk.
func NewFake() *Fake { return &Fake{root: newFolder(), budget: -1} }

// FailAfter lets n more changes or syncs succeed. Every call after those fails.
func (d *Fake) FailAfter(n int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.budget = n
}

// Failed reports whether the disk has refused a call.
func (d *Fake) Failed() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.failed
}

// PowerCut fails d and returns the disk as it is found after the reboot. Each
// unsynced name is kept or lost, and each unsynced write kept, lost or torn, as
// rng decides. With a nil rng all of them are lost.
func (d *Fake) PowerCut(rng *rand.Rand) *Fake {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failed = true
	return &Fake{root: d.root.survivor(rng), budget: -1}
}

// Clone returns a second disk with what d has synced so far.
func (d *Fake) Clone() *Fake {
	d.mu.Lock()
	defer d.mu.Unlock()
	return &Fake{root: d.root.survivor(nil), budget: -1}
}

// Revive fails d and returns the disk as the next process finds it when only
// this one died: what was unsynced is still there, and still unsynced.
func (d *Fake) Revive() *Fake {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failed = true
	return &Fake{root: d.root, budget: -1}
}

func (n *node) survivor(rng *rand.Rand) *node {
	if n.names == nil {
		data := slices.Clone(n.syncedData)
		if rng != nil {
			for _, w := range n.unsynced {
				data = w.tear(data, rng)
			}
		}
		return &node{data: data, syncedData: slices.Clone(data)}
	}
	all := maps.Clone(n.names)
	maps.Copy(all, n.syncedNames)
	folder := newFolder()
	for _, name := range slices.Sorted(maps.Keys(all)) {
		child := n.syncedNames[name]
		if rng != nil && rng.IntN(2) == 0 {
			child = n.names[name]
		}
		if child != nil {
			folder.names[name] = child.survivor(rng)
		}
	}
	folder.syncedNames = maps.Clone(folder.names)
	return folder
}

func (w write) apply(file []byte) []byte {
	file = append(file, make([]byte, max(0, w.pos+len(w.data)-len(file)))...)
	copy(file[w.pos:], w.data)
	return file
}

// tear applies all of w, a prefix of it, some of its sectors, or nothing.
func (w write) tear(file []byte, rng *rand.Rand) []byte {
	switch rng.IntN(4) {
	case 0:
		return w.apply(file)
	case 1:
		return write{w.pos, w.data[:rng.IntN(len(w.data)+1)]}.apply(file)
	case 2:
		for len(w.data) > 0 {
			n := min(len(w.data), sectorBytes-w.pos%sectorBytes)
			if rng.IntN(4) > 0 {
				file = write{w.pos, w.data[:n]}.apply(file)
			}
			w = write{w.pos + n, w.data[n:]}
		}
	}
	return file
}

// look runs op unless the disk has failed.
func (d *Fake) look(op func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.failed {
		return ErrPowerCut
	}
	return op()
}

// change is look for an operation that counts towards FailAfter.
func (d *Fake) change(op func() error) error {
	return d.look(func() error {
		if d.budget == 0 {
			d.failed = true
			return ErrPowerCut
		}
		d.budget--
		return op()
	})
}

func (d *Fake) find(path string) (*node, error) {
	n := d.root
	for name := range strings.SplitSeq(filepath.Clean(path), "/") {
		if name == "" || name == "." {
			continue
		}
		if n = n.names[name]; n == nil {
			return nil, &fs.PathError{Op: "open", Path: path, Err: fs.ErrNotExist}
		}
	}
	return n, nil
}

func (d *Fake) link(path string, n *node) error {
	parent, err := d.find(filepath.Dir(path))
	if err == nil {
		parent.names[filepath.Base(path)] = n
	}
	return err
}

func (d *Fake) unlink(path string) {
	if parent, err := d.find(filepath.Dir(path)); err == nil {
		delete(parent.names, filepath.Base(path))
	}
}

func (d *Fake) Create(path string) (File, error) {
	file := &fakeFile{disk: d, node: &node{}}
	if err := d.change(func() error { return d.link(path, file.node) }); err != nil {
		return nil, err
	}
	return file, nil
}

func (d *Fake) Open(path string) (File, error) {
	file := &fakeFile{disk: d}
	if err := d.look(func() (err error) { file.node, err = d.find(path); return err }); err != nil {
		return nil, err
	}
	return file, nil
}

func (d *Fake) Mkdir(path string) error {
	return d.change(func() error {
		if _, err := d.find(path); err == nil {
			return &fs.PathError{Op: "mkdir", Path: path, Err: fs.ErrExist}
		}
		return d.link(path, newFolder())
	})
}

func (d *Fake) List(dir string) (names []string, err error) {
	err = d.look(func() error {
		folder, err := d.find(dir)
		if err == nil {
			names = slices.Sorted(maps.Keys(folder.names))
		}
		return err
	})
	return names, err
}

func (d *Fake) Rename(from, to string) error {
	return d.change(func() error {
		n, err := d.find(from)
		if err != nil {
			return err
		}
		d.unlink(from)
		return d.link(to, n)
	})
}

func (d *Fake) Remove(path string) error {
	return d.change(func() error { d.unlink(path); return nil })
}

func (d *Fake) SyncDir(dir string) error {
	return d.change(func() error {
		folder, err := d.find(dir)
		if err == nil {
			folder.syncedNames = maps.Clone(folder.names)
		}
		return err
	})
}

type fakeFile struct {
	disk *Fake
	*node
	closed bool
}

func (f *fakeFile) ReadAt(p []byte, pos int64) (n int, err error) {
	err = f.disk.look(func() (err error) {
		if f.closed {
			return fs.ErrClosed
		}
		n, err = bytes.NewReader(f.data).ReadAt(p, pos)
		return err
	})
	if n == len(p) && errors.Is(err, io.EOF) {
		err = nil
	}
	return n, err
}

func (f *fakeFile) Write(pos int64, parts ...[]byte) error {
	return f.record(write{int(pos), slices.Concat(parts...)})
}

func (f *fakeFile) Allocate(size int64) error { return f.record(write{pos: int(size)}) }

func (f *fakeFile) record(w write) error {
	return f.disk.change(func() error {
		if f.closed {
			return fs.ErrClosed
		}
		f.data = w.apply(f.data)
		f.unsynced = append(f.unsynced, w)
		return nil
	})
}

func (f *fakeFile) Size() (size int64, err error) {
	err = f.disk.look(func() error { size = int64(len(f.data)); return nil })
	return size, err
}

func (f *fakeFile) Sync() error {
	return f.disk.change(func() error {
		if f.closed {
			return fs.ErrClosed
		}
		for _, w := range f.unsynced {
			f.syncedData = w.apply(f.syncedData)
		}
		f.unsynced = nil
		return nil
	})
}

func (f *fakeFile) Close() error {
	return f.disk.look(func() error { f.closed = true; return nil })
}
