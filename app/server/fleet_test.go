package server_test

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"

	"github.com/stowage-registry/stowage/backend/db"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

func TestReplicasThatStartTogetherMigrateOnce(t *testing.T) {
	t.Parallel()
	database, store := EmptyDatabaseURL(t), "file://"+t.TempDir()
	var starts sync.WaitGroup
	for _, role := range []string{"all", "backend", "backend", "workers"} {
		settings := Settings{"role": role, "database_url": database, "storage_url": store, "data_dir": t.TempDir(), "admin_token": AdminToken}
		starts.Go(func() {
			if _, err := TryStart(t, settings, nil); err != nil {
				t.Errorf("%s: %v", role, err)
			}
		})
	}
	starts.Wait()
	Equal(t, "migrations, repositories and tokens", Column[int64](t, database, `
		SELECT count(*) FROM goose_db_version WHERE version_id > 0 UNION ALL SELECT count(*) FROM repositories UNION ALL SELECT count(*) FROM tokens`),
		[]int64{Must(db.LatestSchema())(t), 3, 1})
}

func TestAReleaseRunsOnANewerSchemaUntilThatDeclaresItTooOld(t *testing.T) {
	t.Parallel()
	old := Start(t, Options{})
	publishP(t, old)
	Hold(t, old.DatabaseURL(), `
		ALTER TABLE packages ADD COLUMN later text NOT NULL DEFAULT '';
		ALTER TABLE files ADD COLUMN later text;
		CREATE TABLE later ();
		INSERT INTO goose_db_version (version_id, is_applied) SELECT max(version_id) + 1, true FROM goose_db_version;
		INSERT INTO river_migration (line, version) SELECT 'main', max(version) + 1 FROM river_migration`)()
	old.Do(t, "PUT", jar, []byte("classes")).Want(201)
	old.Do(t, "GET", packument, nil).Want(200, "1.0.0")

	clock := clockwork.NewFakeClockAt(time.Now())
	rolledBack := Must(TryStart(t, old.Settings, clock))(t)
	(&Registry{URL: rolledBack.URL}).Do(t, "GET", jar, nil).Want(200, "classes")

	Hold(t, old.DatabaseURL(), `UPDATE instance SET oldest_release_schema = (SELECT max(version_id) FROM goose_db_version)`)()
	old.Do(t, "GET", "/readyz", nil).Want(503, "database")
	clock.Advance(5 * time.Second)
	_, refusal := TryStart(t, old.Settings, nil)
	for _, err := range []error{<-rolledBack.Failed(), refusal} {
		if !errors.Is(err, db.ErrTooOld) {
			t.Errorf("got %v, want %v", err, db.ErrTooOld)
		}
	}
}

func TestReadinessFollowsWhatEachRoleNeeds(t *testing.T) {
	t.Parallel()
	redis := Redis(t)
	backend := Start(t, Options{Split: true, Settings: Settings{"role": "backend", "redis_url": redis.URL, "log_level": "error"}})
	settings := maps.Clone(backend.Settings)
	settings["role"] = "workers"
	roles := map[string]*Registry{"backend": {URL: backend.BackendURL}, "workers": Start(t, Options{Settings: settings}), "shims": backend}
	want := func(status int, cause string) {
		t.Helper()
		for role, r := range roles {
			r.Do(t, "GET", "/healthz", nil, Anonymous).Want(200)
			if role == "shims" && status != 200 {
				r.Do(t, "GET", "/readyz", nil, Anonymous).Want(status, "backend")
			} else {
				r.Do(t, "GET", "/readyz", nil, Anonymous).Want(status, cause)
			}
		}
	}
	redis.Stop()
	want(200, "ok")

	store := filepath.Join(backend.Settings["data_dir"], "blobs")
	Check(t, os.Rename(store, store+".unmounted"))
	want(503, "store")
	Check(t, os.Rename(store+".unmounted", store))
	want(200, "ok")

	cluster := Must(url.Parse(backend.DatabaseURL()))(t)
	name := cluster.Path[1:]
	maintenance := strings.Replace(backend.DatabaseURL(), "/"+name+"?", "/postgres?", 1)
	Hold(t, maintenance, "ALTER DATABASE "+name+" ALLOW_CONNECTIONS false")()
	Column[bool](t, maintenance, `SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = $1`, name)
	want(503, "database")
	Hold(t, maintenance, "ALTER DATABASE "+name+" ALLOW_CONNECTIONS true")()
	for role, r := range roles {
		Eventually(t, "the role "+role+" is ready again", func() bool { return r.Do(t, "GET", "/readyz", nil).StatusCode == http.StatusOK })
	}
}

func TestAStopIsAnnouncedAndThenLetsRequestsFinish(t *testing.T) {
	t.Parallel()
	other := Start(t, Options{})
	settings := maps.Clone(other.Settings)
	settings["shutdown_delay"] = "3s"
	running := Must(TryStart(t, settings, nil))(t)
	r, content := &Registry{URL: running.URL}, Bytes("slow", 200_000)

	body, feed := io.Pipe()
	uploaded, stopped := make(chan int), make(chan error)
	go func() {
		reply, err := r.Try(t, "PUT", jar, body)
		if err != nil {
			reply.Response = &http.Response{}
		}
		uploaded <- reply.StatusCode
	}()
	Must(feed.Write(content[:100_000]))(t)
	Eventually(t, "the upload has a session", func() bool { return len(Column[int](t, other.DatabaseURL(), `SELECT 1 FROM uploads`)) == 1 })
	go func() { stopped <- running.Stop(context.WithoutCancel(t.Context())) }()

	Eventually(t, "it says that it stops", func() bool { return strings.Contains(string(r.Do(t, "GET", "/readyz", nil).Body), "stopping") })
	Equal(t, "the connection ends with the reply", r.Do(t, "GET", "/v2/", nil).Want(200).Close, true)
	Eventually(t, "it takes no connections", func() bool {
		_, err := r.Try(t, "GET", "/healthz", nil)
		return err != nil
	})
	Must(feed.Write(content[100_000:]))(t)
	Check(t, feed.Close())
	Equal(t, "the upload's status", <-uploaded, 201)
	Check(t, <-stopped)
	Equal(t, "the file", Digest(other.Do(t, "GET", jar, nil).Want(200).Body), Digest(content))
}
