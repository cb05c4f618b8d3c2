package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

const shownLogLines = 60

// crashReport matches the start of what the Go runtime prints for a race or a crash,
// and net/http's note of a panic that it caught.
var crashReport = regexp.MustCompile(`(?m)^(WARNING: DATA RACE|panic: |fatal error: )|http: panic serving`)

// Process is a child in its own process group, with its output in a file.
type Process struct {
	t       testing.TB
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
}

// Command prepares warren with the given arguments, in an empty working folder.
func Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(Binary(t), args...)
	cmd.Dir, cmd.Env = t.TempDir(), environment()
	return cmd
}

// environment leaves out the developer's own settings for warren.
func environment() []string {
	return slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "WARREN_") })
}

// Spawn starts any command, and kills it and its children when the test ends.
func Spawn(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := spawn(t, cmd, filepath.Join(t.TempDir(), "output"))
	t.Cleanup(func() {
		p.Kill()
		reviewLog(t, filepath.Base(cmd.Path), p.Output())
	})
	return p
}

func spawn(t testing.TB, cmd *exec.Cmd, logPath string) *Process {
	t.Helper()
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	Check(t, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, childAttributes()
	p := &Process{t: t, cmd: cmd, logPath: logPath, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The parent-death signal follows the thread that forked, so that thread must stay.
		runtime.LockOSThread()
		defer close(p.exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // The outcome is in cmd.ProcessState.
			_ = syscall.Kill(-p.Pid(), syscall.SIGKILL)
		}
	}()
	Check(t, <-started)
	return p
}

// Pid returns the process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Running reports whether the process has yet to exit.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Signal signals the process and its children.
func (p *Process) Signal(signal syscall.Signal) {
	if p.Running() {
		_ = syscall.Kill(-p.Pid(), signal) // It fails only if they have just exited.
	}
}

// Kill ends the process as kill -9 does, and waits until it is gone.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Wait returns the exit code, which is -1 after a fatal signal.
func (p *Process) Wait() int {
	p.t.Helper()
	return p.WaitUpTo(Patience)
}

// WaitUpTo is Wait for a program that has long work to do.
func (p *Process) WaitUpTo(limit time.Duration) int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(limit):
		p.t.Fatalf("%s did not exit within %v", p.cmd, limit)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Output returns all that the process has printed.
func (p *Process) Output() string {
	out, _ := os.ReadFile(p.logPath) // spawn created it.
	return string(out)
}

// reviewLog fails the test for a crash report, and shows a failed test the end of the log.
func reviewLog(t testing.TB, name, log string) {
	if at := crashReport.FindStringIndex(log); at != nil {
		lines := strings.SplitAfter(log[at[0]:], "\n")
		t.Errorf("%s raced or crashed:\n%s", name, strings.Join(lines[:min(len(lines), shownLogLines)], ""))
	} else if t.Failed() {
		lines := strings.SplitAfter(log, "\n")
		t.Logf("output of %s:\n%s", name, strings.Join(lines[max(0, len(lines)-shownLogLines):], ""))
	}
}
