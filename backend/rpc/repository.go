package rpc

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/stowage-registry/stowage/backend/auth"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/names"
	"github.com/stowage-registry/stowage/backend/repository"
	"github.com/stowage-registry/stowage/backend/rpc/paging"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

type repositoryService struct{ *Parts }

func (s repositoryService) CreateRepository(ctx context.Context, request *v1.CreateRepositoryRequest) (*v1.CreateRepositoryResponse, error) {
	c, kind := callOf(ctx), cmp.Or(request.GetKind(), repository.KindHosted)
	spec := repository.Spec{Name: c.scope, Format: request.GetFormat(), Public: request.GetPublic()}
	err := repository.CheckSettingsFit(kind, request)
	switch {
	case err != nil:
	case kind == repository.KindHosted:
		spec.Policy, err = parseOptionalPolicy(request.GetPolicy())
	case kind == repository.KindRemote:
		spec.Remote, err = s.Remotes.Configure(nil, request.GetRemote(), request.GetCredential())
	case kind == repository.KindVirtual:
		spec.Virtual, err = s.parseVirtual(ctx, request.GetVirtual(), spec.Format, nil)
	default:
		err = fault.New(fault.InvalidArgument, "unknown repository kind %v", kind)
	}
	if err != nil {
		return nil, err
	}
	created, err := s.Repositories.Create(ctx, spec)
	if err != nil {
		return nil, err
	}
	return &v1.CreateRepositoryResponse{Repository: c.repositoryProto(created)}, nil
}

// repository.CheckSettingsFit refuses the settings of another kind, which would silently not apply.
// readableRepository gives the same refusal for a private repository and a missing one.
func (p *Parts) readableRepository(ctx context.Context, name names.Scope) (*repository.Repository, error) {
	repo, err := p.Repositories.Get(ctx, name)
	if err == nil && repo.Public {
		return repo, nil
	}
	return repo, cmp.Or(callOf(ctx).require(auth.Reader, name), err)
}

func (s repositoryService) parseVirtual(ctx context.Context, given *v1.VirtualSettings, format v1.Format, current *repository.Virtual) (*repository.Virtual, error) {
	virtual, err := repository.ParseVirtual(given, format, current, func(name names.Scope) (*repository.Repository, error) {
		return s.readableRepository(ctx, name)
	})
	if err != nil {
		return nil, err
	}
	virtual.SetApprovals(current, func(member names.Scope) bool { return callOf(ctx).principal.Has(auth.Admin, member) })
	return virtual, nil
}

func (s repositoryService) ApproveDependent(ctx context.Context, request *v1.ApproveDependentRequest) (*v1.ApproveDependentResponse, error) {
	dependent, err := names.ParseRepository(request.GetDependent())
	if err != nil {
		return nil, err
	}
	return &v1.ApproveDependentResponse{}, s.Repositories.Approve(ctx, repositoryOf(ctx), dependent, !request.GetWithdraw())
}

func (s repositoryService) GetRepository(ctx context.Context, request *v1.GetRepositoryRequest) (_ *v1.GetRepositoryResponse, err error) {
	c := callOf(ctx)
	response := &v1.GetRepositoryResponse{Repository: c.repositoryProto(c.repository)}
	if !request.GetWithDependents() {
		return response, nil
	}
	if err := c.require(auth.Admin, c.scope); err != nil {
		return nil, err
	}
	response.Dependents, err = s.dependents(ctx)
	return response, err
}

func (s repositoryService) dependents(ctx context.Context) (*v1.Dependents, error) {
	found, err := s.Repositories.Dependents(ctx, repositoryOf(ctx))
	dependents := &v1.Dependents{}
	for _, repo := range found {
		if !callOf(ctx).canRead(repo) {
			dependents.OthersCount++
			continue
		}
		dependents.Repositories = append(dependents.Repositories, repo.Name.String())
		if repo.Virtual.IsApprovedBy(repositoryOf(ctx)) {
			dependents.Approved = append(dependents.Approved, repo.Name.String())
		}
	}
	return dependents, err
}

func (s repositoryService) ListRepositories(ctx context.Context, request *v1.ListRepositoriesRequest) (*v1.ListRepositoriesResponse, error) {
	filter := repository.Filter{
		Scopes: callOf(ctx).principal.ReadableScopes(), Namespace: request.GetNamespace(), Format: request.GetFormat(),
	}
	if _, err := names.ParseNamespace(filter.Namespace); err != nil && filter.Namespace != "" {
		return nil, err
	}
	page, next, err := paging.List(request,
		func(after string, limit int32) ([]*repository.Repository, error) {
			return s.Repositories.List(ctx, filter, after, limit)
		},
		func(repo *repository.Repository) string { return repo.Name.String() }, callOf(ctx).repositoryProto)
	return &v1.ListRepositoriesResponse{Repositories: page, NextPageToken: next}, err
}

