package rpc

import (
	"context"

	"github.com/stowage-registry/stowage/backend/names"
	"github.com/stowage-registry/stowage/backend/settings"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

type settingsService struct{ *Parts }

func (s settingsService) registry(ctx context.Context) settings.Registry {
	return settings.Registry{
		Caller: callerOf(ctx), Auth: s.Auth, Repositories: s.Repositories, Remotes: s.Remotes, Policy: s.Policy, Webhooks: s.Webhooks,
	}
}

func (s settingsService) GetSettings(ctx context.Context, request *v1.GetSettingsRequest) (*v1.GetSettingsResponse, error) {
	scopes, err := s.registry(ctx).Get(ctx, names.Scope{Namespace: request.GetNamespace()})
	return &v1.GetSettingsResponse{Scopes: scopes}, err
}

func (s settingsService) PlanSettings(ctx context.Context, request *v1.PlanSettingsRequest) (*v1.PlanSettingsResponse, error) {
	return s.registry(ctx).Plan(ctx, request.GetScopes(), request.GetPrune())
}
