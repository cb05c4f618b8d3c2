package segment

import (
	"bytes"
	"errors"
	"iter"
	"path/filepath"
	"slices"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/storage"
	"github.com/warrenmq/warren/storage/disk"
)

const fuzzEntries = 12

func fuzzOptions(fsys disk.FS) Options {
	return Options{FS: fsys, SegmentBytes: 32 << 10, OnFailure: func(error) {}, OnDamage: func(error) {}}
}

func fuzzData(index uint64) []byte {
	return bytes.Repeat([]byte{byte(index)}, []int{30, 18000, 700}[index%3])
}

func filledLog(f *testing.F) (*disk.Fake, *Log) {
	fsys := disk.NewFake()
	if err := errors.Join(Create(fsys, "log"), fsys.SyncDir(".")); err != nil {
		f.Fatal(err)
	}
	l, err := Open("log", 0, fuzzOptions(fsys))
	for index := uint64(1); index <= fuzzEntries && err == nil; index++ {
		err = l.StoreLog(&raft.Log{Index: index, Term: 1, Data: fuzzData(index)})
	}
	if err != nil {
		f.Fatal(err)
	}
	return fsys, l
}

// FuzzOverwrite writes any bytes anywhere in a log. Each entry must then read
// as it was written, or the log must report damage.
func FuzzOverwrite(f *testing.F) {
	sound, l := filledLog(f)
	if err := l.Close(); err != nil {
		f.Fatal(err)
	}
	for file := range uint8(5) {
		f.Add(file, uint16(recordsPos+4), []byte{0xff, 0xff, 0xff, 0x03})
		f.Add(file, uint16(20), []byte("junk"))
	}
	f.Fuzz(func(t *testing.T, file uint8, pos uint16, junk []byte) {
		fsys := sound.Clone()
		names, _ := fsys.List("log")
		handle, _ := fsys.Open(filepath.Join("log", names[int(file)%len(names)]))
		if end := int(pos) + len(junk); int64(pos) < markPos(1)+sectorBytes && int64(end) > markPos(0) && end > recordsPos {
			return // without its mark, a damaged tail cannot be told from a torn one
		}
		err := handle.Write(int64(pos), junk)
		var l *Log
		if err == nil {
			l, err = Open("log", fuzzEntries/2, fuzzOptions(fsys))
		}
		if err == nil {
			defer l.Close()
		}
		for index := uint64(1); index <= fuzzEntries && err == nil; index++ {
			var entry raft.Log
			var part []byte
			if part, err = l.Read(storage.Extent{Index: index, Offset: 10, Length: 20}, false); err == nil {
				err = l.GetLog(index, &entry)
			}
			if want := fuzzData(index); err == nil && (!bytes.Equal(entry.Data, want) || !bytes.Equal(part, want[10:30])) {
				t.Fatalf("entry %d reads as other bytes", index)
			}
		}
		if err != nil && !errors.Is(err, storage.ErrDamaged) {
			t.Fatal(err)
		}
	})
}

// FuzzRecords holds the two record readers to the same verdict.
func FuzzRecords(f *testing.F) {
	r := entryRecord(&raft.Log{Index: 3, Term: 2, Data: []byte("data"), Extensions: []byte("more")})
	f.Add(append(r.appendPrefix(nil, 1), r.payload...))
	f.Fuzz(func(t *testing.T, b []byte) {
		records, parseErr := parseRecords(b, 1)
		source := bytes.NewReader(b)
		var scanErr error
		for s, i := (scanner{r: source, salt: 1}), 0; source.Len() > 0 && scanErr == nil; i++ {
			var r record
			if r, scanErr = s.next(); scanErr == nil && parseErr == nil && (r.header != records[i].header || !bytes.Equal(r.data(), records[i].data())) {
				t.Fatalf("record %d differs", i)
			}
		}
		if (parseErr == nil) != (scanErr == nil) {
			t.Fatalf("parsed: %v; scanned: %v", parseErr, scanErr)
		}
	})
}

// FuzzImport checks that whatever Import accepts is a sound log.
func FuzzImport(f *testing.F) {
	_, l := filledLog(f)
	defer l.Close()
	l.Release(1, func(uint64) iter.Seq[storage.Extent] {
		return slices.Values([]storage.Extent{{Index: 1, Length: 18000}})
	}, true)
	export, err := l.Export(1)
	if err != nil {
		f.Fatal(err)
	}
	defer export.Close()
	var stream bytes.Buffer
	if _, err := export.WriteTo(&stream); err != nil {
		f.Fatal(err)
	}
	f.Add(stream.Bytes())
	f.Fuzz(func(t *testing.T, stream []byte) {
		opts := fuzzOptions(disk.NewFake())
		if Import("log", 1, bytes.NewReader(stream), opts) != nil {
			return
		}
		l, err := Open("log", 1, opts)
		if err == nil {
			err = errors.Join(l.Scrub(func(int) error { return nil }), l.Close())
		}
		if err != nil {
			t.Fatal(err)
		}
	})
}
