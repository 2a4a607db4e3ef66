// Package lifecycle frees what nothing needs any more, and checks what is kept.
//
// Its work is done in phases, and a phase in bounded steps. Any step may be cut
// off and repeated, or run beside a copy of itself.
package lifecycle

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/jonboulle/clockwork"

	"github.com/stowage-registry/stowage/backend/blobstore"
	"github.com/stowage-registry/stowage/backend/catalog"
	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/names"
	"github.com/stowage-registry/stowage/backend/policy"
	"github.com/stowage-registry/stowage/backend/repository"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
)

const (
	sweepInterval = 24 * time.Hour
	taskLife      = 7 * 24 * time.Hour
	// scheduledSettling is how long a push of many parts may take before scheduled
	// retention can see it half done.
	scheduledSettling = time.Hour
	scheduleBatch     = 100
)

// Config holds the settings of the same names.
type Config struct {
	TrashRetention    time.Duration
	GCGrace           time.Duration
	RetentionInterval time.Duration
}

// Uploads ends the sessions that were left idle.
type Uploads interface {
	Expire(ctx context.Context) error
}

// Parts are what a Service works on.
type Parts struct {
	DB           *db.DB
	Store        blobstore.Store
	Marker       *Marker
	Repositories *repository.Service
	Catalog      *catalog.Catalog
	Policy       *policy.Service
	Uploads      Uploads
	Clock        clockwork.Clock
	Log          *slog.Logger
}

// Service is safe for concurrent use, from several processes too.
type Service struct {
	Parts
	Config
	Objects *Objects
}

// New returns a Service.
func New(parts Parts, config Config) *Service {
	return &Service{Parts: parts, Config: config, Objects: NewObjects(parts.DB, parts.Store)}
}

// PurgeDue purges the expired trash and leases for a while, and reports whether it got to the end.
func (s *Service) PurgeDue(ctx context.Context) (done bool, err error) {
	return s.runWithoutTask(ctx, phasePurge)
}

// CollectDue is PurgeDue for blobs and objects whose grace has passed.
func (s *Service) CollectDue(ctx context.Context) (done bool, err error) {
	done, err = s.runWithoutTask(ctx, phaseCollect, phaseDelete)
	if errors.Is(err, ErrPaused) || errors.Is(err, ErrBackingUp) {
		return true, nil
	}
	return done, err
}

func (s *Service) runWithoutTask(ctx context.Context, phases ...phase) (done bool, err error) {
	w := &work{phases: phases, counts: &v1.TaskCounts{}}
	done, err = s.advance(ctx, w, func() error { return nil })
	if counts := w.counts.String(); counts != "" {
		s.Log.InfoContext(ctx, "freed what was due", "counts", counts)
	}
	return done, err
}

// Schedule starts the retention runs and the sweep that are due, and forgets old tasks.
func (s *Service) Schedule(ctx context.Context) error {
	now := s.Clock.Now()
	for full := true; full; {
		err := s.DB.Transact(ctx, func(tx *db.Tx) error {
			due, err := tx.ClaimDueRetention(ctx, query.ClaimDueRetentionParams{Now: now, DueBefore: now.Add(-s.RetentionInterval), MaxRows: scheduleBatch})
			full = len(due) == scheduleBatch
			for i := 0; i < len(due) && err == nil; i++ {
				_, err = s.create(ctx, tx, Spec{
					Kind: KindApply, Scope: names.Scope{Namespace: due[i].Namespace, Repository: due[i].Name},
					Extent:  repository.Extent{Namespace: due[i].NamespaceID, Repository: due[i].ID},
					options: options{Policy: due[i].Policy, Scheduled: true},
				})
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	err := s.DB.Transact(ctx, func(tx *db.Tx) error {
		if _, err := tx.ClaimSweep(ctx, query.ClaimSweepParams{Now: now, DueBefore: now.Add(-sweepInterval)}); err != nil {
			return err
		}
		_, err := s.create(ctx, tx, Spec{Kind: KindCollect, options: options{Scheduled: true}})
		return err
	})
	if err != nil && !db.NoRows(err) {
		return err
	}
	return s.DB.Slow.DeleteOldTasks(ctx, query.DeleteOldTasksParams{Before: now.Add(-taskLife), MaxRows: scheduleBatch})
}
