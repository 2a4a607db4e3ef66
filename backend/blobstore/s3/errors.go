package s3

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"syscall"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/stowage-registry/stowage/backend/blobstore"
	"github.com/stowage-registry/stowage/backend/blobstore/parted"
)

var (
	// A HEAD has no body, so its 404 is only "NotFound". NoSuchBucket is not here:
	// it means a wrong setting, not a lost object.
	missingCodes = []string{"NoSuchKey", "NoSuchUpload", "NotFound", "InvalidRange"}
	// The first can come inside a 200, and the others may succeed when signed and sent again.
	transientCodes = []string{"InternalError", "ExpiredToken", "OperationAborted", "IncompleteBody", "BadDigest"}
)

func classify(err error) error {
	if err == nil {
		return nil
	}
	var code string
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		code = api.ErrorCode()
	}
	response := &http.Response{}
	if failure, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && failure.Response != nil && failure.Response.Response != nil {
		response = failure.Response.Response
	}
	_, unreadable := errors.AsType[*smithy.DeserializationError](err)
	switch status := response.StatusCode; {
	case slices.Contains(missingCodes, code):
		return fmt.Errorf("%w: %w", blobstore.ErrNotFound, err)
	case status == http.StatusInsufficientStorage:
		return fmt.Errorf("%w: %w", syscall.ENOSPC, err)
	case status == http.StatusTooManyRequests, status >= http.StatusInternalServerError && status != http.StatusNotImplemented,
		unreadable && status < http.StatusMultipleChoices, slices.Contains(transientCodes, code),
		retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err).Bool():
		return &blobstore.UnavailableError{Cause: err, RetryAfter: parted.RetryAfter(response.Header)}
	}
	return err
}
