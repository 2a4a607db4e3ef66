package rpc

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/stowage-registry/stowage/backend/audit"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/names"
	"github.com/stowage-registry/stowage/backend/rpc/paging"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

type auditService struct{ Parts }

func (s auditService) ListAuditEvents(ctx context.Context, request *v1.ListAuditEventsRequest) (*v1.ListAuditEventsResponse, error) {
	filter := audit.Filter{Scope: callOf(ctx).scope, Actor: request.GetActor(), Action: request.GetAction(), Subject: request.GetSubject()}
	if err := checkFilters(filter.Actor, filter.Action, filter.Subject); err != nil {
		return nil, err
	}
	for bound, given := range map[*time.Time]*timestamppb.Timestamp{&filter.Since: request.GetSince(), &filter.Until: request.GetUntil()} {
		if given != nil && !given.IsValid() {
			return nil, fault.New(fault.InvalidArgument, "since or until is out of range")
		}
		if given != nil {
			*bound = given.AsTime()
		}
	}
	// An earlier scope of the same name was another tenant's.
	created, err := s.creationOf(ctx, filter.Scope)
	if err != nil {
		return nil, err
	}
	if created.After(filter.Since) {
		filter.Since = created
	}
	page, next, err := paging.ListByID(request,
		func(before int64, limit int32) ([]query.AuditEvent, error) {
			return s.Audit.List(ctx, filter, before, limit)
		},
		func(row query.AuditEvent) int64 { return row.ID },
		func(row query.AuditEvent) *v1.AuditEvent {
			return &v1.AuditEvent{
				Id: row.ID, Time: timestamppb.New(row.At), Actor: row.Actor, Job: row.Job, Action: row.Action, Subject: row.Subject, Detail: row.Detail,
				Scope: names.Scope{Namespace: row.Namespace, Repository: row.Repository}.String(),
			}
		})
	return &v1.ListAuditEventsResponse{Events: page, NextPageToken: next}, err
}

func (s auditService) creationOf(ctx context.Context, scope names.Scope) (time.Time, error) {
	switch {
	case scope.Repository != "":
		repo, err := s.Repositories.Get(ctx, scope)
		if err != nil {
			return time.Time{}, err
		}
		return repo.CreatedAt, nil
	case scope.Namespace != "":
		namespace, err := s.Repositories.Namespace(ctx, scope.Namespace)
		return namespace.CreatedAt, err
	}
	return time.Time{}, nil
}
