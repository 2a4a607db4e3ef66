package accounting

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/stowage-registry/stowage/backend/db/query"
)

// Usage returns a scope's counters, and when its namespace was last reconciled, if ever.
func (l *Ledger) Usage(ctx context.Context, scope Scope) (Usage, *time.Time, error) {
	usage, err := Read(ctx, l.db.Read, scope)
	if err != nil {
		return usage, nil, err
	}
	reconciled, err := LastReconciled(ctx, l.db.Read, scope.Namespace)
	return usage, reconciled, err
}

// Reclaimable returns the bytes of a namespace that only its trash holds, and those that await collection.
func (l *Ledger) Reclaimable(ctx context.Context, namespace uuid.UUID) (trashed, awaiting int64, err error) {
	if trashed, err = l.db.Slow.TrashedBytes(ctx, namespace); err != nil {
		return 0, 0, err
	}
	awaiting, err = l.db.Slow.BytesAwaitingCollection(ctx, namespace)
	return trashed, awaiting, err
}

// Trashed returns the bytes of a repository that only its trash holds.
func (l *Ledger) Trashed(ctx context.Context, namespace, repository uuid.UUID) (int64, error) {
	return l.db.Slow.TrashedBytesOfRepository(ctx, query.TrashedBytesOfRepositoryParams{NamespaceID: namespace, RepositoryID: repository})
}

// LargestPackages returns those of a namespace, the largest first.
func (l *Ledger) LargestPackages(ctx context.Context, namespace uuid.UUID, limit int32) ([]query.LargestPackagesRow, error) {
	return l.db.Slow.LargestPackages(ctx, query.LargestPackagesParams{NamespaceID: namespace, MaxRows: limit})
}
