package npm

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/internal/rendered"
	"github.com/stowage-registry/stowage/shims/internal/upstream"
	"github.com/stowage-registry/stowage/shims/web"
)

// member is a source that has the package.
type member struct {
	source *v1.Source
	blocks blockList
	// One of these is set.
	hosted   *v1.Package
	document *upstreamPackument
	// index is nil for a hosted one until the members are merged.
	index *index
}

// members are those of a plan that have the package, in order.
type members struct {
	list []*member
	plan upstream.Plan
	pkg  string
	// unheard is why some source was left out that may have more: an outage, or a block.
	unheard error
}

func (q *request) findMembers(ctx context.Context, plan upstream.Plan) (*members, error) {
	found := &members{plan: plan, pkg: q.pkg}
	var blocks blockList
	var blocked error
	err := plan.Each(func(source *v1.Source) error {
		blocks = blocks.with(source)
		if blocked = blocks.checkPackage(q.pkg); blocked != nil {
			return nil // It takes nothing from the members before it.
		}
		m, err := q.findMember(ctx, source)
		if err == nil {
			m.blocks, found.list = blocks, append(found.list, m)
		} else if upstream.IsOutage(err) {
			found.unheard = err
		}
		return err
	})
	if found.unheard = cmp.Or(found.unheard, blocked); err == nil && len(found.list) == 0 {
		err = blocked
	}
	return found, err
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
	if first := ms.list[0]; len(ms.list) == 1 && first.hosted != nil && len(first.blocks) == 0 {
		return first
	}
	return nil
}

// identify returns a name for this set of members, and a state that changes with
// anything that they would serve.
func (ms *members) identify() (name, state string) {
	var names, states strings.Builder
	for _, m := range ms.list {
		names.WriteString(" " + m.source.GetRepository())
		if m.hosted != nil {
			fmt.Fprintln(&states, rendered.StampOf(m.hosted))
		} else {
			fmt.Fprintln(&states, m.document.state(), ms.countTooYoung(m))
		}
		for _, blocks := range m.blocks {
			for _, block := range blocks.source.GetBlocks() {
				fmt.Fprintf(&states, "%s %q %q\n", blocks.source.GetRepository(), block.GetVersions(), block.GetReason())
			}
		}
	}
	return names.String(), states.String()
}

// countTooYoung tells which they are too, since releases clear in the order of their dates.
func (ms *members) countTooYoung(m *member) (count int) {
	if m.source.GetMinAge() == nil {
		return 0
	}
	cutoff := ms.plan.GetNow().AsTime().Add(-m.source.GetMinAge().AsDuration())
	for _, r := range m.index.releases {
		if r.published.IsZero() || r.published.After(cutoff) {
			count++
		}
	}
	return count
}

// checkAge refuses a release with no date too, which could be of any age.
func checkAge(plan upstream.Plan, source *v1.Source, pkg string, r *release) error {
	switch {
	case source.GetMinAge() == nil:
		return nil
	case r.published.IsZero():
		return web.Refuse(http.StatusForbidden, "%s@%s has no date upstream, and %s has a minimum age", pkg, r.name, source.GetRepository())
	}
	return plan.CheckAge(source, pkg+"@"+r.name, r.published)
}
