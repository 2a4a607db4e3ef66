package generic

import (
	"context"
	"path"
	"slices"
	"strings"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/internal/upstream"
)

var pageExtensions = []string{".html", ".htm", ".xhtml"}

// getRemote serves UPSTREAM/PACKAGE/VERSION/FILE, which is taken never to change.
func (q *request) getRemote(ctx context.Context, plan upstream.Plan, source *v1.Source) error {
	file := upstream.File{
		Open: q.open(source.GetRepository()), Now: plan.GetNow().AsTime(), Describe: q.describe,
		Fetch: func() (*v1.FetchRequest, error) {
			return &v1.FetchRequest{
				Repository: source.GetRepository(), Package: q.pkg, Urls: []string{q.below(source.GetUpstreamUrl())},
				Target: &v1.FetchRequest_File{File: &v1.CachedFile{Version: q.versionSpec(), File: q.fileSpec()}},
				Checks: &v1.BodyChecks{MaxSize: q.Limits.PackageFile, AllowHtml: slices.Contains(pageExtensions, strings.ToLower(path.Ext(q.file)))},
			}, nil
		},
	}
	return upstream.Serve(ctx, q.w, q.r, q.Backend, file)
}
