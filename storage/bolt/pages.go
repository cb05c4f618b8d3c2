package bolt

import (
	"encoding/binary"
	"hash/fnv"
	"os"
	"slices"

	"github.com/warrenmq/warren/storage"
)

// Bolt's file format, version 2.
const (
	pageHeaderBytes   = 16 // id, flags, count, overflow
	elementBytes      = 16
	bucketHeaderBytes = 16 // root page, sequence
	metaBytes         = 64 // the last eight are its checksum
	metaPages         = 2

	branchPage   = 0x01
	leafPage     = 0x02
	freelistPage = 0x10
	bucketValue  = 0x01
	longFreelist = 0xffff
)

var native = binary.NativeEndian

// pageCheck walks a bolt file's tree. Bolt follows whatever a page says, and one
// wrong page number can make it allocate until the process is killed, or hand
// out a page in use as free. Its own Check crashes on such files too.
type pageCheck struct {
	file      []byte
	pageBytes uint64
	used      []bool
}

// checkPages returns ErrDamaged unless every page is free or has one place in the tree.
func checkPages(path string) error {
	file, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	meta := newestMeta(file)
	if meta == nil {
		return storage.Damaged("no root page is sound")
	}
	c := pageCheck{file: file, pageBytes: uint64(native.Uint32(meta[8:]))}
	root, freelist, pages := native.Uint64(meta[16:]), native.Uint64(meta[32:]), native.Uint64(meta[40:])
	if pages < metaPages || c.pageBytes == 0 || pages > uint64(len(file))/c.pageBytes {
		return storage.Damaged("the file is truncated")
	}
	c.used = make([]bool, pages)
	if !c.claim(0, metaPages) || !c.tree(c.page(root), false) || !c.freelist(c.page(freelist)) || slices.Contains(c.used, false) {
		return storage.Damaged("the pages do not form a tree")
	}
	return nil
}

// newestMeta picks the transaction that bolt would.
func newestMeta(file []byte) (newest []byte) {
	sound := func(pos int) []byte {
		if pos += pageHeaderBytes; pos+metaBytes > len(file) {
			return nil
		}
		meta, sum := file[pos:pos+metaBytes], fnv.New64a()
		if sum.Write(meta[:metaBytes-8]); sum.Sum64() != native.Uint64(meta[metaBytes-8:]) {
			return nil
		}
		return meta
	}
	secondPos := os.Getpagesize()
	if newest = sound(0); newest != nil {
		secondPos = int(native.Uint32(newest[8:]))
	}
	if second := sound(secondPos); second != nil && (newest == nil || native.Uint64(second[48:]) > native.Uint64(newest[48:])) {
		return second
	}
	return newest
}

func (c *pageCheck) claim(first, count uint64) bool {
	for id := first; id-first < count; id++ {
		if id >= uint64(len(c.used)) || c.used[id] {
			return false
		}
		c.used[id] = true
	}
	return true
}

// page claims a page and its overflow, or returns nil.
func (c *pageCheck) page(id uint64) []byte {
	if !c.claim(id, 1) {
		return nil
	}
	page := c.file[id*c.pageBytes:]
	overflow := uint64(native.Uint32(page[12:]))
	if native.Uint64(page) != id || !c.claim(id+1, overflow) {
		return nil
	}
	return page[:(1+overflow)*c.pageBytes]
}

// tree checks a branch or leaf. Only the top bucket holds other buckets.
func (c *pageCheck) tree(page []byte, inBucket bool) bool {
	if len(page) < pageHeaderBytes {
		return false
	}
	flags, count := native.Uint16(page[8:]), int(native.Uint16(page[10:]))
	if flags != leafPage && (flags != branchPage || count == 0) || pageHeaderBytes+count*elementBytes > len(page) {
		return false
	}
	for i := range count {
		element := page[pageHeaderBytes+i*elementBytes:]
		field := func(n int) uint64 { return uint64(native.Uint32(element[4*n:])) }
		if flags == branchPage {
			if field(0)+field(1) > uint64(len(element)) || !c.tree(c.page(native.Uint64(element[8:])), inBucket) {
				return false
			}
			continue
		}
		start := field(1) + field(2)
		if start+field(3) > uint64(len(element)) || inBucket != (field(0) != bucketValue) {
			return false
		}
		if !inBucket && !c.bucket(element[start:start+field(3)]) {
			return false
		}
	}
	return true
}

func (c *pageCheck) bucket(value []byte) bool {
	if len(value) < bucketHeaderBytes {
		return false
	}
	if root := native.Uint64(value); root != 0 {
		return c.tree(c.page(root), true)
	}
	return c.tree(value[bucketHeaderBytes:], true)
}

func (c *pageCheck) freelist(page []byte) bool {
	if page == nil || native.Uint16(page[8:]) != freelistPage {
		return false
	}
	count, ids := uint64(native.Uint16(page[10:])), page[pageHeaderBytes:]
	if count == longFreelist {
		count, ids = native.Uint64(ids), ids[8:]
	}
	for ; count > 0; count, ids = count-1, ids[8:] {
		if len(ids) < 8 || !c.claim(native.Uint64(ids), 1) {
			return false
		}
	}
	return true
}
