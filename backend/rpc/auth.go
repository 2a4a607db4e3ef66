package rpc

import (
	"cmp"
	"context"
	"slices"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/stowage-registry/stowage/backend/auth"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/names"
	"github.com/stowage-registry/stowage/backend/repository"
	"github.com/stowage-registry/stowage/backend/rpc/convert"
	"github.com/stowage-registry/stowage/backend/rpc/paging"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

const maxOtherRepositories = 100

type authService struct{ Parts }

func (authService) WhoAmI(ctx context.Context, _ *v1.WhoAmIRequest) (*v1.WhoAmIResponse, error) {
	return &v1.WhoAmIResponse{Principal: principalProto(*callOf(ctx).principal)}, nil
}

// CheckAccess has nothing to add to its rule.
func (authService) CheckAccess(context.Context, *v1.CheckAccessRequest) (*v1.CheckAccessResponse, error) {
	return &v1.CheckAccessResponse{}, nil
}

func (s authService) CreateToken(ctx context.Context, request *v1.CreateTokenRequest) (*v1.CreateTokenResponse, error) {
	spec, err := parseTokenSpec(request.GetDescription(), request.GetTtl())
	if err != nil {
		return nil, err
	}
	spec.Principal = request.GetPrincipal()
	for _, grant := range request.GetGrants() {
		scope, err := names.ParseScope(grant.GetScope())
		if err != nil {
			return nil, err
		}
		spec.Grants = append(spec.Grants, auth.Grant{Scope: scope, Role: grant.GetRole()})
	}
	token, secret, err := s.Auth.CreateToken(ctx, spec)
	return &v1.CreateTokenResponse{Token: tokenProto(token), Secret: secret}, err
}

func parseTokenSpec(description string, ttl *durationpb.Duration) (auth.TokenSpec, error) {
	if ttl != nil && ttl.AsDuration() <= 0 {
		return auth.TokenSpec{}, fault.New(fault.InvalidArgument, "a token's ttl must be positive")
	}
	return auth.TokenSpec{Description: description, TTL: ttl.AsDuration()}, nil
}

func (s authService) CreateClientToken(ctx context.Context, request *v1.CreateClientTokenRequest) (*v1.CreateClientTokenResponse, error) {
	spec, err := parseTokenSpec(request.GetDescription(), request.GetTtl())
	if err != nil {
		return nil, err
	}
	if err := names.CheckSize("the list of other repositories", len(request.GetOtherRepositories()), maxOtherRepositories); err != nil {
		return nil, err
	}
	spec.Grants = clientGrants(repositoryOf(ctx), request.GetReadOnly())
	for _, text := range request.GetOtherRepositories() {
		name, err := names.ParseRepository(text)
		if err != nil {
			return nil, err
		}
		other, err := s.readableRepository(ctx, name)
		if err != nil {
			return nil, err
		}
		spec.Grants = append(spec.Grants, clientGrants(other, request.GetReadOnly())...)
	}
	token, secret, err := s.Auth.CreateOwnToken(ctx, callOf(ctx).principal, spec)
	return &v1.CreateClientTokenResponse{Token: tokenProto(token), Secret: secret}, err
}

func clientGrants(repo *repository.Repository, readOnly bool) (grants []auth.Grant) {
	read, write := repo.ClientScopes()
	for _, scope := range read {
		grants = append(grants, auth.Grant{Role: auth.Reader, Scope: scope})
		if slices.Contains(write, scope) && !readOnly {
			grants = append(grants, auth.Grant{Role: auth.Publisher, Scope: scope})
		}
	}
	return grants
}

func (s authService) ListTokens(ctx context.Context, request *v1.ListTokensRequest) (*v1.ListTokensResponse, error) {
	c, principal := callOf(ctx), request.GetPrincipal()
	if principal == "" && !c.principal.IsInstanceAdmin() {
		principal = c.principal.Name
	}
	if principal != "" && principal != c.principal.Name {
		if err := cmp.Or(c.require(auth.Admin, names.Scope{}), names.CheckPrincipal(principal)); err != nil {
			return nil, err
		}
	}
	page, next, err := paging.List(request,
		func(after string, limit int32) ([]auth.Token, error) {
			id, err := uuid.Parse(cmp.Or(after, uuid.Nil.String()))
			if err != nil {
				return nil, paging.ErrToken
			}
			return s.Auth.ListTokens(ctx, c.principal, principal, id, limit)
		},
		func(token auth.Token) string { return token.ID.String() }, tokenProto)
	return &v1.ListTokensResponse{Tokens: page, NextPageToken: next}, err
}

func (s authService) RevokeToken(ctx context.Context, request *v1.RevokeTokenRequest) (*v1.RevokeTokenResponse, error) {
	id, err := uuid.Parse(request.GetId())
	if err != nil {
		// The value is not echoed: it may be a secret given by mistake.
		return nil, fault.New(fault.InvalidArgument, "a token's id is the UUID that the list of tokens shows")
	}
	return &v1.RevokeTokenResponse{}, s.Auth.RevokeToken(ctx, callOf(ctx).principal, id)
}

func (s authService) ListPrincipals(ctx context.Context, request *v1.ListPrincipalsRequest) (*v1.ListPrincipalsResponse, error) {
	page, next, err := paging.List(request,
		func(after string, limit int32) ([]auth.Principal, error) {
			return s.Auth.ListPrincipals(ctx, after, limit)
		},
		func(principal auth.Principal) string { return principal.Name }, principalProto)
	return &v1.ListPrincipalsResponse{Principals: page, NextPageToken: next}, err
}

func (s authService) SetPrincipalDisabled(ctx context.Context, request *v1.SetPrincipalDisabledRequest) (*v1.SetPrincipalDisabledResponse, error) {
	return &v1.SetPrincipalDisabledResponse{}, s.Auth.SetDisabled(ctx, request.GetPrincipal(), request.GetDisabled())
}

func (s authService) SetGrant(ctx context.Context, request *v1.SetGrantRequest) (*v1.SetGrantResponse, error) {
	grant := auth.Grant{Scope: callOf(ctx).scope, Role: request.GetRole()}
	return &v1.SetGrantResponse{}, s.Auth.SetGrant(ctx, request.GetPrincipal(), grant)
}

func (s authService) RemoveGrant(ctx context.Context, request *v1.RemoveGrantRequest) (*v1.RemoveGrantResponse, error) {
	return &v1.RemoveGrantResponse{}, s.Auth.RemoveGrant(ctx, request.GetPrincipal(), callOf(ctx).scope)
}

func grantProto(grant auth.Grant) *v1.Grant {
	return &v1.Grant{Role: grant.Role, Scope: grant.Scope.String()}
}

func principalProto(principal auth.Principal) *v1.Principal {
	return &v1.Principal{Name: principal.Name, Disabled: principal.Disabled, Grants: convert.All(principal.Grants, grantProto)}
}

func tokenProto(token auth.Token) *v1.Token {
	return &v1.Token{
		Id: token.ID.String(), Principal: token.Principal, Description: token.Description, CreateTime: timestamppb.New(token.CreatedAt),
		ExpireTime: convert.OptionalTime(token.ExpiresAt), RevokeTime: convert.OptionalTime(token.RevokedAt), LastUseTime: convert.OptionalTime(token.LastUsedAt),
		Grants: convert.All(token.Grants, grantProto), Scoped: token.Scoped,
	}
}
