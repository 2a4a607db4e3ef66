package backup

import (
	"cmp"
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/stowage-registry/stowage/backend/db"
)

// pauseDeletion waits for the deletions under way, and holds back later ones until
// the connection ends.
func pauseDeletion(ctx context.Context, conn *pgx.Conn) error {
	if _, err := conn.Exec(ctx, `SELECT pg_advisory_lock($1, 0)`, int32(db.LockDeletion)); err != nil {
		return fmt.Errorf("pause the deletion of objects: %w", err)
	}
	return nil
}

// whilePaused runs work, which must leave the connection alone, and fails unless
// the connection outlived it.
func whilePaused(ctx context.Context, conn *pgx.Conn, work func(context.Context) error) error {
	working, stop := context.WithCancel(ctx)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		defer stop()
		// No notification ever comes, so this returns when the connection or the work ends.
		_, _ = conn.WaitForNotification(working)
	}()
	err := work(working)
	stop()
	<-watched
	if lost := conn.Ping(ctx); lost != nil && ctx.Err() == nil {
		return fmt.Errorf("the database connection that paused deletion was lost: %w", lost)
	}
	return cmp.Or(err, ctx.Err())
}
