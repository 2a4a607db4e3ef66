package rpc

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/stowage-registry/stowage/backend/auth"
	"github.com/stowage-registry/stowage/backend/catalog"
	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/names"
	"github.com/stowage-registry/stowage/backend/remote"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

const (
	maxOtherNames    = 10
	maxFilteredNames = 100_000
)

type remoteService struct{ Parts }

func (s remoteService) route(ctx context.Context, packages []string) (remote.Route, error) {
	c := callOf(ctx)
	route, err := s.Remotes.Route(ctx, c.repository, packages, c.canRead)
	// A client sends its credentials only after a refusal.
	if err == nil && route.Hidden && len(route.Sources) == 0 {
		err = anyToken(ctx, c, nil)
	}
	for _, source := range route.Sources {
		err = cmp.Or(err, c.mayUseIfRemote(source))
	}
	return route, err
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
	var route remote.Route
	if request.GetForWriting() {
		route, err = s.Remotes.Route(ctx, repositoryOf(ctx), packages, callOf(ctx).canRead)
		route.Sources = nil
	} else {
		route, err = s.route(ctx, packages)
	}
	response := &v1.ResolveSourcesResponse{
		Now:     timestamppb.New(s.Remotes.Clock.Now()),
		Sources: convertAll(route.Sources, func(source *catalog.Repository) *v1.Source { return remote.Describe(source, packages) }),
	}
	for _, target := range route.PublishFor(request.GetVersion()) {
		if response.GetPublishRepository() == "" {
			response.PublishRepository, response.MayPublish = target.Name.String(), callOf(ctx).principal.Has(auth.Publisher, target.Name)
		}
		response.PublishRepositories = append(response.PublishRepositories, target.Name.String())
	}
	return response, err
}

func (s remoteService) FilterNames(ctx context.Context, request *v1.FilterNamesRequest) (*v1.FilterNamesResponse, error) {
	if err := names.CheckSize("the list of names", len(request.GetNames()), maxFilteredNames); err != nil {
		return nil, err
	}
	route, err := s.route(ctx, nil)
	at := slices.IndexFunc(route.Sources, func(source *catalog.Repository) bool { return source.Remote != nil })
	if err != nil || at < 0 {
		return &v1.FilterNamesResponse{}, err
	}
	valid := slices.DeleteFunc(slices.Clone(request.GetNames()), func(name string) bool { return names.CheckEntry("package", name) != nil })
	showable, err := s.Remotes.Showable(ctx, repositoryOf(ctx), route.Sources[at], valid)
	return &v1.FilterNamesResponse{Source: remote.Describe(route.Sources[at], nil), Names: showable}, err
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
	if err := repo.MustBe(catalog.KindRemote); err != nil {
		return nil, err
	}
	response := &v1.GetUpstreamStatusResponse{Offline: repo.Remote.Settings.GetOffline(), BreakerState: s.Gate.UpstreamBreaker(repo.Name.String())}
	health, err := s.DB.Read.GetUpstreamHealth(ctx, repo.ID)
	if db.NoRows(err) {
		return response, nil
	}
	response.CheckTime, response.Problem = timestamppb.New(health.CheckedAt), health.Problem
	return response, err
}

func (s remoteService) SetBlock(ctx context.Context, request *v1.SetBlockRequest) (*v1.SetBlockResponse, error) {
	block := request.GetBlock()
	return &v1.SetBlockResponse{}, s.Catalog.SetBlock(ctx, repositoryOf(ctx),
		query.ListBlocksRow{Package: block.GetPackage(), Versions: block.GetVersions(), Reason: block.GetReason()})
}

func (s remoteService) DeleteBlock(ctx context.Context, request *v1.DeleteBlockRequest) (*v1.DeleteBlockResponse, error) {
	return &v1.DeleteBlockResponse{}, s.Catalog.DeleteBlock(ctx, repositoryOf(ctx), request.GetPackage(), request.GetVersions())
}

func (remoteService) ListBlocks(ctx context.Context, _ *v1.ListBlocksRequest) (*v1.ListBlocksResponse, error) {
	repo := repositoryOf(ctx)
	if err := repo.MustBe(catalog.KindRemote); err != nil {
		return nil, err
	}
	return &v1.ListBlocksResponse{Blocks: convertAll(repo.Remote.Blocks, func(row query.ListBlocksRow) *v1.Block {
		return &v1.Block{Package: row.Package, Versions: row.Versions, Reason: row.Reason}
	})}, nil
}

func (s remoteService) ReleaseName(ctx context.Context, request *v1.ReleaseNameRequest) (*v1.ReleaseNameResponse, error) {
	return &v1.ReleaseNameResponse{}, s.Catalog.ReleaseName(ctx, repositoryOf(ctx), request.GetPackage())
}

func (s remoteService) SetAlias(ctx context.Context, request *v1.SetAliasRequest) (*v1.SetAliasResponse, error) {
	alias := request.GetAlias()
	name, err := names.ParseRepository(alias.GetRepository())
	if err != nil {
		return nil, err
	}
	repo, err := s.Catalog.Repository(ctx, name)
	if err != nil {
		return nil, err
	}
	return &v1.SetAliasResponse{}, s.Catalog.SetAlias(ctx, catalog.AliasKey{Host: alias.GetHost(), PathPrefix: alias.GetPathPrefix()}, repo)
}

func (s remoteService) DeleteAlias(ctx context.Context, request *v1.DeleteAliasRequest) (*v1.DeleteAliasResponse, error) {
	return &v1.DeleteAliasResponse{}, s.Catalog.DeleteAlias(ctx, catalog.AliasKey{Host: request.GetHost(), PathPrefix: request.GetPathPrefix()})
}

func (s remoteService) ListAliases(ctx context.Context, _ *v1.ListAliasesRequest) (*v1.ListAliasesResponse, error) {
	rows, err := s.DB.Read.ListAliases(ctx)
	return &v1.ListAliasesResponse{Aliases: convertAll(rows, func(row query.ListAliasesRow) *v1.Alias {
		return &v1.Alias{Host: row.Host, PathPrefix: row.PathPrefix, Repository: row.Namespace + "/" + row.Repository, Format: v1.Format(row.Format)}
	})}, err
}
