package e2e

import (
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stowage-registry/stowage/app/config"
	"github.com/stowage-registry/stowage/backend/blobstore"
	"github.com/stowage-registry/stowage/backend/remote"
	"github.com/stowage-registry/stowage/backend/secrets"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/datadir"
	. "github.com/stowage-registry/stowage/internal/testenv"
	"github.com/stowage-registry/stowage/internal/testenv/buckets"
)

// shellWith runs local commands as a server with these settings would.
func shellWith(t *testing.T, settings Settings) Shell {
	t.Helper()
	shell := NewShell(t, nil).With(buckets.Env...)
	for key, value := range settings {
		shell = shell.With(config.Variable(key) + "=" + value)
	}
	return shell
}

// pastUsage returns the day of addPastUsage.
func pastUsage(t *testing.T, r *Registry, day string) *v1.UsageDay {
	t.Helper()
	request := &v1.ListUsageHistoryRequest{Namespace: "team", FirstDay: day, LastDay: day}
	return Must(r.Admin.Usage.ListUsageHistory(t.Context(), request))(t).GetRecords()[0].GetDays()[0]
}

// addPastUsage gives the set, which is less than a day old, a day that is over.
func addPastUsage(t *testing.T, databaseURL string) (day string) {
	t.Helper()
	Hold(t, databaseURL, `
		UPDATE namespaces SET created_at = created_at - interval '4 days';
		INSERT INTO usage_stored_days SELECT id, id, current_date - 3, 4000, 4000 * 86400 FROM namespaces;
		INSERT INTO usage_traffic_days SELECT id, id, current_date - 3, 7, 63000 FROM namespaces`)()
	return Column[string](t, databaseURL, `SELECT min(day)::text FROM usage_traffic_days`)[0]
}

// wantSetsCredential opens it here, since the address that it is bound to is no longer the set's upstream.
func wantSetsCredential(t *testing.T, databaseURL, key string) {
	t.Helper()
	column := func(name string) []byte {
		return Column[[]byte](t, databaseURL, "SELECT "+name+" FROM repositories WHERE name = 'cache'")[0]
	}
	cipher := Must(secrets.NewCipher(key, secrets.UpstreamCredentials))(t)
	Equal(t, "the set's credential opens", remote.CredentialOpens(cipher, column("credential"), column("settings")), true)
}

