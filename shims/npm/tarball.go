package npm

import (
	"cmp"
	"context"
	"net/http"

	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	naming "github.com/stowage-registry/stowage/internal/ecosystem/npm"
	"github.com/stowage-registry/stowage/shims/internal/kit"
	"github.com/stowage-registry/stowage/shims/web"
)

const tarballType = "application/octet-stream"

// tarball serves from the source that a packument takes its version from.
func (q *request) tarball(ctx context.Context, plan kit.Plan) error {
	name, ok := spellingInTarball(q.Package, q.subject)
	if !ok {
		return web.Refuse(http.StatusNotFound, "%.300q is not a tarball of %.300s", q.subject, q.Package)
	}
	// unlisted are remotes that do not list the version now, and may have cached it.
	var unlisted []*kit.Request
	// outcome is of the member that lists the version. No other may stand in for it.
	var outcome error
	err := plan.First(func(source *kit.Request) error {
		if !source.IsRemote() {
			return serveTarball(ctx, source, naming.Identity(name), nil)
		}
		// When no other member could list it, a cached tarball needs no packument.
		if source == plan.Sources[len(plan.Sources)-1] {
			if err := serveTarball(ctx, source, name, nil); !web.IsNotFound(err) {
				return err
			}
		} else {
			unlisted = append(unlisted, source)
			if blocked, err := source.Blocked(ctx, name); err != nil || len(blocked) > 0 {
				return cmp.Or(err, blocked[name].Err)
			}
		}
		m, err := q.indexes.Read(ctx, source)
		if err != nil {
			return err
		}
		r := m.Index.find(name)
		if r == nil {
			return web.NotFound("version %.300s of %s not found in %s or its upstream", name, q.Package, source.Repository)
		}
		if outcome = source.Admit(ctx, r.name, r.published); outcome == nil {
			outcome = serveTarball(ctx, source, r.name, r)
		}
		return nil
	})
	if !web.IsNotFound(err) && !kit.IsOutage(err) {
		return cmp.Or(err, outcome)
	}
	for _, source := range unlisted {
		if err := serveTarball(ctx, source, name, nil); !web.IsNotFound(err) {
			return err
		}
	}
	return err
}

// serveTarball serves what is stored, or else the upstream's release if there is one.
func serveTarball(ctx context.Context, source *kit.Request, version string, r *release) error {
	name := fileStem(source.Package, version) + tarballSuffix
	selector := &v1.FileSelector{Package: source.Package, By: &v1.FileSelector_Version{Version: version}, Name: name}
	return source.ServeFile(ctx, kit.File{Selector: selector, Describe: kit.ContentType(tarballType), Fetch: func() (*v1.FetchRequest, error) {
		if r == nil {
			return nil, web.NotFound("%s is not cached", name)
		}
		spec := &v1.VersionSpec{Name: r.name}
		if parsed, ok := naming.ParseLoosely(r.name); ok {
			spec.SortKey, spec.Prerelease = parsed.SortKey(), parsed.IsPrerelease()
		}
		if !r.published.IsZero() {
			spec.PublishTime = timestamppb.New(r.published)
		}
		fetch := source.FileFetch(r.tarball, spec, &v1.FileSpec{Name: name, MediaType: tarballType, CountsAsDownload: true, Essential: true})
		fetch.Checks.Expected = r.digest.checksums()
		return fetch, nil
	}})
}
