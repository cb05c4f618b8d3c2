package lab

import (
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/warrenmq/warren/e2e/harness"
)

// clientHost is the test's own place in each lab's subnet.
const clientHost = 254

func (l *Lab) bridge() string { return fmt.Sprint("lab", l.number) }

func (l *Lab) address(host int) string {
	return fmt.Sprintf("10.%d.%d.%d", l.number/256, l.number%256, host)
}

func (l *Lab) makeBridge() {
	l.t.Helper()
	// Without an address of its own, a bridge takes that of a port, and changes it when a node is added.
	l.run(fmt.Sprintf(`link set lo up
link add %[1]s address 02:00:00:00:00:01 type bridge
address add %[2]s/24 dev %[1]s
link set %[1]s up
`, l.bridge(), l.address(clientHost)), "ip", "-batch", "-")
	l.run(fmt.Sprintf(`table bridge %s {
	set cut { type ipv4_addr . ipv4_addr; }
	chain forward { type filter hook forward priority 0; ip saddr . ip daddr @cut drop; }
}`, l.bridge()), "nft", "-f", "-")
}

// plugIn makes the node's namespace and returns its address there.
func (l *Lab) plugIn(n *harness.Node) string {
	l.t.Helper()
	l.hosts++
	namespace, ip := l.path(n.Name+".net"), l.address(l.hosts)
	harness.Check(l.t, os.WriteFile(namespace, nil, 0o600))
	l.run("", "unshare", "--net="+namespace, "true")
	l.t.Cleanup(func() { l.run("", "umount", "--lazy", namespace) })
	l.run(fmt.Sprintf(`link add %[1]s-%[2]s type veth peer name eth0 netns %[3]s
link set %[1]s-%[2]s master %[1]s up
`, l.bridge(), n.Name, namespace), "ip", "-batch", "-")
	// Unlike `ip netns exec`, nsenter takes no copy of the mounts, which would keep other nodes' disks mounted.
	n.Prefix = []string{"nsenter", "--net=" + namespace}
	l.run(fmt.Sprintf("link set lo up\naddress add %s/24 dev eth0\nlink set eth0 up\n", ip), append(n.Prefix, "ip", "-batch", "-")...)
	return ip
}

// Drop silently discards the packets that go from some nodes to others. Clients still reach every node.
func (l *Lab) Drop(from, to []*harness.Node) {
	l.t.Helper()
	l.cut(pairs(from, to))
}

// Split is Drop in both directions at the same moment.
func (l *Lab) Split(some, others []*harness.Node) {
	l.t.Helper()
	l.cut(append(pairs(some, others), pairs(others, some)...))
}

// Heal lets all packets through again.
func (l *Lab) Heal() {
	l.t.Helper()
	l.run("", "nft", "flush", "set", "bridge", l.bridge(), "cut")
}

func (l *Lab) cut(pairs []string) {
	l.t.Helper()
	l.run(fmt.Sprintf("add element bridge %s cut { %s }", l.bridge(), strings.Join(pairs, ", ")), "nft", "-f", "-")
}

func pairs(from, to []*harness.Node) (pairs []string) {
	for _, source := range from {
		for _, target := range to {
			pairs = append(pairs, hostOf(source)+" . "+hostOf(target))
		}
	}
	return pairs
}

func hostOf(n *harness.Node) string {
	host, _, _ := net.SplitHostPort(n.ClusterAddr) // Host made it.
	return host
}
