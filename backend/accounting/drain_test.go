package accounting_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/stowage-registry/stowage/backend/accounting"
	"github.com/stowage-registry/stowage/backend/jobs"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

const dirtyRepositories = "stowage:{00000000-0000-0000-0000-000000000000}:counters:dirty:repo"

func (b *books) dirty() []string {
	b.t.Helper()
	return Must(b.redis.SMembers(b.t.Context(), dirtyRepositories).Result())(b.t)
}

func (b *books) unmark() {
	b.t.Helper()
	Check(b.t, b.redis.Del(b.t.Context(), dirtyRepositories).Err())
}

// stopWhileWaiting cancels a chunk once it waits for a lock.
func (b *books) stopWhileWaiting(lock string, stop context.CancelFunc) (stopped func()) {
	release, done := b.hold(lock), make(chan struct{})
	go func() {
		defer close(done)
		AwaitBlocked(b.t, b.DatabaseURL(), 1)
		stop()
	}()
	return func() {
		<-done
		release()
	}
}

func TestAChunkMayStopAtAnyStep(t *testing.T) {
	t.Parallel()
	for step, arrange := range map[string]func(*books, context.CancelFunc) (after func()){
		"before staging": func(_ *books, stop context.CancelFunc) func() { stop(); return nil },
		"after staging":  func(b *books, stop context.CancelFunc) func() { b.buffer.afterStage = stop; return nil },
		"locking the statistics": func(b *books, stop context.CancelFunc) func() {
			return b.stopWhileWaiting(`SELECT FROM usage_statistics FOR UPDATE`, stop)
		},
		"amid the fold": func(b *books, stop context.CancelFunc) func() {
			return b.stopWhileWaiting(`SELECT FROM usage_journal FOR UPDATE`, stop)
		},
		"after the commit": func(b *books, stop context.CancelFunc) func() { b.buffer.beforeRelease = stop; return nil },
	} {
		t.Run(step, func(t *testing.T) {
			b := newBooks(t, true)
			b.publish(repo, "p", "1", Bytes("a", 100))
			b.download()
			b.unmark()
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			after := arrange(b, stop)
			_ = b.runChunk(ctx)
			if after != nil {
				after()
			}
			if ctx.Err() == nil {
				t.Fatal("the chunk did not reach the step")
			}
			CheckBooks(t, b.DatabaseURL())

			b.publish(repo, "p", "2", Bytes("b", 20))
			b.download()
			b.unmark()
			b.drainAll(true)
			b.drainAll(false)
			b.wantUsage(2, 120, 2)
			b.wantDrained()
		})
	}
}

func TestOneChunkTwiceAtOnce(t *testing.T) {
	b := newBooks(t, true)
	b.publish(repo, "p", "1", Bytes("a", 100))
	b.download()
	release := b.hold(`SELECT FROM usage_statistics FOR UPDATE`)
	var runs sync.WaitGroup
	for range 2 {
		runs.Go(func() { Equal(t, "error", b.runChunk(t.Context()), nil) })
	}
	AwaitBlocked(t, b.DatabaseURL(), 2)
	release()
	runs.Wait()
	b.wantUsage(1, 100, 1)
}

func TestASlowDuplicateNeitherRepeatsItsBatchNorDeletesALaterOne(t *testing.T) {
	b := newBooks(t, true)
	b.download()
	b.buffer.afterStage = func() {
		Check(t, b.runChunk(t.Context()))
		b.download()
		Check(t, b.runChunk(t.Context()))
		b.download()
		Must(b.buffer.Stage(t.Context(), []accounting.Scope{b.scope}, 0))(t)
	}
	Check(t, b.runChunk(t.Context()))
	b.wantUsage(0, 0, 2)
	b.drainAll(false)
	b.wantUsage(0, 0, 3)
}

func TestTrafficThatAnOldSnapshotOfRedisBringsBackIsNotCountedAgain(t *testing.T) {
	b := newBooks(t, true)
	b.download()
	key := Must(b.redis.Keys(t.Context(), "*traffic:"+b.scope.Member()).Result())(t)[0]
	snapshot := Must(b.redis.Dump(t.Context(), key).Result())(t)
	Check(t, b.runChunk(t.Context()))
	Check(t, b.redis.FlushAll(t.Context()).Err())
	Check(t, b.redis.Restore(t.Context(), key, 0, snapshot).Err())
	Check(t, b.runChunk(t.Context()))
	b.wantUsage(0, 0, 1)
	b.download()
	Check(t, b.runChunk(t.Context()))
	b.wantUsage(0, 0, 2)
}

func TestCountingGoesOnAfterTheClockOfRedisFallsBack(t *testing.T) {
	b := newBooks(t, true)
	b.sql(`UPDATE usage_statistics SET applied_batch = $1 RETURNING 1`, time.Now().AddDate(1, 0, 0).UnixMicro())
	Check(t, b.runChunk(t.Context()))
	b.download()
	Check(t, b.runChunk(t.Context()))
	b.wantUsage(0, 0, 1)
}

