package oci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"

	"github.com/opencontainers/go-digest"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/web"
)

// startUpload mounts a blob, takes a whole one, or opens a session.
func (q *request) startUpload(ctx context.Context) error {
	parameters := q.R.URL.Query()
	algorithm := digest.Algorithm(cmp.Or(parameters.Get("digest-algorithm"), digest.SHA256.String()))
	// "from" is ignored: the backend looks wherever the caller may read.
	if mounted, err := parseDigest(parameters.Get("mount")); err == nil {
		if err = q.mount(ctx, mounted); err == nil {
			return q.created(mounted)
		}
		if !web.IsNotFound(err) {
			return err
		}
		algorithm = mounted.Algorithm()
	}
	if parameters.Has("digest") {
		return q.putWhole(ctx, parameters.Get("digest"))
	}
	if algorithm != digest.SHA256 && algorithm != digest.SHA512 {
		return withCode(codeDigestInvalid, web.Refuse(http.StatusBadRequest, "digest-algorithm %.40q is not sha256 or sha512", algorithm))
	}
	begun, err := q.Backend.Uploads.BeginUpload(ctx, q.uploadHeader(algorithm, 0))
	if err != nil {
		return err
	}
	q.describeSession(begun.GetUpload().GetId(), 0)
	return q.Status(http.StatusAccepted)
}

func (q *request) uploadHeader(algorithm digest.Algorithm, size int64) *v1.BeginUploadRequest {
	return &v1.BeginUploadRequest{
		Repository: q.Repository, Source: v1.AdmissionSource_ADMISSION_SOURCE_OCI_UPLOAD, Checksums: extraChecksums(algorithm), SizeHint: max(size, 0),
	}
}

// leaseCommit verifies an upload and leases it to the image.
func (q *request) leaseCommit(d digest.Digest) *v1.UploadCommit {
	return &v1.UploadCommit{Expected: expecting(d), Publication: &v1.Publication{Package: q.Package, Files: []*v1.FileSpec{{}}}}
}

func (q *request) putWhole(ctx context.Context, text string) error {
	declared, err := parseDigest(text)
	if err != nil {
		return err
	}
	body, err := q.blobBody()
	if err != nil {
		return err
	}
	if _, err := q.Backend.Put(ctx, q.uploadHeader(declared.Algorithm(), q.R.ContentLength), body, q.leaseCommit(declared)); err != nil {
		return err
	}
	return q.created(declared)
}

func (q *request) appendChunk(ctx context.Context) error {
	upload, err := q.write(ctx, nil)
	if err != nil {
		return err
	}
	q.describeSession(upload.GetId(), upload.GetOffset())
	return q.Status(http.StatusAccepted)
}

func (q *request) finishUpload(ctx context.Context) error {
	declared, err := parseDigest(q.R.URL.Query().Get("digest"))
	if err != nil {
		return err
	}
	hasBody := q.R.ContentLength != 0
	if hasBody {
		_, err = q.write(ctx, q.leaseCommit(declared))
	}
	// A session that takes no more bytes got them from an earlier try of this PUT.
	if !hasBody || client.HasReason(err, v1.ErrorReason_ERROR_REASON_UPLOAD_STATE) {
		_, err = q.Backend.Uploads.CommitUpload(ctx, &v1.CommitUploadRequest{Repository: q.Repository, UploadId: q.reference, Commit: q.leaseCommit(declared)})
	}
	if err != nil {
		return err
	}
	return q.created(declared)
}

// blobBody refuses a declared length past the limit before it reads a byte. The
// backend holds the whole session to the same limit.
func (q *request) blobBody() (io.Reader, error) {
	return web.LimitedBody(q.R, web.Limit{Setting: "max_blob_size", Bytes: q.Limits.Blob}, "the upload")
}

