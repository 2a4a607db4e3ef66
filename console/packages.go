package console

import (
	"context"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

type packagesView struct {
	searchView
	// usage and upstream are nil without a granted role.
	usage      *v1.GetRepositoryUsageResponse
	upstream   *v1.GetUpstreamStatusResponse
	firstSteps *firstSteps
}

func (v *visit) packages(ctx context.Context) (err error) {
	view := packagesView{searchView: searchView{query: v.typed("q")}}
	if v.repository.GetKind() == v1.RepositoryKind_REPOSITORY_KIND_VIRTUAL {
		resolved, err := v.Backend.Remotes.ResolveSources(ctx, &v1.ResolveSourcesRequest{Repository: v.scope})
		if err != nil {
			return err
		}
		return v.show(v.scopeFrame("Packages"), membersPage(v, resolved))
	}
	if v.may(reader, v.scope) {
		view.usage, err = v.Backend.Usage.GetRepositoryUsage(ctx, &v1.GetRepositoryUsageRequest{Repository: v.scope})
		if err == nil && v.repository.GetKind() == v1.RepositoryKind_REPOSITORY_KIND_REMOTE {
			view.upstream, err = v.Backend.Remotes.GetUpstreamStatus(ctx, &v1.GetUpstreamStatusRequest{Repository: v.scope})
		}
	}
	if err == nil {
		view.rows, view.next, err = v.searchIn(ctx, v.repository, view.query, v.field(pageField), pageSize)
	}
	if err == nil && len(view.rows) == 0 && view.query == "" && v.field(pageField) == "" {
		view.firstSteps, err = v.firstStepsIn([]repositoryRow{{Repository: v.repository}})
	}
	if err != nil {
		return err
	}
	return v.show(v.scopeFrame("Packages"), packagesPage(v, view))
}

func (v *visit) versions(ctx context.Context) error {
	listed, err := v.Backend.Catalog.ListVersions(ctx, &v1.ListVersionsRequest{
		Repository: v.scope, Package: v.field("name"), Descending: true, WithTags: true, PageSize: pageSize, PageToken: v.field(pageField),
	})
	if err != nil {
		return err
	}
	return v.show(v.packageFrame("Versions"), versionsPage(v, listed))
}

func (v *visit) tags(ctx context.Context) error {
	listed, err := v.Backend.Catalog.ListTags(ctx, &v1.ListTagsRequest{
		Repository: v.scope, Package: v.field("name"), PageSize: pageSize, PageToken: v.field(pageField),
	})
	if err != nil {
		return err
	}
	return v.show(v.packageFrame("Tags"), tagsPage(v, listed))
}
