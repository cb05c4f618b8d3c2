package harness

import (
	"fmt"
	"testing"
	"time"
)

// Patience bounds every wait. It is long because only a failing test uses it up.
const Patience = 45 * time.Second

const pollInterval = 20 * time.Millisecond

// Eventually polls until try succeeds, and ends the test with its last error if it never does.
func Eventually(t testing.TB, try func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			t.Fatalf("after %v: %v", Patience, err)
		}
		time.Sleep(pollInterval)
	}
}

// WaitFor polls until the condition that what describes holds.
func WaitFor(t testing.TB, what string, holds func() bool) {
	t.Helper()
	Eventually(t, func() error {
		if !holds() {
			return fmt.Errorf("still waiting for %s", what)
		}
		return nil
	})
}

// Receive returns the next value of an open channel.
func Receive[T any](t testing.TB, values <-chan T) T {
	t.Helper()
	var value T
	var open bool
	select {
	case value, open = <-values:
		if !open {
			t.Fatalf("closed while waiting for %T", value)
		}
	case <-time.After(Patience):
		t.Fatalf("no %T within %v", value, Patience)
	}
	return value
}
