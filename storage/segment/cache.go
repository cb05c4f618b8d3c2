package segment

// cachedRecordBytes is what the cache is charged for a record beyond its payload.
const cachedRecordBytes = 128

// blockRef is a block as it was at one moment: the last of the active segment grows.
type blockRef struct {
	file     *file
	pos, end int64
}

func (ref blockRef) size() int64 { return ref.end - ref.pos }

const (
	// watchedBlocks is how many readers of different large entries are told apart.
	watchedBlocks = 64
	// partialReadBytes is about what could be copied in the time that a partial
	// read spends on system calls.
	partialReadBytes = 32 << 10
)

// blockCache holds checked blocks, and evicts the oldest.
type blockCache struct {
	limit, bytes int64
	blocks       map[blockRef][]record
	order        []blockRef

	// watched has the large blocks that were lately read in part, and at what cost.
	watched [watchedBlocks]struct {
		ref   blockRef
		spent int64
	}
	nextWatch int
}

func blockCost(ref blockRef, records []record) int64 {
	return ref.size() + int64(len(records))*cachedRecordBytes
}

func (c *blockCache) add(ref blockRef, records []record) {
	if c.blocks[ref] != nil {
		return
	}
	if c.blocks == nil {
		c.blocks = map[blockRef][]record{}
	}
	cost := blockCost(ref, records)
	c.shrink(c.limit - cost)
	c.blocks[ref], c.order = records, append(c.order, ref)
	c.bytes += cost
}

func (c *blockCache) shrink(limit int64) {
	for c.bytes > limit && len(c.order) > 0 {
		oldest := c.order[0]
		c.bytes -= blockCost(oldest, c.blocks[oldest])
		delete(c.blocks, oldest)
		c.order[0] = blockRef{}
		c.order = c.order[1:]
	}
}

// worthLoading counts a read of length bytes from a large block, and reports
// whether such reads have now cost a third of what the whole block would. A lone
// message is so read alone, and a drain reads its entry once.
func (c *blockCache) worthLoading(ref blockRef, length uint32) bool {
	slot := 0
	for slot < watchedBlocks && c.watched[slot].ref != ref {
		slot++
	}
	if slot == watchedBlocks {
		slot, c.nextWatch = c.nextWatch, (c.nextWatch+1)%watchedBlocks
		c.watched[slot].ref, c.watched[slot].spent = ref, 0
	}
	c.watched[slot].spent += partialReadBytes + int64(length)
	if 3*c.watched[slot].spent < ref.size() || ref.size() > c.limit {
		return false
	}
	c.watched[slot].spent = 0
	return true
}
