package harness

import (
	"fmt"
	"math/rand/v2"
	"net"
	"testing"
)

// Ports come from below the kernel's ephemeral range, so no outgoing connection can take
// one while its node is down. They are handed out in blocks. Listening on a block's first
// port claims the rest against other test processes, and the claim ends with the process.
const (
	firstPort  = 16000
	blockSize  = 5
	blockCount = 1600
)

// FreeAddrs reserves n loopback addresses until the test ends. Up to four have consecutive ports.
func FreeAddrs(t testing.TB, n int) []string {
	t.Helper()
	var addrs []string
	for len(addrs) < n {
		addrs = append(addrs, claimBlock(t)...)
	}
	return addrs[:n]
}

func claimBlock(t testing.TB) []string {
	t.Helper()
	start := rand.IntN(blockCount)
	for i := range blockCount {
		base := firstPort + (start+i)%blockCount*blockSize
		claim, err := net.Listen("tcp", loopback(base))
		if err != nil {
			continue
		}
		var addrs []string
		for port := base + 1; port < base+blockSize && isFree(loopback(port)); port++ {
			addrs = append(addrs, loopback(port))
		}
		if len(addrs) == blockSize-1 {
			t.Cleanup(func() { claim.Close() })
			return addrs
		}
		claim.Close()
	}
	t.Fatal("no free loopback ports")
	return nil
}

func loopback(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }

func isFree(addr string) bool {
	tcp, err := net.Listen("tcp", addr)
	if err != nil {
		return false
	}
	defer tcp.Close()
	udp, err := net.ListenPacket("udp", addr)
	if err != nil {
		return false
	}
	return udp.Close() == nil
}
