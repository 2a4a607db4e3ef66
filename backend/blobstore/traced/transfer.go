package traced

import (
	"context"
	"errors"
	"io"
	"sync/atomic"

	"go.opentelemetry.io/otel/trace"

	"github.com/stowage-registry/stowage/backend/blobstore"
)

// transfer is one span for all the bytes of a reader or a writer, until its Close.
type transfer struct {
	span  trace.Span
	bytes atomic.Int64
}

func (t *transfer) count(n int, err error) (int, error) {
	t.bytes.Add(int64(n))
	if !errors.Is(err, io.EOF) {
		note(t.span, err)
	}
	return n, err
}

func (t *transfer) finish(err error) error {
	t.span.SetAttributes(bytesKey.Int64(t.bytes.Load()))
	end(t.span, err)
	return err
}

type reader struct {
	inner io.ReadCloser
	transfer
}

func (r *reader) Read(p []byte) (int, error) { return r.count(r.inner.Read(p)) }

func (r *reader) Close() error { return r.finish(r.inner.Close()) }

type writer struct {
	blobstore.Writer
	store *store
	transfer
}

func (w *writer) Write(p []byte) (int, error) { return w.count(w.Writer.Write(p)) }

// Save has a span of its own: it waits only for the store, and the transfer also
// for the client.
func (w *writer) Save(reason blobstore.SaveReason) ([]byte, error) {
	_, span := w.store.start(trace.ContextWithSpan(context.Background(), w.span), "store.save")
	state, err := w.Writer.Save(reason)
	end(span, err)
	return state, err
}

func (w *writer) Close() error { return w.finish(w.Writer.Close()) }
