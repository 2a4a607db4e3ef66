// Package upstream is what shims share in serving remote and virtual repositories.
//
// A shim serves a read as if its repository were hosted, which costs a hosted one
// nothing. If the backend answers that it is not, the shim resolves the sources
// and goes through them.
package upstream

import (
	"cmp"
	"context"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/wire"
	"github.com/stowage-registry/stowage/shims/internal/kit"
	"github.com/stowage-registry/stowage/shims/web"
)

// IsNotHosted reports whether a read failed because its repository is not hosted.
func IsNotHosted(err error) bool {
	return client.HasReason(err, v1.ErrorReason_ERROR_REASON_NOT_HOSTED)
}

// Plan is who may serve one package to one caller.
type Plan struct {
	*v1.ResolveSourcesResponse
	backend         *client.Client
	repository, pkg string
}

// Resolve returns the plan, and the context of AsShim to follow it in. The other
// names are as in ResolveSourcesRequest.
func Resolve(ctx context.Context, config kit.Config, repository, pkg string, otherNames ...string) (context.Context, Plan, error) {
	ctx = wire.WithVia(web.AsShim(ctx, config.ShimKey), repository)
	resolved, err := config.Backend.Remotes.ResolveSources(ctx, &v1.ResolveSourcesRequest{Repository: repository, Package: pkg, OtherNames: otherNames})
	return ctx, Plan{resolved, config.Backend, repository, pkg}, err
}

// Write says what a request changes. The other names are as for Resolve.
type Write struct {
	Repository, Package, Version string
	OtherNames                   []string
}

// ForWriting returns the hosted repositories that take a write: at least one, and more
// only for a write that has no version.
// Under the context that it returns, the blocks of the repository that was asked apply too.
func ForWriting(ctx context.Context, backend *client.Client, write Write) (context.Context, []string, error) {
	targets, err := writeTargets(ctx, backend, write)
	return wire.WithVia(ctx, write.Repository), targets, err
}

func writeTargets(ctx context.Context, backend *client.Client, write Write) ([]string, error) {
	resolved, err := backend.Remotes.ResolveSources(ctx, &v1.ResolveSourcesRequest{
		Repository: write.Repository, Package: write.Package, Version: write.Version, OtherNames: write.OtherNames, ForWriting: true,
	})
	switch {
	case client.HasReason(err, v1.ErrorReason_ERROR_REASON_UNAUTHENTICATED), client.HasReason(err, v1.ErrorReason_ERROR_REASON_PERMISSION_DENIED):
		return []string{write.Repository}, nil // The write's own refusal names the role that it needs.
	case err == nil && len(resolved.GetPublishRepositories()) == 0:
		return nil, web.Invalid(v1.ErrorReason_ERROR_REASON_POLICY_VIOLATION,
			"%s takes no writes of %s: it is remote, or has no member that takes its publishes", write.Repository, cmp.Or(write.Package, "this"))
	}
	return resolved.GetPublishRepositories(), err
}

// IsRemote reports whether a source has an upstream.
func IsRemote(source *v1.Source) bool {
	return source.GetKind() == v1.RepositoryKind_REPOSITORY_KIND_REMOTE
}

// IsOutage reports whether a source could not say if it has something.
func IsOutage(err error) bool {
	reason := web.ReasonOf(err)
	return reason == v1.ErrorReason_ERROR_REASON_UNAVAILABLE || reason == v1.ErrorReason_ERROR_REASON_UPSTREAM_INVALID || reason == v1.ErrorReason_ERROR_REASON_BUSY
}

// First tries each source until one has the thing, or refuses it.
func (p Plan) First(try func(*v1.Source) error) error { return p.visit(try, true) }

// Each tries every source, for an answer that merges theirs. It fails if one
// refuses, or if none has the thing.
func (p Plan) Each(try func(*v1.Source) error) error { return p.visit(try, false) }

// visit passes over an upstream that is away, and then never answers "not found".
// It does not pass over a hosted member, whose place no other may take.
func (p Plan) visit(try func(*v1.Source) error, untilFound bool) error {
	var outage, absence error
	found := false
	for _, source := range p.GetSources() {
		switch err := try(source); {
		case err == nil && untilFound:
			return nil
		case err == nil:
			found = true
		case web.IsNotFound(err):
			absence = cmp.Or(absence, err)
		case IsRemote(source) && IsOutage(err):
			outage = cmp.Or(outage, err)
		default:
			return err
		}
	}
	if found {
		return nil
	}
	return cmp.Or(outage, absence, error(web.NotFound("%s not found in %s", p.pkg, p.repository)))
}

// Invalid is an upstream's answer that a shim cannot use.
func Invalid(source *v1.Source, format string, args ...any) *web.Problem {
	problem := web.Invalid(v1.ErrorReason_ERROR_REASON_UPSTREAM_INVALID, format, args...)
	problem.Message = "the upstream of " + source.GetRepository() + " " + problem.Message
	return problem
}
