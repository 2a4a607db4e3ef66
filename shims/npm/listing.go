package npm

import (
	"cmp"
	"context"
	"slices"
	"strings"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	naming "github.com/stowage-registry/stowage/internal/ecosystem/npm"
	"github.com/stowage-registry/stowage/shims/internal/upstream"
	"github.com/stowage-registry/stowage/shims/web"
)

// listing is the versions and tags of several members as one package.
type listing struct {
	*members
	// owners has the first member with each identity, whether it serves or hides it.
	owners map[string]*member
	tags   map[string]offer
}

// offer is a release with the member that has it.
type offer struct {
	*release
	member *member
}

func (q *request) findListing(ctx context.Context, plan upstream.Plan) (*listing, error) {
	found, err := q.findMembers(ctx, plan)
	if err != nil {
		return nil, err
	}
	return q.merge(ctx, found)
}

func (q *request) merge(ctx context.Context, found *members) (_ *listing, err error) {
	l := &listing{members: found, owners: map[string]*member{}, tags: map[string]offer{}}
	for _, m := range found.list {
		if m.hosted != nil {
			if m.index, err = q.in(m.source.GetRepository()).hostedIndex(ctx, m.hosted); err != nil {
				return nil, err
			}
		}
		for _, r := range m.index.releases {
			l.owners[r.identity] = cmp.Or(l.owners[r.identity], m)
		}
		for tag, name := range m.index.tags {
			if _, taken := l.tags[tag]; !taken && m.index.byName[name] != nil {
				l.tags[tag], _ = l.find(name)
			}
		}
	}
	latest, tagged := l.tags[latestTag]
	for tag, target := range l.tags {
		if l.check(target) != nil {
			delete(l.tags, tag)
		}
	}
	if _, kept := l.tags[latestTag]; !kept {
		var ceiling naming.Version
		if tagged {
			ceiling, _ = naming.ParseLoosely(latest.name)
		}
		if fallback, ok := l.highest(ceiling); ok {
			l.tags[latestTag] = fallback
		}
	}
	return l, nil
}

// find returns a version by any of its spellings. It may be hidden.
func (l *listing) find(name string) (offer, bool) {
	identity := naming.Identity(name)
	owner := l.owners[identity]
	if owner == nil {
		return offer{}, false
	}
	return offer{cmp.Or(owner.index.byName[name], owner.index.byName[identity]), owner}, true
}

// offers yields every version, the hidden ones too.
func (l *listing) offers(yield func(offer) bool) {
	for _, m := range l.list {
		for _, r := range m.index.releases {
			if l.owners[r.identity] == m && !yield(offer{r, m}) {
				return
			}
		}
	}
}

// check says why a version is hidden.
func (l *listing) check(o offer) error {
	return o.member.refused.Of(o.name)
}

// highest returns the highest release that is served, or else prerelease, up to a
// ceiling that may be unset.
func (l *listing) highest(ceiling naming.Version) (best offer, found bool) {
	var bestVersion naming.Version
	isRelease := func(v naming.Version) bool { return !v.IsPrerelease() }
	for o := range l.offers {
		v, ok := naming.ParseLoosely(o.name)
		if !ok || v.Exceeds(ceiling) || l.check(o) != nil {
			continue
		}
		if !found || isRelease(v) && !isRelease(bestVersion) || isRelease(v) == isRelease(bestVersion) && v.Exceeds(bestVersion) {
			best, bestVersion, found = o, v, true
		}
	}
	return best, found
}

// served returns a version or a tag's, or why it is not served.
func (l *listing) served(subject string) (offer, error) {
	if o, ok := l.find(subject); ok {
		return o, l.check(o)
	}
	return l.tagged(subject)
}

func (l *listing) tagged(tag string) (offer, error) {
	if o, ok := l.tags[tag]; ok {
		return o, nil
	}
	return offer{}, cmp.Or(l.incomplete, error(web.NotFound("%.300q of %s not found", tag, l.pkg)))
}

// checkAny refuses a package of which nothing is served, for the reason of the
// version that is nearest to it: the oldest.
func (l *listing) checkAny() error {
	var oldest offer
	for o := range l.offers {
		if l.check(o) == nil {
			return nil
		}
		if oldest.release == nil || oldest.published.IsZero() || !o.published.IsZero() && o.published.Before(oldest.published) {
			oldest = o
		}
	}
	if oldest.release == nil {
		return cmp.Or(l.incomplete, noVersions(l.pkg, l.notices()))
	}
	return l.check(oldest)
}

func (l *listing) tagVersions() manifest {
	versions := manifest{}
	for tag, target := range l.tags {
		versions[tag] = quote(target.name)
	}
	return versions
}

// notices gives the reasons of the blocks that hide something, since a client would
// otherwise say only that there is no such version.
func (l *listing) notices() (lines []string) {
	for _, m := range l.list {
		lines = append(lines, m.hosted.GetNotices()...)
	}
	for o := range l.offers {
		if notice := o.member.refused[o.name].GetNotice(); notice != "" {
			lines = append(lines, notice)
		}
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

func noVersions(pkg string, notices []string) error {
	if len(notices) > 0 {
		return web.Invalid(v1.ErrorReason_ERROR_REASON_BLOCKED, "%s", strings.Join(notices, "; "))
	}
	return web.NotFound("package %s has no versions", pkg)
}
