package ecosystem

import (
	"math"
	"regexp"
	"slices"

	"github.com/Masterminds/semver/v3"
)

var bound = regexp.MustCompile(`\d+(\.\d+){0,2}(-[0-9A-Za-z.-]+)?`)

// IsSatisfiable reports whether any version passes the constraints. If one does, then so
// does one at or beside a bound, so only those are tried.
func IsSatisfiable(constraints *semver.Constraints) bool {
	probes := []*semver.Version{semver.New(0, 0, 0, "", ""), semver.New(math.MaxInt64, 0, 0, "", "")}
	for _, text := range bound.FindAllString(constraints.String(), -1) {
		v, err := semver.NewVersion(text)
		if err != nil {
			continue
		}
		major, minor, patch := v.Major(), v.Minor(), v.Patch()
		probes = append(probes, v, semver.New(major, minor, patch, v.Prerelease()+".0", ""), semver.New(major, minor, patch, "", ""),
			semver.New(major, minor, patch+1, "0", ""), semver.New(major, minor, patch+1, "", ""),
			semver.New(major, minor+1, 0, "", ""), semver.New(major+1, 0, 0, "", ""))
	}
	return slices.ContainsFunc(probes, constraints.Check)
}
