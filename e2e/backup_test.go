package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stowage-registry/stowage/app/localpg"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

const backedUpJarSize = 20_000

func jarNamed(name string) string { return "/maven/main/maven/g/" + name + "/1/" + name + "-1.jar" }

func pushJar(t *testing.T, r *Registry, name string) {
	t.Helper()
	r.Do(t, "PUT", jarNamed(name), Bytes(name, backedUpJarSize)).Want(201)
}

func wantJars(t *testing.T, r *Registry, names ...string) {
	t.Helper()
	for _, name := range names {
		Equal(t, "digest of "+name, Digest(r.Do(t, "GET", jarNamed(name), nil).Want(200).Body), Digest(Bytes(name, backedUpJarSize)))
	}
}

func purgeJars(admin Shell, names ...string) {
	for _, name := range names {
		admin.Run("stowage", "package", "delete", "main/maven", "g:"+name)
	}
	admin.Run("stowage", "trash", "empty", "main")
}

func objectFiles(t *testing.T, dataDir string) []string {
	t.Helper()
	return Must(filepath.Glob(filepath.Join(dataDir, "blobs/??/*")))(t)
}

func objectFileOf(t *testing.T, databaseURL, dataDir, name string) string {
	t.Helper()
	objects := Column[string](t, databaseURL, `SELECT object FROM blobs WHERE sha256 = sha256($1)`, Bytes(name, backedUpJarSize))
	return filepath.Join(dataDir, "blobs", objects[0])
}

func (e embedded) databaseURL(t *testing.T) string {
	t.Helper()
	url, _ := localpg.RunningURL(t.Context(), filepath.Join(e.dir, "postgres"))
	return url
}

// stalledBackup returns a backup that has its snapshot and has copied no object yet.
func (e embedded) stalledBackup(t *testing.T, dir string) (_ *Process, resume func()) {
	t.Helper()
	resume = Hold(t, e.databaseURL(t), "LOCK TABLE breaker_transitions")
	backup := Background(t, NewShell(t, nil).Command("stowage", "backup", dir, "--data-dir", e.dir))
	Eventually(t, "the backup reaches the locked table", func() bool {
		return len(Column[bool](t, e.databaseURL(t), `SELECT true FROM pg_locks WHERE relation = 'breaker_transitions'::regclass AND NOT granted`)) > 0
	})
	return backup, resume
}

// keepPushing pushes the jars w1, w2 and so on, and counts those acknowledged.
func keepPushing(t *testing.T, r *Registry) (pushed *atomic.Int64, stop func()) {
	pushed = new(atomic.Int64)
	var stopped atomic.Bool
	var writer sync.WaitGroup
	writer.Go(func() {
		for ; !stopped.Load(); pushed.Add(1) {
			pushJar(t, r, fmt.Sprint("w", pushed.Load()+1))
		}
	})
	stop = func() {
		stopped.Store(true)
		writer.Wait()
	}
	t.Cleanup(stop)
	return pushed, stop
}

