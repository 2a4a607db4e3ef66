package rpc

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/stowage-registry/stowage/backend/events"
	"github.com/stowage-registry/stowage/backend/names"
	"github.com/stowage-registry/stowage/backend/rpc/convert"
	"github.com/stowage-registry/stowage/backend/rpc/paging"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/cloudevent"
)

const maxSearchWords = 20

type auditService struct{ *Parts }

func (s auditService) ListAuditEvents(ctx context.Context, request *v1.ListAuditEventsRequest) (*v1.ListAuditEventsResponse, error) {
	filter := events.Filter{
		Actor: request.GetActor(), Action: request.GetAction(), Subject: request.GetSubject(),
		ByParts: request.GetMatchParts(), Words: strings.Fields(request.GetText()),
	}
	if filter.ByParts {
		filter.Action = strings.TrimPrefix(filter.Action, cloudevent.TypePrefix)
	}
	since, sinceErr := convert.ParseTime("since", request.GetSince())
	until, untilErr := convert.ParseTime("until", request.GetUntil())
	err := cmp.Or(sinceErr, untilErr, checkFilters(filter.Actor, filter.Action, filter.Subject, request.GetText()),
		names.CheckSize("the list of words", len(filter.Words), maxSearchWords))
	if err != nil {
		return nil, err
	}
	filter.Since, filter.Until = *cmp.Or(since, &time.Time{}), *cmp.Or(until, &time.Time{})
	views, err := s.viewsOf(ctx)
	if err != nil {
		return nil, err
	}
	page, next, err := paging.ListByID(request,
		func(before int64, limit int32) ([]events.Entry, error) {
			return s.Events.Search(ctx, views, filter, before, limit)
		},
		events.Entry.GetId,
		func(e events.Entry) *v1.AuditEvent {
			return &v1.AuditEvent{
				Id: e.GetId(), Time: e.GetTime(), Actor: e.GetActor(), Job: e.GetJob(), Action: e.GetAction(), Scope: e.GetScope(),
				Subject: e.GetSubject(), Detail: e.Detail, Event: e.Event,
			}
		})
	return &v1.ListAuditEventsResponse{Events: page, NextPageToken: next}, err
}
