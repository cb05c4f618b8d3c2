package disk

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
)

func contents(t *testing.T, fsys FS, path string) []byte {
	t.Helper()
	file, err := fsys.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.NewSectionReader(file, 0, 1<<20))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestTheFakeBehavesLikeTheOS(t *testing.T) {
	parts := make([][]byte, maxWriteParts+10)
	for i := range parts {
		parts[i] = bytes.Repeat([]byte{byte(i)}, i%3)
	}
	want := make([]byte, 5000)
	copy(want[7:], slices.Concat(parts...))
	for _, fsys := range []FS{OS{}, NewFake()} {
		dir := filepath.Join(t.TempDir(), "a", "b")
		if err := MakeDirs(fsys, dir); err != nil {
			t.Fatal(err)
		}
		old, path := filepath.Join(dir, "old"), filepath.Join(dir, "file")
		file, err := fsys.Create(old)
		if err != nil {
			t.Fatal(err)
		}
		if err := errors.Join(file.Allocate(5000), file.Write(7, parts...), file.Sync(), file.Close(), fsys.Rename(old, path)); err != nil {
			t.Fatal(err)
		}
		if !bytes.Equal(contents(t, fsys, path), want) {
			t.Errorf("%T: wrong contents", fsys)
		}
		if _, err := fsys.Open(old); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%T: the old name opens with %v", fsys, err)
		}
	}
}

func TestAPowerCutKeepsLosesOrTearsOnlyUnsyncedData(t *testing.T) {
	synced, unsynced := bytes.Repeat([]byte{1}, 700), bytes.Repeat([]byte{2}, 4000)
	d := NewFake()
	file, _ := d.Create("file")
	if err := errors.Join(file.Write(0, synced), file.Sync(), d.SyncDir("."), file.Write(700, unsynced), Replace(d, "other", nil), d.Mkdir("unsynced")); err != nil {
		t.Fatal(err)
	}
	after := d.PowerCut(nil)
	if names, _ := after.List("."); !bytes.Equal(contents(t, after, "file"), synced) || !slices.Equal(names, []string{"file", "other"}) {
		t.Errorf("unsynced data survived, in %v", names)
	}
	if err := file.Sync(); !errors.Is(err, ErrPowerCut) {
		t.Errorf("a dead disk synced with %v", err)
	}
	outcomes := map[string]bool{}
	for seed := range uint64(50) {
		tail, ok := bytes.CutPrefix(contents(t, d.PowerCut(rand.New(rand.NewPCG(seed, 0))), "file"), synced)
		switch {
		case !ok:
			t.Fatalf("seed %d harmed synced data", seed)
		case len(tail) == 0:
			outcomes["lost"] = true
		case bytes.Equal(tail, unsynced):
			outcomes["kept"] = true
		case bytes.HasPrefix(unsynced, tail):
			outcomes["cut"] = true
		default:
			outcomes["holes"] = true
		}
	}
	if len(outcomes) != 4 {
		t.Errorf("only saw %v", outcomes)
	}
}
