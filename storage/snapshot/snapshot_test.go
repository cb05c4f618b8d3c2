package snapshot

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/storage"
	"github.com/warrenmq/warren/storage/disk"
)

var testMeta = raft.SnapshotMeta{
	Version: 1, ID: "snapshot-1", Index: 9, Term: 2, ConfigurationIndex: 1,
	Configuration: raft.Configuration{Servers: []raft.Server{{Suffrage: raft.Nonvoter, ID: "a#1", Address: "a#1"}}},
}

func encode(t testing.TB, state []byte) []byte {
	fsys := disk.NewFake()
	w, err := Create(fsys, "file", testMeta)
	if err != nil {
		t.Fatal(err)
	}
	_, writeErr := w.Write(state)
	size, finishErr := w.Finish()
	file, openErr := fsys.PowerCut(nil).Open("file")
	if err := errors.Join(writeErr, finishErr, openErr); err != nil || size != int64(len(state)) {
		t.Fatalf("wrote %d of %d bytes: %v", size, len(state), err)
	}
	stored, _ := io.ReadAll(io.NewSectionReader(file, 0, 1<<30))
	return stored
}

func decode(stored []byte) (raft.SnapshotMeta, []byte, error) {
	fsys := disk.NewFake()
	if err := disk.Replace(fsys, "file", stored); err != nil {
		return raft.SnapshotMeta{}, nil, err
	}
	meta, r, err := Open(fsys, "file", func(error) {})
	if err != nil {
		return meta, nil, err
	}
	state, err := io.ReadAll(r)
	return meta, state, err
}

func TestRoundTrip(t *testing.T) {
	for _, size := range []int{0, 1, blockBytes, blockBytes + 1, syncEveryBytes + 5} {
		want := bytes.Repeat([]byte("state"), size)[:size]
		meta, state, err := decode(encode(t, want))
		if err != nil || !bytes.Equal(state, want) || !reflect.DeepEqual(meta, testMeta) {
			t.Errorf("%d bytes came back as %d, with %+v: %v", size, len(state), meta, err)
		}
	}
}

func TestEveryFlipAndCutIsDamage(t *testing.T) {
	stored := encode(t, []byte("some state"))
	for bit := range 8 * len(stored) {
		flipped := bytes.Clone(stored)
		flipped[bit/8] ^= 1 << (bit % 8)
		for _, harmed := range [][]byte{flipped, stored[:bit/8]} {
			if _, _, err := decode(harmed); !errors.Is(err, storage.ErrDamaged) {
				t.Fatalf("harm at bit %d returned %v", bit, err)
			}
		}
	}
}

// FuzzReader overwrites part of a file. No wrong byte may come out of it.
func FuzzReader(f *testing.F) {
	want := bytes.Repeat([]byte("state"), blockBytes/4)
	stored := encode(f, want)
	f.Add(uint32(8), []byte{0xff, 0xff, 0x0f})
	f.Add(uint32(blockBytes+1000), []byte("junk"))
	f.Fuzz(func(t *testing.T, pos uint32, junk []byte) {
		harmed := bytes.Clone(stored)
		copy(harmed[int(pos)%len(harmed):], junk)
		_, state, err := decode(harmed)
		if !bytes.HasPrefix(want, state) || err == nil && len(state) != len(want) || err != nil && !errors.Is(err, storage.ErrDamaged) {
			t.Fatalf("read %d bytes: %v", len(state), err)
		}
	})
}
