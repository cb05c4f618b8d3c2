package management

import (
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/proto/metapb"
)

// FuzzTable requires that whatever is accepted as a table can be sent to clients and read back from the log.
func FuzzTable(f *testing.F) {
	deepest := "1"
	for range maxTableNesting {
		deepest = `{"a":` + deepest + `}`
	}
	for _, seed := range []string{`[]`, `null`, `{"":null,"a":[1,2.5,"x",{"b":true}],"n":9223372036854775808}`, "\xff\xfe{\x00}\x00", `{"a":`, deepest} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var read table
		if decodeJSON(data, &read) != nil {
			return
		}
		if err := read.wire().Validate(); err != nil {
			t.Fatal(err)
		}
		stored, err := proto.Marshal(read.fields)
		if err == nil {
			err = proto.Unmarshal(stored, new(metapb.Table))
		}
		if err != nil {
			t.Fatal(err)
		}
		if !proto.Equal(read.wire().Proto(), read.fields) {
			t.Fatalf("%s changes on the wire", data)
		}
	})
}
