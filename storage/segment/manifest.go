package segment

import (
	"encoding/binary"
	"path/filepath"

	"github.com/warrenmq/warren/storage"
	"github.com/warrenmq/warren/storage/disk"
	"github.com/warrenmq/warren/storage/envelope"
)

const (
	manifestName                   = "manifest"
	manifestKind     envelope.Kind = "WMAN"
	maxManifestBytes               = 64 << 20 // over a million files
)

// manifest lists the files of a log in index order. Replacing it is the one
// step that commits a change of files; a file it does not list is garbage.
type manifest struct {
	// sealedThrough is the index that the first open segment continues from.
	sealedThrough uint64
	files         []listing
}

type listing struct {
	Number         uint64
	Salt           uint32
	Pack, Sealed   bool
	First, Last    uint64
	End, Allocated uint32
	Blocks         uint32
}

func (f *file) listing() listing {
	item := listing{Number: f.number, Salt: f.salt, Pack: f.isPack, Sealed: f.sealed, End: recordsPos, Allocated: uint32(f.allocated)}
	if f.sealed {
		item.First, item.Last, item.End, item.Blocks = f.first, f.last, uint32(f.end), uint32(f.blockCount)
	}
	return item
}

func (item listing) open(fsys disk.FS, dir string) (*file, error) {
	f := &file{
		path: filepath.Join(dir, fileName(item.Number)), number: item.Number, salt: item.Salt, isPack: item.Pack, sealed: item.Sealed,
		first: item.First, last: item.Last, end: int64(item.End), allocated: int64(item.Allocated), blockCount: int(item.Blocks),
	}
	var err error
	if f.handle, err = fsys.Open(f.path); err != nil {
		return nil, f.blame(err)
	}
	if err := f.checkFrame(); err != nil {
		f.handle.Close()
		return nil, err
	}
	return f, nil
}

func (m manifest) write(fsys disk.FS, dir string) error {
	payload, err := binary.Append(binary.LittleEndian.AppendUint64(nil, m.sealedThrough), binary.LittleEndian, m.files)
	if err != nil {
		return err
	}
	return disk.Replace(fsys, filepath.Join(dir, manifestName), envelope.Wrap(manifestKind, payload))
}

func readManifest(fsys disk.FS, dir string) (m manifest, err error) {
	path := filepath.Join(dir, manifestName)
	defer func() { err = envelope.Blame(path, err) }()
	handle, err := fsys.Open(path)
	if err != nil {
		return m, err
	}
	defer handle.Close()
	payload, err := envelope.ReadAt(handle, 0, manifestKind, maxManifestBytes)
	if err != nil {
		return m, err
	}
	listingBytes := binary.Size(listing{})
	if len(payload)%listingBytes != 8 {
		return m, storage.Damaged("the manifest has the wrong size")
	}
	m = manifest{binary.LittleEndian.Uint64(payload), make([]listing, len(payload)/listingBytes)}
	_, err = binary.Decode(payload[8:], binary.LittleEndian, m.files)
	return m, err
}

// saveManifest commits the present list of files, and next if it is not nil.
// The caller holds layoutMu.
func (l *Log) saveManifest(next *file) error {
	l.mu.Lock()
	m := manifest{sealedThrough: l.sealedThrough}
	for _, f := range l.listed() {
		m.files = append(m.files, f.listing())
	}
	err := l.err
	l.mu.Unlock()
	if err != nil {
		return err
	}
	if next != nil {
		m.files = append(m.files, next.listing())
	}
	return l.fail(m.write(l.fs, l.dir))
}
