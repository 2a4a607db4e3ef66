package web

import (
	"context"
	"fmt"
	"math/rand/v2"

	"go.opentelemetry.io/otel/trace"
)

// requestIDHeader is the one that the API sets too.
const requestIDHeader = "Stowage-Request-Id"

// newRequestID is for a failure that the backend has not named.
func newRequestID(ctx context.Context) string {
	if span := trace.SpanContextFromContext(ctx); span.HasTraceID() {
		return span.TraceID().String()
	}
	return fmt.Sprintf("%016x%016x", rand.Uint64(), rand.Uint64())
}

// requestIDNote ends the message of a failure on the registry's side, since
// package managers print no headers.
func requestIDNote(id string) string { return " (request id " + id + ")" }
