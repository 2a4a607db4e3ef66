package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/stowage-registry/stowage/backend/catalog"
	"github.com/stowage-registry/stowage/backend/checksum"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/upload"
)

const (
	// negativeCacheTTL is the longest that a 404, or a document that found no room, is remembered.
	negativeCacheTTL = time.Minute
	// storeWait is how long callers wait for a checked file to be cached.
	storeWait = 5 * time.Second
)

// fill is the work of one flight.
type fill struct {
	*Service
	*Request
	flight *flight
	// known is the cached copy of a document that is due.
	known *catalog.Found
	// isRecheck says that the upstream is asked however new that copy is.
	isRecheck bool
	// stored has the outcome of caching the body, once that has begun.
	stored chan error
}

// joinOrStart joins the request's flight, and starts it if there is none.
func (s *Service) joinOrStart(ctx context.Context, request *Request, isRecheck bool) (*flight, arrival) {
	key := request.key()
	f, arrived := s.flights.join(key, isRecheck)
	if arrived != first {
		return f, arrived
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	s.running.Go(func() {
		defer f.leave()
		defer cancel()
		defer context.AfterFunc(s.life, cancel)()
		work := &fill{Service: s, Request: request, flight: f, isRecheck: isRecheck}
		err := work.run(ctx)
		if isRecheck && (err == nil || fault.Is(err, fault.NotFound)) {
			s.countRecheck(key)
		}
		if work.stored != nil && err != nil {
			cancel()
			err = cmp.Or(err, <-work.stored)
		}
		// The flight leaves the table first, so that whoever hears of its end starts anew.
		var remember time.Duration
		if uncached := err == nil && !work.awaitStored(ctx); fault.Is(err, fault.NotFound) || WantsCredential(err) || uncached && request.isDocument() {
			remember = min(negativeCacheTTL, request.Repository.Remote.Settings.GetMetadataTtl().AsDuration())
		}
		s.flights.end(key, f, remember)
		close(f.ended)
		f.update(func(p *progress) { p.stage, p.err = stored, err })
	})
	return f, first
}

func (w *fill) run(ctx context.Context) (err error) {
	// An earlier flight, or another replica, may have just cached it.
	if err := w.Catalog.CatchUp(ctx); err != nil {
		return err
	}
	if w.known, err = w.cached(ctx, w.Repository, w.Selector); err != nil {
		return err
	}
	if !w.isRecheck && w.isCurrent(w.Request, w.known) {
		w.flight.update(func(p *progress) { p.cached = w.known })
		return nil
	}
	w.flight.update(func(p *progress) { p.known = w.known })
	fetch := errand{
		repo: w.Repository, caller: w.Caller, resource: w.Selector.Package, url: w.URLs[0], kind: w.Kind, circuit: circuits[w.Kind],
		heard: func() { w.flight.update(func(p *progress) { p.heardAt = w.Clock.Now() }) },
	}
	unchanged := false
	err = w.withExchange(ctx, fetch, func(exchangeCtx context.Context, x *exchange) error {
		response, err := w.requestUpstream(exchangeCtx, x)
		if unchanged = response == nil; unchanged {
			return err
		}
		defer response.Body.Close()
		if w.HeadOnly {
			return nil
		}
		return w.receive(ctx, exchangeCtx, x, response)
	})
	w.noteOutcome(ctx, w.Request, err, w.known != nil)
	if err != nil || !unchanged {
		return err
	}
	w.flight.update(func(p *progress) { p.cached = w.known })
	return w.Catalog.ConfirmDocument(ctx, w.known)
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
		if head.Provisional && !slices.Equal(w.known.SHA256, head.Sums[checksum.SHA256]) {
			file.KeepReplacedAs = previousOf(w.Selector).Document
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
