package segment

import "slices"

// Scrub reads and checks every file. It calls pace with each record's size, and
// stops at the first error of either.
func (l *Log) Scrub(pace func(bytes int) error) error {
	if _, err := readManifest(l.fs, l.dir); err != nil {
		return l.report(err)
	}
	l.mu.Lock()
	files := slices.Clone(l.files)
	l.mu.Unlock()
	for _, f := range files {
		if err := l.scrubFile(f, pace); err != nil {
			return l.report(err)
		}
	}
	return nil
}

func (l *Log) scrubFile(f *file, pace func(bytes int) error) error {
	l.mu.Lock()
	if f.dropped || l.err != nil {
		defer l.mu.Unlock()
		return l.err
	}
	f.readers++
	item, end, last := f.listing(), f.end, f.last
	l.mu.Unlock()
	defer l.unpin(f)

	// Go by the name: the handle in use would still read a deleted file.
	onDisk, err := item.open(l.fs, l.dir)
	if err != nil {
		return err
	}
	defer onDisk.handle.Close()
	if onDisk.sealed {
		if _, err := onDisk.readIndex(); err != nil {
			return err
		}
	}
	return onDisk.each(end, last, func(r record) error { return pace(int(r.size())) })
}
