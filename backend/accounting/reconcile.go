package accounting

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/riverqueue/river"

	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
	"github.com/stowage-registry/stowage/backend/jobs"
)

// TriggerReconciliation enqueues a job for each namespace that is due and has none.
func (l *Ledger) TriggerReconciliation(ctx context.Context) error {
	due, err := l.db.Write.NamespacesToReconcile(ctx, l.staleBefore())
	if err != nil {
		return fmt.Errorf("find the namespaces to reconcile: %w", err)
	}
	all := make([]river.JobArgs, len(due))
	for i, id := range due {
		all[i] = jobs.Reconcile{Namespace: id}
	}
	return l.db.EnqueueAll(ctx, all)
}

func (l *Ledger) staleBefore() time.Time { return l.clock.Now().Add(-l.config.ReconciliationInterval) }

// Reconcile corrects the storage counters of a namespace and its repositories,
// and returns by how much they were wrong, without signs. Writers never wait for it.
func (l *Ledger) Reconcile(ctx context.Context, namespace uuid.UUID) (drift Storage, err error) {
	var corrections []query.CorrectDriftRow
	err = l.db.TransactSlowly(ctx, func(tx *db.Tx) error {
		// The later of two runs computes after the earlier has committed, and finds nothing.
		if err := errors.Join(tx.Own(ctx, db.LockReconciliation, namespace), tx.CreateMissingStatistics(ctx, namespace)); err != nil {
			return err
		}
		now := l.clock.Now()
		if corrections, err = tx.CorrectDrift(ctx, query.CorrectDriftParams{NamespaceID: namespace, Now: now}); err != nil {
			return err
		}
		for _, one := range corrections {
			drift.Versions += max(one.Versions, -one.Versions)
			drift.Bytes += max(one.Bytes, -one.Bytes) + max(one.MetadataBytes, -one.MetadataBytes)
		}
		return tx.StampReconciliation(ctx, query.StampReconciliationParams{
			NamespaceID: namespace, Now: now, DriftVersions: drift.Versions, DriftBytes: drift.Bytes,
		})
	})
	if err != nil {
		return Storage{}, fmt.Errorf("reconcile namespace %s: %w", namespace, err)
	}
	for _, one := range corrections {
		scope := Scope{namespace, one.ScopeID}
		l.Journaled(scope)
		l.log.ErrorContext(ctx, "a usage counter was wrong and is corrected; only a bug or a manual edit causes that",
			"scope", scope.Member(), "versions", one.Versions, "bytes", one.Bytes, "metadata_bytes", one.MetadataBytes)
	}
	return drift, nil
}

// Settle reconciles a namespace, and then drains it with what this replica has
// counted, so that its history is current.
func (l *Ledger) Settle(ctx context.Context, namespace uuid.UUID) (drift Storage, err error) {
	if drift, err = l.Reconcile(ctx, namespace); err != nil {
		return drift, err
	}
	// A flush that the caller could cancel midway would lose others' traffic.
	if err := l.Flush(context.WithoutCancel(ctx)); err != nil {
		return drift, err
	}
	ids, err := l.db.Write.ScopesOfNamespace(ctx, namespace)
	for part := range slices.Chunk(ids, l.config.ChunkSize) {
		scopes := make([]Scope, len(part))
		for i, id := range part {
			scopes[i] = Scope{namespace, id}
		}
		err = errors.Join(err, l.drain(ctx, scopes))
	}
	return drift, errors.Join(err, l.SaveUses(context.WithoutCancel(ctx)))
}

// LastReconciled is nil for a namespace that has never been.
func LastReconciled(ctx context.Context, q *query.Queries, namespace uuid.UUID) (*time.Time, error) {
	at, err := q.LastReconciled(ctx, namespace)
	if db.NoRows(err) {
		return nil, nil
	}
	return &at, err
}
