package db

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/exaring/otelpgx"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/multitracer"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.opentelemetry.io/otel/metric/noop"
	tracenoop "go.opentelemetry.io/otel/trace/noop"
)

var errReadOnly = errors.New("the server takes no writes, as a standby does")

func (d *DB) openPools(ctx context.Context, config Config) error {
	settings, err := poolSettings(config)
	if err != nil {
		return err
	}
	for _, pool := range []struct {
		target   **pgxpool.Pool
		size     int32
		session  string
		mayWrite bool
	}{
		{target: &d.readers, size: config.PoolSize},
		{target: &d.writers, size: config.PoolSize, mayWrite: true},
		{target: &d.slow, size: SlowConnections, session: slowSession, mayWrite: true},
		{target: &d.jobs, size: jobConnections},
		{target: &d.changes, size: 1, session: "SET plan_cache_mode = force_generic_plan"},
	} {
		own := settings.Copy()
		own.MaxConns = pool.size
		own.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
			registerUUIDs(conn.TypeMap())
			_, err := conn.Exec(ctx, everySession+pool.session)
			return err
		}
		if pool.mayWrite {
			own.ConnConfig.Tracer = d.writes.combinedWith(own.ConnConfig.Tracer)
		}
		if *pool.target, err = pgxpool.NewWithConfig(ctx, own); err != nil {
			return fmt.Errorf("create connection pool: %w", err)
		}
	}
	return nil
}

// everySession turns table scans off, so that a plan cached while a table was
// small does not go on scanning it once it has grown, and bitmap scans, which meet
// the same dead rows each time. Of synchronous_commit it overrides only "off": the
// other levels all flush, and are the operator's choice.
const everySession = `SET jit = off; SET enable_seqscan = off; SET enable_bitmapscan = off;
	SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';`

// slowSession plans each statement for its own namespace, and lets it sort a large
// one in memory.
const slowSession = `SET enable_seqscan = on; SET enable_bitmapscan = on; SET plan_cache_mode = force_custom_plan;
	SET work_mem = '32MB'; SET max_parallel_workers_per_gather = 0`

func poolSettings(config Config) (*pgxpool.Config, error) {
	settings, err := pgxpool.ParseConfig(config.URL)
	if err != nil {
		return nil, fmt.Errorf("database_url: %w", err)
	}
	connection := settings.ConnConfig
	if connection.ConnectTimeout == 0 {
		connection.ConnectTimeout = connectTimeout
	}
	connection.RuntimeParams["application_name"] = "stowage"
	if _, disabled := config.Tracing.(tracenoop.TracerProvider); !disabled {
		connection.Tracer = otelpgx.NewTracer(
			otelpgx.WithTracerProvider(config.Tracing),
			otelpgx.WithMeterProvider(noop.NewMeterProvider()),
			otelpgx.WithSpanNameFunc(queryName),
			otelpgx.WithDisableAcquireTracer(),
		)
	}
	// Reads avoid a standby too, which may be behind. Of several hosts, the next is tried.
	connection.ValidateConnect = func(_ context.Context, conn *pgconn.PgConn) error {
		if isReadOnly(conn) {
			return errReadOnly
		}
		return nil
	}
	settings.PrepareConn = func(_ context.Context, conn *pgx.Conn) (bool, error) { return !isReadOnly(conn.PgConn()), nil }
	return settings, nil
}

// isReadOnly goes by what the server reports with each reply, so it costs no query.
func isReadOnly(conn *pgconn.PgConn) bool {
	return conn.ParameterStatus("in_hot_standby") == "on" || conn.ParameterStatus("default_transaction_read_only") == "on"
}

// queryName finds the name that sqlc puts in a statement's first line.
func queryName(statement string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(statement), "-- name: "), " ")
	return name
}

// releaseCounter counts the connections that are given back to a pool.
type releaseCounter struct{ atomic.Uint64 }

func (c *releaseCounter) TraceRelease(*pgxpool.Pool, pgxpool.TraceReleaseData) { c.Add(1) }

// combinedWith returns a tracer that also counts. The other one may be nil.
func (c *releaseCounter) combinedWith(other pgx.QueryTracer) pgx.QueryTracer {
	both := multitracer.New()
	if other != nil {
		both = multitracer.New(other)
	}
	both.PoolReleaseTracers = append(both.PoolReleaseTracers, c)
	return both
}

// Writes rises each time that this process may have written, before the call that did returns.
func (d *DB) Writes() uint64 { return d.writes.Load() }

// Reconnect drops the connections that may still lead to an earlier server. Those
// in use end when they are given back.
func (d *DB) Reconnect() {
	for _, pool := range []*pgxpool.Pool{d.readers, d.writers, d.slow, d.jobs} {
		pool.Reset()
	}
}