func TestTheDataSetMovesToAFleetAndBack(t *testing.T) {
	t.Parallel()
	set, databaseURL, dataDir := loadDataSet(t, filepath.Join(dataSets, "0.1"))
	day, seed := addPastUsage(t, databaseURL), t.TempDir()
	shellWith(t, Settings{"database_url": databaseURL, "data_dir": dataDir, "encryption_key": dataSetKey}).Run("stowage", "backup", seed)

	upstream := NewUpstream(t)
	serve := func(settings Settings) *Registry {
		settings = with(settings, Settings{"listen": "127.0.0.1:0", "admin_token": AdminToken, "upstream_allowed_networks": "127.0.0.0/8"})
		process := Serve(t, settings, buckets.Env...)
		r := &Registry{URL: process.URL, BackendURL: process.URL, Process: process, Settings: settings}
		r.Admin = r.Client(t, AdminToken)
		return r
	}
	wantWholeSet := func(stop string, r *Registry) {
		t.Helper()
		admin := NewShell(t, r)
		admin.Run("stowage", "gc", "--now", "--yes")
		admin.Run("stowage", "verify", "--deep")
		set.Facts.wantContent(t, r)
		set.Facts.wantSettings(t, r)
		past := pastUsage(t, r, day)
		Equal(t, "usage history "+stop, []int64{past.GetByteDays(), past.GetDownloadsCount(), past.GetEgressBytes()}, []int64{4000, 7, 63000})

		r.Do(t, "GET", "/maven/main/private/g/"+stop+"/1/"+stop+"-1.jar", nil).Want(404)
		Equal(t, "the credential "+stop, upstream.Requests(stop)[0].Header.Get("Authorization"), "Bearer private")
		databaseURL, key := r.Settings["database_url"], r.Settings["encryption_key"]
		if databaseURL == "" {
			dir := r.Settings["data_dir"]
			databaseURL, key = embedded{dir: dir}.databaseURL(t), datadir.ReadLine(datadir.Dir(dir).EncryptionKey())
		}
		wantSetsCredential(t, databaseURL, key)
		CheckBooks(t, databaseURL)
	}

	first, there := Settings{"data_dir": t.TempDir()}, t.TempDir()
	shellWith(t, first).Run("stowage", "restore", seed)
	r := serve(first)
	NewShell(t, r).In(".", map[string]string{"secret": "private"}).Run("stowage", "repo", "create", "main/private",
		"--format", "maven", "--kind", "remote", "--upstream", upstream.URL, "--upstream-secret-file", "secret")
	wantWholeSet("before", r)
	Check(t, r.Process.Signal(syscall.SIGTERM))
	shellWith(t, first).Run("stowage", "backup", there)

	proxy := buckets.MinIO(t).Proxy(t)
	fleet := with(proxy.Settings("fleet"), Settings{"database_url": OwnedDatabaseURL(t), "redis_url": Redis(t).URL, "data_dir": t.TempDir()})
	shellWith(t, fleet).Fail("set STOWAGE_ENCRYPTION_KEY", "stowage", "restore", there)
	fleet["encryption_key"] = datadir.ReadLine(Must(filepath.Glob(there + "/snapshot-*/encryption-key"))(t)[0])
	killARestore(t, shellWith(t, fleet), proxy, there)
	shellWith(t, fleet).Run("stowage", "restore", there)
	shellWith(t, fleet).Fail("the database is not empty", "stowage", "restore", there)
	r, other := serve(fleet), serve(fleet)
	wantWholeSet("fleet", r)
	pushJar(t, other, "grown")

	back, last := t.TempDir(), Settings{"data_dir": t.TempDir()}
	backUpDuringACollection(t, shellWith(t, fleet), other, back, "grown")
	shellWith(t, last).Run("stowage", "restore", back)
	r = serve(last)
	wantWholeSet("back", r)
	wantJars(t, r, "grown")
}

// backUpDuringACollection purges a jar through a replica once the backup has its snapshot, which names the jar.
func backUpDuringACollection(t *testing.T, shell Shell, replica *Registry, dir, jar string) {
	t.Helper()
	databaseURL, admin := replica.DatabaseURL(), NewShell(t, replica)
	hasRows := func(statement string) func() bool {
		return func() bool { return len(Column[bool](t, databaseURL, statement)) > 0 }
	}
	resume := Hold(t, databaseURL, "LOCK TABLE breaker_transitions")
	backup := Background(t, shell.Command("stowage", "backup", dir))
	Eventually(t, "the backup reaches the locked table", hasRows(`
		SELECT true FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE 'COPY%' AND datname = current_database()`))
	purgeJars(admin, jar)
	collection := Background(t, admin.Command("stowage", "gc", "--now", "--yes"))
	Eventually(t, "the collection waits", hasRows(`SELECT true FROM tasks WHERE note LIKE 'waiting for a backup%'`))
	resume()
	Check(t, backup.Wait())
	Check(t, collection.Wait())
}

// killARestore does so at its last step, the second write of the marker, when the database and the bucket are full.
func killARestore(t *testing.T, shell Shell, proxy *buckets.Proxy, dir string) {
	t.Helper()
	var markers atomic.Int64
	proxy.Inject(func(request *http.Request) buckets.Fault {
		if request.Method == http.MethodPut && strings.HasSuffix(request.URL.Path, blobstore.MarkerName) && markers.Add(1) > 1 {
			return buckets.Stall
		}
		return buckets.None
	})
	defer proxy.Inject(nil)
	restore := Background(t, shell.Command("stowage", "restore", dir))
	Eventually(t, "the restore reaches its last step", func() bool { return markers.Load() > 1 })
	_ = restore.Signal(syscall.SIGKILL)
	shell.Fail("a restore into this database has not finished", "stowage", "serve", "--listen", "127.0.0.1:0")
	shell.With("STOWAGE_DATABASE_URL="+EmptyDatabaseURL(t)).Fail("a restore into it has not finished", "stowage", "serve", "--listen", "127.0.0.1:0")
}
