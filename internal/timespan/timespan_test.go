package timespan_test

import (
	"testing"
	"time"

	"github.com/stowage-registry/stowage/internal/timespan"
)

func TestParseAndFormat(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string]time.Duration{
		"90d": 90 * day, "1d12h": 36 * time.Hour, "0": 0, "0d": 0, "10m": 10 * time.Minute, "1h10m": 70 * time.Minute, "1.5s": 1500 * time.Millisecond,
	} {
		got, err := timespan.Parse(" " + text + "\n")
		again, _ := timespan.Parse(timespan.Format(want))
		if err != nil || got != want || again != want {
			t.Errorf("%q is %s (%v), and %s written out; want %s", text, got, err, again, want)
		}
	}
	for _, text := range []string{"", "90", "d", "-1d", "-5m", "1d-1h", "1.5d", "12h1d", "1d1d", "90 days", "99999d", "65535d2000000h"} {
		if got, err := timespan.Parse(text); err == nil {
			t.Errorf("%q is read as %s", text, got)
		}
	}
}
