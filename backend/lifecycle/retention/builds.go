package retention

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

// Build is a build group of a version.
type Build struct {
	Name     string
	PushedAt time.Time
	Pinned   bool
	// Files has the names of its files, without the build's own.
	Files []string
}

// number is what the name ends in, or zero.
func (b Build) number() uint64 {
	number, _ := strconv.ParseUint(b.Name[len(strings.TrimRight(b.Name, "0123456789")):], 10, 64)
	return number
}

// indexed returns the builds that have the newest of some file, to which the
// version's index points.
func indexed(builds []Build) map[string]bool {
	builds = slices.SortedFunc(slices.Values(builds), func(a, b Build) int {
		return cmp.Or(cmp.Compare(b.number(), a.number()), cmp.Compare(b.Name, a.Name))
	})
	needed, seen := map[string]bool{}, map[string]bool{}
	for _, build := range builds {
		for _, file := range build.Files {
			needed[build.Name], seen[file] = needed[build.Name] || !seen[file], true
		}
	}
	return needed
}

func unwantedBuilds(rules []*v1.RetentionRule, version *Version, run Run) (items []Item) {
	rules = slices.DeleteFunc(slices.Clone(rules), func(rule *v1.RetentionRule) bool {
		return !covers(rule.GetVersions(), version.labels()...)
	})
	if len(rules) == 0 || version.Pinned || version.Protected {
		return nil
	}
	builds := slices.DeleteFunc(slices.Clone(version.Builds), func(build Build) bool { return run.isSettling(build.PushedAt) })
	needed := indexed(builds)
	builds = slices.DeleteFunc(builds, func(build Build) bool { return build.Pinned })
	slices.SortFunc(builds, func(a, b Build) int { return cmp.Or(b.PushedAt.Compare(a.PushedAt), cmp.Compare(b.Name, a.Name)) })
	for place, build := range builds {
		wanted := needed[build.Name] || slices.ContainsFunc(rules, func(rule *v1.RetentionRule) bool {
			return place < max(int(rule.GetKeepNewest()), 1) || within(rule.GetKeepPublishedWithin(), build.PushedAt, run.Now) ||
				matchesAny(rule.GetKeepMatching(), version.labels())
		})
		if item := (Item{version, build.Name}); !wanted && run.allows(item) {
			items = append(items, item)
		}
	}
	return items
}
