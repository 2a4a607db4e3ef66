package rpc

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/stowage-registry/stowage/backend/catalog"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/lifecycle"
	"github.com/stowage-registry/stowage/backend/lifecycle/retention"
	"github.com/stowage-registry/stowage/backend/rpc/paging"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

func (s lifecycleService) GetRetention(ctx context.Context, _ *v1.GetRetentionRequest) (*v1.GetRetentionResponse, error) {
	policy, settled, err := s.Repositories.Retention(ctx, repositoryOf(ctx))
	response := &v1.GetRetentionResponse{Policy: policy.Proto(), Revision: repositoryOf(ctx).Revision}
	if !policy.IsEmpty() {
		response.NextRunTime = timestamppb.New(settled.Add(s.Lifecycle.RetentionInterval))
	}
	return response, err
}

func (s lifecycleService) SetRetention(ctx context.Context, request *v1.SetRetentionRequest) (*v1.SetRetentionResponse, error) {
	policy, err := retention.Parse(request.GetPolicy())
	if err != nil {
		return nil, err
	}
	return &v1.SetRetentionResponse{}, s.Repositories.SetRetention(ctx, repositoryOf(ctx), policy, request.GetExpectedRevision())
}

func (s lifecycleService) PreviewRetention(ctx context.Context, request *v1.PreviewRetentionRequest) (*v1.PreviewRetentionResponse, error) {
	task, err := s.retain(ctx, lifecycle.KindPreview, request.GetPolicy(), "")
	return &v1.PreviewRetentionResponse{Task: taskProto(task)}, err
}

func (s lifecycleService) ApplyRetention(ctx context.Context, request *v1.ApplyRetentionRequest) (*v1.ApplyRetentionResponse, error) {
	task, err := s.retain(ctx, lifecycle.KindApply, nil, request.GetPreviewTaskId())
	return &v1.ApplyRetentionResponse{Task: taskProto(task)}, err
}

// retain goes by the preview, or else the given policy, or else the repository's.
func (s lifecycleService) retain(ctx context.Context, kind v1.TaskKind, given *v1.RetentionPolicy, preview string) (lifecycle.Task, error) {
	// The reads that this replica has just served count as uses too.
	if err := s.Ledger.SaveUses(context.WithoutCancel(ctx)); err != nil {
		return lifecycle.Task{}, err
	}
	if preview != "" {
		return s.Lifecycle.ApplyPreview(ctx, repositoryOf(ctx), preview)
	}
	policy, err := retention.Parse(given)
	if given == nil {
		policy, _, err = s.Repositories.Retention(ctx, repositoryOf(ctx))
	}
	if err != nil {
		return lifecycle.Task{}, err
	}
	return s.Lifecycle.Retain(ctx, kind, repositoryOf(ctx), policy)
}

func (s lifecycleService) ListRetentionItems(ctx context.Context, request *v1.ListRetentionItemsRequest) (*v1.ListRetentionItemsResponse, error) {
	task, err := s.Lifecycle.TaskOf(ctx, repositoryOf(ctx), request.GetTaskId())
	if err != nil {
		return nil, err
	}
	page, next, err := paging.List(request,
		func(after string, limit int32) ([]query.RetentionItem, error) {
			pkg, rest, _ := strings.Cut(after, " ")
			version, build, _ := strings.Cut(rest, " ")
			packageID, packageErr := paging.ParseID(pkg)
			versionID, versionErr := paging.ParseID(version)
			if err := cmp.Or(packageErr, versionErr); err != nil {
				return nil, err
			}
			return s.Lifecycle.ListRetentionItems(ctx, task.Row.ID, lifecycle.ItemCursor{Package: packageID, Version: versionID, Build: build}, limit)
		},
		func(row query.RetentionItem) string {
			return fmt.Sprintf("%d %d %s", row.PackageID, row.VersionID, row.BuildGroup)
		},
		func(row query.RetentionItem) *v1.RetentionItem {
			item := &v1.RetentionItem{Package: row.Package, Version: row.Version, Build: row.BuildGroup}
			if row.Tags != "" {
				item.Tags = strings.Split(row.Tags, catalog.TagSeparator)
			}
			return item
		})
	return &v1.ListRetentionItemsResponse{Items: page, NextPageToken: next}, err
}
