package display

import (
	"fmt"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

const redrawInterval = 100 * time.Millisecond

// IsTerminal reports whether a person is at the other end of the file.
func IsTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// Note tells the user something on standard error, in one line.
func Note(text string) {
	if IsTerminal(os.Stderr) {
		fmt.Fprint(os.Stderr, "\r\x1b[K") // A progress line may be standing there.
	}
	fmt.Fprintln(os.Stderr, Text(text))
}

// Progress is a line on standard error, if that is a terminal, which shows that work goes on.
type Progress struct{ bar *progressbar.ProgressBar }

// Count shows how many messages have been handled, and how fast.
func Count(what string) Progress {
	return start(what, progressbar.OptionShowCount(), progressbar.OptionShowIts(), progressbar.OptionSetItsString("messages"))
}

// Wait shows for how long one call has been running.
func Wait(what string) Progress { return start(what) }

func start(what string, options ...progressbar.Option) Progress {
	if !IsTerminal(os.Stderr) {
		return Progress{}
	}
	return Progress{progressbar.NewOptions(-1, append(options,
		progressbar.OptionSetDescription(Text(what)), progressbar.OptionSetWriter(os.Stderr), progressbar.OptionThrottle(redrawInterval),
		progressbar.OptionSetRenderBlankState(true), progressbar.OptionClearOnFinish(),
	)...)}
}

// Add counts messages. It is safe for concurrent use.
func (p Progress) Add(n int) {
	if p.bar != nil {
		_ = p.bar.Add(n) // The work matters more than its display.
	}
}

// Done removes the line.
func (p Progress) Done() {
	if p.bar != nil {
		_ = p.bar.Finish()
	}
}
