// Package upload runs upload sessions. A session's row holds its durable size,
// its hash states and its writer's generation, so any replica can resume it.
package upload

import (
	"context"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/google/uuid"
	"github.com/jonboulle/clockwork"

	"github.com/stowage-registry/stowage/backend/accounting"
	"github.com/stowage-registry/stowage/backend/admission"
	"github.com/stowage-registry/stowage/backend/auth"
	"github.com/stowage-registry/stowage/backend/blobstore"
	"github.com/stowage-registry/stowage/backend/catalog"
	"github.com/stowage-registry/stowage/backend/checksum"
	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/fault"
	"github.com/stowage-registry/stowage/backend/jobs"
	"github.com/stowage-registry/stowage/backend/repository"
)

const (
	// maxInline is the size up to which a blob lives in its row, not in the store.
	maxInline = 8 << 10
	// retryWindow is how long a published session answers a repeated commit.
	retryWindow = time.Hour
)

// Config holds the limits of sessions.
type Config struct {
	MaxBlobSize     int64
	MaxOpenSessions int64
	// TTL is how long an idle session lasts.
	TTL time.Duration
	// CheckSpace refuses new uploads when a local disk is low.
	CheckSpace func() error
}

// Service is safe for concurrent use, from several processes too.
type Service struct {
	db      *db.DB
	store   blobstore.Store
	gate    *admission.Gate
	catalog *catalog.Catalog
	clock   clockwork.Clock
	config  Config
}

// New returns a Service.
func New(database *db.DB, store blobstore.Store, gate *admission.Gate, cat *catalog.Catalog, clock clockwork.Clock, config Config) *Service {
	return &Service{db: database, store: store, gate: gate, catalog: cat, clock: clock, config: config}
}

// Owner is who a session belongs to. To anyone else it does not exist.
type Owner struct {
	Repository *repository.Repository
	Principal  *auth.Principal
}

// Ticket is how a call that opens or resumes a session passes the gate.
type Ticket struct {
	Source admission.Source
	// Reservation is nil unless the caller was admitted already.
	Reservation *admission.Reservation
}

// Spec describes a session to open.
type Spec struct {
	Checksums []checksum.Algorithm
	// SizeHint is zero when the size is not known.
	SizeHint int64
}

// Status is what a caller may know of a session.
type Status struct {
	ID    uuid.UUID
	State query.UploadState
	Size  int64
	// Sums is set once the session takes no more bytes.
	Sums      checksum.Sums
	ExpiresAt time.Time
}

// Begin opens an empty session. It holds a slot only for that moment, so that a
// storm is shed before it has made sessions.
func (s *Service) Begin(ctx context.Context, owner Owner, ticket Ticket, spec Spec) (Status, error) {
	return s.admitted(ctx, owner, ticket, admission.Work{Bytes: spec.SizeHint}, func(*admission.Reservation) (Status, error) {
		session := s.newSession(owner, spec)
		err := session.create(ctx)
		return session.status(), err
	})
}

// Get returns a session's durable state.
func (s *Service) Get(ctx context.Context, owner Owner, id uuid.UUID) (Status, error) {
	session, err := s.load(ctx, owner, id)
	if err != nil {
		return Status{}, err
	}
	return session.status(), nil
}

// Abort ends a session, and leaves its bytes to a job. It does nothing to one
// that was published.
func (s *Service) Abort(ctx context.Context, owner Owner, id uuid.UUID) error {
	if _, err := s.load(ctx, owner, id); err != nil {
		return err
	}
	return s.remove(ctx, owner, id)
}

func (s *Service) remove(ctx context.Context, owner Owner, id uuid.UUID) error {
	return s.db.Transact(ctx, func(tx *db.Tx) error {
		_, err := tx.DeleteUnpublishedUpload(ctx, query.DeleteUnpublishedUploadParams{NamespaceID: owner.Repository.NamespaceID, ID: id})
		if db.NoRows(err) {
			return nil
		}
		if err != nil {
			return err
		}
		// The second pass is for a write that was still on its way to the store.
		job := jobs.DeleteObject{Upload: id}
		if err := tx.Enqueue(ctx, job, time.Time{}); err != nil {
			return err
		}
		return tx.Enqueue(ctx, job, s.clock.Now().Add(retryWindow))
	})
}

// Staged returns a sealed session's content, for a later publication.
func (s *Service) Staged(ctx context.Context, owner Owner, id uuid.UUID) (*catalog.Staged, error) {
	session, err := s.load(ctx, owner, id)
	if err != nil {
		return nil, err
	}
	if session.row.State == query.UploadStateOpen {
		return nil, fault.New(fault.UploadState, "upload %s must be committed before it is published", id)
	}
	if err := session.complete(ctx); err != nil {
		return nil, err
	}
	return session.staged(session.hasher.Sums()), nil
}

// admitted runs a request while it holds a slot.
func (s *Service) admitted(ctx context.Context, owner Owner, ticket Ticket, work admission.Work, run func(*admission.Reservation) (Status, error)) (_ Status, err error) {
	if err := admission.CheckUploadSource(ticket.Source); err != nil {
		return Status{}, err
	}
	defer func() { s.gate.CountOutcome(ctx, ticket.Source, err) }()
	if err := s.checkRoom(owner, work.Bytes); err != nil {
		return Status{}, err
	}
	work.Units, work.Source, work.Namespace, work.Principal = 1, ticket.Source, owner.Repository.Name.Namespace, owner.Principal.Name
	reservation, release, err := s.gate.Hold(ctx, ticket.Reservation, work)
	if err != nil {
		return Status{}, err
	}
	defer release()
	return run(reservation)
}

func (s *Service) checkRoom(owner Owner, size int64) error {
	if err := s.checkSize(owner, size); err != nil {
		return err
	}
	return s.config.CheckSpace()
}

func (s *Service) checkSize(owner Owner, size int64) error {
	if size > s.config.MaxBlobSize {
		return fault.New(fault.LimitExceeded, "the upload is larger than the limit max_blob_size, %s", humanize.IBytes(uint64(s.config.MaxBlobSize)))
	}
	return accounting.CheckFits(owner.Repository.Name.Namespace, owner.Repository.NamespaceQuota, size)
}
