package lifecycle

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/google/uuid"

	"github.com/stowage-registry/stowage/backend/blobstore"
	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
)

func (s *Service) sweep(ctx context.Context, w *work) (over bool, err error) {
	entries, next, err := s.Store.List(ctx, w.cursor)
	if err == nil {
		err = s.retireOrphans(ctx, entries)
	}
	if err == nil {
		w.cursor = next
	}
	return next == "", err
}

func (s *Service) sweepUnfinished(ctx context.Context) error {
	keys, err := s.Store.Unfinished(ctx)
	if err != nil {
		return err
	}
	for part := range slices.Chunk(keys, collectBatch) {
		entries := make([]blobstore.Entry, len(part))
		for i, key := range part {
			entries[i].Key = key
		}
		if err := s.retireOrphans(ctx, entries); err != nil {
			return err
		}
	}
	return nil
}

// retireOrphans gives an object with no owner the same grace as any other, since a
// newer backup of the database may name it. Leftovers beside a blob's object go now.
func (s *Service) retireOrphans(ctx context.Context, entries []blobstore.Entry) error {
	byKey := map[uuid.UUID][]blobstore.Entry{}
	for _, entry := range entries {
		byKey[uuid.UUID(entry.Key)] = append(byKey[uuid.UUID(entry.Key)], entry)
	}
	owners, err := s.ownersForDeletion(ctx, slices.Collect(maps.Keys(byKey)))
	if err != nil {
		return err
	}
	var strays []query.RetireObjectParams
	for _, owner := range owners {
		held := byKey[owner.UploadID]
		switch {
		case owner.HasSession:
		case owner.BlobObject == "":
			stray := query.RetireObjectParams{UploadID: owner.UploadID, RetiredAt: s.Clock.Now()}
			for _, entry := range held {
				stray.Size += entry.Size
			}
			strays = append(strays, stray)
		case slices.ContainsFunc(held, func(entry blobstore.Entry) bool { return entry.Name != owner.BlobObject }):
			if err := s.Objects.clear(ctx, owner, ""); err != nil {
				return err
			}
		}
	}
	if len(strays) == 0 {
		return nil
	}
	// In one order, so that two sweeps cannot deadlock.
	slices.SortFunc(strays, func(a, b query.RetireObjectParams) int { return slices.Compare(a.UploadID[:], b.UploadID[:]) })
	return s.DB.Transact(ctx, func(tx *db.Tx) (err error) {
		for _, stray := range strays {
			err = errors.Join(err, tx.RetireObject(ctx, stray))
		}
		return err
	})
}
