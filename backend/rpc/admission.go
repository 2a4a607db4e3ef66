package rpc

import (
	"cmp"
	"context"
	"time"

	"github.com/stowage-registry/stowage/backend/admission/records"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/names"
	"github.com/stowage-registry/stowage/backend/rpc/paging"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

type admissionService struct{ *Parts }

func checkFilters(texts ...string) (err error) {
	for _, text := range texts {
		err = cmp.Or(err, names.CheckText("a filter", text, names.MaxEntryBytes))
	}
	return err
}

func (s admissionService) GetAdmissionStatus(ctx context.Context, _ *v1.GetAdmissionStatusRequest) (*v1.GetAdmissionStatusResponse, error) {
	s.Gate.KeepUpstreams(s.remoteRepositories(ctx))
	status := s.Gate.Status()
	status.Replica, status.Pools = s.AdmissionLog.Replica(), append(status.Pools, s.Pools.Status()...)
	return status, nil
}

func (s admissionService) ListAdmissionEvidence(ctx context.Context, request *v1.ListAdmissionEvidenceRequest) (*v1.ListAdmissionEvidenceResponse, error) {
	if err := checkFilters(request.GetNamespace(), request.GetPrincipal()); err != nil {
		return nil, err
	}
	if err := s.AdmissionLog.Flush(ctx); err != nil {
		return nil, err
	}
	page, next, err := paging.ListByID(request,
		func(before int64, limit int32) ([]query.AdmissionEvidence, error) {
			filter := records.EvidenceFilter{Refusal: request.GetRefusal(), Namespace: request.GetNamespace(), Principal: request.GetPrincipal()}
			return s.AdmissionLog.Evidence(ctx, filter, before, limit)
		},
		func(row query.AdmissionEvidence) int64 { return row.ID }, records.EvidenceOf)
	return &v1.ListAdmissionEvidenceResponse{Evidence: page, NextPageToken: next}, err
}

func (s admissionService) ListRefusalTotals(ctx context.Context, request *v1.ListRefusalTotalsRequest) (*v1.ListRefusalTotalsResponse, error) {
	if err := checkFilters(request.GetNamespace(), request.GetPrincipal()); err != nil {
		return nil, err
	}
	if err := s.AdmissionLog.Flush(ctx); err != nil {
		return nil, err
	}
	page, next, err := paging.ListByPosition(request, func(skipped int64, limit int32) ([]*v1.RefusalTotal, error) {
		return s.AdmissionLog.Totals(ctx, records.EvidenceFilter{Namespace: request.GetNamespace(), Principal: request.GetPrincipal()}, skipped, limit)
	})
	return &v1.ListRefusalTotalsResponse{Totals: page, NextPageToken: next}, err
}

func (s admissionService) RecordRefusals(_ context.Context, request *v1.RecordRefusalsRequest) (*v1.RecordRefusalsResponse, error) {
	if err := names.CheckSize("the list of refusals", len(request.GetEvidence()), records.MaxBuffered); err != nil {
		return nil, err
	}
	for _, e := range request.GetEvidence() {
		if err := checkFilters(e.GetNamespace(), e.GetPrincipal(), e.GetProvider(), e.GetReplica(), e.GetProfileVersion()); err != nil {
			return nil, err
		}
	}
	for _, e := range request.GetEvidence() {
		s.AdmissionLog.Refused(e)
	}
	return &v1.RecordRefusalsResponse{}, nil
}

func (s admissionService) ListProfileActivations(ctx context.Context, request *v1.ListProfileActivationsRequest) (*v1.ListProfileActivationsResponse, error) {
	page, next, err := paging.ListByID(request,
		func(before int64, limit int32) ([]query.AdmissionActivation, error) {
			return s.AdmissionLog.Activations(ctx, before, limit)
		},
		func(row query.AdmissionActivation) int64 { return row.ID }, records.ActivationOf)
	if err != nil {
		return nil, err
	}
	history, err := s.Profiles.History(ctx)
	if err != nil {
		return nil, err
	}
	for _, activation := range page {
		history.Describe(activation)
	}
	return &v1.ListProfileActivationsResponse{Activations: page, NextPageToken: next}, nil
}

func (s admissionService) ListBreakerTransitions(ctx context.Context, request *v1.ListBreakerTransitionsRequest) (*v1.ListBreakerTransitionsResponse, error) {
	if err := s.AdmissionLog.Flush(ctx); err != nil {
		return nil, err
	}
	page, next, err := paging.ListByID(request,
		func(before int64, limit int32) ([]query.BreakerTransition, error) {
			return s.AdmissionLog.Transitions(ctx, before, limit)
		},
		func(row query.BreakerTransition) int64 { return row.ID }, records.TransitionOf)
	return &v1.ListBreakerTransitionsResponse{Transitions: page, NextPageToken: next}, err
}

func (s admissionService) GetProfile(ctx context.Context, request *v1.GetProfileRequest) (*v1.GetProfileResponse, error) {
	history, err := s.Profiles.History(ctx)
	if err != nil {
		return nil, err
	}
	profile := history.Profiles[cmp.Or(request.GetVersion(), history.Active().GetNewVersion())]
	if profile == nil {
		return nil, fault.New(fault.NotFound, "profile version %.80q not found", request.GetVersion())
	}
	history.Describe(history.Proposal())
	return &v1.GetProfileResponse{Profile: profile.Proto(), Digest: profile.Digest(), Proposal: history.Proposal()}, nil
}

func (s admissionService) ApplyProfile(ctx context.Context, request *v1.ApplyProfileRequest) (*v1.ApplyProfileResponse, error) {
	activation, err := s.Profiles.Apply(ctx, callOf(ctx).principal.Name, request.GetTicket(), request.GetProfile())
	return &v1.ApplyProfileResponse{Activation: activation}, err
}

func (s admissionService) ApproveProfile(ctx context.Context, request *v1.ApproveProfileRequest) (*v1.ApproveProfileResponse, error) {
	activation, err := s.Profiles.Approve(ctx, callOf(ctx).principal.Name, request.GetVersion())
	return &v1.ApproveProfileResponse{Activation: activation}, err
}

func (s admissionService) RollbackProfile(ctx context.Context, request *v1.RollbackProfileRequest) (*v1.RollbackProfileResponse, error) {
	activation, err := s.Profiles.Rollback(ctx, callOf(ctx).principal.Name, request.GetTicket(), request.GetVersion())
	return &v1.RollbackProfileResponse{Activation: activation}, err
}

// remoteRepositories takes any name for one if the database is slow to say, since the status matters most then.
func (s admissionService) remoteRepositories(ctx context.Context) (has func(name string) bool) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	remotes, err := s.Repositories.ListRemote(ctx)
	live := map[string]bool{}
	for _, repo := range remotes {
		live[repo.Name.String()] = true
	}
	return func(name string) bool { return err != nil || live[name] }
}
