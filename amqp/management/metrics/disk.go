package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/warrenmq/warren/storage/disk"
)

// TimeSyncs returns fsys with the syncs of its files noted in the histogram.
func (l *Latencies) TimeSyncs(fsys disk.FS) disk.FS { return timedFS{fsys, l.fsync} }

type timedFS struct {
	disk.FS
	syncs prometheus.Observer
}

func (t timedFS) Create(path string) (disk.File, error) { return t.timed(t.FS.Create(path)) }
func (t timedFS) Open(path string) (disk.File, error)   { return t.timed(t.FS.Open(path)) }

func (t timedFS) timed(file disk.File, err error) (disk.File, error) {
	if err != nil {
		return nil, err
	}
	return timedFile{file, t.syncs}, nil
}

type timedFile struct {
	disk.File
	syncs prometheus.Observer
}

func (f timedFile) Sync() error {
	defer prometheus.NewTimer(f.syncs).ObserveDuration()
	return f.File.Sync()
}
