package group

import (
	"reflect"
	"slices"
	"testing"

	"github.com/hashicorp/raft"
)

func flatten(request *raft.AppendEntriesRequest) []byte {
	frame := encodeAppend(request, nil)
	return append(frame.Data, slices.Concat(frame.More...)...)
}

var sampleAppend = &raft.AppendEntriesRequest{PrevLogEntry: 300, PrevLogTerm: 4, LeaderCommitIndex: 299, Entries: []*raft.Log{
	{Index: 301, Term: 5, Type: raft.LogNoop},
	{Index: 302, Term: 5, Data: []byte("data"), Extensions: []byte("more")},
	{Index: 303, Term: 5, Type: raft.LogConfiguration, Data: []byte("servers")},
}}

func TestAnAppendSurvivesTheWire(t *testing.T) {
	data := flatten(sampleAppend)
	var got raft.AppendEntriesRequest
	if err := decodeAppend(data, &got); err != nil || !reflect.DeepEqual(&got, sampleAppend) {
		t.Errorf("got %+v, %v", got, err)
	}
	for length := range data {
		if decodeAppend(data[:length], &got) == nil {
			t.Errorf("the first %d of %d bytes were accepted", length, len(data))
		}
	}
}

func FuzzDecodeAppend(f *testing.F) {
	f.Add(flatten(sampleAppend))
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second raft.AppendEntriesRequest
		if decodeAppend(data, &first) != nil {
			return
		}
		if err := decodeAppend(flatten(&first), &second); err != nil || !reflect.DeepEqual(first, second) {
			t.Errorf("%+v came back as %+v, %v", first, second, err)
		}
	})
}
