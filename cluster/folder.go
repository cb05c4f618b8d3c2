package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gofrs/flock"
	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/proto/clusterpb"
	"github.com/warrenmq/warren/storage"
	"github.com/warrenmq/warren/storage/disk"
	"github.com/warrenmq/warren/storage/envelope"
)

// The names in a data folder.
const (
	lockFile      = "lock"
	identityFile  = "node.id"
	metadataDir   = "metadata"
	shardPrefix   = "shard-"
	setAsideDir   = "set-aside"
	lastCopiesDir = "last-copies"
	trashDir      = "trash"
)

const identityKind envelope.Kind = "NODE"

// folder is a node's data folder, locked against other processes.
type folder struct {
	dir  string
	lock *flock.Flock

	writing sync.Mutex
	current atomic.Pointer[clusterpb.Identity]
	// damage is set while the folder holds replicas but no readable identity.
	damage atomic.Pointer[error]
}

// openFolder makes or opens the folder of a node. It changes nothing in one that it refuses.
func openFolder(dir, node string) (*folder, error) {
	if err := disk.MakeDirs(disk.OS{}, dir); err != nil {
		return nil, fmt.Errorf("--data-dir %s: %w", dir, err)
	}
	f, err := lockFolder(dir)
	if err != nil {
		return nil, err
	}
	switch owner := f.identity().Node; {
	case f.unidentified() != nil:
		f.current.Store(&clusterpb.Identity{Node: node})
	case owner == "":
		err = f.update(func(id *clusterpb.Identity) { id.Node = node })
	case owner != node:
		err = fmt.Errorf("the data folder %s belongs to node %q, not %q: start it with --name %s, or choose another --data-dir", dir, owner, node, owner)
	}
	if err != nil {
		return nil, errors.Join(err, f.close())
	}
	return f, nil
}

func lockFolder(dir string) (*folder, error) {
	f := &folder{dir: dir, lock: flock.New(filepath.Join(dir, lockFile), flock.SetPermissions(0o600))}
	if locked, err := f.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("--data-dir %s: %w", dir, err)
	} else if !locked {
		return nil, fmt.Errorf("the data folder %s is in use by another process", dir)
	}
	if err := f.readIdentity(); err != nil {
		return nil, errors.Join(err, f.close())
	}
	return f, nil
}

func (f *folder) close() error { return f.lock.Unlock() }

func (f *folder) readIdentity() error {
	id, path := &clusterpb.Identity{}, filepath.Join(f.dir, identityFile)
	data, err := os.ReadFile(path)
	if err == nil {
		data, err = envelope.Read(bytes.NewReader(data), identityKind, len(data))
	}
	if err == nil {
		err = proto.Unmarshal(data, id)
	}
	f.current.Store(id)
	if damage := envelope.Blame(path, err); errors.Is(damage, storage.ErrDamaged) {
		groups, err := f.groups()
		if len(groups) > 0 {
			f.damage.Store(&damage)
		}
		return err
	} else if damage != nil {
		return damage
	}
	if id.FormatLevel > FormatLevel {
		return fmt.Errorf("the data folder %s has format %d, and this program reads up to format %d: run a newer Warren", f.dir, id.FormatLevel, FormatLevel)
	}
	return nil
}

// identity returns a message that must not be changed.
func (f *folder) identity() *clusterpb.Identity { return f.current.Load() }

// unidentified says why the folder's replicas cannot be trusted to be this node's, or returns nil.
func (f *folder) unidentified() error {
	if damage := f.damage.Load(); damage != nil {
		return *damage
	}
	return nil
}

// update changes the identity durably. It writes nothing if edit changes nothing.
func (f *folder) update(edit func(*clusterpb.Identity)) error {
	f.writing.Lock()
	defer f.writing.Unlock()
	id := proto.CloneOf(f.identity())
	edit(id)
	id.FormatLevel = max(id.FormatLevel, 1)
	if proto.Equal(id, f.identity()) {
		return nil
	}
	body, err := proto.Marshal(id)
	if err != nil {
		return err
	}
	if err := disk.Replace(disk.OS{}, filepath.Join(f.dir, identityFile), envelope.Wrap(identityKind, body)); err != nil {
		return err
	}
	f.current.Store(id)
	f.damage.Store(nil)
	return nil
}

func rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return disk.OS{}.SyncDir(filepath.Dir(from))
}

func groupDirName(group uint64) string {
	if group == metadataGroup {
		return metadataDir
	}
	return shardPrefix + strconv.FormatUint(group, 10)
}

func (f *folder) groupDir(group uint64) string { return filepath.Join(f.dir, groupDirName(group)) }

// groups lists the groups that the folder holds a replica of.
func (f *folder) groups() ([]uint64, error) { return groupsIn(f.dir) }

func groupsIn(dir string) (groups []uint64, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		// A name that is no shard's parses as 0, and must then be the metadata's.
		group, _ := strconv.ParseUint(strings.TrimPrefix(entry.Name(), shardPrefix), 10, 64)
		if entry.Name() == groupDirName(group) {
			groups = append(groups, group)
		}
	}
	return groups, err
}

// discard deletes a replica, if there is one. A crash leaves all of it or none in its place.
func (f *folder) discard(group uint64) error {
	if err := f.emptyTrash(); err != nil {
		return err
	}
	if err := rename(f.groupDir(group), filepath.Join(f.dir, trashDir)); !errors.Is(err, fs.ErrNotExist) {
		return errors.Join(err, f.emptyTrash())
	}
	return nil
}

func (f *folder) emptyTrash() error { return os.RemoveAll(filepath.Join(f.dir, trashDir)) }
