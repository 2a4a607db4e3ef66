package db

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"

	"github.com/stowage-registry/stowage/backend/db/query"
)

const (
	// endTimeout bounds a commit or a rollback, which the caller cannot cancel.
	endTimeout         = 30 * time.Second
	longestTransaction = time.Hour
	jobsPerInsert      = 500
	// LongList is the length from which a list is worth a plan of its own.
	LongList = 100

	beginWrite    = "BEGIN ISOLATION LEVEL READ COMMITTED"
	beginSnapshot = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
)

// ErrOutcomeUnknown is in the error of a transaction that may have committed.
var ErrOutcomeUnknown = errors.New("the commit was not confirmed")

// Tx is a transaction. A statement that returns no rows is not sent at once: it
// travels with the next one that does, or with the commit, and its error
// surfaces there.
type Tx struct {
	*query.Queries
	pipeline pipeline
	enqueuer *river.Client[pgx.Tx]
	// last is nil, or one query that travels with the commit.
	last func(context.Context) error
}

// Transact runs work at READ COMMITTED on a write connection, and commits if it
// returns nil. The work must wait on nothing but the database.
func (d *DB) Transact(ctx context.Context, work func(*Tx) error) error {
	if d.onCommit == nil {
		return d.run(ctx, d.writers, writeTimeout, beginWrite, work)
	}
	var own []query.OwnChangesRow
	isTold := false
	defer func() {
		if !isTold {
			d.writes.Add(1) // It may have committed all the same.
		}
	}()
	err := d.run(ctx, d.uncounted, writeTimeout, beginWrite, func(tx *Tx) error {
		tx.last = func(ctx context.Context) (err error) {
			own, err = tx.OwnChanges(ctx)
			return err
		}
		return work(tx)
	})
	for _, change := range own {
		d.onCommit(change)
	}
	isTold = err == nil
	return err
}

// TransactSlowly is Transact for work that grows with a namespace.
func (d *DB) TransactSlowly(ctx context.Context, work func(*Tx) error) error {
	return d.run(ctx, d.slow, longestTransaction, beginWrite, func(tx *Tx) error {
		tx.pipeline.waiting.Queue(fmt.Sprint("SET LOCAL statement_timeout = ", longestTransaction.Milliseconds()))
		tx.pipeline.waiting.Queue("SET LOCAL lock_timeout = 0") // It may wait for another of its kind.
		return work(tx)
	})
}

// Snapshot runs several reads against one state of the database.
func (d *DB) Snapshot(ctx context.Context, work func(*query.Queries) error) error {
	return d.run(ctx, d.readers, readTimeout, beginSnapshot, func(tx *Tx) error { return work(tx.Queries) })
}

// SnapshotSlowly is Snapshot for reads that grow with a namespace.
func (d *DB) SnapshotSlowly(ctx context.Context, work func(*query.Queries) error) error {
	return d.run(ctx, d.slow, slowTimeout, beginSnapshot, func(tx *Tx) error { return work(tx.Queries) })
}

func (d *DB) run(ctx context.Context, from *pool, timeout time.Duration, begin string, work func(*Tx) error) error {
	conn, release, err := from.acquire(ctx, timeout)
	if err != nil {
		return err
	}
	defer release()

	tx := &Tx{pipeline: pipeline{conn: conn}, enqueuer: d.enqueuer}
	tx.Queries = query.New(&tx.pipeline)
	tx.pipeline.waiting.Queue(begin)
	if err = work(tx); err == nil {
		err = ctx.Err()
	}

	// Cancelling a commit would only make its outcome unknown.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), endTimeout)
	defer cancel()
	if err == nil {
		if err = tx.pipeline.commit(ctx, tx.last); err != nil && conn.IsClosed() {
			err = fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
		}
	}
	if err != nil && conn.PgConn().TxStatus() != 'I' {
		_, _ = conn.Exec(ctx, "ROLLBACK") // If this fails, the connection is destroyed.
	}
	return err
}

// Together saves round trips. Each step's first statement that returns one row is held back while the
// later steps run, and travels with what they send. So a step must need no result of an earlier one, and
// runs even if that will fail.
func (tx *Tx) Together(steps ...func() error) error {
	if len(steps) == 1 {
		return steps[0]()
	}
	once := sync.OnceValue(func() error { return tx.Together(steps[1:]...) })
	tx.pipeline.meanwhile = once
	err := steps[0]()
	if tx.pipeline.meanwhile = nil; err != nil {
		return err
	}
	return once()
}

// Sync sends the statements that are held back.
func (tx *Tx) Sync(ctx context.Context) error { return tx.pipeline.flush(ctx) }

// ExpectList prepares the rest of the transaction for statements that take a list
// of this length. A cached plan may compare each row with every element.
func (tx *Tx) ExpectList(length int) {
	if length >= LongList {
		tx.pipeline.waiting.Queue("SET LOCAL plan_cache_mode = force_custom_plan")
	}
}

// ReusePlans has the rest of the transaction use cached plans, where every statement goes by a key.
// PostgreSQL would go on planning some anew, which takes longer than running them.
func (tx *Tx) ReusePlans() {
	tx.pipeline.waiting.Queue("SET LOCAL plan_cache_mode = force_generic_plan")
}

// PlanAfresh has the rest of the transaction planned for its own arguments, where those decide which index serves.
func (tx *Tx) PlanAfresh() { tx.ExpectList(LongList) }

// EnqueueAll adds jobs that need no transaction.
func (d *DB) EnqueueAll(ctx context.Context, jobs []river.JobArgs) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	for part := range slices.Chunk(jobs, jobsPerInsert) {
		params := make([]river.InsertManyParams, len(part))
		for i, job := range part {
			params[i].Args = job
		}
		if _, err := d.enqueuer.InsertMany(ctx, params); err != nil {
			return fmt.Errorf("enqueue %s: %w", part[0].Kind(), err)
		}
	}
	return nil
}

// Enqueue adds a job that exists if and only if the transaction commits. A zero
// time means now.
func (tx *Tx) Enqueue(ctx context.Context, job river.JobArgs, at time.Time) error {
	handle, err := tx.pipeline.handle(ctx)
	if err == nil {
		_, err = tx.enqueuer.InsertTx(ctx, handle, job, &river.InsertOpts{ScheduledAt: at})
	}
	if err != nil {
		return fmt.Errorf("enqueue %s: %w", job.Kind(), err)
	}
	return nil
}