func (q *request) write(ctx context.Context, commit *v1.UploadCommit) (*v1.Upload, error) {
	if q.R.Header.Get("Expect") != "" {
		if err := q.Authorize(ctx, v1.Role_ROLE_PUBLISHER); err != nil {
			return nil, err
		}
	}
	header := &v1.WriteUploadHeader{
		Repository: q.Repository, UploadId: q.reference,
		Source: v1.AdmissionSource_ADMISSION_SOURCE_OCI_RESUME, SizeHint: max(q.R.ContentLength, 0),
	}
	body, err := q.blobBody()
	if err != nil {
		return nil, err
	}
	if text := q.R.Header.Get("Content-Range"); text != "" {
		offset, length, ok := parseContentRange(text)
		if !ok || (q.R.ContentLength >= 0 && q.R.ContentLength != length) {
			return nil, q.wrongRange(ctx, text)
		}
		header.Offset, body = &offset, &exactBody{source: body, left: length}
	}
	upload, err := q.Backend.Write(ctx, header, body, commit)
	if client.HasReason(err, v1.ErrorReason_ERROR_REASON_OFFSET_MISMATCH) {
		q.describeSession(q.reference, client.ErrorInfo(err).GetExpectedOffset())
	}
	return upload, err
}

func (q *request) wrongRange(ctx context.Context, text string) error {
	if err := q.describeCurrentSession(ctx); err != nil {
		return err
	}
	return web.Refuse(http.StatusRequestedRangeNotSatisfiable, "Content-Range %.80q must be FIRST-LAST and as long as the body", text)
}

// contentRangePattern also takes HTTP's own form, which some clients send.
var contentRangePattern = regexp.MustCompile(`^(?:bytes[ =])?(\d{1,18})-(\d{1,18})(?:/(?:\d+|\*))?$`)

func parseContentRange(text string) (offset, length int64, ok bool) {
	match := contentRangePattern.FindStringSubmatch(text)
	if match == nil {
		return 0, 0, false
	}
	first, _ := strconv.ParseInt(match[1], 10, 64)
	last, _ := strconv.ParseInt(match[2], 10, 64)
	return first, last - first + 1, last >= first-1
}

// exactBody holds a body with no Content-Length to its Content-Range.
type exactBody struct {
	source io.Reader
	left   int64
}

func (b *exactBody) Read(p []byte) (int, error) {
	n, err := b.source.Read(p)
	if b.left -= int64(n); b.left < 0 || (b.left > 0 && errors.Is(err, io.EOF)) {
		return 0, web.Invalid(v1.ErrorReason_ERROR_REASON_SIZE_MISMATCH, "the body is not as long as its Content-Range")
	}
	return n, err
}

func (q *request) uploadStatus(ctx context.Context) error {
	if err := q.describeCurrentSession(ctx); err != nil {
		return err
	}
	return q.Status(http.StatusNoContent)
}

func (q *request) describeCurrentSession(ctx context.Context) error {
	found, err := q.Backend.Uploads.GetUpload(ctx, &v1.GetUploadRequest{Repository: q.Repository, UploadId: q.reference})
	if err != nil {
		return err
	}
	if found.GetUpload().GetState() == v1.UploadState_UPLOAD_STATE_PUBLISHED {
		return web.Refuse(http.StatusNotFound, "upload %s is finished", q.reference)
	}
	q.describeSession(found.GetUpload().GetId(), found.GetUpload().GetOffset())
	return nil
}

func (q *request) cancelUpload(ctx context.Context) error {
	if _, err := q.Backend.Uploads.AbortUpload(ctx, &v1.AbortUploadRequest{Repository: q.Repository, UploadId: q.reference}); err != nil {
		return err
	}
	return q.Status(http.StatusNoContent)
}

// describeSession gives an empty session the range 0-0, as clients expect.
func (q *request) describeSession(id string, size int64) {
	header := q.W.Header()
	header.Set("Location", q.location("blobs/uploads/"+id))
	header.Set("Docker-Upload-Uuid", id)
	header.Set("Range", fmt.Sprintf("0-%d", max(size-1, 0)))
}

func (q *request) created(d digest.Digest) error {
	q.W.Header().Set("Location", q.location("blobs/"+d.String()))
	q.W.Header().Set(digestHeader, d.String())
	return q.Status(http.StatusCreated)
}
