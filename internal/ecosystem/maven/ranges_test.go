package maven_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stowage-registry/stowage/internal/ecosystem/maven"
	"github.com/stowage-registry/stowage/internal/testenv"
)

func TestRanges(t *testing.T) {
	t.Parallel()
	versions := []string{"1", "1.0", "1.9", "1.10", "2.0-rc1", "2.0-SNAPSHOT", "2.0", "2.1"}
	for text, want := range map[string]string{
		"":                     strings.Join(versions, " "),
		"1.0":                  "1 1.0",
		" [1.9] ":              "1.9",
		"[1.9,2.0)":            "1.9 1.10 2.0-rc1 2.0-SNAPSHOT",
		"(1.9, 2.0]":           "1.10 2.0-rc1 2.0-SNAPSHOT 2.0",
		"(,1.0],[2.1,)":        "1 1.0 2.1",
		"(,1.9) , (1.9,1.10]":  "1 1.0 1.10",
		"1.*":                  "1.0 1.9 1.10",
		"*-snapshot":           "2.0-SNAPSHOT",
		"[2.0-RC1,2.0-cr1]":    "2.0-rc1",
		"[1.0],[1.10],[2.0.0]": "1 1.0 1.10 2.0",
	} {
		has := testenv.Must(maven.Ecosystem.StoredRange(text))(t).Has
		var got []string
		for _, version := range versions {
			if has(version) {
				got = append(got, version)
			}
		}
		testenv.Equal(t, "versions in "+strconv.Quote(text), strings.Join(got, " "), want)
	}
	for _, text := range []string{
		" ", "[]", "[1.0", "1.0]", "(1.0)", "[1.0)", "[2,1]", "[1,1)", "[1,2,3]", "[1,2),", "[1,2)[3,4)", "[1.*,2)", "1,2", "1 - 2",
		"<2.0", ">=1", "^1.0", "~1.0", "1.+", "1 || 2", "2.x", "1.2.X",
	} {
		if _, err := maven.Ecosystem.StoredRange(text); err == nil || !strings.Contains(err.Error(), strconv.Quote(text)) {
			t.Errorf("%q got the error %v", text, err)
		}
	}
}
