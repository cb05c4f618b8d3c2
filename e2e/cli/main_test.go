// Package cli tests the commands that call a broker, through the real binary.
package cli

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warrenmq/warren/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// The exit codes.
const (
	ok, failed, usage, unavailable, denied, notFound, incomplete, interrupted = 0, 1, 2, 3, 4, 5, 6, 130
)

// shell runs commands against one node.
type shell struct {
	t     *testing.T
	env   []string
	input io.Reader
}

func at(t *testing.T, node harness.Endpoint) shell {
	return shell{t: t, env: []string{"WARREN_API_URL=http://" + node.HTTPAddr}}
}

// inOwnVhost returns a shell on the shared cluster, and the AMQP URL of its vhost.
func inOwnVhost(t *testing.T) (shell, string) {
	node, vhost := harness.Shared(t)[0], harness.Name(t)
	sh := at(t, node).with("WARREN_VHOST=" + vhost)
	sh.run(ok, "vhost", "declare", vhost)
	return sh, node.URL() + vhost
}

func (sh shell) with(variables ...string) shell {
	sh.env = append(append([]string{}, sh.env...), variables...)
	return sh
}

func (sh shell) reading(text string) shell {
	sh.input = strings.NewReader(text)
	return sh
}

func (sh shell) command(args ...string) *exec.Cmd {
	cmd := harness.Command(sh.t, args...)
	// The race detector would wait for a second at each exit.
	cmd.Env, cmd.Stdin = append(append(cmd.Env, "GORACE=atexit_sleep_ms=0"), sh.env...), sh.input
	return cmd
}

// run requires the exit code, and returns standard output followed, on failure, by standard error.
func (sh shell) run(code int, args ...string) string {
	sh.t.Helper()
	var out, diagnostics strings.Builder
	cmd := sh.command(args...)
	cmd.Stdout, cmd.Stderr = &out, &diagnostics
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != code {
		sh.t.Fatalf("warren %q: want exit code %d, got %v\n%s%s", args, code, err, &out, &diagnostics)
	}
	if code == ok {
		return out.String()
	}
	return out.String() + diagnostics.String()
}

// table returns a successful command's output with single spaces between the cells.
func (sh shell) table(args ...string) string {
	sh.t.Helper()
	return strings.Join(strings.Fields(sh.run(ok, args...)), " ")
}

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	harness.Check(t, json.NewDecoder(strings.NewReader(text)).Decode(&value))
	return value
}

func file(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	harness.Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func lacks(t *testing.T, text, part string) {
	t.Helper()
	if strings.Contains(text, part) {
		t.Fatalf("%q holds %q", text, part)
	}
}
