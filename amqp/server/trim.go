package server

import (
	"runtime"
	"runtime/debug"
	"time"
)

const (
	// A node is quiet if in quietPeriod it allocates less than quietBytes, or
	// less than a quietShare of the most since it last gave memory back.
	quietPeriod = time.Second
	quietBytes  = 4 << 20
	quietShare  = 8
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
	var before, most int64
	for sleep(s.ctx, quietPeriod) {
		now := readMetrics(allocated)
		if fresh := now - before; fresh >= max(quietBytes, most/quietShare) {
			most = max(most, fresh)
			s.garbageBytes.Add(fresh)
		} else if garbage := s.garbageBytes.Load(); garbage >= trimBytes && garbage >= MemoryUsed()/4 {
			most = 0
			s.garbageBytes.Store(0)
			runtime.GC() // pooled buffers outlive one collection
			debug.FreeOSMemory()
		}
		before = now
	}
}
