package oci

import (
	"context"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/internal/kit"
	"github.com/stowage-registry/stowage/shims/web"
)

const (
	backendPage = 1000
	// maxListed is also the default: some clients never follow a Link.
	maxListed = 100_000
)

func (q *request) wantedCount(fallback int) (int, error) {
	text := q.R.URL.Query().Get("n")
	if text == "" {
		return fallback, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 {
		return 0, web.Refuse(http.StatusBadRequest, "n must be a number of zero or more, not %.40q", text)
	}
	return min(n, fallback), nil
}

// linkNext points at the same list with other parameters.
func (q *request) linkNext(parameters url.Values) {
	q.W.Header().Set("Link", "<"+web.AskedURL(q.R).EscapedPath()+"?"+parameters.Encode()+`>; rel="next"`)
}

// warnIncomplete uses the header that the specification has for such a case.
func (q *request) warnIncomplete() {
	q.W.Header().Set("Warning", `299 - "an upstream is not answering, so this list may be incomplete"`)
}

// page takes n names, and links to the rest if there is any.
func (q *request) page(list func(after string, pageSize int32) iter.Seq2[string, error]) ([]string, error) {
	n, err := q.wantedCount(maxListed)
	if err != nil {
		return nil, err
	}
	names := []string{}
	for name, err := range list(web.Summary(q.R.URL.Query().Get("last"), 2*maxNameBytes), int32(min(n+1, backendPage))) {
		if err != nil {
			return nil, err
		}
		if len(names) == n {
			if n > 0 {
				q.linkNext(url.Values{"n": {strconv.Itoa(n)}, "last": {names[n-1]}})
			}
			break
		}
		names = append(names, name)
	}
	return names, nil
}

func (q *request) storedTags(ctx context.Context, after string, pageSize int32) iter.Seq2[string, error] {
	list := &v1.ListTagsRequest{Repository: q.Repository, Package: q.Package, StartAfter: after, PageSize: pageSize}
	return func(yield func(string, error) bool) {
		for tag, err := range client.All(ctx, q.Backend.Catalog.ListTags, list, (*v1.ListTagsResponse).GetTags) {
			if !yield(tag.GetName(), err) {
				return
			}
		}
	}
}

func (q *request) tags(ctx context.Context) error {
	var tags []string
	err := q.read(ctx, func(ctx context.Context, plan kit.Plan) (err error) {
		tags, err = q.page(func(after string, pageSize int32) iter.Seq2[string, error] {
			if source := plan.OnlyHosted(); source != nil {
				return q.in(source).storedTags(ctx, after, pageSize)
			}
			return q.mergedTags(ctx, plan, after, pageSize)
		})
		return err
	})
	if err != nil {
		return err
	}
	return web.WriteJSON(q.W, http.StatusOK, struct {
		Name string   `json:"name"`
		Tags []string `json:"tags"`
	}{q.askedName(), tags})
}

func (q *request) catalog(ctx context.Context) error {
	// Without a challenge, a client that has credentials would not send them.
	if q.R.Header.Get("Authorization") == "" {
		return web.Refuse(http.StatusUnauthorized, "authentication required")
	}
	images, err := q.page(func(after string, pageSize int32) iter.Seq2[string, error] {
		return func(yield func(string, error) bool) {
			list := &v1.ListRepositoriesRequest{Format: v1.Format_FORMAT_OCI, PageSize: backendPage}
			for repo, err := range client.All(ctx, q.Backend.Repositories.ListRepositories, list, (*v1.ListRepositoriesResponse).GetRepositories) {
				if err != nil {
					yield("", err)
					return
				}
				if !q.yieldImages(ctx, repo, after, pageSize, yield) {
					return
				}
			}
		}
	})
	if err != nil {
		return err
	}
	return web.WriteJSON(q.W, http.StatusOK, struct {
		Repositories []string `json:"repositories"`
	}{images})
}

func (q *request) yieldImages(ctx context.Context, repo *v1.Repository, after string, pageSize int32, yield func(string, error) bool) bool {
	if repo.GetKind() == v1.RepositoryKind_REPOSITORY_KIND_REMOTE {
		ctx = q.AsShim(ctx)
	} else if repo.GetKind() == v1.RepositoryKind_REPOSITORY_KIND_VIRTUAL {
		return true // Its images are listed under its members.
	}
	prefix := repo.GetName() + "/"
	list := &v1.ListPackagesRequest{Repository: repo.GetName(), PageSize: pageSize}
	if image, within := strings.CutPrefix(after, prefix); within {
		list.StartAfter = image
	} else if prefix < after {
		return true
	}
	for pkg, err := range client.All(ctx, q.Backend.Catalog.ListPackages, list, (*v1.ListPackagesResponse).GetPackages) {
		// It was deleted since it was listed, or the caller has lost the right to read it.
		if client.HasReason(err, v1.ErrorReason_ERROR_REASON_REPOSITORY_NOT_FOUND) || client.HasReason(err, v1.ErrorReason_ERROR_REASON_PERMISSION_DENIED) {
			break
		}
		if !yield(prefix+pkg.GetName(), err) {
			return false
		}
	}
	return true
}
