package backend_test

import (
	"context"
	"io"
	"log/slog"
	"maps"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jonboulle/clockwork"
	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/stowage-registry/stowage/backend/accounting"
	"github.com/stowage-registry/stowage/backend/accounting/counterbuf"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

type redisFault struct {
	begin, end func(*testing.T, *RedisServer)
}

func TestCountingOutlivesARedisThatIs(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]redisFault{
		"flushed": {
			func(t *testing.T, s *RedisServer) { Check(t, redisAt(t, s.URL).FlushAll(t.Context()).Err()) },
			func(*testing.T, *RedisServer) {},
		},
		"stopped": {
			func(_ *testing.T, s *RedisServer) { s.Stop() },
			func(t *testing.T, s *RedisServer) { s.Start(t) },
		},
		"hanging": {
			func(t *testing.T, s *RedisServer) { s.Hang(t, true) },
			func(t *testing.T, s *RedisServer) { s.Hang(t, false) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			countThrough(t, fault)
		})
	}
}

func countThrough(t *testing.T, fault redisFault) {
	const steps = 12
	server := Redis(t)
	r := Start(t, Options{Settings: Settings{"redis_url": server.URL, "drain_interval": "500ms"}})
	// Only traffic from before the fault may be lost, so what follows it has a namespace apart.
	across, after := newWorkload(t, r, 1, "across"), newWorkload(t, r, 2, "after")
	across.play(t, steps, nil)
	awaitDrained(t, r, false)
	across.wantTraffic(t)
	_, drained := across.modelled()

	across.play(t, steps, func(t *testing.T) {
		Check(t, r.Backend.Ledger.Flush(t.Context()))
		fault.begin(t, server)
	})
	after.play(t, steps, nil)
	r.Do(t, "GET", "/readyz", nil).Want(200)
	across.wantStorage(t)
	after.wantStorage(t)
	after.awaitTraffic(t)

	fault.end(t, server)
	awaitDrained(t, r, true)
	after.wantTraffic(t)
	_, counted := across.counted(t)
	_, sent := across.modelled()
	for scope, got := range counted {
		if !atMost(drained[scope], got) || !atMost(got, sent[scope]) {
			t.Errorf("%s has the traffic %+v, want from %+v to %+v", scope, got, drained[scope], sent[scope])
		}
	}

	// These scopes have applied batches that Redis may no longer know of.
	lost := across.uncounted(t)
	across.play(t, steps, nil)
	awaitDrained(t, r, true)
	Equal(t, "uncounted traffic, once Redis is back", across.uncounted(t), lost)
	across.wantStorage(t)
	across.wantNoDrift(t)
	after.wantNoDrift(t)
}

func atMost(a, b accounting.Traffic) bool {
	return a.Downloads <= b.Downloads && a.EgressBytes <= b.EgressBytes
}

func (w *workload) uncounted(t *testing.T) map[string]accounting.Traffic {
	t.Helper()
	_, counted := w.counted(t)
	_, missing := w.modelled()
	for scope, got := range counted {
		missing[scope] = missing[scope].Plus(accounting.Traffic{Downloads: -got.Downloads, EgressBytes: -got.EgressBytes})
	}
	return missing
}

// awaitTraffic leaves the flush to the backend's own loop.
func (w *workload) awaitTraffic(t *testing.T) {
	t.Helper()
	_, want := w.modelled()
	if want[w.namespaces[0]].Downloads == 0 {
		t.Fatal("the seed led to no download")
	}
	Eventually(t, "the traffic is counted", func() bool {
		_, got := w.counted(t)
		return maps.Equal(got, want)
	})
}

// lostScriptReplies lets Redis run each script, and then breaks the reply.
type lostScriptReplies struct{}

func (lostScriptReplies) DialHook(next redis.DialHook) redis.DialHook { return next }

func (lostScriptReplies) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (lostScriptReplies) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, command redis.Cmder) error {
		if err := next(ctx, command); err != nil || !strings.HasPrefix(command.Name(), "eval") {
			return err
		}
		return io.ErrUnexpectedEOF
	}
}

