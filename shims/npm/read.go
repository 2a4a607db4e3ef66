package npm

import (
	"context"
	"net/http"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/internal/rendered"
	"github.com/stowage-registry/stowage/shims/transfer"
	"github.com/stowage-registry/stowage/shims/web"
)

const tarballType = "application/octet-stream"

func (q *request) tarball(ctx context.Context) error {
	version, ok := versionOfTarball(q.pkg, q.subject)
	if !ok {
		return web.Refuse(http.StatusNotFound, "%.300q is not a tarball of %.300s", q.subject, q.pkg)
	}
	return transfer.Serve(ctx, q.w, q.r, q.Backend, q.openTarball(q.repository, version), describeTarball)
}

func (q *request) openTarball(repository, version string) *v1.OpenFileRequest {
	return &v1.OpenFileRequest{Repository: repository, AcceptSignedUrl: true, File: &v1.FileSelector{
		Package: q.pkg, By: &v1.FileSelector_Version{Version: version}, Name: fileStem(q.pkg, version) + tarballSuffix,
	}}
}

func describeTarball(header http.Header, _ *v1.OpenFileResponse) error {
	header["Content-Type"] = []string{tarballType}
	return nil
}

// version serves one manifest, by version or by tag.
func (q *request) version(ctx context.Context) error {
	get := &v1.GetVersionRequest{Repository: q.repository, Package: q.pkg, Selector: &v1.GetVersionRequest_Tag{Tag: q.subject}}
	if parsed, err := parseVersion(q.subject); err == nil {
		get.Selector = &v1.GetVersionRequest_Version{Version: parsed.String()}
	}
	found, err := q.Backend.Catalog.GetVersion(ctx, get)
	if err != nil {
		return err
	}
	served, err := servedManifest(q.repositoryURL(), q.pkg, found.GetVersion())
	if err != nil {
		return web.Refuse(http.StatusNotFound, "version %s of %s is not an npm package: %s", q.subject, q.pkg, err)
	}
	document, err := q.renderManifest(served)
	if err != nil {
		return err
	}
	return document.Serve(q.w, q.r, web.JSON)
}

func (q *request) renderManifest(served manifest) (*rendered.Document, error) {
	memory := q.budget.Share()
	defer memory.Release()
	builder := rendered.NewBuilder(memory)
	_, _ = builder.Write(served.appendAll(nil))
	return builder.Finish()
}

func (q *request) visibility(ctx context.Context) error {
	found, err := q.Backend.Repositories.GetRepository(ctx, &v1.GetRepositoryRequest{Repository: q.repository})
	if err != nil {
		return err
	}
	return web.WriteJSON(q.w, http.StatusOK, struct {
		Public bool `json:"public"`
	}{found.GetRepository().GetPublic()})
}
