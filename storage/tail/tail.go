// Package tail keeps the end of a Raft log in memory.
package tail

import "github.com/hashicorp/raft"

// entryBytes is what an entry is charged beyond its payload.
const entryBytes = 128

// Cache holds the newest entries, sharing their data with Raft. The last one
// always stays, because Raft loads it for every append. Its owner locks it.
type Cache struct {
	LimitBytes int64

	bytes   int64
	entries []raft.Log
}

func cost(entry *raft.Log) int64 { return int64(len(entry.Data)+len(entry.Extensions)) + entryBytes }

// Get returns an entry that is valid until the cache changes, or nil.
func (c *Cache) Get(index uint64) *raft.Log {
	if len(c.entries) == 0 || index-c.entries[0].Index >= uint64(len(c.entries)) {
		return nil
	}
	return &c.entries[index-c.entries[0].Index]
}

// Add makes an entry the last. One that does not follow the others replaces them.
func (c *Cache) Add(entry *raft.Log) {
	if n := len(c.entries); n > 0 && c.entries[n-1].Index+1 != entry.Index {
		c.Truncate(0)
	}
	c.entries = append(c.entries, *entry)
	c.bytes += cost(entry)
	c.Shrink(c.LimitBytes)
}

// Shrink drops the oldest entries until the rest fit.
func (c *Cache) Shrink(limitBytes int64) {
	for c.bytes > limitBytes && len(c.entries) > 1 {
		c.bytes -= cost(&c.entries[0])
		c.entries[0] = raft.Log{}
		c.entries = c.entries[1:]
	}
}

// Truncate drops the entries after last.
func (c *Cache) Truncate(last uint64) {
	for n := len(c.entries) - 1; n >= 0 && c.entries[n].Index > last; n-- {
		c.bytes -= cost(&c.entries[n])
		c.entries[n] = raft.Log{}
		c.entries = c.entries[:n]
	}
}
