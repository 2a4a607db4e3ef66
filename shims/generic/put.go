package generic

import (
	"context"
	"net/http"
	"strings"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/internal/upstream"
	"github.com/stowage-registry/stowage/shims/transfer"
	"github.com/stowage-registry/stowage/shims/web"
)

func (q *request) put(ctx context.Context) error {
	ctx, repositories, err := upstream.ForWriting(ctx, q.Backend, q.write())
	if err != nil {
		return err
	}
	repository := repositories[0]
	if err := web.Authorize(ctx, q.Backend, repository, v1.Role_ROLE_PUBLISHER); err != nil {
		return err
	}
	if err := q.checkIsWholeFile(); err != nil {
		return err
	}
	expected, algorithms, err := declaredChecksums(q.r.Header)
	if err != nil {
		return err
	}
	body, err := web.LimitedBody(q.r, web.Limit{Setting: "max_package_file_size", Bytes: q.Limits.PackageFile}, "the file")
	if err != nil {
		return err
	}
	header := &v1.BeginUploadRequest{
		Repository: repository, Source: v1.AdmissionSource_ADMISSION_SOURCE_GENERIC_UPLOAD, SizeHint: max(q.r.ContentLength, 0),
		Checksums: algorithms,
	}
	stored, err := q.Backend.Put(ctx, header, body, &v1.UploadCommit{
		Expected: expected,
		Publication: &v1.Publication{
			Package: q.pkg, Version: q.versionSpec(), Files: []*v1.FileSpec{q.fileSpec()}, Condition: transfer.Condition(q.r),
		},
	})
	if err != nil {
		return err
	}
	q.w.Header().Set("ETag", transfer.ETag(stored.GetChecksums()))
	setChecksumHeaders(q.w.Header(), stored.GetChecksums())
	return web.WriteJSON(q.w, http.StatusCreated, fileEntry{
		entry: entry{Name: q.file, Repository: repository}, SizeBytes: stored.GetOffset(), SHA256: stored.GetChecksums().GetSha256(),
	})
}

// checkIsWholeFile refuses what would store other bytes than the sender means, for good.
func (q *request) checkIsWholeFile() error {
	switch {
	case q.file == "":
		return web.Invalid(v1.ErrorReason_ERROR_REASON_INVALID_NAME, "the path names no file: it must be %s", layout)
	case q.r.Header.Get("Content-Range") != "":
		return web.Refuse(http.StatusBadRequest, "a PUT takes the whole file, with no Content-Range; `stowage upload` can resume")
	case strings.HasPrefix(strings.ToLower(q.r.Header.Get("Content-Type")), "multipart/form-data"):
		return web.Refuse(http.StatusUnsupportedMediaType, "send the file itself as the body, as `curl -T` does, and not a form")
	}
	return nil
}
