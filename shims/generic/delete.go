package generic

import (
	"context"
	"net/http"
	"strings"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/wire"
	"github.com/stowage-registry/stowage/shims/internal/upstream"
	"github.com/stowage-registry/stowage/shims/transfer"
	"github.com/stowage-registry/stowage/shims/web"
)

func (q *request) delete(ctx context.Context) error {
	ctx, repositories, err := upstream.ForWriting(ctx, q.Backend, q.write())
	if err != nil {
		return err
	}
	ctx = wire.IncludeBlocked(ctx) // A condition is about what is stored.
	for _, repository := range repositories {
		if err := web.Authorize(ctx, q.Backend, repository, v1.Role_ROLE_ADMIN); err != nil {
			return err
		}
	}
	if q.pkg == "" {
		return web.Refuse(http.StatusBadRequest, "name a package, a version or a file; `stowage repo delete` deletes a repository")
	}
	if !strings.HasSuffix(q.r.URL.Path, "/"+q.String()) {
		// With a variable unset, a script would delete something other than it means.
		return web.Invalid(v1.ErrorReason_ERROR_REASON_INVALID_NAME, "the path of a DELETE cannot have an empty name, or end in a slash")
	}
	// The versions of a package can be in several members.
	found := false
	for _, repository := range repositories {
		if err = q.deleteFrom(ctx, repository); err != nil && !web.IsNotFound(err) {
			return err
		}
		found = found || err == nil
	}
	if !found {
		return err
	}
	q.w.WriteHeader(http.StatusNoContent)
	return nil
}

func (q *request) deleteFrom(ctx context.Context, repository string) error {
	catalog := q.Backend.Catalog
	if q.file != "" {
		_, err := catalog.DeleteFiles(ctx, &v1.DeleteFilesRequest{
			Repository: repository, Package: q.pkg, Version: q.version, Names: []string{q.file},
			WithVersion: true, Condition: transfer.Condition(q.r),
		})
		return err
	}
	err := transfer.CheckFolder(ctx, q.r, q.Backend, repository, q.pkg, q.version)
	switch {
	case err != nil:
	case q.version != "":
		_, err = catalog.DeleteVersions(ctx, &v1.DeleteVersionsRequest{Repository: repository, Package: q.pkg, Versions: []string{q.version}})
	default:
		_, err = catalog.DeletePackage(ctx, &v1.DeletePackageRequest{Repository: repository, Package: q.pkg})
	}
	return err
}
