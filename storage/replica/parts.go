package replica

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/storage/snapshot"
)

// A part is a file with some of the state, which later snapshots share for as long as it
// is unchanged. That makes a snapshot of a backlog cost what has changed, not its size.
type part struct {
	name string
	size int64
	// users counts the snapshots, sinks and readers that need it. partSet.mu guards it.
	users int
}

// partSet holds the parts of the newest snapshot.
type partSet struct {
	mu  sync.Mutex
	all []*part
	// byID lacks those that an earlier process wrote, since ids last no longer.
	byID map[uint64]*part
}

func (set *partSet) adopt(names []string) {
	for _, name := range names {
		set.all = append(set.all, &part{name: name, users: 1})
	}
}

// use returns the part with an id, or nil. The caller releases it.
func (set *partSet) use(id uint64) *part {
	set.mu.Lock()
	defer set.mu.Unlock()
	p := set.byID[id]
	if p != nil {
		p.users++
	}
	return p
}

func (set *partSet) useAll() []*part {
	set.mu.Lock()
	defer set.mu.Unlock()
	for _, p := range set.all {
		p.users++
	}
	return set.all
}

// replace takes over a sink's use of its parts, and returns those to release.
func (set *partSet) replace(k *sink) (old []*part) {
	set.mu.Lock()
	defer set.mu.Unlock()
	old, set.all, set.byID = set.all, k.parts, k.partsByID
	return old
}

func (s *Store) releaseParts(parts []*part) {
	s.parts.mu.Lock()
	unused := slices.DeleteFunc(slices.Clone(parts), func(p *part) bool {
		p.users--
		return p.users > 0
	})
	s.parts.mu.Unlock()
	for _, p := range unused {
		// A closed folder may have a new owner. The next Open sweeps up whatever is left.
		if !s.closed.Load() {
			_ = s.fs.Remove(s.path(p.name))
		}
	}
}

// WritePart implements fsm.PartWriter.
func (k *sink) WritePart(id uint64, write func(io.Writer) error) (err error) {
	p := k.store.parts.use(id)
	if p == nil {
		if p, err = k.createPart(write); err != nil {
			return err
		}
	}
	k.parts, k.partsByID[id] = append(k.parts, p), p
	k.partBytes += p.size
	return k.Include(p.name, p.size)
}

func (k *sink) createPart(write func(io.Writer) error) (*part, error) {
	p := &part{name: fmt.Sprint(partPrefix, k.number, "-", len(k.parts)), users: 1}
	w, err := snapshot.Create(k.store.fs, k.store.path(p.name), raft.SnapshotMeta{ID: p.name})
	if err != nil {
		return nil, err
	}
	if err = write(w); err == nil {
		p.size, err = w.FinishPart()
	}
	if err != nil {
		return nil, cmp.Or(err, w.Abort())
	}
	return p, nil
}

// snapshotReader keeps its snapshot's parts in place until it is closed.
type snapshotReader struct {
	*snapshot.Reader
	release func()
}

func (r snapshotReader) Close() error {
	defer r.release()
	return r.Reader.Close()
}
