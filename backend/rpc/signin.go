package rpc

import (
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/stowage-registry/stowage/backend/auth"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

type signInService struct{ *Parts }

func (s signInService) GetSignInOptions(context.Context, *v1.GetSignInOptionsRequest) (*v1.GetSignInOptionsResponse, error) {
	return &v1.GetSignInOptionsResponse{Issuer: s.Auth.SignInIssuer()}, nil
}

func redirectProto(redirect *auth.Redirect) *v1.SignInRedirect {
	return &v1.SignInRedirect{Url: redirect.URL, Attempt: redirect.Attempt}
}

func (s signInService) BeginSignIn(ctx context.Context, _ *v1.BeginSignInRequest) (*v1.BeginSignInResponse, error) {
	redirect, err := s.Auth.BeginSignIn(ctx)
	if err != nil {
		return nil, err
	}
	return &v1.BeginSignInResponse{Redirect: redirectProto(redirect)}, nil
}

func (s signInService) FinishSignIn(ctx context.Context, request *v1.FinishSignInRequest) (*v1.FinishSignInResponse, error) {
	session, again, err := s.Auth.FinishSignIn(ctx, request.GetAttempt(), request.GetState(), request.GetCode())
	if again != nil {
		return &v1.FinishSignInResponse{Outcome: &v1.FinishSignInResponse_Redirect{Redirect: redirectProto(again)}}, err
	}
	return &v1.FinishSignInResponse{Outcome: &v1.FinishSignInResponse_Session{Session: session}}, err
}

func (s signInService) CreateSession(ctx context.Context, _ *v1.CreateSessionRequest) (*v1.CreateSessionResponse, error) {
	session, err := s.Auth.CreateSession(ctx, callerOf(ctx))
	return &v1.CreateSessionResponse{Session: session}, err
}

func (s signInService) SignOut(ctx context.Context, _ *v1.SignOutRequest) (*v1.SignOutResponse, error) {
	ended, err := s.Auth.SignOut(ctx, callOf(ctx).token)
	return &v1.SignOutResponse{Ended: ended}, err
}

func (s signInService) BeginLogin(context.Context, *v1.BeginLoginRequest) (*v1.BeginLoginResponse, error) {
	login := s.Auth.BeginLogin()
	return &v1.BeginLoginResponse{Code: login.Code, Secret: login.Secret, ExpireTime: timestamppb.New(login.ExpiresAt)}, nil
}

func (s signInService) ApproveLogin(ctx context.Context, request *v1.ApproveLoginRequest) (*v1.ApproveLoginResponse, error) {
	spec := auth.TokenSpec{Description: request.GetDescription()}
	if request.GetRepository() != "" {
		spec.OfClient, spec.Grants = true, clientGrants(repositoryOf(ctx), false)
	}
	token, err := s.Auth.ApproveLogin(ctx, callerOf(ctx), request.GetCode(), spec)
	return &v1.ApproveLoginResponse{Token: tokenProto(token)}, err
}

func (s signInService) CollectLogin(ctx context.Context, request *v1.CollectLoginRequest) (*v1.CollectLoginResponse, error) {
	token, secret, err := s.Auth.CollectLogin(ctx, request.GetSecret())
	if token == nil {
		return &v1.CollectLoginResponse{}, err
	}
	return &v1.CollectLoginResponse{Token: tokenProto(*token), Secret: secret}, err
}
