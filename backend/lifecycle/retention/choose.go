package retention

import (
	"cmp"
	"slices"
	"strings"
	"time"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

// Version is what a policy knows of a live version.
type Version struct {
	ID            int64
	Name, AltName string
	Tags          []string
	// Pinned stays, and takes no place among the newest.
	Pinned bool
	// Protected is for a required tag or an immutable one.
	Protected bool
	// PushedAt is its last push or tagging. UsedAt is zero if it was never read.
	PushedAt, UsedAt time.Time
	// Contains and AttachedTo hold names or alternative names.
	Contains, AttachedTo []string
	Builds               []Build
}

func (v *Version) labels() []string { return append([]string{v.Name}, v.Tags...) }

// Item is a version, or one build of it.
type Item struct {
	Version *Version
	Build   string
}

// Run is the circumstances in which a policy chooses.
type Run struct {
	Now time.Time
	// Settling is the age below which a version or a build may be part of an
	// unfinished push. Those neither go nor push others out.
	Settling time.Duration
	// KeepTagged keeps the holder of any tag that no rule names.
	KeepTagged bool
	// Allowed is nil, or else says whether an item may go at all.
	Allowed func(Item) bool
}

func (r Run) isSettling(pushedAt time.Time) bool {
	return r.Settling > 0 && r.Now.Sub(pushedAt) < r.Settling
}

func (r Run) allows(item Item) bool { return r.Allowed == nil || r.Allowed(item) }

// Choose returns what is to go from a package. It reorders the versions.
func (p Policy) Choose(pkg string, versions []*Version, run Run) (items []Item) {
	slices.SortFunc(versions, func(a, b *Version) int { return cmp.Or(b.PushedAt.Compare(a.PushedAt), cmp.Compare(b.ID, a.ID)) })
	links := linksOf(versions)
	going := p.unwanted(pkg, versions, links, run)

	var kept []*Version
	for _, version := range versions {
		if !going[version] {
			kept = append(kept, version)
		}
	}
	for i := 0; i < len(kept); i++ {
		for _, needed := range links.needs[kept[i]] {
			if going[needed] {
				delete(going, needed)
				kept = append(kept, needed)
			}
		}
	}

	buildRules := p.rules(targetBuilds, pkg)
	for _, version := range versions {
		if going[version] {
			items = append(items, Item{Version: version})
		} else {
			items = append(items, unwantedBuilds(buildRules, version, run)...)
		}
	}
	return items
}

type links struct {
	// needs has what must stay while a version does.
	needs map[*Version][]*Version
	// follows has the versions that stay or go with another.
	follows map[*Version]bool
}

func linksOf(versions []*Version) links {
	named := make(map[string]*Version, len(versions))
	for _, version := range versions {
		if _, taken := named[version.AltName]; !taken && version.AltName != "" {
			named[version.AltName] = version
		}
		named[version.Name] = version
	}
	found := links{needs: map[*Version][]*Version{}, follows: map[*Version]bool{}}
	for _, version := range versions {
		for _, name := range version.Contains {
			if child := named[name]; child != nil {
				found.needs[version] = append(found.needs[version], child)
				found.follows[child] = found.follows[child] || len(child.Tags) == 0
			}
		}
		for _, name := range version.AttachedTo {
			if subject := named[name]; subject != nil && subject != version {
				found.needs[subject] = append(found.needs[subject], version)
				found.follows[version] = true
			}
		}
	}
	return found
}

// unwanted judges each version by itself. They come newest first.
func (p Policy) unwanted(pkg string, versions []*Version, links links, run Run) map[*Version]bool {
	wanted := map[*Version]bool{}
	judge := func(rules []*v1.RetentionRule, candidates []*Version) {
		for _, rule := range rules {
			// Attachments whose subject is elsewhere are counted apart, so that they push no image out.
			places := map[bool]int32{}
			for _, version := range candidates {
				if !covers(rule.GetVersions(), version.labels()...) {
					continue
				}
				isNewest := false
				if isAttachment := len(version.AttachedTo) > 0; !links.follows[version] && !version.Pinned && !run.isSettling(version.PushedAt) {
					places[isAttachment]++
					isNewest = places[isAttachment] <= rule.GetKeepNewest()
				}
				wanted[version] = wanted[version] || isNewest || keeps(rule, version, run.Now)
			}
		}
	}
	judge(p.rules(targetUntagged, pkg), slices.DeleteFunc(slices.Clone(versions), func(v *Version) bool { return len(v.Tags) > 0 }))
	judge(p.rules(targetVersions, pkg), slices.DeleteFunc(slices.Clone(versions), func(v *Version) bool {
		_, judged := wanted[v]
		return judged
	}))

	named := p.namingPatterns(pkg)
	isUnnamed := func(tag string) bool { return !matchesAny(named, []string{tag}) }
	going := map[*Version]bool{}
	for version, isWanted := range wanted {
		stays := version.Pinned || version.Protected || run.KeepTagged && slices.ContainsFunc(version.Tags, isUnnamed)
		going[version] = !isWanted && !stays && !run.isSettling(version.PushedAt) && run.allows(Item{Version: version})
	}
	return going
}

// namingPatterns returns the rules' `versions`, without those that start with a wildcard:
// `*` and `*-*` are meant for versions, and match tags by chance.
func (p Policy) namingPatterns(pkg string) (patterns []string) {
	for _, rule := range p.rules(targetVersions, pkg) {
		patterns = append(patterns, rule.GetVersions()...)
	}
	return slices.DeleteFunc(patterns, func(pattern string) bool { return strings.IndexAny(pattern, "*?") == 0 })
}

func keeps(rule *v1.RetentionRule, version *Version, now time.Time) bool {
	return within(rule.GetKeepPublishedWithin(), version.PushedAt, now) ||
		within(rule.GetKeepUsedWithin(), version.PushedAt, now) || within(rule.GetKeepUsedWithin(), version.UsedAt, now) ||
		matchesAny(rule.GetKeepMatching(), version.labels())
}
