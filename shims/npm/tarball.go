package npm

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	naming "github.com/stowage-registry/stowage/internal/ecosystem/npm"
	"github.com/stowage-registry/stowage/shims/internal/upstream"
	"github.com/stowage-registry/stowage/shims/transfer"
	"github.com/stowage-registry/stowage/shims/web"
)

// sourcedTarball serves a tarball from the member that a packument takes its version from.
func (q *request) sourcedTarball(ctx context.Context, plan upstream.Plan) error {
	name, _ := spellingInTarball(q.pkg, q.subject) // The hosted attempt has checked it.
	sources := plan.GetSources()
	// unlisted are remotes that do not list the version now, and may have cached it.
	var unlisted []*v1.Source
	// outcome is of the member that lists the version. No other may stand in for it.
	var outcome error
	err := plan.First(func(source *v1.Source) error {
		if !upstream.IsRemote(source) {
			return transfer.Serve(ctx, q.w, q.r, q.Backend, q.openTarball(source.GetRepository(), naming.Identity(name)), describeTarball)
		}
		// When no other member could list it, a cached tarball needs no packument.
		if source == sources[len(sources)-1] {
			if err := q.cachedTarball(ctx, source, name); !web.IsNotFound(err) {
				return err
			}
		} else {
			unlisted = append(unlisted, source)
			if blocked, err := plan.Blocked(ctx, source, q.pkg, []string{name}); err != nil || len(blocked) > 0 {
				return cmp.Or(err, blocked.Of(name))
			}
		}
		r, err := q.findRelease(ctx, source, name)
		if err == nil {
			outcome = q.upstreamTarball(ctx, plan, source, r)
		}
		return err
	})
	if !web.IsNotFound(err) && !upstream.IsOutage(err) {
		return cmp.Or(err, outcome)
	}
	for _, source := range unlisted {
		if err := q.cachedTarball(ctx, source, name); !web.IsNotFound(err) {
			return err
		}
	}
	return err
}

func (q *request) findRelease(ctx context.Context, source *v1.Source, name string) (*release, error) {
	m, err := q.findMember(ctx, source)
	if err != nil {
		return nil, err
	}
	if r := cmp.Or(m.index.byName[name], m.index.byName[naming.Identity(name)]); r != nil {
		return r, nil
	}
	return nil, web.NotFound("version %.300s of %s not found in %s or its upstream", name, q.pkg, source.GetRepository())
}

func (q *request) cachedTarball(ctx context.Context, source *v1.Source, name string) error {
	file := upstream.File{
		Open: q.openTarball(source.GetRepository(), name), Describe: describeTarball,
		Fetch: func() (*v1.FetchRequest, error) { return nil, web.NotFound("it is not cached") },
	}
	return upstream.Serve(ctx, q.w, q.r, q.Backend, file)
}

func (q *request) upstreamTarball(ctx context.Context, plan upstream.Plan, source *v1.Source, r *release) error {
	if err := plan.Admit(ctx, source, q.pkg, r.name, r.published); err != nil {
		return err
	}
	spec := &v1.VersionSpec{Name: r.name}
	if parsed, ok := naming.ParseLoosely(r.name); ok {
		spec.SortKey, spec.Prerelease = parsed.SortKey(), parsed.IsPrerelease()
	}
	if !r.published.IsZero() {
		spec.PublishTime = timestamppb.New(r.published)
	}
	fetch := &v1.FetchRequest{
		Repository: source.GetRepository(), Package: q.pkg, Urls: []string{r.tarball},
		Checks: &v1.BodyChecks{MaxSize: q.Limits.PackageFile, Expected: r.digest.checksums()},
		Target: &v1.FetchRequest_File{File: &v1.CachedFile{Version: spec, File: &v1.FileSpec{
			Name: fileStem(q.pkg, r.name) + tarballSuffix, MediaType: tarballType, CountsAsDownload: true, Essential: true,
		}}},
	}
	return upstream.Serve(ctx, q.w, q.r, q.Backend, upstream.File{
		Open: q.openTarball(source.GetRepository(), r.name), Describe: describeTarball, Now: plan.GetNow().AsTime(),
		Fetch: func() (*v1.FetchRequest, error) { return fetch, nil },
	})
}
