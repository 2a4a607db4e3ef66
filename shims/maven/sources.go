package maven

import (
	"context"
	"slices"
	"unicode"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/internal/upstream"
	"github.com/stowage-registry/stowage/shims/web"
)

// in returns the same exchange as one with another repository.
func (q *request) in(repository string) *request {
	moved := *q
	moved.repository = repository
	return &moved
}

// readings are the names that a path of metadata could be about: a group, an
// artifact, or one of its versions. A file's path has only one reading.
func (p path) readings() []string {
	if !p.isMetadata() {
		return nil
	}
	directory := p.directory()
	names := []string{groupAt(directory)}
	if pkg, ok := packageAt(directory); ok {
		names = append(names, pkg)
	}
	if at, ok := coordinatesAt(directory); ok && (isSnapshot(at.version) || unicode.IsDigit(rune(at.version[0]))) {
		names = append(names, at.pkg)
	}
	return slices.DeleteFunc(names, func(name string) bool { return len(name) > maxPackageBytes })
}

// resolve returns the package's sources, less the upstreams that another reading
// of the path is kept from. Those readings are asked about apart, so that they can
// only take away: a merge rule or an age exception for com.acme:* would otherwise
// cover com.acme.secret:3d, whose path also reads as a version of com.acme:secret.
func (q *request) resolve(ctx context.Context, pkg string) (context.Context, upstream.Plan, error) {
	ctx, plan, err := upstream.Resolve(ctx, q.Config, q.repository, pkg)
	isRemoteMember := func(source *v1.Source) bool {
		return upstream.IsRemote(source) && source.GetRepository() != q.repository
	}
	others := q.readings()
	if err != nil || len(others) == 0 || !slices.ContainsFunc(plan.GetSources(), isRemoteMember) {
		return ctx, plan, err
	}
	_, allowed, err := upstream.Resolve(ctx, q.Config, q.repository, pkg, others...)
	plan.Sources = slices.DeleteFunc(plan.Sources, func(source *v1.Source) bool {
		return isRemoteMember(source) && !slices.ContainsFunc(allowed.GetSources(), func(other *v1.Source) bool {
			return other.GetRepository() == source.GetRepository()
		})
	})
	return ctx, plan, err
}

// remote is an exchange with one remote source of a plan.
type remote struct {
	*request
	plan   upstream.Plan
	source *v1.Source
}

func (q *request) remote(plan upstream.Plan, source *v1.Source) remote {
	return remote{q.in(source.GetRepository()), plan, source}
}

func (q *request) getFromSources(ctx context.Context, at coordinates) error {
	asShim, plan, err := q.resolve(ctx, at.pkg)
	if err != nil {
		return err
	}
	err = plan.First(func(source *v1.Source) error {
		if upstream.IsRemote(source) {
			return q.remote(plan, source).get(asShim, at)
		}
		return q.in(source.GetRepository()).getHostedFile(asShim, at)
	})
	if web.IsNotFound(err) {
		return q.notFound(ctx)
	}
	return err
}

// firstSnapshot merges nothing, since files are served by the first member that
// has them, and builds of two members do not belong together.
func (q *request) firstSnapshot(ctx context.Context, at coordinates) (found *renderedMetadata, err error) {
	ctx, plan, err := q.resolve(ctx, at.pkg)
	if err != nil {
		return nil, err
	}
	err = plan.First(func(source *v1.Source) (err error) {
		if upstream.IsRemote(source) {
			found, err = q.remote(plan, source).admittedSnapshot(ctx, at)
		} else {
			found, err = q.in(source.GetRepository()).hostedSnapshot(ctx, at)
		}
		return err
	})
	return found, err
}
