package console

import (
	"cmp"
	"context"
	"mime"
	"net/http"
	"path"
	"slices"
	"strings"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/wire"
	"github.com/stowage-registry/stowage/shims/transfer"
	"github.com/stowage-registry/stowage/shims/view"
	"github.com/stowage-registry/stowage/shims/web"
)

type versionView struct {
	pkg string
	*v1.Version
	view.Page
	readme readme
	files  filePage
}

// filePage is a part of a version's files, of which a Maven snapshot can have thousands.
type filePage struct {
	files []*v1.File
	next  string
}

func (v *visit) version(ctx context.Context) error {
	target, err := v.target(v.repository)
	if err != nil {
		return err
	}
	subject := view.Subject{
		Package: v.field("name"), Target: target, Public: v.repository.GetPublic(),
		Backend: v.Backend, Memory: v.budget.Share(), MaxDocument: v.Limits.Manifest,
	}
	defer subject.Memory.Release()
	if v.field("version") == "" {
		subject.FoundByTag = v.field("tag")
	}
	if subject.Version, err = v.chooseVersion(ctx, subject.Package); err != nil {
		return err
	}
	shown := versionView{pkg: subject.Package, Version: subject.Version, files: pageOfFiles(subject.GetFiles(), v.field(pageField))}
	if shown.Page, err = v.format().Console.Describe(ctx, subject); err != nil {
		return err
	}
	if shown.readme, err = readmeOf(ctx, subject, shown.Readme); err != nil {
		return err
	}
	return v.show(v.packageFrame("Overview"), versionPage(v, shown))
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
	isMain := v.format().Console.IsMain
	at := slices.IndexFunc(listed.GetVersions(), func(one *v1.Version) bool { return isMain == nil || isMain(one) })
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

// readmeOf renders the format's own text, or else the version's file.
func readmeOf(ctx context.Context, subject view.Subject, text string) (readme, error) {
	at := slices.IndexFunc(subject.GetFiles(), func(file *v1.File) bool { return strings.EqualFold(file.GetName(), "README.md") })
	if text == "" && at >= 0 {
		content, err := subject.ReadStart(ctx, subject.GetFiles()[at], maxReadmeBytes+1)
		if err != nil {
			return readme{}, err
		}
		text = string(content)
	}
	return renderReadme(text, subject.Memory)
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
