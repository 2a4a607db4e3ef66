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

func (s authService) CreateToken(ctx context.Context, request *v1.CreateTokenRequest) (*v1.CreateTokenResponse, error) {
	spec, err := parseTokenSpec(request)
	if err != nil {
		return nil, err
	}
	spec.Principal, spec.Namespace = request.GetPrincipal(), request.GetNamespace()
	if spec.Grants, err = parseGrants(request.GetGrants()); err != nil {
		return nil, err
	}
	token, secret, err := s.Auth.CreateToken(ctx, callerOf(ctx), spec)
	return &v1.CreateTokenResponse{Token: tokenProto(token), Secret: secret}, err
}

type tokenRequest interface {
	GetDescription() string
	GetTtl() *durationpb.Duration
	GetNeverExpires() bool
}

func parseTokenSpec(request tokenRequest) (auth.TokenSpec, error) {
	if request.GetTtl() != nil && request.GetTtl().AsDuration() <= 0 {
		return auth.TokenSpec{}, fault.New(fault.InvalidArgument, "a token's ttl must be positive")
	}
	return auth.TokenSpec{Description: request.GetDescription(), TTL: request.GetTtl().AsDuration(), NeverExpires: request.GetNeverExpires()}, nil
}

func (s authService) CreateClientToken(ctx context.Context, request *v1.CreateClientTokenRequest) (*v1.CreateClientTokenResponse, error) {
	spec, err := parseTokenSpec(request)
	if err != nil {
		return nil, err
	}
	if err := names.CheckSize("the list of other repositories", len(request.GetOtherRepositories()), maxOtherRepositories); err != nil {
		return nil, err
	}
	spec.OfClient, spec.Grants = true, clientGrants(repositoryOf(ctx), request.GetReadOnly())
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
	token, secret, err := s.Auth.CreateToken(ctx, callerOf(ctx), spec)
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
	filter := auth.TokenFilter{Principal: request.GetPrincipal(), Namespace: request.GetNamespace()}
	page, next, err := paging.List(request,
		func(after string, limit int32) ([]auth.Token, error) {
			id, err := uuid.Parse(cmp.Or(after, uuid.Nil.String()))
			if err != nil {
				return nil, paging.ErrToken
			}
			return s.Auth.ListTokens(ctx, callerOf(ctx), filter, id, limit)
		},
		func(token auth.Token) string { return token.ID.String() }, tokenProto)
	return &v1.ListTokensResponse{Tokens: page, NextPageToken: next}, err
}

// parseTokenID does not echo the value, which may be a secret given by mistake.
func parseTokenID(text string) (uuid.UUID, error) {
	id, err := uuid.Parse(text)
	if err != nil {
		return id, fault.New(fault.InvalidArgument, "a token's id is the UUID that the list of tokens shows")
	}
	return id, nil
}

func (s authService) RotateToken(ctx context.Context, request *v1.RotateTokenRequest) (*v1.RotateTokenResponse, error) {
	id, err := parseTokenID(request.GetId())
	if err != nil {
		return nil, err
	}
	token, secret, err := s.Auth.RotateToken(ctx, callerOf(ctx), id, request.GetOverlap().AsDuration())
	return &v1.RotateTokenResponse{Token: tokenProto(token), Secret: secret}, err
}

func (s authService) NarrowToken(ctx context.Context, request *v1.NarrowTokenRequest) (*v1.NarrowTokenResponse, error) {
	id, err := parseTokenID(request.GetId())
	if err != nil {
		return nil, err
	}
	grants, err := parseGrants(request.GetGrants())
	if err != nil {
		return nil, err
	}
	token, err := s.Auth.NarrowToken(ctx, callerOf(ctx), id, grants)
	return &v1.NarrowTokenResponse{Token: tokenProto(token)}, err
}

func (s authService) RevokeToken(ctx context.Context, request *v1.RevokeTokenRequest) (*v1.RevokeTokenResponse, error) {
	id, err := parseTokenID(request.GetId())
	if err != nil {
		return nil, err
	}
	wasLast, err := s.Auth.RevokeToken(ctx, callerOf(ctx), id)
	return &v1.RevokeTokenResponse{WasLastAdminToken: wasLast}, err
}

func tokenProto(token auth.Token) *v1.Token {
	message := &v1.Token{
		Id:          token.ID.String(),
		Principal:   token.Principal,
		Description: token.Description,
		CreateTime:  timestamppb.New(token.CreatedAt),
		ExpireTime: convert.OptionalTime(
			token.ExpiresAt,
		),
		RevokeTime:     convert.OptionalTime(token.RevokedAt),
		LastUseTime:    convert.OptionalTime(token.LastUsedAt),
		Grants:         convert.All(token.Grants, grantProto),
		Scoped:         token.Scoped,
		Namespace:      token.Namespace,
		LastAdminToken: token.IsLastAdmin,
	}
	if token.ParentID != nil {
		message.ParentId = token.ParentID.String()
	}
	return message
}
