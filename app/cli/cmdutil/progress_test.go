package cmdutil

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jonboulle/clockwork"
)

func TestProgressRewritesOneLineNowAndThen(t *testing.T) {
	var screen strings.Builder
	clock := clockwork.NewFakeClock()
	line := &ProgressLine{Terminal: &screen, width: 8, clock: clock}
	line.Show("first")
	line.Show("too soon")
	clock.Advance(progressInterval)
	line.Show("too\nlong to fit")
	line.Clear()
	line.Clear()
	if want := eraseLine + "first" + eraseLine + "too lon" + eraseLine; screen.String() != want {
		t.Errorf("got %q, want %q", &screen, want)
	}
}

func TestProgressStaysOutOfAFile(t *testing.T) {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	line := (&App{Environment: Environment{Stderr: log, Getenv: func(string) string { return "" }}}).Progress()
	line.Show("half")
	line.Clear()
	if written, err := os.ReadFile(log.Name()); err != nil || len(written) > 0 {
		t.Errorf("got %q, %v", written, err)
	}
}
