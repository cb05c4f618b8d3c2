package group

import (
	"encoding/binary"
	"errors"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/cluster/transport"
	"github.com/warrenmq/warren/proto/raftpb"
)

func (s service) Append(stream raftpb.Raft_AppendServer) error {
	route, err := stream.Recv()
	if err != nil {
		return err
	}
	in, err := s.host.addressee(route)
	if err != nil {
		return err
	}
	header, leader := headerOf(route), NodeOf(route.From)
	answers := make(chan raft.RPCResponse, 1)
	var frame transport.Frame
	for {
		if err := stream.RecvMsg(&frame); err != nil {
			return err
		}
		request := &raft.AppendEntriesRequest{RPCHeader: header, Term: route.Term}
		if err := decodeAppend(frame.Data, request); err != nil {
			return err
		}
		if route.Term >= in.raft.CurrentTerm() {
			in.g.contact.hear(leader, route.Term, in.g.now())
		}
		response, err := in.append(request, answers)
		if err != nil {
			return err
		}
		frame = transport.Frame{Data: encodeAppendReply(response)}
		if err := stream.SendMsg(&frame); err != nil {
			return err
		}
	}
}

func (in *instance) append(request *raft.AppendEntriesRequest, answers chan raft.RPCResponse) (*raft.AppendEntriesResponse, error) {
	// Raft would commit up to its own last entry, which may be a former leader's.
	request.LeaderCommitIndex = min(request.LeaderCommitIndex, request.PrevLogEntry+uint64(len(request.Entries)))
	// What is applied here is committed, and so in every later leader's log. Raft
	// would compare it all the same, and reject it for ever if a snapshot has replaced it.
	if applied := in.g.Applied(); request.PrevLogEntry <= applied {
		request.Entries = request.Entries[min(applied-request.PrevLogEntry, uint64(len(request.Entries))):]
		request.PrevLogEntry, request.PrevLogTerm = 0, 0
	}
	answer, err := in.deliver(request, answers)
	if err != nil {
		return nil, err
	}
	response := answer.(*raft.AppendEntriesResponse)
	if !response.Success {
		return response, nil
	}
	// A pushed commit index may have overtaken these entries.
	if claim := in.g.contact.claim.Load(); claim.GetCommitIndex() > in.raft.CommitIndex() {
		wake(in.heartbeat)
	}
	// Raft skips entries that it holds, and a former leader may hold them unsynced.
	return response, in.g.awaitDurable(in.ctx, request.Entries)
}

// An append is a row of varints: previous index, previous term, commit index, number
// of entries, and each entry's term, type, data length and extensions length. The
// entries' data and extensions follow, uncopied. The stream's Route gives the rest.
const varintsPerAppend, varintsPerEntry = 4, 4

var errMalformedAppend = errors.New("malformed append")

func encodeAppend(request *raft.AppendEntriesRequest, parts [][]byte) *transport.Frame {
	const usualVarintBytes = 4
	head := make([]byte, 0, usualVarintBytes*(varintsPerAppend+varintsPerEntry*len(request.Entries)))
	head = appendVarints(head, request.PrevLogEntry, request.PrevLogTerm, request.LeaderCommitIndex, uint64(len(request.Entries)))
	for _, entry := range request.Entries {
		head = appendVarints(head, entry.Term, uint64(entry.Type), uint64(len(entry.Data)), uint64(len(entry.Extensions)))
		parts = append(parts, entry.Data)
		if len(entry.Extensions) > 0 {
			parts = append(parts, entry.Extensions)
		}
	}
	return &transport.Frame{Data: head, More: parts}
}

// decodeAppend leaves the entries pointing into data.
func decodeAppend(data []byte, request *raft.AppendEntriesRequest) error {
	var count uint64
	data, ok := readVarints(data, &request.PrevLogEntry, &request.PrevLogTerm, &request.LeaderCommitIndex, &count)
	if !ok || count > maxAppendEntries {
		return errMalformedAppend
	}
	entries := make([]raft.Log, count)
	var lengths [maxAppendEntries]struct{ data, extensions uint64 }
	for i := range entries {
		var kind uint64
		data, ok = readVarints(data, &entries[i].Term, &kind, &lengths[i].data, &lengths[i].extensions)
		if !ok || kind > uint64(raft.LogConfiguration) {
			return errMalformedAppend
		}
		entries[i].Index, entries[i].Type = request.PrevLogEntry+1+uint64(i), raft.LogType(kind)
	}
	take := func(length uint64) (part []byte) {
		if ok = ok && length <= uint64(len(data)); ok && length > 0 {
			part, data = data[:length:length], data[length:]
		}
		return part
	}
	request.Entries = make([]*raft.Log, count)
	for i := range entries {
		entries[i].Data, entries[i].Extensions = take(lengths[i].data), take(lengths[i].extensions)
		request.Entries[i] = &entries[i]
	}
	if !ok || len(data) > 0 {
		return errMalformedAppend
	}
	return nil
}

// A reply is three varints: term, last index, and these flags.
const (
	replySuccess = 1 << iota
	replyNoRetryBackoff
)

func encodeAppendReply(response *raft.AppendEntriesResponse) []byte {
	var flags uint64
	if response.Success {
		flags |= replySuccess
	}
	if response.NoRetryBackoff {
		flags |= replyNoRetryBackoff
	}
	const usualBytes = 16
	return appendVarints(make([]byte, 0, usualBytes), response.Term, response.LastLog, flags)
}

func decodeAppendReply(data []byte, response *raft.AppendEntriesResponse) error {
	var flags uint64
	if _, ok := readVarints(data, &response.Term, &response.LastLog, &flags); !ok {
		return errMalformedAppend
	}
	response.Success, response.NoRetryBackoff = flags&replySuccess != 0, flags&replyNoRetryBackoff != 0
	return nil
}

func appendVarints(data []byte, values ...uint64) []byte {
	for _, value := range values {
		data = binary.AppendUvarint(data, value)
	}
	return data
}

func readVarints(data []byte, values ...*uint64) (rest []byte, ok bool) {
	for _, value := range values {
		var n int
		if *value, n = binary.Uvarint(data); n <= 0 {
			return nil, false
		}
		data = data[n:]
	}
	return data, true
}
