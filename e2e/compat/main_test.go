//go:build compat

// Package compat runs other people's clients against three nodes. install.sh installs them,
// and WARREN_TEST_URLS points them at another broker.
package compat

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/warrenmq/warren/e2e/harness"
)

const programLimit = 3 * time.Minute

func TestMain(m *testing.M) { harness.Main(m) }

// tool returns the path of something that install.sh put in place.
func tool(t *testing.T, name string) string {
	t.Helper()
	path := filepath.Join(cmp.Or(os.Getenv("WARREN_COMPAT_TOOLS"), os.ExpandEnv("$HOME/.cache/warren-compat")), name)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("run e2e/compat/install.sh first: %v", err)
	}
	return path
}

// client prepares a program in the clients folder, with more variables.
func client(name string, args []string, variables ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = "clients", append(os.Environ(), variables...)
	return cmd
}

// succeed runs a program to its end, and returns its output.
func succeed(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	program := harness.Spawn(t, cmd)
	harness.Equal(t, "exit code", program.WaitUpTo(programLimit), 0)
	return program.Output()
}
