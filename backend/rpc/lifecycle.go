package rpc

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/stowage-registry/stowage/backend/auth"
	"github.com/stowage-registry/stowage/backend/catalog"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/lifecycle"
	"github.com/stowage-registry/stowage/backend/lifecycle/retention"
	"github.com/stowage-registry/stowage/backend/names"
	"github.com/stowage-registry/stowage/backend/repository"
	"github.com/stowage-registry/stowage/backend/rpc/convert"
	"github.com/stowage-registry/stowage/backend/rpc/paging"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

// trashKeyFormat spells the sort key of a row of the trash.
const trashKeyFormat = "%d %d %d %q"

const maxTrashQueryBytes = 1024

type lifecycleService struct{ *Parts }

// trashExtent is the extent of the call's scope, which must not be the instance.
func (s lifecycleService) trashExtent(ctx context.Context) (repository.Extent, error) {
	scope := callOf(ctx).scope
	if scope == (names.Scope{}) {
		return repository.Extent{}, fault.New(fault.InvalidArgument, "the scope must be a namespace or a repository")
	}
	return s.Repositories.Extent(ctx, scope)
}

// blobExtent is the extent of the call's scope, which must not be a repository.
func (s lifecycleService) blobExtent(ctx context.Context) (repository.Extent, error) {
	scope := callOf(ctx).scope
	if scope.Repository != "" {
		return repository.Extent{}, fault.New(fault.InvalidArgument, "repositories share their blobs: give the namespace, %s", scope.Namespace)
	}
	return s.Repositories.Extent(ctx, scope)
}

func parseRun(text string) (uuid.UUID, error) {
	run, err := uuid.Parse(text)
	if err != nil {
		return run, fault.New(fault.InvalidArgument, "%.60q is not the id of a retention run", text)
	}
	return run, nil
}

func trashFilter(request *v1.ListTrashRequest) (lifecycle.TrashFilter, error) {
	filter := lifecycle.TrashFilter{WithMovedTags: request.GetIncludeMovedTags(), Query: request.GetQuery()}
	if request.GetRetentionRun() != "" {
		run, err := parseRun(request.GetRetentionRun())
		if err != nil {
			return filter, err
		}
		filter.Run = &run
	}
	return filter, names.CheckText("the search", filter.Query, maxTrashQueryBytes)
}

func (s lifecycleService) ListTrash(ctx context.Context, request *v1.ListTrashRequest) (*v1.ListTrashResponse, error) {
	extent, err := s.trashExtent(ctx)
	if err != nil {
		return nil, err
	}
	filter, err := trashFilter(request)
	if err != nil {
		return nil, err
	}
	schedule, err := s.Lifecycle.TrashSchedule(ctx)
	if err != nil {
		return nil, err
	}
	page, next, err := paging.List(request,
		func(before string, limit int32) ([]query.ListTrashRow, error) {
			var place lifecycle.TrashCursor
			micros := time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro()
			if before != "" {
				_, err := fmt.Sscanf(before, trashKeyFormat, &micros, &place.Package, &place.Version, &place.Key)
				if err != nil || micros < 0 || !utf8.ValidString(place.Key) || strings.ContainsRune(place.Key, 0) {
					return nil, paging.ErrToken
				}
			}
			place.DeletedAt = time.UnixMicro(micros)
			return s.Lifecycle.ListTrash(ctx, extent, filter, place, limit)
		},
		func(row query.ListTrashRow) string {
			return fmt.Sprintf(trashKeyFormat, row.DeletedAt.UnixMicro(), row.PackageID, row.VersionID, row.Key)
		},
		func(row query.ListTrashRow) *v1.TrashItem {
			return &v1.TrashItem{
				Repository: callOf(ctx).scope.Namespace + "/" + row.Repository, Package: row.Package, Version: row.Version,
				Build: row.Build, File: row.File, Tag: row.Tag, Moved: row.Moved,
				DeletedBy: row.DeletedBy, Tags: row.Tags, RetentionRun: row.RetentionRun,
				DeleteTime: timestamppb.New(row.DeletedAt), PurgeTime: timestamppb.New(schedule.PurgeTime(row.DeletedAt)),
			}
		})
	return &v1.ListTrashResponse{Items: page, NextPageToken: next}, err
}

func (s lifecycleService) RestoreRepository(ctx context.Context, request *v1.RestoreRepositoryRequest) (*v1.RestoreRepositoryResponse, error) {
	name := callOf(ctx).scope
	as, err := names.ParseRepository(name.Namespace + "/" + cmp.Or(request.GetNewName(), name.Repository))
	if err != nil {
		return nil, err
	}
	deletedAt, err := convert.ParseTime("delete_time", request.GetDeleteTime())
	if err != nil {
		return nil, err
	}
	versions, err := s.Repositories.Restore(ctx, name, as, deletedAt)
	return &v1.RestoreRepositoryResponse{RestoredVersions: versions}, err
}

func (s lifecycleService) RestorePackage(ctx context.Context, request *v1.RestorePackageRequest) (*v1.RestorePackageResponse, error) {
	versions, err := s.Catalog.RestorePackage(ctx, repositoryOf(ctx), request.GetPackage(),
		catalog.Restoration{Versions: request.GetVersions(), AllVersions: request.GetAllVersions(), Build: request.GetBuild()})
	return &v1.RestorePackageResponse{RestoredVersions: versions}, err
}

