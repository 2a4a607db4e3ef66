package console

import (
	"cmp"
	"context"
	"errors"
	"io"
	"mime"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/wire"
	"github.com/stowage-registry/stowage/shims/transfer"
	"github.com/stowage-registry/stowage/shims/web"
)

type versionView struct {
	pkg string
	*v1.Version
	// foundByTag is the tag in the address, if that is what led to the version.
	foundByTag string
	install    []snippet
	readme     readme
	files      filePage
	// One of these is set for its format.
	npm   *npmFacts
	image *imageFacts
}

// filePage is a part of a version's files, of which a Maven snapshot can have thousands.
type filePage struct {
	files []*v1.File
	next  string
}

func (v *visit) version(ctx context.Context) error {
	view := versionView{pkg: v.field("name")}
	if v.field("version") == "" {
		view.foundByTag = v.field("tag")
	}
	var err error
	if view.Version, err = v.chooseVersion(ctx, view.pkg); err != nil {
		return err
	}
	lease := v.budget.Lease()
	defer lease.Release()
	switch v.repository.GetFormat() {
	case v1.Format_FORMAT_NPM:
		var text string
		view.npm, text = parseNPM(view.GetMetadata())
		view.readme, err = renderReadme(text, lease)
	case v1.Format_FORMAT_OCI:
		view.image, err = v.describeImage(ctx, view.pkg, view.Version, lease)
	default:
		view.readme, err = v.readmeAmong(ctx, view.GetFiles(), lease)
	}
	if err != nil {
		return err
	}
	view.files = pageOfFiles(view.GetFiles(), v.field(pageField))
	if view.install, err = v.installLines(view); err != nil {
		return err
	}
	return v.show(v.packageFrame("Overview"), versionPage(v, view))
}

// chooseVersion returns the version that the address names, or else the one that a client would get.
func (v *visit) chooseVersion(ctx context.Context, pkg string) (*v1.Version, error) {
	if name := v.field("version"); name != "" {
		return v.getVersion(ctx, pkg, name)
	}
	tag := cmp.Or(v.field("tag"), v.repository.GetPolicy().GetRequiredTag(), "latest")
	tagged, err := v.Backend.Catalog.GetVersion(ctx, &v1.GetVersionRequest{
		Repository: v.scope, Package: pkg, Selector: &v1.GetVersionRequest_Tag{Tag: tag}, WithTags: true,
	})
	if !web.IsNotFound(err) || v.field("tag") != "" {
		return tagged.GetVersion(), err
	}
	listed, err := v.Backend.Catalog.ListVersions(ctx, &v1.ListVersionsRequest{
		Repository: v.scope, Package: pkg, Descending: true, WithTags: true, PageSize: pageSize,
	})
	if err != nil {
		return nil, err
	}
	if len(listed.GetVersions()) == 0 {
		return nil, web.NotFound("package %s has no version in %s", pkg, v.scope)
	}
	// The last push to an image is often a signature.
	at := slices.IndexFunc(listed.GetVersions(), func(one *v1.Version) bool { return v.isOCI() && pullTag(one) != "" })
	return v.getVersion(ctx, pkg, listed.GetVersions()[max(at, 0)].GetName())
}

func (v *visit) getVersion(ctx context.Context, pkg, name string) (*v1.Version, error) {
	found, err := v.Backend.Catalog.GetVersion(ctx, &v1.GetVersionRequest{
		Repository: v.scope, Package: pkg, Selector: &v1.GetVersionRequest_Version{Version: name}, WithTags: true,
	})
	return found.GetVersion(), err
}

func pageOfFiles(all []*v1.File, after string) filePage {
	files := slices.DeleteFunc(slices.Clone(all), func(file *v1.File) bool { return file.GetName() <= after })
	slices.SortFunc(files, func(a, b *v1.File) int { return strings.Compare(a.GetName(), b.GetName()) })
	if len(files) <= pageSize {
		return filePage{files: files}
	}
	return filePage{files[:pageSize], files[pageSize-1].GetName()}
}

func totalSize(files []*v1.File) (bytes int64) {
	for _, file := range files {
		bytes += file.GetSize()
	}
	return bytes
}

func (v *visit) readmeAmong(ctx context.Context, files []*v1.File, lease *web.Lease) (readme, error) {
	at := slices.IndexFunc(files, func(file *v1.File) bool { return strings.EqualFold(file.GetName(), "README.md") })
	if at < 0 || files[at].GetSize() == 0 {
		return readme{}, nil
	}
	text, err := v.readStart(ctx, files[at], maxReadmeBytes+1, lease)
	if err != nil {
		return readme{}, err
	}
	return renderReadme(string(text), lease)
}

// readStart reads by digest, so that looking at a page is no download and no use of the
// version. A file that the store has lost reads as empty, and the rest of the page shows.
func (v *visit) readStart(ctx context.Context, file *v1.File, limit int64, lease *web.Lease) ([]byte, error) {
	stream, err := v.Backend.Blobs.ReadBlob(ctx, &v1.ReadBlobRequest{
		Repository: v.scope, Range: &v1.ByteRange{Length: limit},
		File: &v1.FileSelector{Package: file.GetPackage(), By: &v1.FileSelector_Digest{Digest: "sha256:" + file.GetChecksums().GetSha256()}},
	})
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	content := lease.Buffer()
	for err == nil {
		var message *v1.ReadBlobResponse
		if message, err = stream.Receive(); err == nil {
			_, err = content.Write(message.GetChunk())
		}
	}
	switch {
	case errors.Is(err, io.EOF):
		return content.Bytes(), nil
	case client.HasReason(err, v1.ErrorReason_ERROR_REASON_OBJECT_MISSING):
		return nil, nil
	default:
		return nil, err
	}
}

// download is here because the cookie opens no other route. It is not bound by the time limit of pages.
func (v *visit) download(ctx context.Context) error {
	ctx = wire.WithCaller(v.r.Context(), wire.CallerOf(ctx))
	name := v.field("file")
	open := &v1.OpenFileRequest{
		Repository: v.scope, File: &v1.FileSelector{Package: v.field("name"), By: &v1.FileSelector_Version{Version: v.field("version")}, Name: name},
	}
	return transfer.Serve(ctx, v.w, v.r, v.Backend, open, func(header http.Header, _ *v1.OpenFileResponse) error {
		header.Set("Content-Type", "application/octet-stream")
		header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": path.Base(name)}))
		return nil
	})
}
