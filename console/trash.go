package console

import (
	"context"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/web"
)

const (
	deletedField = "deleted"
	movedField   = "moved"
)

func (v *visit) trash(ctx context.Context) error {
	listed, err := v.Backend.Lifecycle.ListTrash(ctx, &v1.ListTrashRequest{
		Scope: v.scope, IncludeMovedTags: v.field(movedField) != "", PageSize: pageSize, PageToken: v.field(pageField),
	})
	if err != nil {
		return err
	}
	return v.show(v.scopeFrame("Trash"), trashPage(v, listed))
}

func describeTrashed(item *v1.TrashItem) (kind, name string) {
	name = short(strings.TrimSpace(item.GetPackage() + " " + item.GetVersion() + " " + item.GetBuild()))
	switch {
	case item.GetMoved():
		return "moved tag", item.GetTag() + " on " + name
	case item.GetTag() != "":
		return "tag", item.GetTag() + " on " + name
	case item.GetFile() != "":
		return "file", short(item.GetFile()) + " of " + name
	case item.GetBuild() != "":
		return "build", name
	case item.GetVersion() != "":
		return "version", name
	case item.GetPackage() != "":
		return "package", name
	default:
		return "repository", item.GetRepository()
	}
}

func (v *visit) restoreLink(item *v1.TrashItem) string {
	// Several deleted repositories or files can have one name.
	return v.to(v.scope, "restore", "repository", item.GetRepository(), "name", item.GetPackage(), "version", item.GetVersion(),
		"build", item.GetBuild(), "file", item.GetFile(), "tag", item.GetTag(), deletedField, exactTime(item.GetDeleteTime()))
}

func exactTime(at *timestamppb.Timestamp) string { return at.AsTime().Format(time.RFC3339Nano) }

// deleteTime returns nil if the address has none.
func (v *visit) deleteTime() *timestamppb.Timestamp {
	at, err := time.Parse(time.RFC3339Nano, v.field(deletedField))
	if err != nil {
		return nil
	}
	return timestamppb.New(at)
}

func (v *visit) restore(ctx context.Context) error {
	repository, pkg, version := v.field("repository"), v.field("name"), v.field("version")
	if pkg == "" {
		return v.restoreRepository(ctx, repository)
	}
	notice, err := v.restoreInPackage(ctx, repository, pkg, version)
	if err != nil {
		return v.refuse(ctx, err, (*visit).trash)
	}
	if version == "" {
		return v.redirect(v.to(repository, "versions", "name", pkg, noticeField, notice))
	}
	return v.redirect(v.to(repository, "package", "name", pkg, "version", version, noticeField, notice))
}

func (v *visit) restoreInPackage(ctx context.Context, repository, pkg, version string) (notice string, err error) {
	lifecycle := v.Backend.Lifecycle
	switch file, tag := v.field("file"), v.field("tag"); {
	case file != "":
		_, err = lifecycle.RestoreFiles(ctx, &v1.RestoreFilesRequest{
			Repository: repository, Package: pkg, Version: version, Names: []string{file}, DeleteTime: v.deleteTime(),
		})
	case tag != "":
		_, err = lifecycle.RestoreTag(ctx, &v1.RestoreTagRequest{Repository: repository, Package: pkg, Tag: tag, Version: version})
	case version == "":
		_, err = lifecycle.RestorePackage(ctx, &v1.RestorePackageRequest{Repository: repository, Package: pkg})
	default:
		_, err = lifecycle.RestorePackage(ctx, &v1.RestorePackageRequest{
			Repository: repository, Package: pkg, Versions: []string{version}, Build: v.field("build"),
		})
		return restoredPinned, err
	}
	return restored, err
}

func (v *visit) restoreRepository(ctx context.Context, repository string) error {
	newName := v.typed("new_name")
	_, err := v.Backend.Lifecycle.RestoreRepository(ctx, &v1.RestoreRepositoryRequest{Repository: repository, NewName: newName, DeleteTime: v.deleteTime()})
	switch {
	case err == nil && newName != "":
		return v.redirect(v.to(namespaceOf(repository)+"/"+newName, "", noticeField, restored))
	case err == nil:
		return v.redirect(v.to(repository, "", noticeField, restored))
	case newName != "" || web.ReasonOf(err) == v1.ErrorReason_ERROR_REASON_ALREADY_EXISTS:
		return v.refuse(ctx, err, func(v *visit, _ context.Context) error {
			return v.show(frame{title: "Restore " + repository, trail: v.trailTo(v.scope), narrow: true}, renamePage(v))
		})
	default:
		return v.refuse(ctx, err, (*visit).trash)
	}
}

// askEmptyTrash puts the time of the last delete into the answer, so that a later one is spared.
func (v *visit) askEmptyTrash(ctx context.Context) error {
	listed, err := v.Backend.Lifecycle.ListTrash(ctx, &v1.ListTrashRequest{Scope: v.scope, PageSize: maxCounted})
	if err != nil {
		return err
	}
	if len(listed.GetItems()) == 0 {
		return v.redirect(v.to(v.scope, "trash"))
	}
	var removes []string
	for _, item := range listed.GetItems() {
		kind, name := describeTrashed(item)
		if v.repository == nil && item.GetPackage() != "" {
			name += " in " + item.GetRepository()
		}
		removes = append(removes, "The "+kind+" "+name)
	}
	return v.ask(question{
		title: "Empty the trash of " + v.scope + "?", verb: "Empty the trash", lead: "This removes for good:",
		removes: someOf(removes, listed.GetNextPageToken() != ""), after: "Nothing can bring these back but a backup.",
		action: v.here(deletedField, exactTime(listed.GetItems()[0].GetDeleteTime())), back: v.to(v.scope, "trash"), retype: true,
	})
}

func (v *visit) emptyTrash(ctx context.Context) error {
	if err := v.checkRetyped(); err != nil {
		return v.refuse(ctx, err, (*visit).askEmptyTrash)
	}
	if v.deleteTime() == nil {
		return v.askEmptyTrash(ctx)
	}
	started, err := v.Backend.Lifecycle.EmptyTrash(ctx, &v1.EmptyTrashRequest{Scope: v.scope, LastDeleteTime: v.deleteTime()})
	if err != nil {
		return err
	}
	return v.redirect(v.to(v.scope, "task", "id", started.GetTask().GetId()))
}
