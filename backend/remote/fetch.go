package remote

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/stowage-registry/stowage/backend/accounting"
	"github.com/stowage-registry/stowage/backend/blobstore"
	"github.com/stowage-registry/stowage/backend/catalog"
	"github.com/stowage-registry/stowage/backend/checksum"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/repository"
)

const (
	// staleDeadline is how long a revalidation may hold up those who could have a stale copy.
	staleDeadline = 2 * time.Second
	// shortBody is a declared size up to which a caller waits for the checks, and
	// so gets a clear error rather than a broken body.
	shortBody = 16 << 10
)

// Request is a FetchRequest, parsed.
type Request struct {
	Repository *repository.Repository
	// Caller is whose share of the upstream's lane a fetch takes.
	Caller string
	URLs   []string
	Accept string
	// Selector finds the file in the cache, and Publication puts it there. The
	// latter's only file gets the bytes.
	Selector     catalog.FileSelector
	Publication  catalog.Publication
	Checks       Checks
	Checksums    []checksum.Algorithm
	MetadataOnly bool
}

func (r *Request) isDocument() bool { return r.Selector.Document != "" }

// mayBeGzipped is false for a document with a checksum upstream. That is an
// artifact, whose Content-Encoding may describe the archive itself.
func (r *Request) mayBeGzipped() bool { return r.isDocument() && r.Checks.SHA1URL == "" }

// Head is what is known of a file before its bytes.
type Head struct {
	// Size is negative while it is not known, and Sums are empty until the file is whole.
	Size       int64
	Sums       checksum.Sums
	MediaType  string
	ModifiedAt *time.Time
	// CachedAt is zero for a file that has just arrived.
	CachedAt time.Time
	validators
}

// validators are kept as a document's metadata, so their JSON names never change.
type validators struct {
	// Source is the hash of the URL that the others are of.
	Source       string `json:"source,omitempty"`
	ETag         string `json:"etag,omitempty"`
	LastModified string `json:"last_modified,omitempty"`
	Next         string `json:"next,omitempty"`
}

func headOf(file *catalog.Found) Head {
	head := Head{Size: file.Size, Sums: file.Sums(), MediaType: file.MediaType, ModifiedAt: file.ModifiedAt, CachedAt: file.CreatedAt}
	if file.CheckedAt != nil {
		_ = json.Unmarshal(file.Metadata, &head.validators) // Without them it is only fetched anew.
	}
	return head
}

// Fetch returns a file's head, and unless only that was asked for, its bytes for
// the caller to read and close.
func (s *Service) Fetch(ctx context.Context, request *Request) (Head, io.ReadCloser, error) {
	head, body, err := s.fetch(ctx, request)
	if !errors.Is(err, errLost) {
		return head, body, err
	}
	if err := s.Catalog.CatchUp(ctx); err != nil {
		return Head{}, nil, err
	}
	return s.fetch(ctx, request)
}

func (s *Service) fetch(ctx context.Context, request *Request) (Head, io.ReadCloser, error) {
	var stale *catalog.Found
	if request.isDocument() {
		var err error
		if stale, err = s.cached(ctx, request); err != nil {
			return Head{}, nil, err
		}
		if s.isCurrent(request, stale) {
			return s.open(ctx, request, stale)
		}
	}

	f := s.joinOrStart(ctx, request)
	state, err := s.wait(ctx, request, f, stale != nil)
	if err == nil && state.cached == nil && !request.MetadataOnly {
		return state.head, &follower{ctx: ctx, flight: f, whole: stored}, nil
	}
	f.leave()
	switch {
	case err == nil && state.cached != nil:
		return s.open(ctx, request, state.cached)
	case err == nil:
		return state.head, nil, nil
	case stale != nil && ctx.Err() == nil && (!fault.Is(err, fault.NotFound) || errors.Is(err, errNotShown)):
		s.metrics.stale.Add(ctx, 1)
		if err := s.Catalog.UseStaleDocument(ctx, stale); err != nil {
			s.Log.WarnContext(ctx, "the use of a stale document was not recorded", "error", err)
		}
		return s.open(ctx, request, stale)
	}
	return Head{}, nil, err
}

// wait returns once the caller can be answered.
func (s *Service) wait(ctx context.Context, request *Request, f *flight, hasStale bool) (progress, error) {
	if hasStale {
		impatient, cancel := context.WithCancel(ctx)
		defer cancel()
		if left := staleDeadline - s.Clock.Since(f.started); left > 0 {
			defer s.Clock.AfterFunc(left, cancel).Stop()
		} else {
			cancel()
		}
		ctx = impatient
	}
	return f.await(ctx, func(p progress) bool {
		streams := !request.isDocument() && !request.MetadataOnly && (p.head.Size < 0 || p.head.Size > shortBody)
		return p.stage == stored || p.stage >= stageReceiving && streams
	})
}

// cached returns nil for a file that is absent or damaged.
func (s *Service) cached(ctx context.Context, request *Request) (*catalog.Found, error) {
	file, err := s.Catalog.FindFile(ctx, request.Repository, request.Selector)
	if fault.Is(err, fault.NotFound) || err == nil && file.DamagedAt != nil {
		return nil, nil
	}
	return file, err
}

func (s *Service) isCurrent(request *Request, file *catalog.Found) bool {
	return file != nil && (!request.isDocument() || s.Clock.Since(*file.CheckedAt) < request.Repository.Remote.Settings.GetMetadataTtl().AsDuration())
}

var errLost = fault.New(fault.ObjectMissing, "the registry's store has lost a cached file")

func (s *Service) open(ctx context.Context, request *Request, file *catalog.Found) (Head, io.ReadCloser, error) {
	switch {
	case request.MetadataOnly:
		return headOf(file), nil, nil
	case file.Object == "":
		return headOf(file), io.NopCloser(bytes.NewReader(file.Content)), nil
	}
	body, err := s.Store.Open(ctx, file.Object, 0, file.Size)
	if errors.Is(err, blobstore.ErrNotFound) {
		err = errors.Join(errLost, s.Catalog.MarkLost(ctx, file))
	}
	return headOf(file), body, err
}

// Count records the delivery of a fetched file to a client. Call it after the body's end.
func (s *Service) Count(ctx context.Context, request *Request, body io.Reader, size int64, whole bool) {
	traffic := accounting.Traffic{EgressBytes: size}
	if whole && request.Publication.Files[0].CountsAsDownload {
		traffic.Downloads = 1
	}
	s.Ledger.CountRead(request.Repository.UsageScope(), traffic, accounting.VersionKey{})
	if request.Publication.Version == nil {
		return
	}
	ctx = context.WithoutCancel(ctx)
	stream, streamed := body.(*follower)
	if !streamed {
		s.countUse(ctx, request, traffic.Downloads)
		return
	}
	// The version exists only once the flight has stored its file.
	select {
	case <-stream.flight.ended:
		s.countUse(ctx, request, traffic.Downloads)
	default:
		s.running.Go(func() {
			<-stream.flight.ended
			s.countUse(ctx, request, traffic.Downloads)
		})
	}
}

func (s *Service) countUse(ctx context.Context, request *Request, downloads int64) {
	file, err := s.Catalog.FindFile(ctx, request.Repository, request.Selector)
	if err == nil {
		s.Ledger.Used(file.VersionKey(), downloads)
	} else if !fault.Is(err, fault.NotFound) {
		s.Log.WarnContext(ctx, "the first use of a cached version was not recorded", "error", err)
	}
}
