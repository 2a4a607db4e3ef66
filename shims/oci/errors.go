package oci

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/shims/internal/kit"
	"github.com/stowage-registry/stowage/shims/web"
)

// code is an error code of the distribution specification.
type code string

const (
	codeBlobUnknown         code = "BLOB_UNKNOWN"
	codeBlobUploadInvalid   code = "BLOB_UPLOAD_INVALID"
	codeBlobUploadUnknown   code = "BLOB_UPLOAD_UNKNOWN"
	codeDigestInvalid       code = "DIGEST_INVALID"
	codeManifestBlobUnknown code = "MANIFEST_BLOB_UNKNOWN"
	codeManifestInvalid     code = "MANIFEST_INVALID"
	codeManifestUnknown     code = "MANIFEST_UNKNOWN"
	codeNameInvalid         code = "NAME_INVALID"
	codeNameUnknown         code = "NAME_UNKNOWN"
	codeSizeInvalid         code = "SIZE_INVALID"
	codeUnauthorized        code = "UNAUTHORIZED"
	codeDenied              code = "DENIED"
	codeUnsupported         code = "UNSUPPORTED"
	codeTooManyRequests     code = "TOOMANYREQUESTS"
	// The specification has no codes for a 5xx. Docker knows these two.
	codeUnavailable code = "UNAVAILABLE"
	codeUnknown     code = "UNKNOWN"
)

var codesByReason = map[v1.ErrorReason]code{
	v1.ErrorReason_ERROR_REASON_INVALID_NAME:         codeNameInvalid,
	v1.ErrorReason_ERROR_REASON_CHECKSUM_MISMATCH:    codeDigestInvalid,
	v1.ErrorReason_ERROR_REASON_CONDITION_FAILED:     codeDenied,
	v1.ErrorReason_ERROR_REASON_SIZE_MISMATCH:        codeSizeInvalid,
	v1.ErrorReason_ERROR_REASON_TRUNCATED:            codeSizeInvalid,
	v1.ErrorReason_ERROR_REASON_LIMIT_EXCEEDED:       codeSizeInvalid,
	v1.ErrorReason_ERROR_REASON_REPOSITORY_NOT_FOUND: codeNameUnknown,
	v1.ErrorReason_ERROR_REASON_UPLOAD_NOT_FOUND:     codeBlobUploadUnknown,
	v1.ErrorReason_ERROR_REASON_MISSING_REFERENCE:    codeManifestBlobUnknown,
	v1.ErrorReason_ERROR_REASON_VERSION_CONFLICT:     codeDenied,
	v1.ErrorReason_ERROR_REASON_IN_USE:               codeDenied,
}

var codesByStatus = map[int]code{
	http.StatusUnauthorized:       codeUnauthorized,
	http.StatusForbidden:          codeDenied,
	http.StatusMethodNotAllowed:   codeUnsupported,
	http.StatusTooManyRequests:    codeTooManyRequests,
	http.StatusServiceUnavailable: codeUnavailable,
}

// codesByEndpoint covers what is missing or malformed there.
var codesByEndpoint = map[endpoint]struct{ missing, invalid code }{
	endpointBlob:     {codeBlobUnknown, codeSizeInvalid},
	endpointManifest: {codeManifestUnknown, codeManifestInvalid},
	endpointUploads:  {codeBlobUploadUnknown, codeBlobUploadInvalid},
	endpointUpload:   {codeBlobUploadUnknown, codeBlobUploadInvalid},
}

// withCode overrides the tables.
func withCode(c code, problem *web.Problem) error {
	problem.Code = string(c)
	return problem
}

func (q *request) codeOf(problem web.Problem) code {
	fallback := cmp.Or(codesByEndpoint[q.endpoint].invalid, codeUnsupported)
	if problem.Status == http.StatusNotFound {
		fallback = cmp.Or(codesByEndpoint[q.endpoint].missing, codeNameUnknown)
	} else if problem.Status >= http.StatusInternalServerError {
		fallback = codeUnknown
	}
	return cmp.Or(code(problem.Code), codesByReason[problem.Reason], codesByStatus[problem.Status], fallback)
}

type errorReply struct {
	Errors []errorEntry `json:"errors"`
}

type errorEntry struct {
	Code    code   `json:"code"`
	Message string `json:"message"`
}

// retriesOnly429 is true of the clients that give up on a 503, or nearly. Docker
// with its classic store is the opposite, and names no containerd.
func retriesOnly429(userAgent string) bool {
	userAgent = strings.ToLower(userAgent)
	return strings.Contains(userAgent, "containerd") || strings.Contains(userAgent, "buildkit") || strings.Contains(userAgent, "skopeo")
}

func fail(base *kit.Request, problem web.Problem) {
	q, _ := newRequest(base) // If its route is what failed, the problem says so.
	if problem.Status == http.StatusUnauthorized {
		q.W.Header().Set("WWW-Authenticate", q.challenge())
	}
	if problem.Status == http.StatusServiceUnavailable && retriesOnly429(q.R.UserAgent()) {
		problem.Status = http.StatusTooManyRequests
	}
	body, _ := json.Marshal(errorReply{[]errorEntry{{q.codeOf(problem), problem.Message}}})
	problem.Write(q.W, web.JSON, body)
}
