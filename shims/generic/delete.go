package generic

import (
	"context"
	"net/http"
	"strings"

	"github.com/stowage-registry/stowage/client"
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
		err = q.deleteFile(ctx, repository)
	case q.version != "":
		err = q.deleteVersion(ctx, repository, 0)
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

func (q *request) deleteVersion(ctx context.Context, repository string, revision int64) error {
	_, err := q.Backend.Catalog.DeleteVersions(ctx, &v1.DeleteVersionsRequest{
		Repository: repository, Package: q.pkg, Versions: []string{q.version}, ExpectedRevision: revision,
	})
	return err
}

// deleteFile takes the version along with its only file, since none can be empty.
func (q *request) deleteFile(ctx context.Context, repository string) error {
	catalog := q.Backend.Catalog
	_, refusal := catalog.DeleteFiles(ctx, &v1.DeleteFilesRequest{Repository: repository, Package: q.pkg, Version: q.version, Names: []string{q.file}})
	if !client.HasReason(refusal, v1.ErrorReason_ERROR_REASON_IN_USE) {
		return refusal
	}
	// The revision spares a file that arrives in the meantime.
	found, err := catalog.GetPackage(ctx, &v1.GetPackageRequest{Repository: repository, Package: q.pkg})
	if err != nil {
		return err
	}
	listed, err := catalog.ListFiles(ctx, &v1.ListFilesRequest{Repository: repository, Package: q.pkg, Version: q.version, PageSize: 2})
	if err != nil {
		return err
	}
	if files := listed.GetFiles(); len(files) != 1 || files[0].GetName() != q.file {
		return refusal
	}
	return q.deleteVersion(ctx, repository, found.GetPackage().GetRevision())
}
