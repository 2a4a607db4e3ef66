package web

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/dustin/go-humanize"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/fair"
)

const (
	// statusClientGone is nginx's status for a request that its client gave up.
	statusClientGone = 499
	maxHeadline      = 400
)

// Problem is a failure as any HTTP protocol reports it. Each shim puts it into
// its clients' own error format.
type Problem struct {
	Status     int
	Reason     v1.ErrorReason
	Message    string
	RetryAfter time.Duration
	// Code is for a protocol that has error codes of its own. It may be empty.
	Code string
	// HasHint says that the message of a 404 tells more than what is missing.
	HasHint bool
	// RequestID is set by Explain.
	RequestID string
}

func (p *Problem) Error() string { return p.Message }

// Refuse formats a Problem that a shim finds itself.
func Refuse(status int, format string, args ...any) *Problem {
	return &Problem{Status: status, Message: fmt.Sprintf(format, args...)}
}

// Invalid is Refuse for bad input of a kind that the backend also reports.
func Invalid(reason v1.ErrorReason, format string, args ...any) *Problem {
	return &Problem{Status: statuses[reason], Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Limit is a size limit with the name of its setting.
type Limit struct {
	Setting string
	Bytes   int64
}

// Exceeded is the refusal of something larger than the limit.
func (l Limit) Exceeded(what string) *Problem {
	return Invalid(v1.ErrorReason_ERROR_REASON_LIMIT_EXCEEDED,
		"%s is larger than the limit %s, %s", what, l.Setting, humanize.IBytes(uint64(l.Bytes)))
}

// TooDeep is the refusal of a document that nests past max_nesting_depth.
func TooDeep(limit int) *Problem {
	return Refuse(http.StatusBadRequest, "the document nests deeper than the limit max_nesting_depth, %d", limit)
}

var statuses = map[v1.ErrorReason]int{
	v1.ErrorReason_ERROR_REASON_INVALID_ARGUMENT:     http.StatusBadRequest,
	v1.ErrorReason_ERROR_REASON_INVALID_NAME:         http.StatusBadRequest,
	v1.ErrorReason_ERROR_REASON_CHECKSUM_MISMATCH:    http.StatusBadRequest,
	v1.ErrorReason_ERROR_REASON_SIZE_MISMATCH:        http.StatusBadRequest,
	v1.ErrorReason_ERROR_REASON_TRUNCATED:            http.StatusBadRequest,
	v1.ErrorReason_ERROR_REASON_LIMIT_EXCEEDED:       http.StatusRequestEntityTooLarge,
	v1.ErrorReason_ERROR_REASON_UNAUTHENTICATED:      http.StatusUnauthorized,
	v1.ErrorReason_ERROR_REASON_PERMISSION_DENIED:    http.StatusForbidden,
	v1.ErrorReason_ERROR_REASON_REPOSITORY_NOT_FOUND: http.StatusNotFound,
	v1.ErrorReason_ERROR_REASON_UPLOAD_NOT_FOUND:     http.StatusNotFound,
	v1.ErrorReason_ERROR_REASON_NOT_FOUND:            http.StatusNotFound,
	v1.ErrorReason_ERROR_REASON_ALREADY_EXISTS:       http.StatusConflict,
	v1.ErrorReason_ERROR_REASON_VERSION_CONFLICT:     http.StatusConflict,
	v1.ErrorReason_ERROR_REASON_POLICY_VIOLATION:     http.StatusForbidden,
	v1.ErrorReason_ERROR_REASON_MISSING_REFERENCE:    http.StatusBadRequest,
	v1.ErrorReason_ERROR_REASON_IN_USE:               http.StatusConflict,
	v1.ErrorReason_ERROR_REASON_QUOTA_EXCEEDED:       http.StatusForbidden,
	v1.ErrorReason_ERROR_REASON_UPLOAD_STATE:         http.StatusBadRequest,
	v1.ErrorReason_ERROR_REASON_OFFSET_MISMATCH:      http.StatusRequestedRangeNotSatisfiable,
	v1.ErrorReason_ERROR_REASON_CONCURRENT_CHANGE:    http.StatusConflict,
	v1.ErrorReason_ERROR_REASON_STORAGE_FULL:         http.StatusInsufficientStorage,
	v1.ErrorReason_ERROR_REASON_BUSY:                 http.StatusServiceUnavailable,
	v1.ErrorReason_ERROR_REASON_UNAVAILABLE:          http.StatusServiceUnavailable,
	v1.ErrorReason_ERROR_REASON_OBJECT_MISSING:       http.StatusInternalServerError,
	v1.ErrorReason_ERROR_REASON_NOT_HOSTED:           http.StatusForbidden,
	v1.ErrorReason_ERROR_REASON_UPSTREAM_INVALID:     http.StatusBadGateway,
	v1.ErrorReason_ERROR_REASON_CONDITION_FAILED:     http.StatusPreconditionFailed,
	v1.ErrorReason_ERROR_REASON_BLOCKED:              http.StatusForbidden,
	v1.ErrorReason_ERROR_REASON_TOO_YOUNG:            http.StatusForbidden,
}

// Unavailable is a failure that clients should retry shortly.
func Unavailable(message string) *Problem {
	problem := Invalid(v1.ErrorReason_ERROR_REASON_UNAVAILABLE, "%s; try again shortly", message)
	problem.RetryAfter = time.Second + rand.N(2*time.Second)
	return problem
}

// Explain turns any error into a Problem with a request id, and logs those that
// nobody has yet. It branches on codes and typed details only, which both
// transports carry.
func Explain(ctx context.Context, log *slog.Logger, err error) Problem {
	own, isOwn := errors.AsType[*Problem](err)
	if shed, ok := errors.AsType[*fair.Refusal](err); ok {
		own, isOwn = Invalid(v1.ErrorReason_ERROR_REASON_BUSY, "%s", shed.Message), true
		own.RetryAfter = shed.RetryDelay
	}
	info := client.ErrorInfo(err)
	id := info.GetRequestId()
	if id == "" {
		id = newRequestID(ctx)
	}
	problem, level := Problem{Status: http.StatusInternalServerError, Message: "internal error: the registry's log has the cause"}, slog.LevelError
	switch failure, isCall := errors.AsType[*connect.Error](err); {
	case isOwn && own.Status >= http.StatusInternalServerError && own.Reason != v1.ErrorReason_ERROR_REASON_BUSY:
		problem, level = *own, slog.LevelInfo
	case isOwn:
		problem, level = *own, slog.LevelDebug
	case statuses[info.GetReason()] != 0:
		return Problem{
			Status: statuses[info.GetReason()], Reason: info.GetReason(), Message: client.Message(err),
			RetryAfter: info.GetRetryDelay().AsDuration(), RequestID: id,
		}
	case ctx.Err() != nil:
		problem, level = Problem{Status: statusClientGone, Message: "the request was cancelled"}, slog.LevelDebug
	case isCall && !failure.IsRemote() || connect.CodeOf(err) == connect.CodeUnavailable:
		problem = *Unavailable("the registry's backend did not answer")
	}
	log.Log(ctx, level, "request failed", "status", problem.Status, "request_id", id, "error", err)
	if problem.RequestID = id; level > slog.LevelDebug {
		problem.Message += requestIDNote(id)
	}
	return problem
}

// Headline is the message made safe for a header or a status line.
func (p Problem) Headline() string {
	line := strings.Map(func(c rune) rune {
		if c < ' ' || c > '~' {
			return '?'
		}
		return c
	}, p.Message)
	if note := requestIDNote(p.RequestID); len(line) > maxHeadline && strings.HasSuffix(line, note) {
		return line[:min(len(line)-len(note), maxHeadline)] + note
	}
	return line[:min(len(line), maxHeadline)]
}

// Write sends the problem with a body in the protocol's format.
func (p Problem) Write(w http.ResponseWriter, contentType string, body []byte) {
	if p.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(p.RetryAfter.Seconds()))))
	}
	w.Header().Set(requestIDHeader, p.RequestID)
	w.Header().Set("Cache-Control", "no-store")
	Write(w, p.Status, contentType, body)
}