// replicaWithOneDownload has counted a download of 100 bytes, and flushes through client.
func replicaWithOneDownload(t *testing.T, r *Registry, client *redis.Client) *accounting.Ledger {
	t.Helper()
	id := func(statement string) uuid.UUID { return Column[uuid.UUID](t, r.DatabaseURL(), statement)[0] }
	log := slog.New(slog.DiscardHandler)
	replica := Must(accounting.NewLedger(r.Backend.DB, counterbuf.New(client, id("SELECT id FROM instance"), log),
		clockwork.NewRealClock(), noop.NewMeterProvider(), log,
		accounting.Config{DrainInterval: time.Hour, ChunkSize: 1, ChunkStaleTimeout: time.Hour, ReconciliationInterval: time.Hour}))(t)

	scope := accounting.Scope{Namespace: id("SELECT id FROM namespaces"), ID: id("SELECT id FROM repositories WHERE name = 'oci'")}
	replica.CountRead(scope, accounting.Traffic{Downloads: 1, EgressBytes: 100}, accounting.VersionKey{})
	return replica
}

func wantOneDownload(t *testing.T, r *Registry) {
	t.Helper()
	awaitDrained(t, r, true)
	usage := Must(r.Admin.Usage.GetRepositoryUsage(t.Context(), &v1.GetRepositoryUsageRequest{Repository: repo}))(t)
	Equal(t, "downloads and egress", [2]int64{usage.GetDownloadsCount(), usage.GetEgressBytes()}, [2]int64{1, 100})
}

func TestAFlushWhoseReplyIsLostCountsOnce(t *testing.T) {
	t.Parallel()
	server := Redis(t)
	r := Start(t, Options{Settings: Settings{"redis_url": server.URL}})
	unlucky := redisAt(t, server.URL)
	unlucky.AddHook(lostScriptReplies{})
	replica := replicaWithOneDownload(t, r, unlucky)

	if replica.Flush(t.Context()) == nil {
		t.Error("the flush did not report that it may be lost")
	}
	Check(t, replica.Flush(t.Context()))
	wantOneDownload(t, r)
}

func TestAFlushLosesNothingWhenRedisRefusesASecondConnection(t *testing.T) {
	t.Parallel()
	server := Redis(t)
	r := Start(t, Options{Settings: Settings{"redis_url": server.URL}})
	options := Must(redis.ParseURL(server.URL))(t)
	var dialed atomic.Bool
	options.Dialer = func(ctx context.Context, network, address string) (net.Conn, error) {
		if dialed.Swap(true) {
			return nil, syscall.ECONNREFUSED
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	options.ConnMaxLifetime = time.Nanosecond // The pool hands out no connection twice.
	scarce := redis.NewClient(options)
	t.Cleanup(func() { Check(t, scarce.Close()) })

	Check(t, replicaWithOneDownload(t, r, scarce).Flush(t.Context()))
	wantOneDownload(t, r)
}

func TestSplitRolesCountTrafficWithoutRedis(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{Split: true, Settings: Settings{"role": "backend"}})
	w := newWorkload(t, r, 1, "team")
	inStatistics := func() accounting.Traffic {
		row := Column[[]int64](t, r.DatabaseURL(), `
			SELECT ARRAY[s.downloads, s.egress_bytes] FROM usage_statistics s JOIN namespaces n ON n.id = s.scope_id WHERE n.name = 'team'`)[0]
		return accounting.Traffic{Downloads: row[0], EgressBytes: row[1]}
	}
	w.play(t, 20, nil)
	w.awaitTraffic(t)
	Equal(t, "traffic in the statistics before there is a worker", inStatistics(), accounting.Traffic{})

	settings := maps.Clone(r.Settings)
	settings["role"] = "workers"
	Start(t, Options{Settings: settings})
	_, sent := w.modelled()
	awaitEmptyJournal(t, r)
	Equal(t, "traffic in the statistics", inStatistics(), sent["team"])
	w.wantTraffic(t)
	w.wantStorage(t)
}
