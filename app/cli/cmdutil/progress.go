package cmdutil

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/jonboulle/clockwork"
	"golang.org/x/sys/unix"
)

const (
	progressInterval = 100 * time.Millisecond
	eraseLine        = "\r\x1b[K"
)

// ProgressLine is one line that a long command keeps rewriting, from one goroutine.
type ProgressLine struct {
	// Terminal is nil when nobody watches.
	Terminal io.Writer
	// width is 0 when the terminal does not say.
	width int
	clock clockwork.Clock
	// shownAt is zero while the line is empty.
	shownAt time.Time
}

// Progress returns a line on standard error, which is silent unless that is a terminal.
func (a *App) Progress() *ProgressLine {
	if file, ok := a.Stderr.(*os.File); ok && a.Getenv("TERM") != "dumb" {
		if size, err := unix.IoctlGetWinsize(int(file.Fd()), unix.TIOCGWINSZ); err == nil {
			return &ProgressLine{Terminal: file, width: int(size.Col), clock: clockwork.NewRealClock()}
		}
	}
	return &ProgressLine{}
}

// Show replaces the line, unless it has only just been written.
func (p *ProgressLine) Show(text string) {
	if p.Terminal == nil || p.clock.Since(p.shownAt) < progressInterval {
		return
	}
	p.shownAt = p.clock.Now()
	line := []rune(Printable(text))
	// A line that wraps cannot be erased.
	if p.width > 0 && len(line) >= p.width {
		line = line[:p.width-1]
	}
	_, _ = fmt.Fprint(p.Terminal, eraseLine, string(line))
}

// Clear erases the line. Call it before printing anything else.
func (p *ProgressLine) Clear() {
	if !p.shownAt.IsZero() {
		p.shownAt = time.Time{}
		_, _ = fmt.Fprint(p.Terminal, eraseLine)
	}
}
