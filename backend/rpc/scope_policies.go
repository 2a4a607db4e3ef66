package rpc

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/stowage-registry/stowage/backend/auth"
	"github.com/stowage-registry/stowage/backend/findings"
	"github.com/stowage-registry/stowage/backend/names"
	"github.com/stowage-registry/stowage/backend/policy"
	"github.com/stowage-registry/stowage/backend/repository"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/ecosystem"
)

type policyService struct{ *Parts }

func (c *call) isAdmin(scope names.Scope) bool { return c.principal.Has(auth.Admin, scope) }

func (s policyService) ListPolicies(ctx context.Context, _ *v1.ListPoliciesRequest) (*v1.ListPoliciesResponse, error) {
	return s.Policy.ListPolicies(ctx, callOf(ctx).scope)
}

func (s policyService) SetPolicy(ctx context.Context, request *v1.SetPolicyRequest) (*v1.SetPolicyResponse, error) {
	change := policy.Change{Scope: callOf(ctx).scope, Refuse: request.Refuse, RefuseUnscanned: request.RefuseUnscanned, Keys: request.GetKeys()}
	inForce, err := s.Policy.SetPolicy(ctx, change)
	return &v1.SetPolicyResponse{Policies: inForce}, err
}

func (s policyService) PreviewPolicy(ctx context.Context, request *v1.PreviewPolicyRequest) (*v1.PreviewPolicyResponse, error) {
	c := callOf(ctx)
	within, withinErr := s.repositoriesWithin(ctx)
	holders, leftOut, holdersErr := s.holdersWithin(ctx)
	// What is read through a scope can be stored anywhere.
	if err := errors.Join(withinErr, holdersErr, s.DownloadLog.Save(ctx), s.Findings.Settle(ctx, repository.Set{All: true})); err != nil {
		return nil, cmp.Or(withinErr, holdersErr, err)
	}
	change := policy.Change{Scope: c.scope, Refuse: request.Refuse, RefuseUnscanned: request.RefuseUnscanned, Keys: request.GetKeys()}
	preview, err := s.Policy.Preview(ctx, change, within)
	if err != nil {
		return nil, err
	}
	_, gaps, err := s.Findings.List(ctx, findings.Question{Within: holders}, findings.Cursor{}, 0)
	preview.Unchecked = slices.Concat(leftOut, gaps.Sentences)
	return preview, err
}

func (s policyService) CreateException(ctx context.Context, request *v1.CreateExceptionRequest) (_ *v1.CreateExceptionResponse, err error) {
	c := callOf(ctx)
	spec := policy.ExceptionSpec{Scope: c.scope, Advisory: request.GetAdvisory(), Reason: request.GetReason(), ExpiresAt: request.GetExpireTime().AsTime()}
	spec.IsAdmin, spec.IsReader = c.isAdmin, func(scope names.Scope) bool { return c.principal.Has(auth.Reader, scope) }
	if request.GetPackage()+request.GetVersions() != "" {
		if spec.Readings, err = s.readings(ctx, ecosystem.Selector{Package: request.GetPackage(), Versions: request.GetVersions()}); err != nil {
			return nil, err
		}
	}
	created, err := s.Policy.CreateException(ctx, spec)
	return &v1.CreateExceptionResponse{Exception: created}, err
}

func (s policyService) DeleteException(ctx context.Context, request *v1.DeleteExceptionRequest) (*v1.DeleteExceptionResponse, error) {
	return &v1.DeleteExceptionResponse{}, s.Policy.DeleteException(ctx, request.GetId(), callOf(ctx).isAdmin)
}

func (s policyService) ListSigners(ctx context.Context, request *v1.ListSignersRequest) (*v1.ListSignersResponse, error) {
	signers, tried, err := s.Policy.Signers(ctx, repositoryOf(ctx), request.GetPackage(), request.GetVersion())
	return &v1.ListSignersResponse{Signers: signers, KeysCount: int32(tried)}, err
}
