package web

import (
	"errors"
	"io"
	"net/http"
	"os"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

// Body returns the request's body with its failures put as Problems.
func Body(r *http.Request) io.Reader { return &body{source: r.Body} }

type body struct {
	source io.Reader
	read   int64
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.source.Read(p)
	b.read += int64(n)
	switch {
	case err == nil || err == io.EOF:
		return n, err
	case errors.Is(err, os.ErrDeadlineExceeded):
		return n, Refuse(http.StatusRequestTimeout, "the request body stalled after %d bytes", b.read)
	default:
		return n, Invalid(v1.ErrorReason_ERROR_REASON_TRUNCATED, "the request body is truncated: it broke off after %d bytes", b.read)
	}
}

// Reader fails once more than the limit has been read.
func (l Limit) Reader(source io.Reader, what string) io.Reader {
	return &limitedReader{source: source, limit: l, left: l.Bytes, what: what}
}

type limitedReader struct {
	source io.Reader
	limit  Limit
	left   int64
	what   string
}

func (r *limitedReader) Read(p []byte) (int, error) {
	n, err := r.source.Read(p)
	if r.left -= int64(n); r.left < 0 {
		return 0, r.limit.Exceeded(r.what)
	}
	return n, err
}

// LimitedBody is Body with a limit, which a declared length fails at once.
func LimitedBody(r *http.Request, limit Limit, what string) (io.Reader, error) {
	if r.ContentLength > limit.Bytes {
		return nil, limit.Exceeded(what)
	}
	return limit.Reader(Body(r), what), nil
}

// ReadBody reads a whole document, and charges it to the share as it arrives.
func ReadBody(r *http.Request, limit Limit, what string, memory *Share) ([]byte, error) {
	source, err := LimitedBody(r, limit, what)
	if err != nil {
		return nil, err
	}
	buffer := memory.Buffer()
	_, err = io.CopyBuffer(buffer, source, make([]byte, 4<<10))
	return buffer.Bytes(), err
}
