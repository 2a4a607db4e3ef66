package oci

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/internal/kit"
	"github.com/stowage-registry/stowage/shims/web"
)

// mergeLists returns the entries of all sources that are not blocked, in the order of the tags
// or digests by which they are pulled.
func mergeLists[T any](ctx context.Context, q *request, plan kit.Plan, reference func(T) string, list func(*request) ([]T, error)) ([]T, error) {
	var merged []T
	_, err := plan.Each(func(source *kit.Request) error {
		member := q.in(source)
		listed, err := list(member)
		if err == nil && member.IsRemote() {
			references := make([]string, len(listed))
			for i, entry := range listed {
				references[i] = reference(entry)
			}
			var blocked kit.Refusals
			blocked, err = member.Blocked(ctx, references...)
			listed = slices.DeleteFunc(listed, func(entry T) bool { return blocked[reference(entry)].Err != nil })
		}
		if err == nil {
			merged = append(merged, listed...)
		}
		return err
	})
	slices.SortStableFunc(merged, func(a, b T) int { return strings.Compare(reference(a), reference(b)) })
	return slices.CompactFunc(merged, func(a, b T) bool { return reference(a) == reference(b) }), err
}

func (q *request) mergedTags(ctx context.Context, plan kit.Plan, after string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		memory := q.Budget.Share()
		defer memory.Release()
		tags, err := mergeLists(ctx, q, plan, func(tag string) string { return tag }, func(member *request) ([]string, error) {
			if member.IsRemote() {
				return member.listTags(ctx, memory)
			}
			return member.allStoredTags(ctx, memory)
		})
		if err != nil {
			yield("", err)
			return
		}
		for _, tag := range tags {
			if tag > after && !yield(tag, nil) {
				return
			}
		}
	}
}

func (q *request) allStoredTags(ctx context.Context, memory *web.Share) (tags []string, _ error) {
	for tag, err := range q.storedTags(ctx, "", backendPage) {
		if err == nil {
			err = memory.Grow(len(tag))
		}
		if err != nil {
			return nil, err
		}
		tags = append(tags, tag)
	}
	return tags, nil
}

// mergedReferrersPage returns referrers after the cursor, and the last of them if more follow.
func (q *request) mergedReferrersPage(ctx context.Context, plan kit.Plan, wanted referrersQuery) (body []byte, last string, err error) {
	memory := q.Budget.Share()
	defer memory.Release()
	digestOf := func(one referrer) string { return one.Digest.String() }
	all, err := mergeLists(ctx, q, plan, digestOf, func(member *request) ([]referrer, error) {
		if member.IsRemote() {
			return member.listReferrers(ctx, wanted.subject, memory)
		}
		return member.allStoredReferrers(ctx, wanted.subject, memory)
	})
	if err != nil && !web.IsNotFound(err) {
		return nil, "", err
	}
	all = slices.DeleteFunc(all, func(one referrer) bool { return digestOf(one) <= wanted.cursor || !wanted.matches(one) })
	n := min(wanted.count, len(all))
	for ; ; n /= 2 {
		body, err = encodeReferrers(all[:n])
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
	list := &v1.ListVersionsRequest{Repository: q.Repository, Package: q.Package, RefersTo: subject.String(), Detailed: true, PageSize: backendPage}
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
		return nil, web.NotFound("%s has no referrers in %s", subject, q.Repository)
	}
	return found, nil
}