func TestAChunkOverlapsAReconciliation(t *testing.T) {
	b := newBooks(t, true)
	reconcile := func() accounting.Storage { return Must(b.Reconcile(t.Context(), b.scope.Namespace))(t) }
	b.publish(repo, "p", "1", Bytes("a", 100))
	b.download()

	// The reconciliation runs whole while the fold has deleted rows and not committed.
	release, drained := b.hold(`SELECT FROM usage_journal ORDER BY id DESC FOR UPDATE`), make(chan error)
	go func() { drained <- b.runChunk(t.Context()) }()
	AwaitBlocked(t, b.DatabaseURL(), 1)
	Equal(t, "drift amid a fold", reconcile(), accounting.Storage{})
	release()
	Check(t, <-drained)

	// The fold runs whole between a correction and its commit.
	b.publish(repo, "p", "2", Bytes("b", 20))
	b.sql(`UPDATE usage_statistics SET bytes = bytes + 7 WHERE scope_id = $1 RETURNING 1`, b.scope.ID)
	release, corrected := b.hold(`SELECT FROM reconciliations FOR UPDATE`), make(chan accounting.Storage)
	go func() {
		drift, _ := b.Reconcile(t.Context(), b.scope.Namespace)
		corrected <- drift
	}()
	AwaitBlocked(t, b.DatabaseURL(), 1)
	Check(t, b.runChunk(t.Context()))
	release()
	Equal(t, "drift", <-corrected, accounting.Storage{Bytes: 7})
	b.drainAll(true)
	b.wantUsage(2, 120, 1)
	b.wantDrained()
	Equal(t, "drift afterwards", reconcile(), accounting.Storage{})
}

func TestAFoldSparesAnOlderRowThatCommitsLater(t *testing.T) {
	b := newBooks(t, false)
	commit := b.hold(fmt.Sprintf(`INSERT INTO usage_journal (namespace_id, scope_id, downloads, egress_bytes, at) VALUES ('%s', '%s', 1, 10, now())`,
		b.scope.Namespace, b.scope.ID))
	b.download()
	b.drainAll(false)
	commit()
	b.drainAll(false)
	b.wantUsage(0, 0, 2)
	b.wantDrained()
}

func TestAStaleChunkOnlyMarksItsScopesAgain(t *testing.T) {
	b := newBooks(t, true)
	b.publish(repo, "p", "1", Bytes("a", 100))
	b.download()
	b.unmark()
	stale := b.chunk()
	stale.Tick = stale.Tick.Add(-staleTimeout - time.Second)
	Check(t, b.DrainChunk(t.Context(), accounting.Repositories, stale, false))
	Equal(t, "folded bytes and downloads", b.sql(`SELECT sum(bytes + downloads)::bigint FROM usage_statistics`), []int64{0})
	Equal(t, "staged keys", Must(b.redis.Keys(t.Context(), "*:flushed").Result())(t), nil)
	Equal(t, "dirty", b.dirty(), stale.Members)
	b.wantMetric(`counter_drain_chunk_bailed_total{counter_family="repo"}`, "1")

	b.server.Stop()
	if err := b.DrainChunk(t.Context(), accounting.Repositories, stale, false); err == nil || !strings.Contains(err.Error(), "mark scopes dirty again") {
		t.Errorf("got %v, want the failure to mark, so that the job is retried", err)
	}
}

func TestOnlyTheLastFailedAttemptMarksItsScopesAgain(t *testing.T) {
	b := newBooks(t, true)
	b.download()
	b.unmark()
	for _, last := range []bool{false, true} {
		ctx, timeOut := context.WithCancel(t.Context())
		b.buffer.afterStage = timeOut
		Equal(t, "failed", b.DrainChunk(ctx, accounting.Repositories, b.chunk(), last) != nil, true)
		Equal(t, "marked", len(b.dirty()) == 1, last)
		timeOut()
	}
	b.drainAll(false)
	b.wantUsage(0, 0, 1)
}

func TestADeletedScopeDropsItsMovement(t *testing.T) {
	b := newBooks(t, true)
	Must(b.Admin.Namespaces.CreateNamespace(t.Context(), &v1.CreateNamespaceRequest{Namespace: "brief"}))(t)
	id := Must(b.Backend.Repositories.Namespace(t.Context(), "brief"))(t).ID
	Must(b.Admin.Namespaces.DeleteNamespace(t.Context(), &v1.DeleteNamespaceRequest{Namespace: "brief"}))(t)
	b.CountRead(accounting.Scope{Namespace: id, ID: uuid.New()}, accounting.Traffic{Downloads: 1}, accounting.VersionKey{})
	b.sql(`INSERT INTO usage_journal (namespace_id, scope_id, egress_bytes, at) VALUES ($1, $1, 5, now()) RETURNING 1`, id)
	b.download()
	b.drainAll(true)
	b.wantUsage(0, 0, 1)
	b.wantDrained()
	Equal(t, "rows of the deleted namespace", b.sql(`SELECT count(*) FROM usage_statistics WHERE namespace_id = $1`, id), []int64{0})
}

