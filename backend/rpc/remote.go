package rpc

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/stowage-registry/stowage/backend/auth"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/names"
	"github.com/stowage-registry/stowage/backend/policy"
	"github.com/stowage-registry/stowage/backend/remote"
	"github.com/stowage-registry/stowage/backend/repository"
	"github.com/stowage-registry/stowage/backend/rpc/convert"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

const (
	maxOtherNames    = 10
	maxFilteredNames = 100_000
)

type remoteService struct{ *Parts }

// routeIn takes a package's own name first.
func (p *Parts) routeIn(ctx context.Context, repo *repository.Repository, packages []string) (repository.Route, error) {
	var parents []string
	if rules := p.Policy.Ecosystem(repo.Format); rules != nil && len(packages) > 0 {
		parents = rules.ParentsOf(packages[0])
	}
	return p.Repositories.Route(ctx, repo, packages, parents, callOf(ctx).canRead)
}

func (s remoteService) route(ctx context.Context, packages []string) (repository.Route, error) {
	c := callOf(ctx)
	route, err := s.routeIn(ctx, c.repository, packages)
	// A client sends its credentials only after a refusal.
	if err == nil && route.Hidden && len(route.Sources) == 0 && c.principal.Anonymous() {
		err = fault.New(fault.Unauthenticated,
			"authentication required: %s is public, but the members that could have this are not: send a token that can read them", c.scope)
	}
	return route, err
}

// describe returns a source with the rules that it has for a package, which may have no name.
func (s remoteService) describe(ctx context.Context, source *repository.Repository, packages []string, request *v1.ResolveSourcesRequest) (*v1.Source, error) {
	c := callOf(ctx)
	described := &v1.Source{Repository: source.Name.String(), Kind: source.Kind}
	if source.Remote != nil && c.mayFill(source) == nil {
		described.UpstreamUrl, described.MirrorOf = source.Remote.Settings.GetUpstreamUrl(), source.Remote.Settings.GetMirrorOf()
	}
	if age := policy.MinAge(source, packages); age > 0 {
		described.MinAge = durationpb.New(age)
	}
	if len(packages) == 0 {
		return described, nil
	}
	var via *repository.Repository
	if c.repository.Virtual != nil {
		via = c.repository
	}
	verdicts, err := s.verdictsIn(ctx, source, via, packages[0])
	described.Blocks, described.HasPolicy = verdicts.Blocks(), verdicts.HasPolicy()
	switch {
	case err != nil:
	case source.Remote == nil && len(described.GetBlocks()) == 0:
		var isThere bool
		isThere, err = s.Catalog.HasPackage(ctx, source, packages[0])
		described.Absent = !isThere
	case described.GetUpstreamUrl() != "" && request.GetDocument() != "" && verdicts.CheckName(request.GetDocumentVersion()) == nil:
		var head *remote.Head
		if head, err = s.Remotes.CurrentDocument(ctx, source, remote.DocumentSelector(packages[0], request.GetDocument())); head != nil {
			described.Document, described.DocumentUrlHash = fetchedProto(*head), head.Source
		}
	}
	return described, err
}

func (s remoteService) ResolveSources(ctx context.Context, request *v1.ResolveSourcesRequest) (*v1.ResolveSourcesResponse, error) {
	packages := slices.DeleteFunc(append([]string{request.GetPackage()}, request.GetOtherNames()...), func(name string) bool { return name == "" })
	err := names.CheckSize("the list of other names", len(request.GetOtherNames()), maxOtherNames)
	for _, name := range packages {
		err = cmp.Or(err, names.CheckEntry("package", name))
	}
	if err != nil {
		return nil, err
	}
	var route repository.Route
	if request.GetForWriting() {
		route, err = s.routeIn(ctx, repositoryOf(ctx), packages)
		route.Sources = nil
	} else {
		route, err = s.route(ctx, packages)
	}
	if err != nil {
		return nil, err
	}
	response := &v1.ResolveSourcesResponse{Now: timestamppb.New(s.Remotes.Clock.Now()), HasUnreadableMembers: route.Hidden}
	if virtual := repositoryOf(ctx).Virtual; virtual != nil {
		response.HasUnreadableRemote = slices.ContainsFunc(virtual.Members, func(member repository.Member) bool {
			return member.Kind == repository.KindRemote && !member.Deleted && !callOf(ctx).canRead(member.Repository)
		})
	}
	for _, source := range route.Sources {
		described, err := s.describe(ctx, source, packages, request)
		if err != nil {
			return nil, err
		}
		response.Sources = append(response.Sources, described)
	}
	for _, target := range route.PublishFor(request.GetVersion()) {
		if response.GetPublishRepository() == "" {
			response.PublishRepository, response.MayPublish = target.Name.String(), callOf(ctx).principal.Has(auth.Publisher, target.Name)
		}
		response.PublishRepositories = append(response.PublishRepositories, target.Name.String())
	}
	return response, nil
}

