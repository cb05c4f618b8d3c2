package harness

import (
	"bytes"
	"os/exec"
	"strings"
	"testing"
)

// Output runs a tool to its end, requires success, and returns its standard output.
func Output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var diagnostics bytes.Buffer
	cmd.Stderr = &diagnostics
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &diagnostics)
	}
	return string(out)
}

// Run is Output for a plain command line, without the surrounding white space.
func Run(t testing.TB, name string, args ...string) string {
	t.Helper()
	return strings.TrimSpace(Output(t, exec.Command(name, args...)))
}
