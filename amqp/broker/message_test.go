package broker

import (
	"bytes"
	"reflect"
	"strings"
	"testing"

	"github.com/warrenmq/warren/amqp/wire"
)

func TestRecordKeepsAMessage(t *testing.T) {
	want := Message{
		Exchange: []byte("events"), RoutingKey: bytes.Repeat([]byte{0xff}, wire.MaxShortString), BCC: [][]byte{[]byte("a"), {}},
		Properties: wire.Properties(nil).With(wire.MessageID, []byte("id")), Body: []byte("body"), Died: true,
	}
	head := want.appendHead(nil)
	var got Message
	if err := got.Decode(append(head, want.Body...)); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v; want %+v", got, err, want)
	}
	for size := range head {
		if got.Decode(head[:size]) == nil {
			t.Fatalf("a record cut to %d of %d bytes was accepted", size, len(head))
		}
	}
	head[0]++
	if err := got.Decode(head); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Fatalf("a newer record gave %v", err)
	}
}
