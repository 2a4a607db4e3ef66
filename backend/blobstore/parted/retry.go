package parted

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/stowage-registry/stowage/backend/blobstore"
)

const (
	attempts = 4
	// longestPause is the most of a Retry-After to sit out. More is the client's to wait.
	longestPause = 2 * time.Second
)

var errStalled = errors.New("no progress within storage_stall_timeout")

// watchdog cancels a context unless it is reset in time. A deadline would cut a slow
// transfer that is going well.
type watchdog struct {
	timer   *time.Timer
	timeout time.Duration
	cancel  context.CancelCauseFunc
}

func watch(ctx context.Context, timeout time.Duration) (context.Context, *watchdog) {
	ctx, cancel := context.WithCancelCause(ctx)
	return ctx, &watchdog{time.AfterFunc(timeout, func() { cancel(errStalled) }), timeout, cancel}
}

func (d *watchdog) reset() { d.timer.Reset(d.timeout) }

func (d *watchdog) pause() { d.timer.Stop() }

func (d *watchdog) end() {
	d.pause()
	d.cancel(nil)
}

type watchedBody struct {
	section *io.SectionReader
	dog     *watchdog
}

func (b watchedBody) Read(p []byte) (int, error) {
	b.dog.reset()
	return b.section.Read(p)
}

func (b watchedBody) Seek(offset int64, whence int) (int64, error) {
	return b.section.Seek(offset, whence)
}

func (b watchedBody) Size() int64 { return b.section.Size() }

func (s *Store) call(ctx context.Context, attempt func(context.Context) error) error {
	return s.retry(ctx, s.stall, func(ctx context.Context, _ *watchdog) error { return attempt(ctx) })
}

// retry is the only retry loop. The SDKs' own are off: they cannot see a stall,
// and GCS's would need the body in memory.
func (s *Store) retry(ctx context.Context, stall time.Duration, attempt func(context.Context, *watchdog) error) error {
	var retries retrier
	for {
		watched, dog := watch(ctx, stall)
		err := stalledOr(watched, attempt(watched, dog))
		dog.end()
		if err == nil {
			return nil
		}
		if err := retries.wait(ctx, err); err != nil {
			return err
		}
	}
}

func stalledOr(watched context.Context, err error) error {
	if err != nil && errors.Is(context.Cause(watched), errStalled) {
		return &blobstore.UnavailableError{Cause: errStalled}
	}
	return err
}

// retrier counts failures in a row. Its zero value has seen none.
type retrier struct {
	failures int
	pauses   backoff.BackOff
}

// wait pauses before the next attempt, or returns why there is none.
func (r *retrier) wait(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	outage, transient := errors.AsType[*blobstore.UnavailableError](err)
	if r.failures++; !transient || r.failures >= attempts || outage.RetryAfter > longestPause {
		return err
	}
	if r.pauses == nil {
		r.pauses = &backoff.ExponentialBackOff{
			InitialInterval: 75 * time.Millisecond, MaxInterval: longestPause, Multiplier: 4, RandomizationFactor: 1.0 / 3,
		}
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(max(outage.RetryAfter, r.pauses.NextBackOff())):
		return nil
	}
}
