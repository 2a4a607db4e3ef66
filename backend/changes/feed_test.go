package changes_test

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"testing"

	"github.com/google/uuid"
	"go.opentelemetry.io/otel/trace/noop"
	"golang.org/x/sync/errgroup"

	"github.com/stowage-registry/stowage/backend/changes"
	"github.com/stowage-registry/stowage/backend/db"
	"github.com/stowage-registry/stowage/backend/db/query"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

func TestMain(m *testing.M) { Main(m) }

// replica caches the packages "a" and "b" of the nil repository.
type replica struct {
	*changes.Feed
	t     *testing.T
	url   string
	cache *changes.Cache[string, bool]
}

func newReplica(t *testing.T, url string) replica {
	t.Helper()
	database := Must(db.Open(t.Context(), db.Config{URL: url, PoolSize: 1, Tracing: noop.NewTracerProvider()}))(t)
	t.Cleanup(database.Close)
	r := replica{changes.NewFeed(database, false), t, url, changes.NewCache[string](100, func(bool) int { return 1 })}
	r.wantLoads("at first", "a", "b")
	return r
}

func (r replica) wantLoads(when string, want ...string) {
	r.t.Helper()
	Check(r.t, r.CatchUp(r.t.Context()))
	var loaded []string
	for _, name := range []string{"a", "b"} {
		Must(r.cache.Get(name, r.Package(uuid.Nil, name), func() (bool, error) {
			loaded = append(loaded, name)
			return true, nil
		}))(r.t)
	}
	Equal(r.t, "loaded "+when, loaded, want)
}

func change(name string) string {
	return `INSERT INTO changes (topic, repository_id, package) VALUES ('package', '` + uuid.Nil.String() + `', '` + name + `')`
}

func TestAChangeThatCommitsLateIsNotSkipped(t *testing.T) {
	t.Parallel()
	r := newReplica(t, DatabaseURL(t))
	commitEarlier := Hold(t, r.url, change("a"))
	Hold(t, r.url, change("b"))()
	r.wantLoads("after the later transaction", "b")
	r.wantLoads("with nothing new")
	commitEarlier()
	r.wantLoads("after the earlier transaction", "a")
	r.wantLoads("with nothing new")
}

func TestAReplicaThatMissedPrunedRecordsDropsEverything(t *testing.T) {
	t.Parallel()
	idle := newReplica(t, DatabaseURL(t))
	Hold(t, idle.url, change("a"))()
	// A transaction in any database of the server holds the pruning back.
	Eventually(t, "the record is pruned", func() bool {
		Check(t, idle.Prune(t.Context()))
		return len(Column[string](t, idle.url, `SELECT package FROM changes WHERE topic = 'package'`)) == 0
	})
	idle.wantLoads("after the pruning", "a", "b")
}

func TestANewConnectionDropsEverything(t *testing.T) {
	t.Parallel()
	r := newReplica(t, DatabaseURL(t))
	Column[bool](t, r.url, `SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity
		WHERE datname = current_database() AND pid <> pg_backend_pid()`)
	Eventually(t, "it has reconnected", func() bool { return r.CatchUp(t.Context()) == nil })
	r.wantLoads("on the new connection", "a", "b")
}

func TestALoadThatAChangeOvertookOrThatFailedIsNotKept(t *testing.T) {
	t.Parallel()
	r := newReplica(t, DatabaseURL(t))
	subject, absent := r.Package(uuid.Nil, "c"), errors.New("absent")
	_, err := r.cache.Get("c", subject, func() (bool, error) { return false, absent })
	Equal(t, "the failure is returned", errors.Is(err, absent), true)
	Must(r.cache.Get("c", subject, func() (bool, error) {
		Hold(t, r.url, change("c"))()
		return false, r.CatchUp(t.Context())
	}))(t)
	Equal(t, "loaded anew", Must(r.cache.Get("c", subject, func() (bool, error) { return true, nil }))(t), true)
}

func TestASoleBackendHearsOfItsOwnCommitsWithoutACheck(t *testing.T) {
	t.Parallel()
	database := Must(db.Open(t.Context(), db.Config{URL: DatabaseURL(t), PoolSize: 1, Tracing: noop.NewTracerProvider()}))(t)
	t.Cleanup(database.Close)
	r := replica{changes.NewFeed(database, true), t, "", changes.NewCache[string](100, func(bool) int { return 1 })}
	r.wantLoads("at first", "a", "b")
	write := func(failure error) error {
		return database.Transact(t.Context(), func(tx *db.Tx) error {
			Check(t, tx.RecordPackageChange(t.Context(), query.RecordPackageChangeParams{Package: "a"}))
			return failure
		})
	}
	before := database.Writes()
	Check(t, write(nil))
	Equal(t, "writes that need a check", database.Writes(), before)
	r.wantLoads("after a commit", "a")
	Equal(t, "a failure", errors.Is(write(io.EOF), io.EOF), true)
	Equal(t, "writes after it", database.Writes(), before+1)
}

func TestEachOfManyCallersAtOnceSeesItsOwnWrite(t *testing.T) {
	t.Parallel()
	url := DatabaseURL(t)
	database := Must(db.Open(t.Context(), db.Config{URL: url, PoolSize: 4, Tracing: noop.NewTracerProvider()}))(t)
	t.Cleanup(database.Close)
	feed, cache := changes.NewFeed(database, false), changes.NewCache[string](1<<20, func(int) int { return 1 })
	var callers errgroup.Group
	for caller := range 64 {
		callers.Go(func() error {
			name := strconv.Itoa(caller)
			for round := range 10 {
				if round%3 == 0 {
					if err := database.Write.RecordPackageChange(t.Context(), query.RecordPackageChangeParams{Package: name}); err != nil {
						return err
					}
				}
				if err := feed.CatchUp(t.Context()); err != nil {
					return err
				}
				if got, _ := cache.Get(name, feed.Package(uuid.Nil, name), func() (int, error) { return round / 3, nil }); got != round/3 {
					return fmt.Errorf("caller %s saw write %d after write %d", name, got, round/3)
				}
			}
			return nil
		})
	}
	Check(t, callers.Wait())
}
