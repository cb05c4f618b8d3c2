// Package lab gives each node of a test cluster a network namespace and a disk
// of its own, which a test can cut off, fill up and power down. It needs Linux,
// root, iproute2, nftables, util-linux and e2fsprogs.
package lab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/warrenmq/warren/e2e/harness"
)

const (
	isolatedVariable = "CHAOS_ISOLATED"
	// user stands in for guest, who may log in only from loopback.
	user = "chaos"
)

// Isolate starts the test binary over in network and mount namespaces of its
// own. No packet can leave them, and all that a lab makes ends with the process.
// TestMain calls it first.
func Isolate() {
	if os.Getenv(isolatedVariable) != "" {
		return
	}
	unshare, err := exec.LookPath("unshare")
	if err == nil {
		err = syscall.Exec(unshare, append([]string{"unshare", "--net", "--mount"}, os.Args...), append(os.Environ(), isolatedVariable+"=1"))
	}
	fmt.Fprintln(os.Stderr, "cannot isolate the tests:", err)
	os.Exit(1)
}

var labs atomic.Int32

// Lab is one cluster's network and disks.
type Lab struct {
	t      testing.TB
	dir    string
	number int32
	hosts  int
}

// New makes an empty network. Call it before the cluster is made, so that it outlasts the nodes.
func New(t testing.TB) *Lab {
	t.Helper()
	if os.Getenv(isolatedVariable) == "" {
		t.Fatal("this package's TestMain must call lab.Isolate")
	}
	l := &Lab{t: t, dir: t.TempDir(), number: labs.Add(1)}
	harness.Check(t, os.WriteFile(l.path("secret"), []byte("a secret for one test cluster"), 0o600))
	harness.Check(t, os.WriteFile(l.path("password"), []byte(user), 0o600))
	l.makeBridge()
	return l
}

// Host is the harness.Option that moves a node to its own namespace.
func (l *Lab) Host(n *harness.Node) {
	l.t.Helper()
	ip := l.plugIn(n)
	n.AMQPAddr, n.HTTPAddr, n.ClusterAddr, n.GossipAddr = ip+":5672", ip+":15672", ip+":25672", ip+":7946"
	n.User = user
	n.Flags = append(n.Flags, "--cluster-secret-file", l.path("secret"), "--default-user", user, "--default-pass-file", l.path("password"))
}

func (l *Lab) path(name string) string { return filepath.Join(l.dir, name) }

// run gives a command its input, and ends the test if it fails.
func (l *Lab) run(input string, line ...string) {
	l.t.Helper()
	harness.Check(l.t, command(input, line...))
}

func command(input string, line ...string) error {
	cmd := exec.Command(line[0], line[1:]...)
	cmd.Stdin = strings.NewReader(input)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", cmd, err, out)
	}
	return nil
}
