package db

import (
	"context"
	"errors"
	"fmt"

	"github.com/stowage-registry/stowage/backend/db/query"
)

// ErrTooOld means that a newer release has changed the schema in a way that this
// one cannot live with. Any other newer schema is fine.
var ErrTooOld = errors.New("this release of Stowage is too old for the database")

// CheckWritable is CheckSchema that also fails while only a read-only server answers.
func (d *DB) CheckWritable(ctx context.Context) error {
	// The first reply tells a pooled connection that its server has been demoted.
	if _, err := d.Changes.GetOldestReleaseSchema(ctx); err != nil {
		return fmt.Errorf("reach a server that takes writes: %w", err)
	}
	return d.checkSchema(ctx, d.Changes)
}

// CheckSchema returns ErrTooOld, or the error of a database that does not answer.
func (d *DB) CheckSchema(ctx context.Context) error { return d.checkSchema(ctx, d.Read) }

func (d *DB) checkSchema(ctx context.Context, q *query.Queries) error {
	oldest, err := q.GetOldestReleaseSchema(ctx)
	if err != nil {
		return fmt.Errorf("read which releases the schema allows: %w", err)
	}
	if ours, err := LatestSchema(); err != nil || ours >= oldest {
		return err
	}
	return fmt.Errorf("%w: run one that knows schema %d or later, or restore a backup from before the upgrade", ErrTooOld, oldest)
}
