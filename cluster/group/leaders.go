package group

import (
	"sync"
	"time"

	"github.com/warrenmq/warren/cluster/transport"
)

// forgetTermAfter is how long a term outranks lower ones after its last claim.
// Terms go back only when an operator recovers a group from a replica that lagged.
const forgetTermAfter = 5 * time.Second

// leaderBoard holds the serving leader of each group, as the leaders claim it.
type leaderBoard struct {
	changed transport.Signal

	mu      sync.RWMutex
	entries map[uint64]leaderEntry
}

type leaderEntry struct {
	node      string
	term      uint64
	claimedAt time.Duration
}

func (b *leaderBoard) get(id uint64) (string, uint64) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.entries[id].node, b.entries[id].term
}

func (b *leaderBoard) claim(id uint64, claim leaderEntry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	known := b.entries[id]
	if claim.term < known.term && (known.node != "" || claim.claimedAt-known.claimedAt < forgetTermAfter) {
		return
	}
	b.entries[id] = claim
	if claim.node != known.node || claim.term != known.term {
		b.changed.Notify()
	}
}

// vacate forgets the leaders for which lost returns true.
func (b *leaderBoard) vacate(lost func(id uint64, e leaderEntry) bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for id, e := range b.entries {
		if e.node != "" && lost(id, e) {
			e.node = ""
			b.entries[id] = e
			b.changed.Notify()
		}
	}
}
