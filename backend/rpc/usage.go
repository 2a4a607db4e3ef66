package rpc

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/stowage-registry/stowage/backend/accounting"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/rpc/convert"
	"github.com/stowage-registry/stowage/backend/rpc/paging"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

const (
	maxHistoryPage  = 100
	defaultTopLimit = 20
)

type usageService struct{ *Parts }

func (s usageService) read(ctx context.Context, scope accounting.Scope) (accounting.Usage, *timestamppb.Timestamp, error) {
	usage, reconciled, err := s.Ledger.Usage(ctx, scope)
	return usage, convert.OptionalTime(reconciled), err
}

func (s usageService) GetNamespaceUsage(ctx context.Context, request *v1.GetNamespaceUsageRequest) (*v1.GetNamespaceUsageResponse, error) {
	namespace, err := s.Repositories.Namespace(ctx, request.GetNamespace())
	if err != nil {
		return nil, err
	}
	usage, reconciled, err := s.read(ctx, accounting.NamespaceScope(namespace.ID))
	response := &v1.GetNamespaceUsageResponse{
		ComponentsCount: usage.Versions, DeduplicatedSizeBytes: usage.Bytes, MetadataBytes: usage.MetadataBytes,
		QuotaBytes:     namespace.QuotaBytes,
		DownloadsCount: usage.Downloads, EgressBytes: usage.EgressBytes, LastReconciledAt: reconciled,
	}
	if err != nil || !request.GetIncludeReclaimable() {
		return response, err
	}
	trashed, awaiting, err := s.Ledger.Reclaimable(ctx, namespace.ID)
	response.TrashBytes, response.AwaitingCollectionBytes = &trashed, &awaiting
	return response, err
}

func (s usageService) GetRepositoryUsage(ctx context.Context, request *v1.GetRepositoryUsageRequest) (*v1.GetRepositoryUsageResponse, error) {
	repo := repositoryOf(ctx)
	usage, reconciled, err := s.read(ctx, repo.UsageScope())
	response := &v1.GetRepositoryUsageResponse{
		ArtifactsCount: usage.Versions, SizeBytes: usage.Bytes, MetadataBytes: usage.MetadataBytes,
		DownloadsCount: usage.Downloads, EgressBytes: usage.EgressBytes, LastReconciledAt: reconciled,
	}
	if err != nil || !request.GetIncludeReclaimable() {
		return response, err
	}
	trashed, err := s.Ledger.Trashed(ctx, repo.NamespaceID, repo.ID)
	response.TrashBytes = &trashed
	return response, err
}

func (s usageService) ListUsageHistory(ctx context.Context, request *v1.ListUsageHistoryRequest) (*v1.ListUsageHistoryResponse, error) {
	period, err := accounting.ParsePeriod(request.GetFirstDay(), request.GetLastDay())
	if err != nil {
		return nil, err
	}
	filter := accounting.HistoryFilter{Period: period, Namespace: request.GetNamespace(), Scopes: callOf(ctx).principal.ReadableScopes()}
	page, next, err := paging.List(paging.Capped(request, maxHistoryPage),
		func(after string, limit int32) ([]accounting.History, error) {
			return s.Ledger.History(ctx, filter, after, limit)
		},
		func(history accounting.History) string { return history.Place }, usageRecordProto)
	return &v1.ListUsageHistoryResponse{Records: page, NextPageToken: next}, err
}

func usageRecordProto(history accounting.History) *v1.UsageRecord {
	return &v1.UsageRecord{
		Namespace: history.Namespace, Repository: history.Repository, Labels: labelsProto(history.Labels), DeleteTime: convert.OptionalTime(history.DeletedAt),
		Days: convert.All(history.Days, func(usage accounting.DayUsage) *v1.UsageDay {
			day := &v1.UsageDay{Day: usage.Day.String(), DownloadsCount: usage.Downloads, EgressBytes: usage.EgressBytes}
			if usage.Stored != nil {
				day.ByteDays, day.ClosingBytes = &usage.Stored.ByteDays, &usage.Stored.ClosingBytes
			}
			return day
		}),
	}
}

func (s usageService) ListLargestPackages(ctx context.Context, request *v1.ListLargestPackagesRequest) (*v1.ListLargestPackagesResponse, error) {
	if request.GetLimit() < 0 {
		return nil, fault.New(fault.InvalidArgument, "the limit cannot be negative")
	}
	namespace, err := s.Repositories.Namespace(ctx, request.GetNamespace())
	if err != nil {
		return nil, err
	}
	rows, err := s.Ledger.LargestPackages(ctx, namespace.ID, min(cmp.Or(request.GetLimit(), defaultTopLimit), paging.MaxSize))
	return &v1.ListLargestPackagesResponse{Packages: convert.All(rows, func(row query.LargestPackagesRow) *v1.PackageUsage {
		return &v1.PackageUsage{
			Repository: namespace.Name + "/" + row.Repository, Package: row.Package,
			VersionsCount: row.Versions, SizeBytes: row.Bytes, FreedBytes: row.Freed,
		}
	})}, err
}

func (s usageService) ReconcileNamespace(ctx context.Context, request *v1.ReconcileNamespaceRequest) (*v1.ReconcileNamespaceResponse, error) {
	namespace, err := s.Repositories.Namespace(ctx, request.GetNamespace())
	if err != nil {
		return nil, err
	}
	drift, err := s.Ledger.Settle(ctx, namespace.ID)
	return &v1.ReconcileNamespaceResponse{DriftBytes: drift.Bytes, DriftCount: drift.Versions}, err
}
