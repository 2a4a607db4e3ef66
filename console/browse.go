package console

import (
	"context"
	"net/http"
	"slices"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/web"
)

const (
	namespacePageField = "namespaces"
	// fewRepositories is the most that an instance can have and still count as new.
	fewRepositories = 10
)

type namespaceRow struct {
	name  string
	usage *v1.GetNamespaceUsageResponse
}

type repositoryRow struct {
	*v1.Repository
	// usage is nil for a visitor who reads it only because it is public.
	usage *v1.GetRepositoryUsageResponse
}

type repositoryList struct {
	rows []repositoryRow
	next string
}

type homeView struct {
	namespaces     []namespaceRow
	nextNamespaces string
	repositories   repositoryList
	// firstSteps is set while nothing has been published.
	firstSteps *firstSteps
}

func (v *visit) home(ctx context.Context) (err error) {
	var view homeView
	if view.repositories, err = v.listRepositories(ctx, ""); err != nil {
		return err
	}
	if v.caller == nil {
		if len(view.repositories.rows) == 0 {
			return v.redirect(v.signInLink())
		}
		return v.show(frame{title: "Browse"}, homePage(v, view))
	}
	listed, err := v.Backend.Namespaces.ListNamespaces(ctx, &v1.ListNamespacesRequest{PageSize: fewRepositories, PageToken: v.field(namespacePageField)})
	if err != nil {
		return err
	}
	view.nextNamespaces = listed.GetNextPageToken()
	for _, namespace := range listed.GetNamespaces() {
		usage, err := v.Backend.Usage.GetNamespaceUsage(ctx, &v1.GetNamespaceUsageRequest{Namespace: namespace.GetName()})
		if err != nil && !isGone(err) {
			return err
		}
		view.namespaces = append(view.namespaces, namespaceRow{namespace.GetName(), usage})
	}
	if rows := view.repositories.rows; v.field(pageField) == "" && len(rows) <= fewRepositories {
		holdsAny := slices.ContainsFunc(rows, func(row repositoryRow) bool { return row.usage.GetArtifactsCount() > 0 })
		if view.firstSteps, err = v.firstStepsIn(rows); holdsAny {
			view.firstSteps = nil
		}
	}
	if err != nil {
		return err
	}
	return v.show(frame{title: "Browse"}, homePage(v, view))
}

// isGone is true of something that was deleted just after it was listed.
func isGone(err error) bool {
	return web.ReasonOf(err) == v1.ErrorReason_ERROR_REASON_REPOSITORY_NOT_FOUND
}

func (v *visit) listRepositories(ctx context.Context, namespace string) (repositoryList, error) {
	listed, err := v.Backend.Repositories.ListRepositories(ctx, &v1.ListRepositoriesRequest{Namespace: namespace, PageSize: pageSize, PageToken: v.field(pageField)})
	if err != nil {
		return repositoryList{}, err
	}
	list := repositoryList{next: listed.GetNextPageToken()}
	for _, repository := range listed.GetRepositories() {
		row := repositoryRow{Repository: repository}
		if v.may(reader, repository.GetName()) && repository.GetKind() != v1.RepositoryKind_REPOSITORY_KIND_VIRTUAL {
			row.usage, err = v.Backend.Usage.GetRepositoryUsage(ctx, &v1.GetRepositoryUsageRequest{Repository: repository.GetName()})
			if err != nil && !isGone(err) {
				return repositoryList{}, err
			}
		}
		list.rows = append(list.rows, row)
	}
	return list, nil
}

// namespace answers for one that the caller has no part in as for one that does not exist.
func (v *visit) namespace(ctx context.Context) error {
	list, err := v.listRepositories(ctx, v.scope)
	switch {
	case err != nil || len(list.rows) > 0:
	case v.may(reader, v.scope):
		_, err = v.Backend.Namespaces.GetNamespace(ctx, &v1.GetNamespaceRequest{Namespace: v.scope})
	case v.caller == nil:
		return v.redirect(v.signInLink())
	default:
		err = web.Refuse(http.StatusNotFound, "there is no namespace of that name in which you may read anything")
	}
	if err != nil {
		return err
	}
	return v.show(v.scopeFrame("Repositories"), namespacePage(v, list))
}

func (v *visit) namespaceForm(context.Context) error {
	return v.show(frame{title: "New namespace", trail: v.trailTo(instance), narrow: true}, newNamespacePage(v))
}

func (v *visit) createNamespace(ctx context.Context) error {
	f := &form{visit: v}
	request := &v1.CreateNamespaceRequest{Namespace: v.typed("name"), QuotaBytes: f.size("quota")}
	if f.err == nil {
		_, f.err = v.Backend.Namespaces.CreateNamespace(ctx, request)
	}
	if f.err != nil {
		return v.refuse(ctx, f.err, (*visit).namespaceForm)
	}
	return v.redirect(v.to(request.GetNamespace(), "", noticeField, created))
}

func (l repositoryList) hasUsage() bool {
	return slices.ContainsFunc(l.rows, func(row repositoryRow) bool { return row.usage != nil })
}

func (l repositoryList) headings() []string {
	if l.hasUsage() {
		return []string{"Repository", "Kind", "#Downloads", "#Versions", "#Stored"}
	}
	return []string{"Repository", "Kind"}
}
