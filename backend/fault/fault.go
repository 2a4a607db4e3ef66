// Package fault defines the errors that the backend means a caller to see. Any
// other error is logged, and reaches the caller without its text.
package fault

import (
	"errors"
	"fmt"
	"time"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

// Short names for the reasons that errors.proto describes.
const (
	InvalidArgument    = v1.ErrorReason_ERROR_REASON_INVALID_ARGUMENT
	InvalidName        = v1.ErrorReason_ERROR_REASON_INVALID_NAME
	ChecksumMismatch   = v1.ErrorReason_ERROR_REASON_CHECKSUM_MISMATCH
	SizeMismatch       = v1.ErrorReason_ERROR_REASON_SIZE_MISMATCH
	Truncated          = v1.ErrorReason_ERROR_REASON_TRUNCATED
	LimitExceeded      = v1.ErrorReason_ERROR_REASON_LIMIT_EXCEEDED
	Unauthenticated    = v1.ErrorReason_ERROR_REASON_UNAUTHENTICATED
	PermissionDenied   = v1.ErrorReason_ERROR_REASON_PERMISSION_DENIED
	RepositoryNotFound = v1.ErrorReason_ERROR_REASON_REPOSITORY_NOT_FOUND
	UploadNotFound     = v1.ErrorReason_ERROR_REASON_UPLOAD_NOT_FOUND
	NotFound           = v1.ErrorReason_ERROR_REASON_NOT_FOUND
	AlreadyExists      = v1.ErrorReason_ERROR_REASON_ALREADY_EXISTS
	VersionConflict    = v1.ErrorReason_ERROR_REASON_VERSION_CONFLICT
	PolicyViolation    = v1.ErrorReason_ERROR_REASON_POLICY_VIOLATION
	MissingReference   = v1.ErrorReason_ERROR_REASON_MISSING_REFERENCE
	InUse              = v1.ErrorReason_ERROR_REASON_IN_USE
	QuotaExceeded      = v1.ErrorReason_ERROR_REASON_QUOTA_EXCEEDED
	UploadState        = v1.ErrorReason_ERROR_REASON_UPLOAD_STATE
	OffsetMismatch     = v1.ErrorReason_ERROR_REASON_OFFSET_MISMATCH
	ConcurrentChange   = v1.ErrorReason_ERROR_REASON_CONCURRENT_CHANGE
	StorageFull        = v1.ErrorReason_ERROR_REASON_STORAGE_FULL
	Busy               = v1.ErrorReason_ERROR_REASON_BUSY
	Unavailable        = v1.ErrorReason_ERROR_REASON_UNAVAILABLE
	ObjectMissing      = v1.ErrorReason_ERROR_REASON_OBJECT_MISSING
	NotHosted          = v1.ErrorReason_ERROR_REASON_NOT_HOSTED
	UpstreamInvalid    = v1.ErrorReason_ERROR_REASON_UPSTREAM_INVALID
	ConditionFailed    = v1.ErrorReason_ERROR_REASON_CONDITION_FAILED
	Blocked            = v1.ErrorReason_ERROR_REASON_BLOCKED
	TooYoung           = v1.ErrorReason_ERROR_REASON_TOO_YOUNG
)

// Error is a refusal or a failure with a message that is safe to show.
type Error struct {
	Reason         v1.ErrorReason
	Message        string
	RetryDelay     time.Duration
	ExpectedOffset int64
	Refusal        v1.AdmissionRefusal
}

// New formats an Error.
func New(reason v1.ErrorReason, format string, args ...any) *Error {
	return &Error{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Message }

// Is reports whether err wraps an Error with this reason.
func Is(err error, reason v1.ErrorReason) bool {
	found, ok := errors.AsType[*Error](err)
	return ok && found.Reason == reason
}
