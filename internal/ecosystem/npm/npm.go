// Package npm has npm's rules for names, versions and ranges.
package npm

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/package-url/packageurl-go"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/ecosystem"
)

// Ecosystem is these rules.
var Ecosystem = &ecosystem.Ecosystem{
	Format: v1.Format_FORMAT_NPM, Separator: "@", CheckName: checkPattern, ParseRange: parseRange, CanonicalVersion: Identity,
	Split:     func(text string, _ bool) (ecosystem.Selector, error) { return ecosystem.SplitAt(text, "@ ") },
	PURLTypes: []string{packageurl.TypeNPM},
	FromPURL: func(purl packageurl.PackageURL) ecosystem.Selector {
		return ecosystem.Selector{Package: path.Join(purl.Namespace, purl.Name), Versions: purl.Version}
	},
}

// namePattern lets a wildcard stand for a scope's @ or its slash.
var namePattern = regexp.MustCompile(`^(?:(?:[@*?][\w.~!*?'()-]+|\*)/)?[\w.~!*?'()-]+$|^@[\w.~!'()-]*[*?][\w.~!*?'()-]*$`)

func checkPattern(name string) error {
	if !namePattern.MatchString(name) {
		return fmt.Errorf("%q is not an npm package such as NAME or @SCOPE/NAME, nor a pattern such as '@SCOPE/*'", name)
	}
	return nil
}

var wholeVersion = regexp.MustCompile(`\d\.\d+\.\d`)

// alternative is one part of a range. It covers the prereleases within it.
type alternative struct {
	constraints *semver.Constraints
	// partial is a range such as 1.x, which starts with the prereleases of 1.0.0.
	partial bool
}

func (a alternative) covers(v *semver.Version) bool {
	return a.constraints.Check(v) || a.partial && a.constraints.Check(semver.New(v.Major(), v.Minor(), v.Patch(), "", ""))
}

// parseRange takes a version that cannot be read to be in every range.
func parseRange(text string) (ecosystem.Range, error) {
	var alternatives []alternative
	empty := true
	for part := range strings.SplitSeq(text, "||") {
		constraints, err := semver.NewConstraint(part)
		if err != nil {
			return ecosystem.Range{}, fmt.Errorf("%q is not a range of versions such as 1.2.3, 1.x or '>=1.2.0 <1.2.5'", text)
		}
		constraints.IncludePrerelease = true
		alternatives = append(alternatives, alternative{constraints, !wholeVersion.MatchString(part)})
		empty = empty && !ecosystem.IsSatisfiable(constraints)
	}
	return ecosystem.Range{Empty: empty, Has: func(version string) bool {
		v, ok := ParseLoosely(version)
		return !ok || slices.ContainsFunc(alternatives, func(a alternative) bool { return a.covers(v.parsed) })
	}}, nil
}
