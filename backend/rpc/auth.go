package rpc

import (
	"context"

	"github.com/stowage-registry/stowage/backend/auth"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/names"
	"github.com/stowage-registry/stowage/backend/rpc/convert"
	"github.com/stowage-registry/stowage/backend/rpc/paging"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

type authService struct{ *Parts }

func callerOf(ctx context.Context) *auth.Principal { return callOf(ctx).principal }

func (authService) WhoAmI(ctx context.Context, _ *v1.WhoAmIRequest) (*v1.WhoAmIResponse, error) {
	return &v1.WhoAmIResponse{Principal: principalProto(*callerOf(ctx))}, nil
}

// CheckAccess has nothing to add to its rule.
func (authService) CheckAccess(context.Context, *v1.CheckAccessRequest) (*v1.CheckAccessResponse, error) {
	return &v1.CheckAccessResponse{}, nil
}

func (s authService) ListPrincipals(ctx context.Context, request *v1.ListPrincipalsRequest) (*v1.ListPrincipalsResponse, error) {
	page, next, err := paging.List(request,
		func(after string, limit int32) ([]auth.Principal, error) {
			return s.Auth.ListPrincipals(ctx, request.GetNamespace(), after, limit)
		},
		func(principal auth.Principal) string { return principal.Name }, principalProto)
	return &v1.ListPrincipalsResponse{Principals: page, NextPageToken: next}, err
}

func (s authService) SetPrincipalDisabled(ctx context.Context, request *v1.SetPrincipalDisabledRequest) (*v1.SetPrincipalDisabledResponse, error) {
	return &v1.SetPrincipalDisabledResponse{}, s.Auth.SetDisabled(ctx, callerOf(ctx), request.GetPrincipal(), request.GetDisabled())
}

func (s authService) OffboardPrincipal(ctx context.Context, request *v1.OffboardPrincipalRequest) (*v1.OffboardPrincipalResponse, error) {
	done, err := s.Auth.Offboard(ctx, callerOf(ctx), request.GetPrincipal())
	return &v1.OffboardPrincipalResponse{
		RevokedTokens: done.RevokedTokens, RemovedGrants: done.RemovedGrants,
		KnownTokens: convert.All(done.KnownTokens, tokenProto), KnownRules: done.KnownRules,
	}, err
}

func (s authService) CreatePrincipal(ctx context.Context, request *v1.CreatePrincipalRequest) (*v1.CreatePrincipalResponse, error) {
	home := names.Scope{Namespace: request.GetNamespace()}
	return &v1.CreatePrincipalResponse{}, s.Auth.CreatePrincipal(ctx, callerOf(ctx), request.GetPrincipal(), home)
}

func (s authService) RenamePrincipal(ctx context.Context, request *v1.RenamePrincipalRequest) (*v1.RenamePrincipalResponse, error) {
	return &v1.RenamePrincipalResponse{}, s.Auth.Rename(ctx, callerOf(ctx), request.GetPrincipal(), request.GetNewName())
}

func (s authService) ListGrants(ctx context.Context, request *v1.ListGrantsRequest) (*v1.ListGrantsResponse, error) {
	var scope *names.Scope
	if request.GetScope() != "" {
		scope = &callOf(ctx).scope
	}
	page, next, err := paging.List(request,
		func(after string, limit int32) ([]query.ListGrantsRow, error) {
			return s.Auth.ListGrants(ctx, callerOf(ctx), scope, request.GetPrincipal(), after, limit)
		},
		func(row query.ListGrantsRow) string { return row.Position },
		func(row query.ListGrantsRow) *v1.HeldGrant {
			return &v1.HeldGrant{
				Principal: row.Name,
				Grant:     &v1.Grant{Role: v1.Role(row.Role), Scope: row.Scope},
				Via:       row.Via,
				Inactive:  row.Inactive,
			}
		})
	return &v1.ListGrantsResponse{Grants: page, NextPageToken: next}, err
}

func (s authService) SetGrant(ctx context.Context, request *v1.SetGrantRequest) (*v1.SetGrantResponse, error) {
	confinedTo, err := s.Auth.SetGrant(ctx, callerOf(ctx), request.GetPrincipal(), auth.Grant{Scope: callOf(ctx).scope, Role: request.GetRole()})
	return &v1.SetGrantResponse{ConfinedTo: confinedTo}, err
}

func (s authService) RemoveGrant(ctx context.Context, request *v1.RemoveGrantRequest) (*v1.RemoveGrantResponse, error) {
	return &v1.RemoveGrantResponse{}, s.Auth.RemoveGrant(ctx, request.GetPrincipal(), callOf(ctx).scope)
}

func parseGrants(given []*v1.Grant) (grants []auth.Grant, _ error) {
	for _, grant := range given {
		scope, err := names.ParseScope(grant.GetScope())
		if err != nil {
			return nil, err
		}
		grants = append(grants, auth.Grant{Scope: scope, Role: grant.GetRole()})
	}
	return grants, nil
}

func grantProto(grant auth.Grant) *v1.Grant {
	return &v1.Grant{Role: grant.Role, Scope: grant.Scope.String()}
}

var principalKinds = map[query.PrincipalKind]v1.PrincipalKind{
	query.PrincipalKindService:  v1.PrincipalKind_PRINCIPAL_KIND_SERVICE,
	query.PrincipalKindPerson:   v1.PrincipalKind_PRINCIPAL_KIND_PERSON,
	query.PrincipalKindWorkload: v1.PrincipalKind_PRINCIPAL_KIND_WORKLOAD,
}

func principalProto(principal auth.Principal) *v1.Principal {
	return &v1.Principal{
		Name: principal.Name, Disabled: principal.Disabled, Grants: convert.All(principal.Grants, grantProto), Kind: principalKinds[principal.Kind],
		Namespace: principal.Namespace, Groups: principal.GroupNames(), CheckTime: convert.OptionalTime(principal.CheckedAt),
		Suspension: principal.Suspension, Email: principal.Email,
	}
}
