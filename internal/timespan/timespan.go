// Package timespan reads and writes durations, with days among the units.
package timespan

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// Parse reads what time.ParseDuration does, after any whole days, as in "1d12h". It takes no sign.
func Parse(text string) (time.Duration, error) {
	number, rest, inDays := strings.Cut(strings.TrimSpace(text), "d")
	if !inDays {
		number, rest = "0", number
	} else if rest == "" {
		rest = "0"
	}
	days, badDays := strconv.ParseUint(number, 10, 16)
	span, badRest := time.ParseDuration(rest)
	if badDays != nil || badRest != nil || strings.HasPrefix(rest, "-") || span > math.MaxInt64-time.Duration(days)*day {
		return 0, fmt.Errorf("%.60q is not a duration such as 90d, 12h or 30s", text)
	}
	return time.Duration(days)*day + span, nil
}

// Format writes a duration as Parse reads it, to the millisecond.
func Format(d time.Duration) string {
	switch {
	case d == 0:
		return "0s"
	case d%day == 0:
		return fmt.Sprint(int64(d/day), "d")
	case d%time.Hour == 0:
		return strings.TrimSuffix(d.String(), "0m0s")
	case d%time.Minute == 0:
		return strings.TrimSuffix(d.String(), "0s")
	default:
		return d.Round(time.Millisecond).String()
	}
}