func (s lifecycleService) RestoreFiles(ctx context.Context, request *v1.RestoreFilesRequest) (*v1.RestoreFilesResponse, error) {
	deletedAt, err := convert.ParseTime("delete_time", request.GetDeleteTime())
	if err != nil {
		return nil, err
	}
	files := s.fileSet(ctx, request.GetPackage(), request.GetVersion(), request.GetNames())
	restored, err := s.Catalog.RestoreFiles(ctx, repositoryOf(ctx), files, deletedAt)
	return &v1.RestoreFilesResponse{RestoredFiles: restored.Files, RestoredVersions: restored.Versions}, err
}

func (s lifecycleService) RestoreTag(ctx context.Context, request *v1.RestoreTagRequest) (*v1.RestoreTagResponse, error) {
	version, restored, err := s.Catalog.RestoreTag(ctx, repositoryOf(ctx), request.GetPackage(), request.GetTag(), request.GetVersion())
	return &v1.RestoreTagResponse{Version: version, RestoredVersions: restored}, err
}

func (s lifecycleService) RestoreRetentionRun(ctx context.Context, request *v1.RestoreRetentionRunRequest) (*v1.RestoreRetentionRunResponse, error) {
	run, err := parseRun(request.GetRetentionRun())
	if err != nil {
		return nil, err
	}
	task, err := s.Lifecycle.RestoreRun(ctx, repositoryOf(ctx), run, request.GetLeaveUnpinned())
	return &v1.RestoreRetentionRunResponse{Task: taskProto(task)}, err
}

func (s lifecycleService) EmptyTrash(ctx context.Context, request *v1.EmptyTrashRequest) (*v1.EmptyTrashResponse, error) {
	until, err := convert.ParseTime("last_delete_time", request.GetLastDeleteTime())
	if err != nil {
		return nil, err
	}
	extent, err := s.trashExtent(ctx)
	if err != nil {
		return nil, err
	}
	task, err := s.Lifecycle.EmptyTrash(ctx, callOf(ctx).scope, extent, until)
	return &v1.EmptyTrashResponse{Task: taskProto(task)}, err
}

func (s lifecycleService) CollectGarbage(ctx context.Context, request *v1.CollectGarbageRequest) (*v1.CollectGarbageResponse, error) {
	task, err := s.Lifecycle.Collect(ctx, request.GetSkipGrace())
	return &v1.CollectGarbageResponse{Task: taskProto(task)}, err
}

func (s lifecycleService) VerifyBlobs(ctx context.Context, request *v1.VerifyBlobsRequest) (*v1.VerifyBlobsResponse, error) {
	extent, err := s.blobExtent(ctx)
	if err != nil {
		return nil, err
	}
	task, err := s.Lifecycle.Verify(ctx, callOf(ctx).scope, extent, request.GetDeep())
	return &v1.VerifyBlobsResponse{Task: taskProto(task)}, err
}

func (s lifecycleService) ListDamagedFiles(ctx context.Context, request *v1.ListDamagedFilesRequest) (*v1.ListDamagedFilesResponse, error) {
	extent, err := s.blobExtent(ctx)
	if err != nil {
		return nil, err
	}
	page, next, err := paging.List(request,
		func(after string, limit int32) ([]query.ListDamagedFilesRow, error) {
			id, err := paging.ParseID(after)
			if err != nil {
				return nil, err
			}
			return s.Lifecycle.ListDamagedFiles(ctx, extent, id, limit)
		},
		func(row query.ListDamagedFilesRow) string { return strconv.FormatInt(row.ID, 10) },
		func(row query.ListDamagedFilesRow) *v1.DamagedFile {
			return &v1.DamagedFile{
				Repository: row.Namespace + "/" + row.Repository, Package: row.Package, Version: row.Version, Name: row.Name,
				Sha256: hex.EncodeToString(row.SHA256), InTrash: row.Trashed,
			}
		})
	return &v1.ListDamagedFilesResponse{Files: page, NextPageToken: next}, err
}

func (s lifecycleService) GetTask(ctx context.Context, request *v1.GetTaskRequest) (*v1.GetTaskResponse, error) {
	task, err := s.Lifecycle.Task(ctx, request.GetId(), func(task lifecycle.Task) bool { return callOf(ctx).principal.Has(auth.Admin, task.Scope) })
	if err != nil {
		return nil, err
	}
	found := taskProto(task)
	if task.Kind == lifecycle.KindPreview {
		found.AppliedTaskId, err = s.Lifecycle.AppliedBy(ctx, task)
	}
	return &v1.GetTaskResponse{Task: found}, err
}

func taskProto(task lifecycle.Task) *v1.Task {
	converted := &v1.Task{
		Id: task.Row.ID.String(), Kind: task.Kind, Scope: task.Row.Scope, State: v1.TaskState(task.Row.State), Note: task.Row.Note, Counts: task.Counts,
		CreateTime: timestamppb.New(task.Row.CreatedAt), FinishTime: convert.OptionalTime(task.Row.FinishedAt),
	}
	// A task whose rules cannot be read fails with the cause.
	if policy, err := retention.Decode(task.Policy); err == nil && !policy.IsEmpty() {
		converted.Policy = policy.Proto()
	}
	return converted
}
