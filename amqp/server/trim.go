package server

import (
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"time"
)

const (
	// A node is quiet if it allocates less than quietBytes in quietPeriod.
	quietPeriod = time.Second
	quietBytes  = 4 << 20
	// trimBytes is how much departed clients may have left behind before that is worth a collection.
	trimBytes = 32 << 20
	// connectionBytes is about what a connection costs before it moves any message.
	connectionBytes = 16 << 10
)

// trimmer gives the system back the memory that departed clients made the
// process take. Left alone, a quiet process collects only every two minutes.
type trimmer struct {
	waiting   atomic.Bool
	leftBytes atomic.Uint64
}

func (s *Server) trimAfter(c *connection) {
	left := s.trimmer.leftBytes.Add(connectionBytes + c.reader.BytesRead() + c.bytesWritten.Load())
	if left >= trimBytes && s.trimmer.waiting.CompareAndSwap(false, true) {
		go s.trimWhenQuiet()
	}
}

func (s *Server) trimWhenQuiet() {
	const allocated = "/gc/heap/allocs:bytes"
	for quiet := false; !quiet; {
		before := readMetrics(allocated)
		if !sleep(s.ctx, quietPeriod) {
			return
		}
		quiet = readMetrics(allocated)-before < quietBytes
	}
	s.trimmer.leftBytes.Store(0)
	s.trimmer.waiting.Store(false)
	runtime.GC() // pooled buffers outlive one collection
	debug.FreeOSMemory()
}
