package oci

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/internal/upstream"
	"github.com/stowage-registry/stowage/shims/web"
)

// mergedList is a list that every source adds to.
type mergedList[T any] struct {
	hosted func(context.Context, *request) ([]T, error)
	remote func(context.Context, *mirror) ([]T, error)
	// reference is the tag or digest by which an entry is pulled.
	reference func(T) string
}

// collect returns the entries in the order of their references.
func (l mergedList[T]) collect(ctx context.Context, q *request) ([]T, error) {
	ctx, plan, err := q.resolve(ctx)
	if err != nil {
		return nil, err
	}
	var merged []T
	err = plan.Each(func(source *v1.Source) (err error) {
		var listed []T
		if upstream.IsRemote(source) {
			listed, err = l.served(ctx, q.mirror(plan, source))
		} else {
			listed, err = l.hosted(ctx, q.in(source.GetRepository()))
		}
		if web.IsBlocked(err) && len(merged) > 0 {
			return nil // It takes nothing from the members before it.
		}
		if err == nil {
			merged = append(merged, listed...)
		}
		return err
	})
	slices.SortStableFunc(merged, func(a, b T) int { return strings.Compare(l.reference(a), l.reference(b)) })
	return slices.CompactFunc(merged, func(a, b T) bool { return l.reference(a) == l.reference(b) }), err
}

// served is an upstream's list without what is blocked.
func (l mergedList[T]) served(ctx context.Context, m *mirror) ([]T, error) {
	listed, err := l.remote(ctx, m)
	if err != nil {
		return nil, err
	}
	references := make([]string, len(listed))
	for i, entry := range listed {
		references[i] = l.reference(entry)
	}
	blocked, err := m.plan.Blocked(ctx, m.source, m.image, references)
	return slices.DeleteFunc(listed, func(entry T) bool { return blocked[l.reference(entry)] != nil }), err
}

func (q *request) mergedTagsPage(ctx context.Context) ([]string, error) {
	memory := q.budget.Share()
	defer memory.Release()
	tags, err := mergedList[string]{
		hosted:    func(ctx context.Context, member *request) ([]string, error) { return member.allStoredTags(ctx, memory) },
		remote:    func(ctx context.Context, member *mirror) ([]string, error) { return member.listTags(ctx, memory) },
		reference: func(tag string) string { return tag },
	}.collect(ctx, q)
	if err != nil {
		return nil, err
	}
	return q.page(func(after string, _ int32) iter.Seq2[string, error] {
		return func(yield func(string, error) bool) {
			for _, tag := range tags {
				if tag > after && !yield(tag, nil) {
					return
				}
			}
		}
	})
}

func (q *request) allStoredTags(ctx context.Context, memory *web.Share) (tags []string, _ error) {
	for tag, err := range q.storedTags(ctx, "", backendPage) {
		if err == nil {
			err = memory.Grow(len(tag.GetName()))
		}
		if err != nil {
			return nil, err
		}
		tags = append(tags, tag.GetName())
	}
	return tags, nil
}

// mergedReferrersPage returns up to n referrers, and the last of them if more follow.
func (q *request) mergedReferrersPage(ctx context.Context, subject digest.Digest, artifactType string, after digest.Digest, n int) (body []byte, last string, err error) {
	memory := q.budget.Share()
	defer memory.Release()
	all, err := mergedList[referrer]{
		hosted: func(ctx context.Context, member *request) ([]referrer, error) {
			return member.allStoredReferrers(ctx, subject, memory)
		},
		remote: func(ctx context.Context, member *mirror) ([]referrer, error) {
			return member.listReferrers(ctx, subject, memory)
		},
		reference: func(one referrer) string { return one.Digest.String() },
	}.collect(ctx, q)
	if err != nil && !web.IsNotFound(err) {
		return nil, "", err
	}
	all = slices.DeleteFunc(all, func(one referrer) bool {
		return one.Digest <= after || artifactType != "" && artifactType != one.ArtifactType
	})
	for n = min(n, len(all)); ; n /= 2 {
		body, err = encodeVerbatim(referrersIndex{SchemaVersion: 2, MediaType: ocispec.MediaTypeImageIndex, Manifests: append([]referrer{}, all[:n]...)})
		if int64(len(body)) <= q.Limits.Manifest || n <= 1 {
			break
		}
	}
	if n < len(all) {
		last = all[n-1].Digest.String()
	}
	return body, last, err
}

// allStoredReferrers reports none as an absence, so that an upstream's outage does not pass for an empty list.
func (q *request) allStoredReferrers(ctx context.Context, subject digest.Digest, memory *web.Share) (found []referrer, _ error) {
	list := &v1.ListVersionsRequest{Repository: q.repository, Package: q.image, RefersTo: subject.String(), Detailed: true, PageSize: backendPage}
	for version, err := range client.All(ctx, q.Backend.Catalog.ListVersions, list, (*v1.ListVersionsResponse).GetVersions) {
		if err == nil {
			err = memory.Grow(len(version.GetMetadata()))
		}
		if err != nil {
			return nil, err
		}
		if described, ok := describe(version); ok {
			found = append(found, described)
		}
	}
	if len(found) == 0 {
		return nil, web.NotFound("%s has no referrers in %s", subject, q.repository)
	}
	return found, nil
}