func TestMalformedMembersAreRejectedAndHoldNothingUp(t *testing.T) {
	b := newBooks(t, true)
	namespace, id := b.scope.Namespace.String(), b.scope.ID.String()
	malformed := []string{
		"", "main:oci", namespace, namespace + ":", ":" + id, namespace + ":" + namespace, namespace + ":" + id + ":flushed",
		namespace + ":{" + id + "}", namespace + ":" + strings.ReplaceAll(id, "-", ""), "ABCDEF00" + namespace[8:] + ":" + id,
	}
	b.download()
	Check(t, b.redis.SAdd(t.Context(), dirtyRepositories, malformed).Err())
	b.drainAll(false)
	b.wantUsage(0, 0, 1)
	b.wantDrained()

	b.download()
	chunk := b.chunk()
	chunk.Members = append(malformed, chunk.Members...)
	Check(t, b.DrainChunk(t.Context(), accounting.Repositories, chunk, false))
	b.wantUsage(0, 0, 2)
	b.wantMetric(`counter_malformed_members_total{counter_family="repo"}`, fmt.Sprint(2*len(malformed)))
}

func TestTheLargestChunkFitsItsPayloadAndDrains(t *testing.T) {
	b := newBooks(t, true)
	chunk := jobs.DrainRepositories{Tick: b.clock.Now().Add(time.Second - 1).In(time.FixedZone("", -9000))}
	for _, id := range Column[uuid.UUID](t, b.DatabaseURL(), `
		INSERT INTO usage_statistics (namespace_id, scope_id) SELECT $1, gen_random_uuid() FROM generate_series(1, $2) RETURNING scope_id`,
		b.scope.Namespace, accounting.MaxChunkSize) {
		scope := accounting.Scope{Namespace: b.scope.Namespace, ID: id}
		b.CountRead(scope, accounting.Traffic{Downloads: 1}, accounting.VersionKey{})
		chunk.Members = append(chunk.Members, scope.Member())
	}
	if size := len(Must(json.Marshal(chunk))(t)); len(chunk.Members) != 850 || size > 64<<10 {
		t.Errorf("%d members take %d bytes", len(chunk.Members), size)
	}
	Check(t, b.Flush(t.Context()))
	Check(t, b.DrainChunk(t.Context(), accounting.Repositories, jobs.DrainChunk(chunk), false))
	Equal(t, "scopes with one download", b.sql(`SELECT count(*) FROM usage_statistics WHERE downloads = 1`), []int64{850})
}

func TestTheSweepFindsWhatNoMarkNames(t *testing.T) {
	b := newBooks(t, true)
	Equal(t, "chunks for three repositories and a namespace with no history", b.drainAll(true), 3)
	b.publish(repo, "p", "1", Bytes("a", 100))
	Equal(t, "chunks without a mark", b.drainAll(false), 0)
	Equal(t, "chunks of the sweep", b.drainAll(true), 2)

	b.server.Stop()
	b.download()
	Equal(t, "chunks while Redis is down", b.drainAll(false), 2)
	b.wantUsage(1, 100, 1)
}

func TestAFlushWhoseOutcomeIsUnknownIsNotSentAgain(t *testing.T) {
	b := newBooks(t, true)
	b.buffer.Buffer = lostReply{b.buffer.Buffer}
	b.CountRead(b.scope, accounting.Traffic{Downloads: 1, EgressBytes: 10}, accounting.VersionKey{})
	Equal(t, "failed", b.Flush(t.Context()) != nil, true)
	Check(t, b.Flush(t.Context()))
	b.drainAll(true)
	b.wantUsage(0, 0, 1)
	b.wantMetric("counter_flush_uncertain_total", "1")
}

type lostReply struct{ accounting.Buffer }

func (l lostReply) Add(ctx context.Context, tallies []accounting.Tally, others []accounting.Scope) error {
	if err := l.Buffer.Add(ctx, tallies, others); err != nil {
		return err
	}
	return context.DeadlineExceeded
}

func TestTrafficOutlastsADatabaseThatStalls(t *testing.T) {
	b := newBooks(t, false)
	b.CountRead(b.scope, accounting.Traffic{Downloads: 1, EgressBytes: 10}, accounting.VersionKey{})
	ctx, stop := context.WithCancel(t.Context())
	stopped := b.stopWhileWaiting(`LOCK usage_journal`, stop)
	Equal(t, "failed", b.Flush(ctx) != nil, true)
	stopped()
	b.download()
	b.wantUsage(0, 0, 2)
}

func TestABusyScopeIsFoldedWithNoWorker(t *testing.T) {
	b := newBooks(t, false)
	b.publish(repo, "p", "1", Bytes("a", 100))
	for range 500 {
		b.Journaled(b.scope)
	}
	Check(t, b.Flush(t.Context()))
	b.wantUsage(1, 100, 0)
	b.wantDrained()
}
