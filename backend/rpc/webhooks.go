package rpc

import (
	"cmp"
	"context"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/stowage-registry/stowage/backend/auth"
	"github.com/stowage-registry/stowage/backend/events"
	"github.com/stowage-registry/stowage/backend/events/webhooks"
	"github.com/stowage-registry/stowage/backend/names"
	"github.com/stowage-registry/stowage/backend/rpc/convert"
	"github.com/stowage-registry/stowage/backend/rpc/paging"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

type webhookService struct{ *Parts }

// find tells nobody of a webhook that they do not manage.
func (s webhookService) find(ctx context.Context, id string) (webhooks.Webhook, error) {
	c := callOf(ctx)
	found, err := s.Webhooks.Find(ctx, id, func(scope names.Scope) bool { return c.principal.Has(auth.Admin, scope) })
	if err == nil {
		c.scope, c.tenant.Namespace = found.Scope(), found.Namespace
		c.actAs(c.principal)
	}
	return found, err
}

func (s webhookService) describe(ctx context.Context, w webhooks.Webhook) (*v1.Webhook, error) {
	summary, err := s.Webhooks.Summarize(ctx, w)
	return &v1.Webhook{
		Id: w.ID.String(), Scope: w.Scope().String(), Origin: w.Origin, Description: w.Description, Format: v1.WebhookFormat(w.Format),
		Filter: &v1.WebhookFilter{Events: w.Actions, Packages: w.Packages}, PauseReason: w.Pause, Creator: w.Creator, CreateTime: timestamppb.New(w.CreatedAt),
		WaitingCount: summary.Waiting, LastAttemptTime: convert.OptionalTime(summary.LastAttemptAt), LastProblem: summary.Problem,
	}, err
}

func (s webhookService) CreateWebhook(ctx context.Context, request *v1.CreateWebhookRequest) (*v1.CreateWebhookResponse, error) {
	created, secret, err := s.Webhooks.Create(ctx, callOf(ctx).scope, webhooks.Settings{
		URL: new(request.GetUrl()), Description: new(request.GetDescription()), Filter: request.GetFilter(), Format: request.GetFormat(),
	})
	if err != nil {
		return nil, err
	}
	described, _ := s.describe(ctx, created) // It has no deliveries yet, and its secret must not be lost.
	return &v1.CreateWebhookResponse{Webhook: described, Secret: secret}, nil
}

func (s webhookService) ListWebhooks(ctx context.Context, request *v1.ListWebhooksRequest) (*v1.ListWebhooksResponse, error) {
	page, next, err := paging.List(request, func(after string, limit int32) ([]*v1.Webhook, error) {
		id, err := uuid.Parse(cmp.Or(after, uuid.Nil.String()))
		if err != nil {
			return nil, paging.ErrToken
		}
		listed, err := s.Webhooks.List(ctx, callOf(ctx).scope, id, limit)
		described := make([]*v1.Webhook, len(listed))
		for i := 0; i < len(listed) && err == nil; i++ {
			described[i], err = s.describe(ctx, listed[i])
		}
		return described, err
	}, (*v1.Webhook).GetId, func(w *v1.Webhook) *v1.Webhook { return w })
	return &v1.ListWebhooksResponse{Webhooks: page, NextPageToken: next}, err
}

func (s webhookService) GetWebhook(ctx context.Context, request *v1.GetWebhookRequest) (*v1.GetWebhookResponse, error) {
	found, err := s.find(ctx, request.GetId())
	if err != nil {
		return nil, err
	}
	described, err := s.describe(ctx, found)
	return &v1.GetWebhookResponse{Webhook: described}, err
}

func (s webhookService) UpdateWebhook(ctx context.Context, request *v1.UpdateWebhookRequest) (*v1.UpdateWebhookResponse, error) {
	found, err := s.find(ctx, request.GetId())
	if err != nil {
		return nil, err
	}
	settings := webhooks.Settings{URL: request.Url, Description: request.Description, Filter: request.GetFilter(), Format: request.GetFormat()}
	if request.GetPaused() {
		settings.Pause = new(cmp.Or(found.Pause, events.Actor(ctx)+" paused it"))
	} else if request.Paused != nil {
		settings.Pause = new("")
	}
	if found, err = s.Webhooks.Update(ctx, found, settings); err != nil {
		return nil, err
	}
	described, err := s.describe(ctx, found)
	return &v1.UpdateWebhookResponse{Webhook: described}, err
}

func (s webhookService) DeleteWebhook(ctx context.Context, request *v1.DeleteWebhookRequest) (*v1.DeleteWebhookResponse, error) {
	found, err := s.find(ctx, request.GetId())
	if err != nil {
		return nil, err
	}
	return &v1.DeleteWebhookResponse{}, s.Webhooks.Delete(ctx, found)
}

func (s webhookService) RotateWebhookSecret(ctx context.Context, request *v1.RotateWebhookSecretRequest) (*v1.RotateWebhookSecretResponse, error) {
	found, err := s.find(ctx, request.GetId())
	if err != nil {
		return nil, err
	}
	overlap := webhooks.DefaultOverlap
	if request.GetOverlap() != nil {
		overlap = request.GetOverlap().AsDuration()
	}
	secret, err := s.Webhooks.Rotate(ctx, found.ID, overlap)
	return &v1.RotateWebhookSecretResponse{Secret: secret}, err
}

func (s webhookService) TestWebhook(ctx context.Context, request *v1.TestWebhookRequest) (*v1.TestWebhookResponse, error) {
	found, err := s.find(ctx, request.GetId())
	if err != nil {
		return nil, err
	}
	delivery, err := s.Webhooks.Test(ctx, found)
	return &v1.TestWebhookResponse{Delivery: deliveryProto(delivery)}, err
}

func (s webhookService) ListDeliveries(ctx context.Context, request *v1.ListDeliveriesRequest) (*v1.ListDeliveriesResponse, error) {
	found, err := s.find(ctx, request.GetId())
	if err != nil {
		return nil, err
	}
	page, next, err := paging.ListByID(request,
		func(before int64, limit int32) ([]webhooks.Delivery, error) {
			return s.Webhooks.Deliveries(ctx, found, request.GetOnlyFailing(), before, limit)
		},
		func(delivery webhooks.Delivery) int64 { return delivery.EventID }, deliveryProto)
	return &v1.ListDeliveriesResponse{Deliveries: page, NextPageToken: next}, err
}

func (s webhookService) ReplayDeliveries(ctx context.Context, request *v1.ReplayDeliveriesRequest) (*v1.ReplayDeliveriesResponse, error) {
	found, err := s.find(ctx, request.GetId())
	if err != nil {
		return nil, err
	}
	since, err := convert.ParseTime("since", request.GetSince())
	if err != nil {
		return nil, err
	}
	count, err := s.Webhooks.Replay(ctx, found, webhooks.Replay{
		EventIDs: request.GetEventIds(), OnlyFailing: request.GetOnlyFailing(), Since: *cmp.Or(since, &time.Time{}),
	})
	return &v1.ReplayDeliveriesResponse{Count: count}, err
}

func deliveryProto(delivery webhooks.Delivery) *v1.WebhookDelivery {
	state := v1.DeliveryState_DELIVERY_STATE_FAILED
	if delivery.DueAt != nil {
		state = v1.DeliveryState_DELIVERY_STATE_WAITING
	} else if delivery.DeliveredAt != nil {
		state = v1.DeliveryState_DELIVERY_STATE_DELIVERED
	}
	return &v1.WebhookDelivery{
		Event: delivery.Event, State: state, Attempts: delivery.Attempts, Status: delivery.Status, Problem: delivery.Problem,
		LastAttemptTime: convert.OptionalTime(delivery.LastAttemptAt), NextAttemptTime: convert.OptionalTime(delivery.DueAt),
	}
}
