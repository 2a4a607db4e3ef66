package generic

import (
	"context"
	"mime"
	"net/http"
	"path"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/internal/upstream"
	"github.com/stowage-registry/stowage/shims/transfer"
	"github.com/stowage-registry/stowage/shims/web"
)

func (q *request) get(ctx context.Context) error {
	err := transfer.Serve(ctx, q.w, q.r, q.Backend, q.open(q.repository), q.describe)
	if !upstream.IsNotHosted(err) {
		return err
	}
	ctx, plan, err := upstream.Resolve(ctx, q.Config, q.repository, q.pkg)
	if err != nil {
		return err
	}
	err = plan.First(func(source *v1.Source) error {
		if upstream.IsRemote(source) {
			return q.getRemote(ctx, plan, source)
		}
		return transfer.Serve(ctx, q.w, q.r, q.Backend, q.open(source.GetRepository()), q.describe)
	})
	if web.IsNotFound(err) {
		return q.notFound()
	}
	return err
}

func (q *request) notFound() error {
	return web.NotFound("%s not found in %s", q.location, q.repository)
}

// describe gives every file the same type, so that none is a page, a script or a
// style sheet of this origin.
func (q *request) describe(header http.Header, opened *v1.OpenFileResponse) error {
	header.Set("Content-Type", "application/octet-stream")
	header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": path.Base(q.file)}))
	header.Set("Last-Modified", upstream.DateOf(opened.GetFile()).Format(http.TimeFormat))
	// A file may be overwritten, so a cache must not guess a lifetime from its date.
	header.Set("Cache-Control", "no-cache")
	setChecksumHeaders(header, opened.GetFile().GetChecksums())
	return nil
}
