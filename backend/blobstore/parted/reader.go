package parted

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/stowage-registry/stowage/backend/blobstore"
)

// Open implements blobstore.Store. A transfer that breaks or stalls continues
// from where it was: an object never changes, so the rest is the same.
func (s *Store) Open(ctx context.Context, object string, offset, length int64) (io.ReadCloser, error) {
	if length == 0 {
		return http.NoBody, nil
	}
	r := &reader{Store: s, ctx: ctx, name: s.prefix + object, offset: offset, left: length}
	if err := r.connect(); err != nil {
		return nil, err
	}
	return r, nil
}

type reader struct {
	*Store
	ctx          context.Context
	name         string
	offset, left int64
	// retries counts the failures since the last byte.
	retries retrier

	// body is nil between a failure and the next connect.
	body io.ReadCloser
	dog  *watchdog
}

func (r *reader) connect() error {
	for {
		watched, dog := watch(r.ctx, r.stall)
		body, err := r.bucket.Get(watched, r.name, r.offset, r.left)
		if err == nil {
			dog.pause()
			r.body, r.dog = body, dog
			return nil
		}
		err = stalledOr(watched, err)
		dog.end()
		if err := r.retries.wait(r.ctx, err); err != nil {
			return err
		}
	}
}

func (r *reader) Read(p []byte) (int, error) {
	for r.left > 0 && len(p) > 0 {
		if r.body == nil {
			if err := r.connect(); err != nil {
				return 0, err
			}
		}
		// Only the time in here counts as a stall: the caller may be slow.
		r.dog.reset()
		n, err := r.body.Read(p[:min(int64(len(p)), r.left)])
		r.dog.pause()
		if r.offset, r.left = r.offset+int64(n), r.left-int64(n); err != nil {
			_ = r.Close()
		}
		if n > 0 {
			r.retries = retrier{}
			return n, nil
		}
		if err != nil {
			// Not wrapped: an early io.EOF must not pass for the end.
			cause := fmt.Errorf("reading %s broke off: %s", r.name, err.Error())
			if err := r.retries.wait(r.ctx, &blobstore.UnavailableError{Cause: cause}); err != nil {
				return 0, err
			}
		}
	}
	if r.left == 0 {
		return 0, io.EOF
	}
	return 0, nil
}

func (r *reader) Close() (err error) {
	if r.body != nil {
		err, r.body = r.body.Close(), nil
		r.dog.end()
	}
	return err
}
