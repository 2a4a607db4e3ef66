package maven

import (
	"context"
	"slices"

	"github.com/stowage-registry/stowage/shims/internal/upstream"
	"github.com/stowage-registry/stowage/shims/web"
)

// memberListing lists a directory in one member. It is told of the remote members
// up to that one, whose refusals bind it. No listing asks an upstream.
type memberListing func(ctx context.Context, member *request, remotes []remote) ([]string, error)

func (q *request) entriesOfSources(ctx context.Context, pkg string, list memberListing) (entries []string, err error) {
	ctx, plan, err := q.resolve(ctx, pkg)
	if err != nil {
		return nil, err
	}
	var remotes []remote
	for _, source := range plan.GetSources() {
		if upstream.IsRemote(source) {
			remotes = append(remotes, q.remote(plan, source))
		}
		found, err := list(ctx, q.in(source.GetRepository()), remotes)
		if err != nil && !web.IsNotFound(err) {
			return nil, err
		}
		entries = append(entries, found...)
	}
	return entries, nil
}

func anyBlocks(remotes []remote, at coordinates) bool {
	return slices.ContainsFunc(remotes, func(r remote) bool { return r.checkBlocks(at) != nil })
}

func (q *request) groupEntriesOfSources(ctx context.Context) ([]string, error) {
	return q.entriesOfSources(ctx, "", func(ctx context.Context, member *request, _ []remote) ([]string, error) {
		return member.groupEntries(ctx)
	})
}

// artifactEntriesOfSources leaves out what is refused, since Ivy picks versions from a listing.
func (q *request) artifactEntriesOfSources(ctx context.Context) ([]string, error) {
	pkg, ok := packageAt(q.segments)
	if !ok {
		return nil, nil
	}
	return q.entriesOfSources(ctx, pkg, func(ctx context.Context, member *request, remotes []remote) (entries []string, err error) {
		for version, err := range member.versions(ctx, pkg) {
			if err != nil {
				return nil, err
			}
			isYoung := slices.ContainsFunc(remotes, func(r remote) bool {
				return r.repository == member.repository && r.checkAge(version.GetName(), version.GetPublishTime().AsTime()) != nil
			})
			if !isYoung && !anyBlocks(remotes, coordinates{pkg, version.GetName()}) {
				entries = append(entries, version.GetName()+"/")
			}
		}
		if _, err = member.cachedMetadata(ctx, pkg, "", member.artifactMetadata); err == nil {
			entries = append(entries, metadataName)
		}
		return entries, err
	})
}

func (q *request) versionEntriesOfSources(ctx context.Context) ([]string, error) {
	at, ok := coordinatesAt(q.segments)
	if !ok {
		return nil, nil
	}
	return q.entriesOfSources(ctx, at.pkg, func(ctx context.Context, member *request, remotes []remote) ([]string, error) {
		if anyBlocks(remotes, at) {
			return nil, nil
		}
		return member.versionEntries(ctx)
	})
}
