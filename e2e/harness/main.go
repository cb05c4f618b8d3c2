// Package harness runs real warren processes for tests and benchmarks.
//
// A package that uses it declares
//
//	func TestMain(m *testing.M) { harness.Main(m) }
//
// A test then starts its own nodes with Start, or borrows the package's with Shared.
// A node that races, panics or exits unasked fails the test.
package harness

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
)

const module = "github.com/warrenmq/warren"

// scratch holds the binary and the shared cluster while Main runs.
var scratch string

// Main runs a package's tests, stops the shared cluster, removes the binary and exits.
func Main(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "warren-e2e-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	failed := m.Run() != 0
	failed = shared.finish(failed)
	os.RemoveAll(scratch)
	if failed {
		os.Exit(1)
	}
}

// Binary returns the path of warren, built once with the race detector if the tests have it.
// WARREN_TEST_BINARY names a finished binary to use instead.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	Check(t, err)
	return path
}

var build = sync.OnceValues(func() (string, error) {
	if scratch == "" {
		return "", fmt.Errorf("this package's TestMain must call harness.Main")
	}
	if path := os.Getenv("WARREN_TEST_BINARY"); path != "" {
		return path, nil
	}
	if err := dependOnSources(); err != nil {
		return "", err
	}
	path := filepath.Join(scratch, "warren")
	race := fmt.Sprintf("-race=%t", RaceEnabled())
	if out, err := exec.Command("go", "build", race, "-buildvcs=false", "-o", path, module+"/cmd/warren").CombinedOutput(); err != nil {
		return "", fmt.Errorf("build warren: %w\n%s", err, out)
	}
	return path, nil
})

// RaceEnabled reports whether the tests, and so the nodes, have the race detector.
func RaceEnabled() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// dependOnSources lists the module's folders. The go command notes what a test opens,
// so it does not reuse a cached result after the broker has changed.
func dependOnSources() error {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return fmt.Errorf("find the module: %w", err)
	}
	root := strings.TrimSpace(string(out))
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		return nil
	})
}
