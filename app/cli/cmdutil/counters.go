package cmdutil

import (
	"strconv"
	"strings"
	"time"
)

// Counter is shown by the end of its name: as bytes, as a time in Unix seconds,
// or as it is.
type Counter struct {
	Name  string
	Value int64
}

func (c Counter) shown() string {
	number := strconv.FormatInt(c.Value, 10)
	switch {
	case strings.HasSuffix(c.Name, "_bytes"):
		return number + " (" + ShowSize(&c.Value) + ")"
	case strings.HasSuffix(c.Name, "_at"):
		return ShowTime(new(time.Unix(c.Value, 0)))
	}
	return number
}

// PrintCounters prints a table, or one flat JSON object.
func (a *App) PrintCounters(counters []Counter) error {
	if a.AsJSON {
		flat := map[string]int64{}
		for _, c := range counters {
			flat[c.Name] = c.Value
		}
		return PrintJSON(a, flat)
	}
	return a.PrintTable(append([][]string{{"COUNTER", "VALUE"}}, Mapped(counters, func(c Counter) []string { return []string{c.Name, c.shown()} })...))
}
