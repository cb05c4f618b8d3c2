package harness

import (
	"io"
	"os"
	"os/exec"
	"testing"
	"time"
)

// witness notes a failure instead of failing.
type witness struct {
	testing.TB
	failed bool
}

func (w *witness) Errorf(string, ...any) { w.failed = true }

func TestCrashReportsFailTheTest(t *testing.T) {
	for log, want := range map[string]bool{
		"level=INFO msg=ready\n":                          false,
		"level=WARN queue=\"panic: sell\"\n":              false,
		"==================\nWARNING: DATA RACE\n":        true,
		"level=INFO msg=ready\npanic: out of range\n":     true,
		"fatal error: concurrent map writes\n":            true,
		"level=WARN msg=\"http: panic serving a: nil\"\n": true,
	} {
		w := &witness{TB: t}
		reviewLog(w, "node", log)
		Equal(t, log, w.failed, want)
	}
}

func TestReservedAddressesAreNotGivenTwice(t *testing.T) {
	seen := map[string]bool{}
	for _, addr := range FreeAddrs(t, 600) {
		Equal(t, addr+" was given before", seen[addr], false)
		seen[addr] = true
	}
}

func TestChildrenEndWithTheirTest(t *testing.T) {
	// The pipe stays open for as long as the shell or its child lives.
	reader, writer, err := os.Pipe()
	Check(t, err)
	defer reader.Close()
	t.Run("spawn", func(t *testing.T) {
		defer writer.Close()
		cmd := exec.Command("sh", "-c", "sleep 600 & echo started; wait")
		cmd.ExtraFiles = []*os.File{writer}
		p := Spawn(t, cmd)
		WaitFor(t, "the child to start", func() bool { return p.Output() != "" })
	})
	Check(t, reader.SetReadDeadline(time.Now().Add(Patience)))
	_, err = io.ReadAll(reader)
	Check(t, err)
}
