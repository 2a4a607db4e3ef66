package npm

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/internal/rendered"
	"github.com/stowage-registry/stowage/shims/internal/upstream"
	"github.com/stowage-registry/stowage/shims/web"
)

// member is a source that has the package.
type member struct {
	source *v1.Source
	// refused is for an upstream's versions. A hosted package comes without its blocked ones.
	refused upstream.Refusals
	// One of these is set.
	hosted   *v1.Package
	document *upstreamPackument
	// index is nil for a hosted one until the members are merged.
	index *index
}

// members are those of a plan that have the package, in order.
type members struct {
	list []*member
	pkg  string
	// incomplete is why some source was left out that may have more: an outage, or a block.
	incomplete error
}

func (q *request) findMembers(ctx context.Context, plan upstream.Plan) (*members, error) {
	found := &members{pkg: q.pkg}
	var blocked error
	err := plan.Each(func(source *v1.Source) error {
		m, err := q.findMember(ctx, source)
		if err == nil && m.document != nil {
			m.refused, err = plan.Refused(ctx, source, q.pkg, m.index.candidates)
		}
		switch {
		case err == nil:
			found.list = append(found.list, m)
		case web.IsBlocked(err):
			blocked = cmp.Or(blocked, err)
			return nil // It takes nothing from the members before it.
		case upstream.IsOutage(err):
			found.incomplete = err
		}
		return err
	})
	if found.incomplete = cmp.Or(found.incomplete, blocked); err == nil && len(found.list) == 0 {
		err = blocked
	}
	return found, err
}

func (x *index) candidates(yield func(*v1.Candidate) bool) {
	for _, r := range x.releases {
		if !yield(upstream.Candidate(r.name, r.published)) {
			return
		}
	}
}

func (q *request) findMember(ctx context.Context, source *v1.Source) (*member, error) {
	if !upstream.IsRemote(source) {
		found, err := q.Backend.Catalog.GetPackage(ctx, &v1.GetPackageRequest{Repository: source.GetRepository(), Package: q.pkg})
		return &member{source: source, hosted: found.GetPackage()}, err
	}
	document, err := q.describePackument(ctx, source)
	if err != nil {
		return nil, err
	}
	x, err := q.upstreamIndex(ctx, document)
	if err == nil && len(x.releases) == 0 {
		err = web.NotFound("package %s has no versions in the upstream of %s", q.pkg, source.GetRepository())
	}
	return &member{source: source, document: document, index: x}, err
}

// onlyHosted returns the member that can be served as if it had been asked itself, or nil.
func (ms *members) onlyHosted() *member {
	if first := ms.list[0]; len(ms.list) == 1 && first.hosted != nil {
		return first
	}
	return nil
}

// identify returns a name for this set of members, and a state that changes with
// anything that they would serve.
func (ms *members) identify() (name, state string) {
	var names strings.Builder
	states := sha256.New()
	for _, m := range ms.list {
		names.WriteString(" " + m.source.GetRepository())
		if m.hosted != nil {
			_, _ = fmt.Fprintln(states, rendered.StampOf(m.hosted))
			continue
		}
		_, _ = fmt.Fprintln(states, m.document.state())
		for _, version := range slices.Sorted(maps.Keys(m.refused)) {
			_, _ = fmt.Fprintf(states, "%q %q\n", version, m.refused[version].GetNotice())
		}
	}
	return names.String(), string(states.Sum(nil))
}