func (s remoteService) FilterNames(ctx context.Context, request *v1.FilterNamesRequest) (*v1.FilterNamesResponse, error) {
	if err := names.CheckSize("the list of names", len(request.GetNames()), maxFilteredNames); err != nil {
		return nil, err
	}
	route, err := s.route(ctx, nil)
	at := slices.IndexFunc(route.Sources, func(source *repository.Repository) bool { return source.Remote != nil })
	if err != nil || at < 0 {
		return &v1.FilterNamesResponse{}, err
	}
	if err := callOf(ctx).mayFill(route.Sources[at]); err != nil {
		return nil, err
	}
	source, err := s.describe(ctx, route.Sources[at], nil, nil)
	if err != nil {
		return nil, err
	}
	valid := slices.DeleteFunc(slices.Clone(request.GetNames()), func(name string) bool { return names.CheckEntry("package", name) != nil })
	showable, err := s.Repositories.FilterNames(ctx, repositoryOf(ctx), route.Sources[at], valid)
	return &v1.FilterNamesResponse{Source: source, Names: showable}, err
}

func (s remoteService) CacheVersion(ctx context.Context, request *v1.CacheVersionRequest) (*v1.CacheVersionResponse, error) {
	given := request.GetPublication()
	if given.GetVersion() == nil || slices.ContainsFunc(given.GetFiles(), func(file *v1.FileSpec) bool { return file.GetDigest() == "" }) {
		return nil, fault.New(fault.InvalidArgument, "a version is cached over digests that its package holds")
	}
	publication, err := s.parsePublication(ctx, given, 0)
	if err == nil {
		_, err = s.Catalog.Publish(ctx, repositoryOf(ctx), *publication)
	}
	return &v1.CacheVersionResponse{}, err
}

func (s remoteService) Forward(ctx context.Context, request *v1.ForwardRequest) (*v1.ForwardResponse, error) {
	status, body, err := s.Remotes.Forward(ctx, repositoryOf(ctx), callOf(ctx).principal.Name, request.GetUrl(), request.GetBody())
	return &v1.ForwardResponse{Status: int32(status), Body: body}, err
}

func (s remoteService) GetUpstreamStatus(ctx context.Context, _ *v1.GetUpstreamStatusRequest) (*v1.GetUpstreamStatusResponse, error) {
	repo := repositoryOf(ctx)
	if err := repo.MustBe(repository.KindRemote); err != nil {
		return nil, err
	}
	response := &v1.GetUpstreamStatusResponse{Offline: repo.Remote.Settings.GetOffline(), BreakerState: s.Gate.UpstreamBreaker(repo.Name.String())}
	health, err := s.Remotes.Health(ctx, repo)
	if health == nil {
		return response, err
	}
	response.CheckTime, response.Problem = timestamppb.New(health.CheckedAt), health.Problem
	response.FailureTime, response.Failure = convert.OptionalTime(health.FailedAt), health.Failure
	return response, nil
}

func (s remoteService) CheckUpstream(ctx context.Context, _ *v1.CheckUpstreamRequest) (*v1.CheckUpstreamResponse, error) {
	if err := repositoryOf(ctx).MustBe(repository.KindRemote); err != nil {
		return nil, err
	}
	if err := s.Remotes.Check(ctx, repositoryOf(ctx)); err != nil {
		return nil, err
	}
	status, err := s.GetUpstreamStatus(ctx, nil)
	return &v1.CheckUpstreamResponse{Status: status}, err
}

func (s remoteService) ReleaseName(ctx context.Context, request *v1.ReleaseNameRequest) (*v1.ReleaseNameResponse, error) {
	return &v1.ReleaseNameResponse{}, s.Repositories.ReleaseName(ctx, repositoryOf(ctx), request.GetPackage())
}

func (s remoteService) SetAlias(ctx context.Context, request *v1.SetAliasRequest) (*v1.SetAliasResponse, error) {
	alias := request.GetAlias()
	name, err := names.ParseRepository(alias.GetRepository())
	if err != nil {
		return nil, err
	}
	repo, err := s.Repositories.Get(ctx, name)
	if err != nil {
		return nil, err
	}
	return &v1.SetAliasResponse{}, s.Repositories.SetAlias(ctx, repository.AliasKey{Host: alias.GetHost(), PathPrefix: alias.GetPathPrefix()}, repo)
}

func (s remoteService) DeleteAlias(ctx context.Context, request *v1.DeleteAliasRequest) (*v1.DeleteAliasResponse, error) {
	return &v1.DeleteAliasResponse{}, s.Repositories.DeleteAlias(ctx, repository.AliasKey{Host: request.GetHost(), PathPrefix: request.GetPathPrefix()})
}

func (s remoteService) ListAliases(ctx context.Context, _ *v1.ListAliasesRequest) (*v1.ListAliasesResponse, error) {
	rows, err := s.Repositories.Aliases(ctx)
	return &v1.ListAliasesResponse{Aliases: convert.All(rows, func(row query.ListAliasesRow) *v1.Alias {
		return &v1.Alias{Host: row.Host, PathPrefix: row.PathPrefix, Repository: row.Namespace + "/" + row.Repository, Format: v1.Format(row.Format)}
	})}, err
}

func (s remoteService) GetSigningKey(ctx context.Context, _ *v1.GetSigningKeyRequest) (*v1.GetSigningKeyResponse, error) {
	key, err := s.Repositories.SigningKey(ctx)
	return &v1.GetSigningKeyResponse{PrivateKey: key}, err
}
