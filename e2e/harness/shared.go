package harness

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
)

const sharedSize = 3

var shared sharedCluster

// Shared returns three nodes that all of a package's tests use at once. The first call starts them.
func Shared(t testing.TB) []Endpoint {
	t.Helper()
	shared.once.Do(func() {
		shared.TB = t
		shared.endpoints = Start(&shared, sharedSize).Endpoints()
	})
	if shared.endpoints == nil {
		t.Fatal("the shared cluster did not start")
	}
	return shared.endpoints
}

// URLs returns the AMQP URLs of three nodes: those of the shared cluster, or of any broker
// listed, with commas, in WARREN_TEST_URLS. A shorter list is repeated.
func URLs(t testing.TB) []string {
	t.Helper()
	if list := os.Getenv("WARREN_TEST_URLS"); list != "" {
		return slices.Repeat(strings.Split(list, ","), sharedSize)[:sharedSize]
	}
	var urls []string
	for _, node := range Shared(t) {
		urls = append(urls, node.URL())
	}
	return urls
}

// sharedCluster stands in for a test that lasts as long as the package. A failure to start
// goes to the test that asked first; cleanups, and what they report, wait for finish.
type sharedCluster struct {
	testing.TB
	once      sync.Once
	endpoints []Endpoint
	cleanups  []func()
	failed    bool
}

func (s *sharedCluster) Cleanup(cleanup func()) { s.cleanups = append(s.cleanups, cleanup) }

func (s *sharedCluster) Failed() bool { return s.failed }

func (s *sharedCluster) Logf(format string, args ...any) {
	fmt.Printf("shared cluster: "+format+"\n", args...)
}

func (s *sharedCluster) Errorf(format string, args ...any) {
	s.failed = true
	s.Logf(format, args...)
}

// finish stops the cluster and reports whether it or a test failed.
func (s *sharedCluster) finish(testsFailed bool) bool {
	s.failed = testsFailed
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
	return s.failed
}
