package console

import (
	"context"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/web"
)

type taskView struct {
	*v1.Task
	// items is set once a retention task has ended.
	items *v1.ListRetentionItemsResponse
}

func (t taskView) hasEnded() bool { return t.GetState() >= v1.TaskState_TASK_STATE_SUCCEEDED }

func (t taskView) isPurge() bool { return t.GetKind() == v1.TaskKind_TASK_KIND_EMPTY_TRASH }

func (t taskView) isPreview() bool { return t.GetKind() == v1.TaskKind_TASK_KIND_PREVIEW_RETENTION }

func (t taskView) mayBeApplied() bool {
	return t.isPreview() && t.GetState() == v1.TaskState_TASK_STATE_SUCCEEDED && t.GetCounts().GetVersions()+t.GetCounts().GetBuilds() > 0
}

func (v *visit) readTask(ctx context.Context, items int32) (view taskView, err error) {
	found, err := v.Backend.Lifecycle.GetTask(ctx, &v1.GetTaskRequest{Id: v.field("id")})
	if err != nil {
		return view, err
	}
	view.Task = found.GetTask()
	isRetention := view.isPreview() || view.GetKind() == v1.TaskKind_TASK_KIND_APPLY_RETENTION
	if view.GetScope() != v.scope || !isRetention && !view.isPurge() {
		return view, web.NotFound("%s has no such task", v.scope)
	}
	if isRetention && view.hasEnded() {
		view.items, err = v.Backend.Lifecycle.ListRetentionItems(ctx, &v1.ListRetentionItemsRequest{
			Repository: v.scope, TaskId: view.GetId(), PageSize: items, PageToken: v.field(pageField),
		})
	}
	return view, err
}

func (v *visit) task(ctx context.Context) error {
	view, err := v.readTask(ctx, pageSize)
	if err != nil {
		return err
	}
	section := "Retention"
	if view.isPurge() {
		section = "Trash"
	}
	return v.show(v.scopeFrame(section), taskPage(v, view))
}