// IsNotFound reports whether the repository is readable but lacks the thing.
func IsNotFound(err error) bool { return ReasonOf(err) == v1.ErrorReason_ERROR_REASON_NOT_FOUND }

// IsBlocked reports whether a block refuses the thing.
func IsBlocked(err error) bool { return ReasonOf(err) == v1.ErrorReason_ERROR_REASON_BLOCKED }

// IsRefusal reports whether a block or a minimum age does.
func IsRefusal(err error) bool {
	return IsBlocked(err) || ReasonOf(err) == v1.ErrorReason_ERROR_REASON_TOO_YOUNG
}

// ReasonOf returns the reason of a Problem, or of the backend's error.
func ReasonOf(err error) v1.ErrorReason {
	if err == nil {
		return v1.ErrorReason_ERROR_REASON_UNSPECIFIED
	}
	if problem, ok := errors.AsType[*Problem](err); ok {
		return problem.Reason
	}
	if errors.As(err, new(*fair.Refusal)) {
		return v1.ErrorReason_ERROR_REASON_BUSY
	}
	return client.ErrorInfo(err).GetReason()
}

// NotFound says that the repository lacks the thing, so another may be asked.
func NotFound(format string, args ...any) *Problem {
	return Invalid(v1.ErrorReason_ERROR_REASON_NOT_FOUND, format, args...)
}
