package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/cenkalti/backoff/v7"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

// Retry says how long to go on after failures that may pass. Each field that is
// not set has its default.
//
// The pause doubles from MinDelay to MaxDelay, less up to half of it at random. It
// comes on top of any delay that the registry asks for.
type Retry struct {
	// Attempts is the most tries in a row, 10 by default. 1 turns retries off. A
	// transfer counts afresh whenever it has got further.
	Attempts int
	// These are 250 milliseconds and 15 seconds by default.
	MinDelay, MaxDelay time.Duration
	// OnRetry is called before each pause, from the goroutine of the call.
	OnRetry func(err error, pause time.Duration)
}

// WithRetry makes every call that is not a stream retry, and sets how uploads and
// downloads do. Without it only those two retry, with the defaults.
func WithRetry(retry Retry) Option { return func(o *options) { o.retry = &retry } }

// IsTransient reports whether a call that failed so may succeed when it is
// repeated: the registry is busy or away, or the connection broke.
func IsTransient(err error) bool {
	if info := ErrorInfo(err); info.GetReason() != v1.ErrorReason_ERROR_REASON_UNSPECIFIED {
		return info.GetRetryDelay() != nil || info.GetReason() == v1.ErrorReason_ERROR_REASON_UNAVAILABLE
	}
	if errors.Is(err, context.Canceled) || errors.As(err, new(*tls.CertificateVerificationError)) || errors.As(err, new(unencodable)) {
		return false
	}
	failure, ok := errors.AsType[*connect.Error](err)
	if !ok {
		return errors.Is(err, io.ErrUnexpectedEOF) || errors.As(err, new(*net.OpError))
	}
	switch failure.Code() {
	case connect.CodeUnavailable, connect.CodeCanceled, connect.CodeDeadlineExceeded:
		return true
	case connect.CodeInternal, connect.CodeUnknown, connect.CodeInvalidArgument:
		return !failure.IsRemote() // Connect reports a reply that was cut off as any of these.
	default:
		return false
	}
}

// unencodable is protobuf's error for a string that is not UTF-8.
type unencodable interface{ InvalidUTF8() bool }

// retrier counts the failures of one call or transfer.
type retrier struct {
	Retry
	failures int
	pauses   backoff.BackOff
	// paused may be nil.
	paused func(error)
}

func orDefault[N int | time.Duration](value, fallback N) N {
	if value > 0 {
		return value
	}
	return fallback
}

// newPauses spreads each pause by a third around three quarters of its step, so from half of it to all.
func (r Retry) newPauses() backoff.BackOff {
	most := orDefault(r.MaxDelay, 15*time.Second)
	first := min(orDefault(r.MinDelay, 250*time.Millisecond), most)
	return &backoff.ExponentialBackOff{
		InitialInterval: first - first/4, MaxInterval: most - most/4, Multiplier: 2, RandomizationFactor: 1.0 / 3,
	}
}

// wait pauses after a failure. It returns the error to give up with, if it is time to.
func (r *retrier) wait(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return interrupted(ctx, err)
	}
	if r.failures++; r.failures >= orDefault(r.Attempts, 10) {
		return err
	}
	if r.failures == 1 {
		r.pauses = r.newPauses()
	}
	pause := ErrorInfo(err).GetRetryDelay().AsDuration() + r.pauses.NextBackOff()
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < pause {
		return err // It says more than the timeout would.
	}
	if r.OnRetry != nil {
		r.OnRetry(err, pause)
	}
	if r.paused != nil {
		r.paused(err)
	}
	timer := time.NewTimer(pause)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return interrupted(ctx, err)
	}
}

// run repeats try for as long as it fails in a way that retryable accepts.
func (r *retrier) run(ctx context.Context, retryable func(error) bool, try func() error) error {
	for {
		err := try()
		if err == nil || !retryable(err) && ctx.Err() == nil {
			return err
		}
		if err := r.wait(ctx, err); err != nil {
			return err
		}
	}
}

// interrupted makes errors.Is find both the context's end and the last failure.
func interrupted(ctx context.Context, err error) error {
	if errors.Is(err, ctx.Err()) {
		return err
	}
	return fmt.Errorf("%w after: %w", ctx.Err(), err)
}
