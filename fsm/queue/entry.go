package queue

import (
	"bytes"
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
	parts [][]byte
}

// Reset starts an entry at the leader's time in Unix milliseconds.
func (e *Entry) Reset(time int64) {
	var head encoder
	head.uint(formatVersion)
	head.int(time)
	e.parts = append(e.parts[:0], head.data)
}

func (e *Entry) add(kind uint64, section []byte) {
	var head encoder
	head.uints(kind, uint64(len(section)))
	e.parts = append(e.parts, head.data, section)
}

// AddBatch adds a sealed batch.
func (e *Entry) AddBatch(batch []byte) { e.add(sectionBatch, batch) }

// AddSync adds changes to the shard's queues.
func (e *Entry) AddSync(sync *shardpb.Sync) { e.add(sectionSync, marshal(sync)) }

// AddExpire ends a link and releases all that it holds.
func (e *Entry) AddExpire(node string, epoch uint64) {
	var section encoder
	section.string(node)
	section.uint(epoch)
	e.add(sectionExpire, section.data)
}

// Seal returns the entry in memory of its own, which the log keeps.
func (e *Entry) Seal() []byte {
	defer clear(e.parts)
	return bytes.Join(e.parts, nil)
}

// marshal encodes a message without strings, which cannot fail.
func marshal(message proto.Message) []byte {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	if err != nil {
		panic(fmt.Sprintf("queue: encoding %T: %v", message, err))
	}
	return data
}
