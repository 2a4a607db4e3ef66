package lifecycle

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/stowage-registry/stowage/backend/blobstore"
	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
)

const (
	collectBatch = 500
	deleteBatch  = 200
	// storeConcurrency is how many requests one step makes of the store at once.
	storeConcurrency = 8
)

func (s *Service) purge(ctx context.Context, w *work) (over bool, err error) {
	cutoff := w.Cutoff
	if cutoff.IsZero() {
		schedule, err := s.TrashSchedule(ctx)
		if err != nil {
			return false, err
		}
		cutoff = schedule.Cutoff(s.Clock.Now())
	}
	purged, over, err := s.Catalog.Purge(ctx, w.Extent, cutoff, s.Policy.RecordBlockedDigests)
	w.counts.Repositories += purged.Repositories
	w.counts.Packages += purged.Packages
	w.counts.Versions += purged.Versions
	w.counts.Files += purged.Files
	w.counts.Tags += purged.Tags
	w.counts.FreedBytes += purged.Bytes
	return over, err
}

func (s *Service) graceCutoff(w *work) time.Time {
	if w.SkipGrace {
		return s.Clock.Now()
	}
	return s.Clock.Now().Add(-s.GCGrace)
}

// collect removes blob rows, and retires their objects in the same transaction, so
// that a crash can neither leave a row without its object nor forget an object.
func (s *Service) collect(ctx context.Context, w *work) (over bool, err error) {
	if err := s.Objects.mayDelete(ctx); errors.Is(err, ErrPaused) {
		return false, err
	}
	var removed []query.DeleteUnreferencedBlobsRow
	err = s.DB.Transact(ctx, func(tx *db.Tx) error {
		locked, err := tx.LockCollectableBlobs(ctx, query.LockCollectableBlobsParams{Cutoff: s.graceCutoff(w), MaxRows: collectBatch})
		if err != nil || len(locked) == 0 {
			return err
		}
		var params query.DeleteUnreferencedBlobsParams
		for _, blob := range locked {
			params.NamespaceIDs, params.Digests = append(params.NamespaceIDs, blob.NamespaceID), append(params.Digests, blob.SHA256)
		}
		removed, err = tx.DeleteUnreferencedBlobs(ctx, params)
		for _, blob := range removed {
			if blob.Object != "" {
				key, keyErr := blobstore.KeyOf(blob.Object)
				err = errors.Join(err, keyErr, tx.RetireObject(ctx, query.RetireObjectParams{
					UploadID: uuid.UUID(key), NamespaceID: blob.NamespaceID, Size: blob.Size, RetiredAt: blob.UnreferencedAt,
				}))
			}
		}
		return err
	})
	if err != nil {
		return false, err
	}
	for _, blob := range removed {
		w.counts.Blobs++
		w.counts.BlobBytes += blob.Size
	}
	return len(removed) == 0, nil
}

// deleteRetired forgets an object only once it is gone. It goes on past one that
// the store will not delete, unless that is all of them.
func (s *Service) deleteRetired(ctx context.Context, w *work) (over bool, err error) {
	after, _ := uuid.Parse(w.cursor)
	due, err := s.DB.Write.RetiredObjects(ctx, query.RetiredObjectsParams{Cutoff: s.graceCutoff(w), After: after, MaxRows: deleteBatch})
	if err != nil || len(due) == 0 {
		return true, err
	}
	owners, err := s.ownersForDeletion(ctx, due)
	if err != nil {
		return false, err
	}
	failures := make([]error, len(owners))
	var requests errgroup.Group
	requests.SetLimit(storeConcurrency)
	for i := range owners {
		requests.Go(func() error {
			failures[i] = s.Objects.clear(ctx, owners[i], "")
			return failures[i]
		})
	}
	failure := requests.Wait()
	var gone []uuid.UUID
	for i := range owners {
		if failures[i] == nil {
			gone = append(gone, owners[i].UploadID)
		}
	}
	if _, isOutage := errors.AsType[*blobstore.UnavailableError](failure); isOutage && len(gone) == 0 {
		return false, failure
	}
	sizes, err := s.DB.Write.ForgetRetiredObjects(ctx, gone)
	if err != nil {
		return false, err
	}
	for _, size := range sizes {
		w.counts.Objects++
		w.counts.ObjectBytes += size
	}
	if failure != nil {
		w.counts.FailedObjects += int64(len(owners) - len(gone))
		s.Log.ErrorContext(ctx, "the store did not delete some objects", "count", len(owners)-len(gone), "error", failure)
	}
	w.cursor = due[len(due)-1].String()
	return false, nil
}

// ownersForDeletion also reads the marker, since another copy of the database may
// have used the store since the last heartbeat.
func (s *Service) ownersForDeletion(ctx context.Context, uploads []uuid.UUID) ([]query.KeyOwnersRow, error) {
	owners, err := s.Objects.owners(ctx, uploads)
	if err == nil {
		err = s.Objects.mayDelete(ctx)
	}
	if err == nil {
		err = s.Marker.Inspect(ctx)
	}
	return owners, err
}
