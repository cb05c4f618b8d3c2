package segment

import (
	"errors"
	"sort"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/storage"
)

// GetLog loads an entry, whose data must not be changed.
func (l *Log) GetLog(index uint64, entry *raft.Log) error {
	l.mu.Lock()
	if l.first == 0 || index < l.first || index > l.last {
		l.mu.Unlock()
		return raft.ErrLogNotFound
	}
	if cached := l.tail.Get(index); cached != nil {
		*entry = *cached
		l.mu.Unlock()
		return nil
	}
	l.mu.Unlock()

	ref, records, err := l.findBlock(key{index: index})
	if err == nil && records == nil {
		defer l.unpin(ref.file)
		// Raft reads a large entry once, and small ones with their neighbours.
		records, err = l.loadBlock(ref, ref.size() <= blockBytes)
	}
	if errors.Is(err, storage.ErrFreed) || errors.Is(err, storage.ErrClosed) || err == nil && ref.file.isPack {
		return raft.ErrLogNotFound
	}
	if err != nil {
		return l.report(err)
	}
	r := floor(records, key{index: index})
	if r.index != index {
		return l.report(ref.file.blame(storage.Damaged("entry %d is missing", index)))
	}
	*entry = r.entry()
	return nil
}

// Read returns the checked bytes of e, which must not be changed. If cache is
// set, what had to be read with them is kept for the reads that follow.
func (l *Log) Read(e storage.Extent, cache bool) ([]byte, error) {
	if e.Length == 0 {
		return nil, nil
	}
	l.mu.Lock()
	if entry := l.tail.Get(e.Index); entry != nil {
		r := fragment(entry.Index, 0, entry.Data)
		l.mu.Unlock()
		return r.slice(e)
	}
	l.mu.Unlock()

	k := key{e.Index, e.Offset}
	ref, records, err := l.findBlock(k)
	if err == nil && records == nil {
		defer l.unpin(ref.file)
		if ref.size() > blockBytes && (!cache || !l.worthLoading(ref, e.Length)) {
			data, err := ref.readPart(e)
			return data, l.report(err)
		}
		records, err = l.loadBlock(ref, cache)
	}
	if err != nil {
		return nil, l.report(err)
	}
	return floor(records, k).slice(e)
}

func (l *Log) worthLoading(ref blockRef, length uint32) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.cache.worthLoading(ref, length)
}

// findBlock returns the block for k, with its records if they are cached.
// If they are not, the file is pinned and the caller must unpin it.
func (l *Log) findBlock(k key) (blockRef, []record, error) {
	l.mu.Lock()
	f := l.fileOf(k.index)
	for ; f != nil && f.blocks == nil; f = l.fileOf(k.index) {
		f.readers++
		l.mu.Unlock()
		err := l.loadIndex(f)
		l.unpin(f)
		if err != nil {
			return blockRef{}, nil, err
		}
		l.mu.Lock()
	}
	defer l.mu.Unlock()
	if f == nil {
		if errors.Is(l.err, storage.ErrClosed) {
			return blockRef{}, nil, l.err
		}
		return blockRef{}, nil, storage.ErrFreed
	}
	ref, ok := f.locate(k)
	if !ok {
		return ref, nil, storage.ErrFreed
	}
	records := l.cache.blocks[ref]
	if records == nil {
		f.readers++
	}
	return ref, records, nil
}

// loadIndex makes sure that the index of the pinned file f is in memory.
func (l *Log) loadIndex(f *file) error {
	l.mu.Lock()
	loaded := f.blocks != nil
	l.mu.Unlock()
	if loaded {
		return nil
	}
	blocks, err := f.readIndex()
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if f.blocks == nil {
		f.blocks = blocks
	}
	return nil
}

func (l *Log) loadBlock(ref blockRef, cache bool) ([]record, error) {
	records, err := ref.load()
	if err == nil && cache {
		l.mu.Lock()
		l.cache.add(ref, records)
		l.mu.Unlock()
	}
	return records, err
}

func (ref blockRef) read(from, length int64) ([]byte, error) {
	b := make([]byte, length)
	_, err := ref.file.handle.ReadAt(b, ref.pos+from)
	return b, err
}

func (ref blockRef) load() (records []record, err error) {
	b, err := ref.read(0, ref.size())
	if err == nil {
		records, err = parseRecords(b, ref.file.salt)
	}
	return records, ref.file.blame(err)
}

// readPart reads and checks only the pages of a large record that e touches.
func (ref blockRef) readPart(e storage.Extent) ([]byte, error) {
	prefix, err := ref.read(0, int64(prefixBytes(uint32(ref.size()))))
	if err != nil {
		return nil, ref.file.blame(err)
	}
	h, sums, err := parsePrefix(prefix, ref.file.salt)
	if err != nil {
		return nil, ref.file.blame(err)
	}
	from, to, ok := h.span(e)
	if !ok {
		return nil, storage.ErrFreed
	}
	firstPage := from / pageBytes
	start, end := firstPage*pageBytes, min((to+pageBytes-1)/pageBytes*pageBytes, int(h.length))
	pages, err := ref.read(int64(prefixBytes(h.length)+start), int64(end-start))
	if err == nil {
		err = h.checkPages(pages, sums[4*firstPage:])
	}
	if err != nil {
		return nil, ref.file.blame(err)
	}
	return pages[from-start : to-start : to-start], nil
}

// floor returns the last record that starts at or before k, or else the first.
func floor(records []record, k key) *record {
	after := sort.Search(len(records), func(i int) bool { return records[i].compare(k) > 0 })
	return &records[max(after-1, 0)]
}

func (r *record) slice(e storage.Extent) ([]byte, error) {
	from, to, ok := r.span(e)
	if !ok {
		return nil, storage.ErrFreed
	}
	return r.payload[from:to:to], nil
}
