package server

import (
	"runtime"
	"runtime/debug"
	"time"
)

const (
	// A node is quiet if it allocates less than quietBytes in quietPeriod.
	quietPeriod = time.Second
	quietBytes  = 4 << 20
	// trimBytes is the least garbage that is worth a collection.
	trimBytes = 32 << 20
	// connectionBytes is about what a connection costs before it moves any message.
	connectionBytes = 16 << 10
)

func (s *Server) noteDeparture(c *connection) {
	s.garbageBytes.Add(connectionBytes + int64(c.reader.BytesRead()+c.bytesWritten.Load()))
}

// trimWhenQuiet gives the system back the memory that departed clients and bursts of
// work made the process take. Left alone, a quiet process collects only every two minutes.
func (s *Server) trimWhenQuiet() {
	const allocated = "/gc/heap/allocs:bytes"
	for before := int64(0); sleep(s.ctx, quietPeriod); {
		now := readMetrics(allocated)
		if now-before >= quietBytes {
			s.garbageBytes.Add(now - before)
		} else if garbage := s.garbageBytes.Load(); garbage >= trimBytes && garbage >= MemoryUsed()/4 {
			s.garbageBytes.Store(0)
			runtime.GC() // pooled buffers outlive one collection
			debug.FreeOSMemory()
		}
		before = now
	}
}
