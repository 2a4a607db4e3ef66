package rpc

import (
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/stowage-registry/stowage/backend/auth"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/rpc/convert"
	"github.com/stowage-registry/stowage/backend/rpc/paging"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

type trustService struct{ *Parts }

func (s trustService) CreateTrustRule(ctx context.Context, request *v1.CreateTrustRuleRequest) (*v1.CreateTrustRuleResponse, error) {
	rule, err := auth.ParseTrustRule(request.GetRule())
	if err == nil {
		err = s.Auth.CreateTrustRule(ctx, callerOf(ctx), rule, request.GetReplace())
	}
	if err != nil {
		return nil, err
	}
	return &v1.CreateTrustRuleResponse{Rule: rule.Proto()}, nil
}

func (s trustService) ListTrustRules(ctx context.Context, request *v1.ListTrustRulesRequest) (*v1.ListTrustRulesResponse, error) {
	page, next, err := paging.List(request,
		func(after string, limit int32) ([]*auth.TrustRule, error) {
			return s.Auth.ListTrustRules(ctx, callerOf(ctx), request.GetNamespace(), after, limit)
		},
		func(rule *auth.TrustRule) string { return rule.Name }, (*auth.TrustRule).Proto)
	return &v1.ListTrustRulesResponse{Rules: page, NextPageToken: next}, err
}

func (s trustService) DeleteTrustRule(ctx context.Context, request *v1.DeleteTrustRuleRequest) (*v1.DeleteTrustRuleResponse, error) {
	return &v1.DeleteTrustRuleResponse{}, s.Auth.DeleteTrustRule(ctx, callerOf(ctx), request.GetName())
}

//nolint:revive // The name is generated.
func (s trustService) ExplainIdToken(ctx context.Context, request *v1.ExplainIdTokenRequest) (*v1.ExplainIdTokenResponse, error) {
	found, err := s.Auth.Explain(ctx, callerOf(ctx), request.GetIdToken())
	return &v1.ExplainIdTokenResponse{
		Job:     found.Job,
		Expired: found.Expired,
		Verdicts: convert.All(found.Verdicts, func(v auth.Verdict) *v1.TrustVerdict {
			return &v1.TrustVerdict{Rule: v.Rule.Name, Failures: v.Failures}
		}),
	}, err
}

//nolint:revive // The name is generated.
func (s trustService) ExchangeIdToken(ctx context.Context, _ *v1.ExchangeIdTokenRequest) (*v1.ExchangeIdTokenResponse, error) {
	secret, end, err := s.Auth.Exchange(ctx, callerOf(ctx))
	return &v1.ExchangeIdTokenResponse{Secret: secret, ExpireTime: timestamppb.New(end)}, err
}

func (s trustService) SetIssuer(ctx context.Context, request *v1.SetIssuerRequest) (*v1.SetIssuerResponse, error) {
	given := request.GetIssuer()
	return &v1.SetIssuerResponse{}, s.Auth.SetIssuer(
		ctx,
		query.Issuer{URL: given.GetUrl(), Authorities: given.GetAuthorities(), Keys: given.GetKeys()},
	)
}

func (s trustService) ListIssuers(ctx context.Context, _ *v1.ListIssuersRequest) (*v1.ListIssuersResponse, error) {
	rows, err := s.Auth.ListIssuers(ctx)
	return &v1.ListIssuersResponse{Issuers: convert.All(rows, func(row query.Issuer) *v1.Issuer {
		return &v1.Issuer{Url: row.URL, Authorities: row.Authorities, Keys: row.Keys}
	})}, err
}

func (s trustService) DeleteIssuer(ctx context.Context, request *v1.DeleteIssuerRequest) (*v1.DeleteIssuerResponse, error) {
	return &v1.DeleteIssuerResponse{}, s.Auth.DeleteIssuer(ctx, request.GetUrl())
}
