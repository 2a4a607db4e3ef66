package maven

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	naming "github.com/stowage-registry/stowage/internal/ecosystem/maven"
	"github.com/stowage-registry/stowage/shims/internal/upstream"
	"github.com/stowage-registry/stowage/shims/web"
)

// merge gathers the metadata of a package's sources, in their order.
type merge struct {
	pkg   string
	parts []mergePart
	// refused is of the sources so far. It binds the later ones, whose files of those
	// versions would not be served.
	refused map[string]error
	// refusal is why the highest version so far was left out.
	refusal error
}

type mergePart struct {
	*renderedMetadata
	hidden map[string]bool
}

func (q *request) mergedMetadata(ctx context.Context, pkg string) (*renderedMetadata, error) {
	ctx, plan, err := q.resolve(ctx, pkg)
	if err != nil {
		return nil, err
	}
	m := &merge{pkg: pkg, refused: map[string]error{}}
	key := []string{"merged", pkg}
	var outage error
	err = plan.Each(func(source *v1.Source) error {
		key = append(key, source.GetRepository())
		var found *renderedMetadata
		var err error
		if member := q.in(source.GetRepository()); upstream.IsRemote(source) {
			found, err = m.readRemote(ctx, q.remote(plan, source))
		} else {
			found, err = member.cachedMetadata(ctx, pkg, "", member.artifactMetadata)
		}
		switch {
		case err == nil:
			m.add(found)
		case web.IsBlocked(err):
			m.refusal = err
			return errNoMetadata // It takes nothing from the members before it.
		case upstream.IsRemote(source) && upstream.IsOutage(err):
			outage = err
		}
		return err
	})
	var merged *renderedMetadata
	if err == nil {
		merged, err = q.metadata.GetMerged(ctx, strings.Join(key, "\n"), m.state(), func(context.Context) (*renderedMetadata, error) {
			return m.render(q.budget)
		})
	}
	if web.IsNotFound(err) {
		return nil, cmp.Or(m.refusal, outage, err)
	}
	return merged, err
}

func (m *merge) readRemote(ctx context.Context, r remote) (*renderedMetadata, error) {
	found, err := r.fetchMetadata(ctx, coordinates{pkg: m.pkg})
	if err != nil {
		return nil, err
	}
	blocked, err := r.plan.Blocked(ctx, r.source, m.pkg, found.content.versions())
	if err != nil {
		return nil, err
	}
	for version := range blocked {
		m.refused[version] = blocked.Of(version)
	}
	return found, r.addYoung(ctx, m.pkg, found.content, m.refused)
}

func (m *merge) add(found *renderedMetadata) {
	part := mergePart{found, map[string]bool{}}
	for _, version := range found.content.versions() {
		if refusal := m.refused[version]; refusal != nil {
			part.hidden[version], m.refusal = true, refusal
		}
	}
	m.parts = append(m.parts, part)
}

// state changes whenever the rendering would.
func (m *merge) state() string {
	hash := sha256.New()
	for _, part := range m.parts {
		_, _ = fmt.Fprintf(hash, "%s %q\n", part.sums.GetSha256(), slices.Sorted(maps.Keys(part.hidden)))
	}
	return string(hash.Sum(nil))
}

func (m *merge) render(budget *web.Budget) (*renderedMetadata, error) {
	var versions []string
	var plugins []plugin
	var updated string
	prefixes := map[string]bool{}
	for _, part := range m.parts {
		updated = max(updated, part.content.lastUpdated())
		for _, version := range part.content.versions() {
			if !part.hidden[version] {
				versions = append(versions, version)
			}
		}
		for _, one := range part.content.plugins() {
			if !prefixes[one.Prefix] {
				plugins, prefixes[one.Prefix] = append(plugins, one), true
			}
		}
	}
	naming.SortVersions(versions)
	document, err := newIndex(m.pkg, slices.Compact(versions), plugins, updated)
	if err != nil {
		return nil, err
	}
	return document.render(budget)
}