func (s repositoryService) UpdateRepository(ctx context.Context, request *v1.UpdateRepositoryRequest) (*v1.UpdateRepositoryResponse, error) {
	repo, update := repositoryOf(ctx), repository.Update{Public: request.Public, ExpectedRevision: request.GetExpectedRevision()}
	response := &v1.UpdateRepositoryResponse{}
	// What is wrong with stale settings may be only that they are stale.
	err := cmp.Or(repository.CheckSettingsFit(repo.Kind, request), repo.ExpectRevision(update.ExpectedRevision))
	switch {
	case err != nil:
	case request.GetVirtual() != nil:
		update.Virtual, err = s.parseVirtual(ctx, request.GetVirtual(), repo.Format, repo.Virtual)
	case repo.Kind == repository.KindRemote:
		update.Remote = func(current *repository.Remote) (*repository.Remote, error) {
			next, err := s.Remotes.Configure(current, request.GetRemote(), request.GetCredential())
			response.CredentialDropped = err == nil && request.GetCredential() == nil && len(next.Credential) < len(current.Credential)
			return next, err
		}
	default:
		update.Policy, err = parseOptionalPolicy(request.GetPolicy())
	}
	if err != nil {
		return nil, err
	}
	updated, err := s.Repositories.Update(ctx, repo, update)
	if err != nil {
		return nil, err
	}
	response.Repository = callOf(ctx).repositoryProto(updated)
	return response, nil
}

func (s repositoryService) DeleteRepository(ctx context.Context, request *v1.DeleteRepositoryRequest) (*v1.DeleteRepositoryResponse, error) {
	dependents, err := s.dependents(ctx)
	if err != nil {
		return nil, err
	}
	versions, err := s.Repositories.Delete(ctx, repositoryOf(ctx), request.GetDestructive())
	return &v1.DeleteRepositoryResponse{DeletedVersions: versions, Dependents: dependents}, err
}

func parseOptionalPolicy(given *v1.RepositoryPolicy) (parsed *repository.Policy, err error) {
	if given != nil {
		parsed = &repository.Policy{}
		*parsed, err = repository.ParsePolicy(given)
	}
	return parsed, err
}

// repositoryProto shows only an admin the names of members and upstreams, which may be private.
func (c *call) repositoryProto(repo *repository.Repository) *v1.Repository {
	shown := &v1.Repository{
		Name: repo.Name.String(), Format: repo.Format, Kind: repo.Kind, Public: repo.Public,
		Policy: repo.Policy.Proto(), CreateTime: timestamppb.New(repo.CreatedAt), Revision: repo.Revision, HasUpstream: repo.HasUpstream(),
		AccessNotice: c.accessNotice(repo),
	}
	switch {
	case !c.principal.Has(auth.Admin, repo.Name):
	case repo.Remote != nil:
		shown.Remote = proto.CloneOf(repo.Remote.Settings)
		shown.Remote.HasCredential = len(repo.Remote.Credential) > 0
	case repo.Virtual != nil:
		shown.Virtual = repo.Virtual.Proto()
	}
	return shown
}

// accessNotice tells that a virtual repository grants nothing, to those whom it would surprise.
func (c *call) accessNotice(repo *repository.Repository) string {
	var private []string
	hasUnreadable := false
	for _, member := range cmp.Or(repo.Virtual, &repository.Virtual{}).Members {
		if !member.Deleted && !member.Public {
			private, hasUnreadable = append(private, member.Name.String()), hasUnreadable || !c.canRead(member.Repository)
		}
	}
	switch isAdmin := c.principal.Has(auth.Admin, repo.Name); {
	case isAdmin && len(private) > 0 && repo.Public:
		return fmt.Sprintf("%s is public, but these members are not: %s. Callers with no token get nothing from them.", repo.Name, strings.Join(private, ", "))
	case isAdmin && len(private) > 0:
		return fmt.Sprintf("Readers of %s need the role reader on its members too: %s.", repo.Name, strings.Join(private, ", "))
	case hasUnreadable:
		return fmt.Sprintf("%s has members that you cannot read, and their packages are left out. Ask its admin for the role reader on them.", repo.Name)
	}
	return ""
}
