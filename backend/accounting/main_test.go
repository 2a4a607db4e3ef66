package accounting_test

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jonboulle/clockwork"
	"github.com/redis/go-redis/v9"

	"github.com/stowage-registry/stowage/backend/accounting"
	"github.com/stowage-registry/stowage/backend/accounting/counterbuf"
	"github.com/stowage-registry/stowage/backend/jobs"
	"github.com/stowage-registry/stowage/backend/names"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/redisconn"
	"github.com/stowage-registry/stowage/internal/telemetry"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

func TestMain(m *testing.M) { Main(m) }

const (
	repo         = "main/oci"
	staleTimeout = time.Minute
)

// books is a backend with no workers and a stopped clock, and a ledger beside it
// that the test drives.
type books struct {
	*Registry
	*accounting.Ledger
	t       *testing.T
	clock   *clockwork.FakeClock
	scope   accounting.Scope
	metrics http.Handler

	// These are set with Redis.
	redis  *redis.Client
	server *RedisServer
	buffer *hookedBuffer
}

// hookedBuffer lets a test act between the steps of a chunk.
type hookedBuffer struct {
	accounting.Buffer
	afterStage, beforeRelease func()
}

func (h *hookedBuffer) Stage(ctx context.Context, scopes []accounting.Scope, floor int64) ([]accounting.Batch, error) {
	defer takeHook(&h.afterStage)()
	return h.Buffer.Stage(ctx, scopes, floor)
}

func (h *hookedBuffer) Release(ctx context.Context, batches []accounting.Batch) error {
	takeHook(&h.beforeRelease)()
	return h.Buffer.Release(ctx, batches)
}

func takeHook(hook *func()) func() {
	taken := *hook
	if taken == nil {
		return func() {}
	}
	*hook = nil
	return taken
}

func newBooks(t *testing.T, withRedis bool) *books {
	t.Helper()
	t.Parallel()
	b := &books{t: t, clock: clockwork.NewFakeClockAt(time.Date(2030, 3, 1, 6, 0, 0, 0, time.UTC))}
	b.Registry = Start(t, Options{Clock: b.clock, Settings: Settings{"role": "backend"}})
	b.scope = Must(b.Backend.Repositories.Get(t.Context(), names.Scope{Namespace: "main", Repository: "oci"}))(t).UsageScope()
	log := slog.New(slog.NewTextHandler(t.Output(), nil))
	var buffer accounting.Buffer
	if withRedis {
		b.server = Redis(t)
		b.redis = Must(redisconn.Open(b.server.URL))(t)
		t.Cleanup(func() { Check(t, b.redis.Close()) })
		b.buffer = &hookedBuffer{Buffer: counterbuf.New(b.redis, uuid.Nil, log)}
		buffer = b.buffer
	}
	providers, stop, err := telemetry.Start(t.Context(), "test", "all")
	Check(t, err)
	t.Cleanup(func() { Check(t, stop(context.Background())) })
	b.metrics = providers.Scrape
	b.Ledger = Must(accounting.NewLedger(b.Backend.DB, buffer, b.clock, providers.Metrics, log, accounting.Config{
		DrainInterval: time.Second, ChunkSize: 2, ChunkStaleTimeout: staleTimeout, ReconciliationInterval: time.Hour,
	}))(t)
	return b
}

func (b *books) publish(repository, pkg, version string, content []byte) {
	b.t.Helper()
	Must(b.Admin.Put(b.t.Context(),
		&v1.BeginUploadRequest{Repository: repository, Source: v1.AdmissionSource_ADMISSION_SOURCE_API_UPLOAD}, bytes.NewReader(content),
		&v1.UploadCommit{Publication: &v1.Publication{Package: pkg, Version: &v1.VersionSpec{Name: version}, Files: []*v1.FileSpec{{Name: "f"}}}}))(b.t)
}

// download counts one download of 10 bytes, and flushes it.
func (b *books) download() {
	b.t.Helper()
	b.CountRead(b.scope, accounting.Traffic{Downloads: 1, EgressBytes: 10}, accounting.VersionKey{})
	Check(b.t, b.Flush(b.t.Context()))
}

func (b *books) chunk() jobs.DrainChunk {
	return jobs.DrainChunk{Tick: b.clock.Now(), Members: []string{b.scope.Member()}}
}

func (b *books) runChunk(ctx context.Context) error {
	return b.DrainChunk(ctx, accounting.Repositories, b.chunk(), false)
}

// drainAll triggers a drain and works its jobs, and returns how many there were.
func (b *books) drainAll(sweep bool) (chunks int) {
	b.t.Helper()
	Check(b.t, b.TriggerDrain(b.t.Context(), sweep))
	for _, family := range []accounting.Family{accounting.Repositories, accounting.Namespaces} {
		for _, payload := range Column[[]byte](b.t, b.DatabaseURL(), `DELETE FROM river_job WHERE kind = $1 RETURNING args`, "counter_drain_chunk_"+family) {
			var chunk jobs.DrainChunk
			Check(b.t, json.Unmarshal(payload, &chunk))
			Check(b.t, b.DrainChunk(b.t.Context(), family, chunk, false))
			chunks++
		}
	}
	return chunks
}

func (b *books) sql(statement string, args ...any) []int64 {
	b.t.Helper()
	return Column[int64](b.t, b.DatabaseURL(), statement, args...)
}

func (b *books) wantUsage(versions, size, downloads int64) {
	b.t.Helper()
	Equal(b.t, "usage", Must(accounting.Read(b.t.Context(), b.Backend.DB.Read, b.scope))(b.t), accounting.Usage{
		Storage: accounting.Storage{Versions: versions, Bytes: size}, Traffic: accounting.Traffic{Downloads: downloads, EgressBytes: 10 * downloads},
	})
}

func (b *books) wantDrained() {
	b.t.Helper()
	Equal(b.t, "journal rows", b.sql(`SELECT count(*) FROM usage_journal`), []int64{0})
	if b.redis != nil {
		Equal(b.t, "keys besides the batch id", len(Must(b.redis.Keys(b.t.Context(), "*:counters:*:*").Result())(b.t)), 0)
	}
}

func (b *books) wantMetric(series, value string) {
	b.t.Helper()
	scraped := httptest.NewRecorder()
	b.metrics.ServeHTTP(scraped, httptest.NewRequestWithContext(b.t.Context(), http.MethodGet, "/", nil))
	Equal(b.t, "metric", regexp.MustCompile(`(?m)^`+regexp.QuoteMeta(series)+` .*`).FindString(scraped.Body.String()), series+" "+value)
}

// hold keeps a lock in a transaction of its own until release is called.
func (b *books) hold(statement string) (release func()) {
	b.t.Helper()
	return Hold(b.t, b.DatabaseURL(), statement)
}
