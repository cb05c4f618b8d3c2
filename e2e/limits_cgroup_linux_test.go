//go:build chaos

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/warrenmq/warren/e2e/harness"
)

const cgroupRoot = "/sys/fs/cgroup"

// The node is not told of the cap: it has to find it, and the kernel kills it if it goes beyond.
func TestBadClientsInACgroup(t *testing.T) {
	siege{backlogBytes: 5 << 30, publishers: 10, largeReaders: 48, halfSent: 200, greeters: 5000}.run(t, memoryCgroup)
}

// memoryCgroup starts nodes in a new cgroup, which is removed when the test ends.
func memoryCgroup(t *testing.T) harness.Option {
	// In version 2, only the root may have both processes and limited children.
	parent, limitFile := cgroupRoot, "memory.max"
	own, err := os.ReadFile("/proc/self/cgroup")
	harness.Check(t, err)
	if version1 := regexp.MustCompile(`(?m)^\d+:memory:(.*)$`).FindSubmatch(own); version1 != nil {
		parent, limitFile = filepath.Join(cgroupRoot, "memory", string(version1[1])), "memory.limit_in_bytes"
	}
	dir, err := os.MkdirTemp(parent, "warren-test-")
	harness.Check(t, err)
	t.Cleanup(func() { harness.Check(t, os.Remove(dir)) })
	harness.Check(t, os.WriteFile(filepath.Join(dir, limitFile), []byte(strconv.Itoa(capBytes)), 0o600))
	return func(n *harness.Node) {
		n.Prefix = []string{"sh", "-c", `echo $$ > "$0" && exec "$@"`, filepath.Join(dir, "cgroup.procs")}
	}
}
