package npm

import (
	"testing"
)

func TestRanges(t *testing.T) {
	t.Parallel()
	for text, versions := range map[string]map[string]bool{
		"1.2.3":          {"1.2.3": true, "1.2.3+b": true, "v1.02.3": true, "1.2.3-rc.1": false, "1.2.4": false, "unreadable": true},
		"^1.2.0":         {"1.2.0": true, "1.5.0-rc.1": true, "1.5.0rc1": true, "1.1.0": false, "2.0.0": false},
		"~1.2.0":         {"1.2.5-0": true, "1.3.0": false},
		">=1.2.0 <1.2.5": {"1.2.4-a": true, "1.2.5-a": true, "1.2.5": false},
		"1.0.0 - 1.5.0":  {"1.4.0-a": true, "1.5.0": true, "1.5.1": false},
		"1.x || 3.0.0":   {"1.0.0-a": true, "1.9.9": true, "2.0.0": false, "3.0.0": true},
		"*":              {"0.0.0-a": true, "9.0.0": true},
		"1.0.0-beta.1":   {"1.0.0-beta.1": true, "1.0.0-beta.2": false, "1.0.0": false},
	} {
		parsed, err := parseRange(text)
		if err != nil || parsed.Empty {
			t.Fatalf("%s: got %v, and empty is %t", text, err, parsed.Empty)
		}
		for version, want := range versions {
			if got := parsed.Has(version); got != want {
				t.Errorf("%s blocks %s: got %t", text, version, got)
			}
		}
	}
	for _, text := range []string{"latest", "1.0.0 ||", ">=", " "} {
		if _, err := parseRange(text); err == nil {
			t.Errorf("%q passed for a range", text)
		}
	}
}