func TestABackupUnderWritesHoldsDeletionBackAndRestores(t *testing.T) {
	t.Parallel()
	e, dir := serveEmbedded(t, t.TempDir()), filepath.Join(t.TempDir(), "backup")
	admin := NewShell(t, e.Registry).With("STOWAGE_DATA_DIR=" + e.dir)
	pushJar(t, e.Registry, "doomed")
	doomed := objectFileOf(t, e.databaseURL(t), e.dir, "doomed")
	Check(t, os.WriteFile(filepath.Join(e.dir, "admin-token"), []byte(AdminToken+"\n"), 0o600))

	pushed, stopPushing := keepPushing(t, e.Registry)
	Eventually(t, "pushes are under way", func() bool { return pushed.Load() >= 5 })
	before := pushed.Load()
	backup, resume := e.stalledBackup(t, dir)
	after := pushed.Load() + 2
	purgeJars(admin, "doomed")
	collection := Background(t, admin.Command("stowage", "gc", "--now", "--yes"))
	Eventually(t, "the collection waits", func() bool {
		return len(Column[bool](t, e.databaseURL(t), `SELECT true FROM tasks WHERE note LIKE 'waiting for a backup%'`)) > 0
	})
	Must(os.Stat(doomed))(t)
	Eventually(t, "pushes go on", func() bool { return pushed.Load() >= after })
	resume()
	Check(t, backup.Wait())
	stopPushing()
	backup.Await(t, `Backed up [\d,]+ rows \(.+B\).*\nIt holds \d+ objects \(.+B\)`)
	Check(t, collection.Wait())
	if _, err := os.Stat(doomed); !os.IsNotExist(err) {
		t.Errorf("the purged object after the backup: got %v", err)
	}

	// A killed backup leaves the one before it.
	killed, resume := e.stalledBackup(t, dir)
	_ = killed.Signal(syscall.SIGKILL)
	resume()

	restoredDir := filepath.Join(t.TempDir(), "restored")
	admin.Run("stowage", "restore", dir, "--data-dir", restoredDir)
	restored := serveEmbedded(t, restoredDir)
	for _, secret := range []string{"encryption-key", "admin-token"} {
		Equal(t, secret, Must(os.ReadFile(filepath.Join(restoredDir, secret)))(t), Must(os.ReadFile(filepath.Join(e.dir, secret)))(t))
	}
	NewShell(t, restored.Registry).Run("stowage", "verify", "--deep")
	wantJars(t, restored.Registry, "doomed", "w1", fmt.Sprint("w", before))
	restored.Do(t, "GET", jarNamed(fmt.Sprint("w", after)), nil).Want(404)
	pushJar(t, restored.Registry, "later")
	NewShell(t, restored.Registry).Run("stowage", "gc")
	CheckBooks(t, restored.databaseURL(t))

	// The next backup works with the server stopped, and fails for an object that is gone.
	Check(t, os.Remove(objectFileOf(t, e.databaseURL(t), e.dir, fmt.Sprint("w", after))))
	Check(t, e.Process.Signal(syscall.SIGTERM))
	printed, err := admin.Command("stowage", "backup", dir, "--json").Output()
	var summary struct {
		Objects int64 `json:"objects"`
		Copied  int64 `json:"copied_objects"`
		Pruned  int64 `json:"pruned_objects"`
		Damaged int64 `json:"damaged_objects"`
	}
	Check(t, json.Unmarshal(printed, &summary))
	if err == nil || summary.Objects != pushed.Load()-1 || summary.Copied > summary.Objects-before || summary.Pruned != 1 || summary.Damaged != 1 {
		t.Errorf("after %d pushes, %d of them before the first backup: got %v and %s", pushed.Load(), before, err, printed)
	}
}

// runFromTheManual runs the line of docs/backup.md that starts with the program.
func runFromTheManual(t *testing.T, shell Shell, program, databaseURL string) {
	t.Helper()
	Program(t, program, "apt-get install postgresql-client")
	line := regexp.MustCompile(`(?m)^ *` + program + ` .*`).Find(Must(os.ReadFile("../docs/backup.md"))(t))
	if line == nil {
		t.Fatalf("docs/backup.md does not run %s", program)
	}
	shell.With("STOWAGE_DATABASE_URL="+databaseURL).Run("sh", "-c", string(line))
}

func TestADumpYoungerThanTheGraceFitsTodaysStore(t *testing.T) {
	t.Parallel()
	today := Start(t, Options{Binary: true})
	admin, dataDir := NewShell(t, today), today.Settings["data_dir"]
	for _, name := range []string{"kept", "deleted", "replaced", "garbage"} {
		pushJar(t, today, name)
	}
	garbage := objectFileOf(t, today.DatabaseURL(), dataDir, "garbage")
	purgeJars(admin, "garbage")
	runFromTheManual(t, admin, "pg_dump", today.DatabaseURL())

	// What was garbage before the dump comes of age, so the collection has work to do.
	Column[bool](t, today.DatabaseURL(), `UPDATE blobs SET unreferenced_at = unreferenced_at - interval '8 days' WHERE unreferenced_at IS NOT NULL`)
	purgeJars(admin, "deleted", "replaced")
	pushJar(t, today, "replaced")
	pushJar(t, today, "newer")
	newer := objectFileOf(t, today.DatabaseURL(), dataDir, "newer")
	admin.Run("stowage", "gc")
	if _, err := os.Stat(garbage); !os.IsNotExist(err) {
		t.Errorf("the old garbage after a collection: got %v", err)
	}
	Check(t, today.Process.Signal(syscall.SIGTERM))
	stored := objectFiles(t, dataDir)

	settings := maps.Clone(today.Settings)
	settings["database_url"] = EmptyDatabaseURL(t)
	runFromTheManual(t, admin, "pg_restore", settings["database_url"])
	restored := Start(t, Options{Binary: true, Settings: settings})
	admin = NewShell(t, restored).With("STOWAGE_DATABASE_URL="+restored.DatabaseURL(), "STOWAGE_DATA_DIR="+dataDir)
	admin.Run("stowage", "verify", "--deep")
	admin.Fail("confirm-store", "stowage", "gc", "--now", "--yes")
	Equal(t, "objects before the confirmation", objectFiles(t, dataDir), stored)

	admin.Run("stowage", "admin", "confirm-store")
	admin.Run("stowage", "gc", "--now", "--yes")
	if _, err := os.Stat(newer); !os.IsNotExist(err) {
		t.Errorf("the newer object after the confirmation: got %v", err)
	}
	wantJars(t, restored, "kept", "deleted", "replaced")
}
