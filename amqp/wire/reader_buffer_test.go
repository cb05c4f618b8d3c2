package wire

import (
	"net"
	"testing"
)

func TestANewConnectionBorrowsNoLargeBuffer(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	defer listener.Close()
	client, err := net.Dial("tcp", listener.Addr().String())
	check(err)
	_, err = client.Write([]byte(Greeting))
	check(err)
	check(client.Close())
	socket, err := listener.Accept()
	check(err)
	defer socket.Close()

	r := NewReader(socket, nil)
	_, err = r.ReadGreeting()
	check(err)
	if _, err := r.Next(); err == nil || len(r.buf) > idleBufferBytes {
		t.Fatalf("the reader ended with %v, and holds %d bytes", err, len(r.buf))
	}
}
