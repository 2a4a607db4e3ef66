package maven

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/stowage-registry/stowage/internal/ecosystem"
)

var (
	// versionText leaves out other notations' operators, which would silently match nothing.
	versionText = regexp.MustCompile(`^[^\s\[\](),<>=^~|/\\:"?]*[^\s\[\](),<>=^~|/\\:"?+]$`)
	// semverWildcard is npm's 2.x, which Maven would take for one version.
	semverWildcard = regexp.MustCompile(`^[\d.]+\.[xX]$`)
	intervalText   = regexp.MustCompile(`^([\[(])([^\[\]()]*)([\])])\s*(?:,\s*([\[(].*))?$`)
)

// parseRange reads a version, a pattern with *, or Maven ranges with commas between them.
func parseRange(text string) (ecosystem.Range, error) {
	trimmed := strings.TrimSpace(text)
	switch {
	case versionText.MatchString(trimmed) && strings.Contains(trimmed, "*"):
		pattern, err := regexp.Compile("(?i)^" + strings.ReplaceAll(regexp.QuoteMeta(trimmed), `\*`, ".*") + "$")
		return ecosystem.Range{Has: pattern.MatchString}, err
	case versionText.MatchString(trimmed) && !semverWildcard.MatchString(trimmed):
		trimmed = "[" + trimmed + "]"
	}
	var union []interval
	for rest := trimmed; rest != "" || len(union) == 0; {
		one, after, ok := cutInterval(rest)
		if !ok {
			return ecosystem.Range{}, fmt.Errorf("%q is not a Maven version, a pattern such as 2.14.*, or a range such as [2.0,2.17.1)", text)
		}
		union, rest = append(union, one), after
	}
	return ecosystem.Range{Has: func(version string) bool {
		key := SortKey(version)
		return slices.ContainsFunc(union, func(one interval) bool { return one.has(key) })
	}}, nil
}

// interval has sort keys as its bounds, and nil for an end with none.
type interval struct {
	low, high         []byte
	withLow, withHigh bool
}

func cutInterval(text string) (parsed interval, rest string, ok bool) {
	match := intervalText.FindStringSubmatch(text)
	if match == nil {
		return parsed, "", false
	}
	low, high, isPair := strings.Cut(match[2], ",")
	if !isPair {
		high = low
	}
	parsed.withLow, parsed.withHigh = match[1] == "[", match[3] == "]"
	var lowOK, highOK bool
	parsed.low, lowOK = parseBound(low)
	parsed.high, highOK = parseBound(high)
	if parsed.low == nil || parsed.high == nil {
		return parsed, match[4], lowOK && highOK && isPair
	}
	return parsed, match[4], lowOK && highOK && precedes(parsed.low, parsed.high, parsed.withLow && parsed.withHigh)
}

func parseBound(text string) (key []byte, ok bool) {
	if text = strings.TrimSpace(text); text == "" {
		return nil, true
	}
	return SortKey(text), versionText.MatchString(text) && !strings.Contains(text, "*")
}

func (i interval) has(key []byte) bool {
	return (i.low == nil || precedes(i.low, key, i.withLow)) && (i.high == nil || precedes(key, i.high, i.withHigh))
}

func precedes(a, b []byte, orEqual bool) bool {
	order := bytes.Compare(a, b)
	return order < 0 || order == 0 && orEqual
}

var (
	comparisons = regexp.MustCompile(`^(?:>(=?)\s*([^\s,<>=]+))?[\s,]*(?:<(=?)\s*([^\s,<>=]+))?$`)
	wildcard    = regexp.MustCompile(`^([\d.]+\.)[xX+]$`)
)

// translate rewrites ">= 2.0, < 2.17.1" as "[2.0,2.17.1)", and npm's 2.x or Gradle's 2.+ as 2.*.
func translate(text string) string {
	parts := comparisons.FindStringSubmatch(text)
	if parts == nil || parts[2]+parts[4] == "" {
		return wildcard.ReplaceAllString(text, "${1}*")
	}
	opening, closing := "(", ")"
	if parts[1] != "" {
		opening = "["
	}
	if parts[3] != "" {
		closing = "]"
	}
	return opening + parts[2] + "," + parts[4] + closing
}
