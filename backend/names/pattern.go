package names

import (
	"slices"
	"strings"
)

// FirstMatch returns the first pattern that matches a whole name. In a pattern,
// `*` stands for any text and `?` for one character.
func FirstMatch(patterns []string, name string) (string, bool) {
	for _, pattern := range patterns {
		if matches(pattern, name) {
			return pattern, true
		}
	}
	return "", false
}

// matches backtracks only to the last star, so no pattern can make it slow.
func matches(pattern, name string) bool {
	want, have := []rune(pattern), []rune(name)
	w, h, star, resume := 0, 0, -1, 0
	for h < len(have) {
		switch {
		case w < len(want) && want[w] == '*':
			star, resume = w, h
			w++
		case w < len(want) && (want[w] == '?' || want[w] == have[h]):
			w, h = w+1, h+1
		case star >= 0:
			resume++
			w, h = star+1, resume
		default:
			return false
		}
	}
	return strings.Trim(string(want[w:]), "*") == ""
}

// MatchAny reports whether any pattern matches any name. It ignores case, since some upstreams and file systems do.
func MatchAny(patterns, packages []string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		return slices.ContainsFunc(packages, func(name string) bool {
			_, found := FirstMatch([]string{strings.ToLower(pattern)}, strings.ToLower(name))
			return found
		})
	})
}
