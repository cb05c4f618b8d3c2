//go:build compat

package compat

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/warrenmq/warren/e2e/harness"
)

const needsRabbitmqctl = "TestConnection_Close_WhenMemoryAlarmIsActive"

var testFunction = regexp.MustCompile(`(?m)^func (Test\w+)\(t `)

// TestAmqp091Suite runs the integration tests that come with the Go client.
func TestAmqp091Suite(t *testing.T) {
	t.Parallel()
	// In order, because some depend on what an earlier one left in a queue.
	for _, test := range suite(t, copyOfClient(t), harness.URLs(t)[0], "connection_test.go", "integration_test.go") {
		if test.name != needsRabbitmqctl {
			t.Run(test.name, test.run)
		}
	}
}

// TestAmqp091RecoverySuite runs those that drop connections through the management API.
// With WARREN_TEST_URLS, WARREN_TEST_HTTP_ADDR is the HOST:PORT of that broker's API.
func TestAmqp091RecoverySuite(t *testing.T) {
	t.Parallel()
	api := os.Getenv("WARREN_TEST_HTTP_ADDR")
	if os.Getenv("WARREN_TEST_URLS") == "" {
		api = harness.Shared(t)[1].HTTPAddr
	} else if api == "" {
		t.Fatal("WARREN_TEST_URLS needs WARREN_TEST_HTTP_ADDR for this test")
	}
	// The suite has the API's address written into it.
	dir := copyOfClient(t)
	helper := filepath.Join(dir, "internal/utils/http.go")
	source, err := os.ReadFile(helper)
	harness.Check(t, err)
	patched := strings.NewReplacer(`localhost:15672`, api, `localhost:"+port+"`, api).Replace(string(source))
	harness.Equal(t, "fixed addresses left", strings.Count(patched, "localhost"), strings.Count(api, "localhost")*2)
	harness.Check(t, os.WriteFile(helper, []byte(patched), 0o600))
	for _, test := range suite(t, dir, harness.URLs(t)[1], "recovery_test.go") {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			test.run(t)
		})
	}
}

func copyOfClient(t *testing.T) string {
	t.Helper()
	cached, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/rabbitmq/amqp091-go").Output()
	harness.Check(t, err)
	dir := t.TempDir()
	harness.Check(t, os.CopyFS(dir, os.DirFS(strings.TrimSpace(string(cached)))))
	return dir
}

type subtest struct {
	name string
	run  func(*testing.T)
}

// suite builds the client's tests, and returns a subtest for each one in the files.
func suite(t *testing.T, dir, url string, files ...string) []subtest {
	t.Helper()
	build := exec.Command("go", "test", "-c", "-trimpath", "-tags=integration", "-o", "suite")
	build.Dir = dir
	succeed(t, build)
	var tests []subtest
	for _, file := range files {
		source, err := os.ReadFile(filepath.Join(dir, file))
		harness.Check(t, err)
		for _, match := range testFunction.FindAllStringSubmatch(string(source), -1) {
			name := match[1]
			tests = append(tests, subtest{name, func(t *testing.T) {
				cmd := exec.Command(filepath.Join(dir, "suite"), "-test.v", "-test.run=^"+name+"$")
				cmd.Dir, cmd.Env = dir, append(os.Environ(), "AMQP_URL="+url)
				harness.Contains(t, succeed(t, cmd), "--- PASS: "+name)
			}})
		}
	}
	harness.Equal(t, "tests were found", len(tests) > 0, true)
	return tests
}
