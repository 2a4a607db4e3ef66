package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	. "github.com/stowage-registry/stowage/internal/testenv"
)

// reachableCopy is for root, since the database's user cannot run programs from root's home.
// It first sees that a start says so.
func reachableCopy(t *testing.T, binDir string) string {
	t.Helper()
	dir := Must(os.MkdirTemp("", "stowage-postgres-"))(t) //nolint:usetesting // Only its owner can enter the parent of a TempDir.
	t.Cleanup(func() { Check(t, os.RemoveAll(dir)) })
	shell, copied := NewShell(t, nil), filepath.Join(dir, "postgres", "bin")
	shell.Run("cp", "-R", filepath.Dir(binDir), filepath.Dir(copied))
	shell.With("STOWAGE_DATA_DIR="+t.TempDir(), "STOWAGE_LISTEN=127.0.0.1:0", "STOWAGE_POSTGRES_BIN_DIR="+copied).
		Fail("cannot reach the programs", "stowage", "serve")
	Check(t, os.Chmod(dir, 0o755))
	return copied
}

// The old version is the system's, so it is always found and nothing is downloaded.
func TestTheEmbeddedDatabaseMovesToANewerPostgreSQL(t *testing.T) {
	t.Parallel()
	program := Program(t, "postgres18", "micromamba create -p DIR -c conda-forge postgresql=18, and link DIR/bin/postgres as postgres18")
	binDir := filepath.Dir(Must(filepath.EvalSymlinks(program))(t))
	if os.Geteuid() == 0 {
		binDir = reachableCopy(t, binDir)
	}
	newer := "STOWAGE_POSTGRES_BIN_DIR=" + binDir
	e := serveEmbedded(t, t.TempDir())
	cluster := filepath.Join(e.dir, "postgres")
	version := func() string {
		return strings.TrimSpace(string(Must(os.ReadFile(filepath.Join(cluster, "PG_VERSION")))(t)))
	}
	oldVersion := version()
	if oldVersion >= "18" {
		Missing(t, "the system's PostgreSQL is %s, and the test needs one before 18", oldVersion)
	}
	local := NewShell(t, nil).With("STOWAGE_DATA_DIR="+e.dir, newer)
	upgrade := []string{"admin", "upgrade-database"}
	pushJar(t, e.Registry, "kept")
	pushJar(t, e.Registry, "doomed")
	doomed := objectFileOf(t, e.databaseURL(t), e.dir, "doomed")
	session := e.Do(t, "POST", uploads, nil).Want(202).Header.Get("Location")
	local.Fail("stop it first", "stowage", upgrade...)
	Check(t, e.Process.Signal(syscall.SIGTERM))

	local.Fail("stowage admin upgrade-database", "stowage", "serve")
	local.With("STOWAGE_MIN_FREE_SPACE=1000000GiB").Fail("no room for a second copy", "stowage", upgrade...)
	local.Fail("has no postgres and initdb of version "+oldVersion, "stowage", append(upgrade, "--old-bin-dir", t.TempDir())...)
	// No download is offered of version 14, so this stands for old programs that cannot be had.
	Check(t, os.WriteFile(filepath.Join(cluster, "PG_VERSION"), []byte("14\n"), 0o600))
	local.Fail("give that as --old-bin-dir", "stowage", upgrade...)
	Check(t, os.WriteFile(filepath.Join(cluster, "PG_VERSION"), []byte(oldVersion+"\n"), 0o600))

	killed := Background(t, local.Command("stowage", upgrade...))
	Eventually(t, "the new cluster runs", func() bool {
		_, err := os.Stat(cluster + ".upgrading/postmaster.pid")
		return err == nil
	})
	_ = killed.Signal(syscall.SIGKILL)
	Equal(t, "the version after a kill", version(), oldVersion)
	local.Run("stowage", upgrade...)
	Equal(t, "folders", Must(filepath.Glob(cluster+"*"))(t), []string{cluster, cluster + "." + oldVersion, cluster + ".log"})

	// This is what a kill between the last two moves leaves.
	Check(t, os.Rename(cluster, cluster+".upgraded"))
	e = serveEmbedded(t, e.dir, newer)
	Equal(t, "the version", version(), "18")
	Equal(t, "downtimes, which a restored copy has", Column[int](t, e.databaseURL(t), `SELECT count(*) FROM downtimes`), []int{0})
	wantJars(t, e.Registry, "kept", "doomed")
	layer := Bytes("layer", backedUpJarSize)
	_, path, _ := strings.Cut(session, "/v2/")
	e.Do(t, "PUT", "/v2/"+path+"?digest="+Digest(layer), layer).Want(201)
	admin := NewShell(t, e.Registry)
	purgeJars(admin, "doomed")
	admin.Run("stowage", "gc", "--now", "--yes")
	if _, err := os.Stat(doomed); !os.IsNotExist(err) {
		t.Errorf("the purged object: got %v", err)
	}
	admin.Run("stowage", "verify", "--deep")
	CheckBooks(t, e.databaseURL(t))
	Check(t, e.Process.Signal(syscall.SIGTERM))
	if printed := local.Run("stowage", upgrade...); !strings.Contains(printed, "on PostgreSQL 18 already") {
		t.Errorf("a second upgrade: got %s", printed)
	}
}
