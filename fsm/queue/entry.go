package queue

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/proto/shardpb"
)

// formatVersion starts every entry and snapshot.
const formatVersion = 1

const (
	sectionBatch = iota + 1
	sectionSync
	sectionExpire
)

// Entry builds the data of one log entry. Its sections are applied in order;
// without any, it is a tick, which only moves the clock.
type Entry struct {
	e encoder
}

// Reset starts an entry at the leader's time in Unix milliseconds. It takes new
// memory, with room for sections of sizeHint bytes, because the log keeps the old.
func (e *Entry) Reset(time int64, sizeHint int) {
	const framingBytes = 128
	e.e.data = make([]byte, 0, sizeHint+framingBytes)
	e.e.uint(formatVersion)
	e.e.int(time)
}

// AddBatch adds a sealed batch.
func (e *Entry) AddBatch(batch []byte) {
	e.e.uint(sectionBatch)
	e.e.bytes(batch)
}

// AddSync adds changes to the shard's queues.
func (e *Entry) AddSync(sync *shardpb.Sync) {
	e.e.uint(sectionSync)
	e.e.bytes(marshal(sync))
}

// AddExpire ends a link and releases all that it holds.
func (e *Entry) AddExpire(node string, epoch uint64) {
	var section encoder
	section.string(node)
	section.uint(epoch)
	e.e.uint(sectionExpire)
	e.e.bytes(section.data)
}

// Len returns the size of the entry so far.
func (e *Entry) Len() int { return len(e.e.data) }

// Bytes returns the entry.
func (e *Entry) Bytes() []byte { return e.e.data }

// marshal encodes a message without strings, which cannot fail.
func marshal(message proto.Message) []byte {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	if err != nil {
		panic(fmt.Sprintf("queue: encoding %T: %v", message, err))
	}
	return data
}
