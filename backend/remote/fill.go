package remote

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/stowage-registry/stowage/backend/catalog"
	"github.com/stowage-registry/stowage/backend/checksum"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/upload"
)

const (
	// negativeCacheTTL is the longest that a 404, or a document that found no room, is remembered.
	negativeCacheTTL = time.Minute
	// storeWait is how long callers wait for a checked file to be cached.
	storeWait  = 5 * time.Second
	chunkBytes = 64 << 10
)

// fill is the work of one flight.
type fill struct {
	*Service
	*Request
	flight *flight
	// known is the cached copy of a document that is due.
	known *catalog.Found
	// stored has the outcome of caching the body, once that has begun.
	stored chan error
}

// joinOrStart joins the request's flight, and starts it if there is none.
func (s *Service) joinOrStart(ctx context.Context, request *Request) *flight {
	key := flightKey{request.Repository.ID, request.Selector, request.URLs[0], sha256.Sum256(request.Repository.Remote.Credential)}
	f, first := s.flights.join(key)
	if !first {
		return f
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	s.running.Go(func() {
		defer f.leave()
		defer cancel()
		defer context.AfterFunc(s.life, cancel)()
		work := &fill{Service: s, Request: request, flight: f}
		err := work.run(ctx)
		if work.stored != nil && err != nil {
			cancel()
			err = cmp.Or(err, <-work.stored)
		}
		// The flight leaves the table first, so that whoever hears of its end starts anew.
		var remember time.Duration
		if uncached := err == nil && !work.awaitStored(ctx); fault.Is(err, fault.NotFound) || uncached && request.isDocument() {
			remember = min(negativeCacheTTL, request.Repository.Remote.Settings.GetMetadataTtl().AsDuration())
		}
		s.flights.end(key, f, remember)
		close(f.ended)
		f.update(func(p *progress) { p.stage, p.err = stored, err })
	})
	return f
}

func (w *fill) run(ctx context.Context) (err error) {
	// An earlier flight, or another replica, may have just cached it.
	if err := w.Catalog.CatchUp(ctx); err != nil {
		return err
	}
	if w.known, err = w.cached(ctx, w.Request); err != nil {
		return err
	}
	if w.isCurrent(w.Request, w.known) {
		w.flight.update(func(p *progress) { p.cached = w.known })
		return nil
	}
	unchanged := false
	err = w.withExchange(ctx, w.Repository, w.Caller, w.Selector.Package, func(exchangeCtx context.Context, x *exchange) error {
		response, err := w.requestUpstream(exchangeCtx, x)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if unchanged = response.StatusCode == http.StatusNotModified; unchanged {
			return nil
		}
		return w.receive(ctx, exchangeCtx, x, response)
	})
	if err != nil || !unchanged {
		return err
	}
	w.flight.update(func(p *progress) { p.cached = w.known })
	return w.Catalog.ConfirmDocument(ctx, w.known)
}

// receive spools the body. Caching it goes on under ctx, after the exchange has ended.
func (w *fill) receive(ctx, exchangeCtx context.Context, x *exchange, response *http.Response) (err error) {
	checks := w.Checks
	checks.MaxSize = min(cmp.Or(checks.MaxSize, w.config.MaxBlobSize), w.config.MaxBlobSize)
	if response.ContentLength > checks.MaxSize {
		return x.invalid("offers %d bytes, and the limit is %d", response.ContentLength, checks.MaxSize)
	}
	if checks.SHA1URL != "" {
		if checks.Expected[checksum.SHA1], err = w.declaredSHA1(exchangeCtx, x); err != nil {
			return err
		}
	}
	var body io.Reader = response.Body
	if w.mayBeGzipped() && response.Header.Get("Content-Encoding") == "gzip" {
		if body, err = gzip.NewReader(body); err != nil {
			return x.networkError(exchangeCtx, err)
		}
		w.flight.update(func(p *progress) { p.head.Size = -1 })
	}
	if w.flight.body, err = w.spool.create(w.Repository.NamespaceID); err != nil {
		return err
	}
	if !w.isDocument() {
		w.beginStoring(ctx)
	}
	inspection := newInspection(checks, w.Checksums)
	if err := w.copy(exchangeCtx, x, body, inspection); err != nil {
		return err
	}
	w.flight.update(func(p *progress) { p.stage, p.head.Size, p.head.Sums = checked, p.written, inspection.hasher.Sums() })
	if w.isDocument() {
		w.beginStoring(ctx)
	}
	return nil
}

func (w *fill) copy(ctx context.Context, x *exchange, body io.Reader, inspection *inspection) error {
	buffer := make([]byte, chunkBytes)
	for {
		x.stall.Reset(w.config.Timeout)
		n, readErr := body.Read(buffer)
		x.stall.Stop()
		if err := inspection.add(buffer[:n]); err != nil {
			return x.invalid("sent %s", err)
		}
		if err := x.reservation.Moved(ctx, n); err != nil {
			return err
		}
		if _, err := w.flight.body.Write(buffer[:n]); err != nil {
			return err
		}
		w.flight.update(func(p *progress) {
			if p.written += int64(n); inspection.sniffed() {
				p.stage = stageReceiving
			}
		})
		if readErr == io.EOF {
			break
		}
		if readErr != nil {
			return x.networkError(ctx, readErr)
		}
	}
	if err := inspection.finish(); err != nil {
		return x.invalid("sent %s", err)
	}
	return x.reservation.Settle(ctx)
}

// beginStoring makes the cache one more follower of the flight.
func (w *fill) beginStoring(ctx context.Context) {
	w.stored = make(chan error, 1)
	go func() { w.stored <- w.store(ctx) }()
}

func (w *fill) store(ctx context.Context) error {
	state, err := w.flight.awaitStage(ctx, stageReceiving)
	if err != nil {
		return err
	}
	head, publication := state.head, w.Publication
	file := publication.Files[0]
	file.MediaType, file.ModifiedAt = cmp.Or(file.MediaType, head.MediaType), head.ModifiedAt
	if w.isDocument() {
		if w.known != nil && headOf(w.known).validators == head.validators && slices.Equal(w.known.SHA256, head.Sums[checksum.SHA256]) {
			return w.Catalog.ConfirmDocument(ctx, w.known)
		}
		if file.Metadata, err = json.Marshal(head.validators); err != nil {
			return err
		}
	}
	if publication.Version != nil && head.ModifiedAt != nil {
		dated := *publication.Version
		dated.PublishedAt, publication.Version = *head.ModifiedAt, &dated
	}
	publication.Files = []catalog.FileSpec{file}
	spec := upload.Spec{Checksums: slices.Concat(w.Checksums, w.Checks.Expected.Known()), SizeHint: max(head.Size, 0)}
	return w.Uploads.Fill(ctx, w.Repository, spec, &follower{ctx: ctx, flight: w.flight, whole: checked}, &publication)
}

// awaitStored reports whether the cache has the file. Failing to cache it fails no caller.
func (w *fill) awaitStored(ctx context.Context) bool {
	if w.stored == nil {
		return true
	}
	defer time.AfterFunc(storeWait, func() { w.flight.reach(stored) }).Stop()
	err := <-w.stored
	if err == nil {
		return true
	}
	w.metrics.uncached.Add(ctx, 1)
	if !fault.Is(err, fault.QuotaExceeded) {
		w.Log.WarnContext(ctx, "a file from an upstream was served and not cached", "repository", w.Repository.Name, "file", w.Selector, "error", err)
	}
	return false
}
