package generic

import (
	"context"
	"net/http"
	"strings"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/internal/web"
)

func (q *request) delete(ctx context.Context) error {
	repository, err := q.writable(ctx, v1.Role_ROLE_ADMIN)
	switch {
	case err != nil:
	case q.pkg != "" && !strings.HasSuffix(q.r.URL.Path, "/"+q.String()):
		// With a variable unset, a script would delete something other than it means.
		err = web.Invalid(v1.ErrorReason_ERROR_REASON_INVALID_NAME, "the path of a DELETE cannot have an empty name, or end in a slash")
	case q.file != "":
		_, err = q.Backend.Catalog.DeleteFiles(ctx, &v1.DeleteFilesRequest{
			Repository: repository, Package: q.pkg, Version: q.version, Names: []string{q.file}, WithVersion: true,
		})
	case q.version != "":
		_, err = q.Backend.Catalog.DeleteVersions(ctx, &v1.DeleteVersionsRequest{
			Repository: repository, Package: q.pkg, Versions: []string{q.version},
		})
	case q.pkg != "":
		_, err = q.Backend.Catalog.DeletePackage(ctx, &v1.DeletePackageRequest{Repository: repository, Package: q.pkg})
	default:
		err = web.Refuse(http.StatusBadRequest, "name a package, a version or a file; `stowage repo delete` deletes a repository")
	}
	if err == nil {
		q.w.WriteHeader(http.StatusNoContent)
	}
	return err
}
