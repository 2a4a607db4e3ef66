package e2e

import (
	"fmt"
	"maps"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"

	. "github.com/stowage-registry/stowage/internal/testenv"
)

func TestADeletedFileCanBeRestored(t *testing.T) {
	t.Parallel()
	const version = "/generic/main/files/app/1/"
	r := Start(t, Options{})
	admin := adminOf(t, r)
	admin.run("repo create main/files --format generic")
	r.Do(t, "PUT", version+"a.txt", []byte("first")).Want(201)
	r.Do(t, "PUT", version+"b.txt", []byte("other")).Want(201)

	r.Do(t, "DELETE", version+"a.txt", nil).Want(204)
	r.Do(t, "GET", version+"a.txt", nil).Want(404)
	for _, nothing := range []string{"app", "app 1", "app --all"} {
		admin.fail("trash restore main/files "+nothing, "nothing was restored")
	}
	admin.fail("trash restore main/files app 1 --file b.txt", "not in the trash")
	admin.run("usage main/files", "size_bytes 10 ", "trash_bytes 5 ")
	admin.run("trash list main", "app 1 file a.txt")
	admin.run("trash restore main/files app 1 --file a.txt", "Restored 1 file.")
	r.Do(t, "GET", version+"a.txt", nil).Want(200, "first")

	// Another file can take the name, and neither is lost.
	admin.run("file delete main/files app 1 a.txt")
	r.Do(t, "PUT", version+"a.txt", []byte("second")).Want(201)
	admin.fail("trash restore main/files app 1 --file a.txt", "another file named a.txt")
	admin.run("file delete main/files app 1 a.txt")
	admin.run("trash restore main/files app 1 --file a.txt --deleted " + admin.column("trash list main", "deleted_at")[1])
	r.Do(t, "GET", version+"a.txt", nil).Want(200, "first")

	// The last file takes its version along, and brings it back.
	r.Do(t, "DELETE", version+"a.txt", nil).Want(204)
	r.Do(t, "DELETE", version+"b.txt", nil).Want(204)
	Equal(t, "the trash", admin.column("trash list main", "kind"), []string{"version", "file", "file"})
	admin.fail("trash restore main/files app 1 --file a.txt", "restore it first")
	admin.run("trash restore main/files app 1 --file b.txt", "The version came back")
	Equal(t, "files", admin.column("file list main/files app", "name"), []string{"b.txt"})

	admin.run("trash empty main", "2 files")
	admin.fail("trash restore main/files app 1 --file a.txt", "not in the trash")
	Equal(t, "versions and bytes", r.Stored(t, "main/files"), [2]int64{1, 5})
}

func TestTheFilesOfADeletedVersionOutliveItsNextUpload(t *testing.T) {
	t.Parallel()
	const version = "/generic/main/files/app/nightly"
	r := Start(t, Options{})
	admin := adminOf(t, r)
	admin.run("repo create main/files --format generic --mutable-versions nightly")
	r.Do(t, "PUT", version+"/app", []byte("monday")).Want(201)
	r.Do(t, "PUT", version+"/notes", []byte("notes")).Want(201)
	r.Do(t, "DELETE", version, nil).Want(204)
	r.Do(t, "PUT", version+"/app", []byte("tuesday")).Want(201)

	admin.run("trash restore main/files app nightly --file notes")
	monday := admin.column("trash list main", "deleted_at")[0]
	r.Do(t, "DELETE", version+"/app", nil).Want(204)
	admin.run("trash restore main/files app nightly --file app --deleted " + monday)
	r.Do(t, "GET", version+"/app", nil).Want(200, "monday")
	r.Do(t, "GET", version+"/notes", nil).Want(200, "notes")
}

func TestADeletedOrMovedTagCanBePutBack(t *testing.T) {
	t.Parallel()
	const manifests, restore = "/v2/main/oci/app/manifests/", "trash restore main/oci app --tag stable"
	r := Start(t, Options{})
	admin := adminOf(t, r)
	wantAt := func(note string) {
		t.Helper()
		r.Do(t, "GET", manifests+"stable", nil).Want(200, string(emptyIndex(note)))
	}
	r.Do(t, "PUT", manifests+"stable", emptyIndex("one")).Want(201)
	admin.fail(restore, "no earlier place")
	r.Do(t, "DELETE", manifests+"stable", nil).Want(202)
	admin.run("trash list main", "tag stable")
	admin.run(restore, "Pointed stable at "+Digest(emptyIndex("one")))
	wantAt("one")

	r.Do(t, "PUT", manifests+"stable", emptyIndex("two")).Want(201)
	r.Do(t, "PUT", manifests+"stable", emptyIndex("three")).Want(201)
	Equal(t, "the usual list", admin.column("trash list main", "tag"), nil)
	Equal(t, "earlier places", admin.column("trash list main --moved-tags", "version"),
		[]string{Digest(emptyIndex("two")), Digest(emptyIndex("one"))})
	admin.run(restore)
	wantAt("two")
	admin.run(restore)
	wantAt("three")

	// A version in the trash comes along, whether the tag left it first or went with it.
	admin.run("version delete main/oci app " + Digest(emptyIndex("one")))
	admin.run(restore+" "+Digest(emptyIndex("one")), "The version came back")
	wantAt("one")
	admin.run("version delete main/oci app " + Digest(emptyIndex("one")))
	admin.run(restore)
	wantAt("one")

	admin.run("repo update main/oci --immutable-tags stable")
	admin.fail(restore, "immutable_tags")
	admin.run("trash empty main")
	admin.fail(restore, "no earlier place")
}

func TestWhatIsRestoredIsPinnedAndTakesNoPlace(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{})
	admin := adminOf(t, r)
	admin.run("repo create main/files --format generic")
	for _, version := range []string{"1", "2", "3", "4"} {
		r.Do(t, "PUT", "/generic/main/files/app/"+version+"/app", []byte(version)).Want(201)
	}
	apply := func(want ...string) {
		t.Helper()
		admin.run("retention apply main/files")
		Equal(t, "versions", admin.column("version list main/files app", "name"), want)
	}
	admin.run("retention set main/files --keep-newest 2")
	apply("3", "4")
	admin.run("trash restore main/files app 1")
	apply("1", "3", "4")

	admin.run("version delete main/files app 4")
	admin.run("trash restore main/files app 4", "pinned")
	admin.run("retention set main/files --keep-newest 1")
	apply("1", "3", "4")
	admin.run("version unpin main/files app 1 4")
	apply("4")
}

func TestRetentionKeepsTheHolderOfADistTag(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{})
	admin := adminOf(t, r)
	for i, tag := range []string{"lts", "next", "pr-1", "pr-2", "latest", "latest"} {
		npmPublish(t, r, "lib", fmt.Sprint(i+1, ".0.0"), []byte(tag), "", tag)
	}
	admin.run("tag set main/npm lib pr-3 1.0.0")
	apply := func(rule string, want ...string) {
		t.Helper()
		admin.run("retention set main/npm " + rule)
		admin.run("retention apply main/npm")
		Equal(t, "versions with "+rule, admin.column("version list main/npm lib", "name"), want)
	}
	apply("--keep-newest 1", "1.0.0", "2.0.0", "3.0.0", "4.0.0", "6.0.0")
	apply("--versions * --keep-newest 1", "1.0.0", "2.0.0", "3.0.0", "4.0.0", "6.0.0")
	apply("--versions *-*", "1.0.0", "2.0.0", "3.0.0", "4.0.0", "6.0.0")
	apply("--versions pr-*", "1.0.0", "2.0.0", "6.0.0")
	apply("--versions next", "1.0.0", "6.0.0")
}

func TestRetentionKeepsWhatASnapshotsMetadataPointsTo(t *testing.T) {
	t.Parallel()
	const snapshot = mavenRoot + "g/lib/1-SNAPSHOT/lib-1-"
	r := Start(t, Options{})
	admin := adminOf(t, r)
	build := func(number int) string { return fmt.Sprint("20260101.120000-", number) }
	// The upload of build 9 comes late, and the metadata goes by the number.
	for _, deploy := range []struct {
		number   int
		platform string
	}{{1, "linux"}, {2, "mac"}, {10, "windows"}, {8, "windows"}, {9, "windows"}} {
		r.Do(t, "PUT", snapshot+build(deploy.number)+"-"+deploy.platform+".jar", []byte(build(deploy.number))).Want(201)
	}
	admin.run("retention set main/maven --target builds --keep-newest 1")
	admin.run("retention apply main/maven")
	for platform, number := range map[string]int{"linux": 1, "mac": 2, "windows": 10} {
		r.Do(t, "GET", snapshot+"SNAPSHOT-"+platform+".jar", nil).Want(200, build(number))
	}
	Equal(t, "trashed builds", admin.column("trash list main", "build"), []string{build(8)})

	admin.run("trash restore main/maven g:lib 1-SNAPSHOT --build "+build(8), "pinned")
	admin.fail("trash restore main/maven g:lib 1-SNAPSHOT --build "+build(8), "in the trash")
	admin.run("retention apply main/maven", "keep everything")
	admin.run("version unpin main/maven g:lib 1-SNAPSHOT")
	admin.run("retention apply main/maven", "1 build")
}

func TestTheTrashOfAnOldDumpGetsBackTheTimeThatItHadLeft(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	clock := clockwork.NewFakeClockAt(time.Now().Add(-30 * day))
	then := Start(t, Options{Clock: clock})
	admin := adminOf(t, then)
	pushJar(t, then, "lib")
	admin.run("package delete main/maven g:lib")
	runFromTheManual(t, admin.Shell, "pg_dump", then.DatabaseURL())

	settings := maps.Clone(then.Settings)
	settings["database_url"], settings["log_level"], settings["lifecycle_interval"] = EmptyDatabaseURL(t), "error", "20ms"
	runFromTheManual(t, admin.Shell, "pg_restore", settings["database_url"])
	clock = clockwork.NewFakeClockAt(time.Now())
	admin = adminOf(t, Start(t, Options{Clock: clock, Settings: settings}))
	due := admin.column("trash list main", "purge_at")
	if len(due) != 1 || Must(time.Parse(time.RFC3339, due[0]))(t).Sub(clock.Now()).Round(time.Hour) != 7*day {
		t.Fatalf("the trash is due at %v, want a week from now", due)
	}
	clock.Advance(7*day + time.Second)
	Eventually(t, "the trash is purged", func() bool { return len(admin.column("trash list main", "package")) == 0 })
}

func TestTheFirstStartAfterARestoreKeepsTheTrash(t *testing.T) {
	t.Parallel()
	const retention = 20 * time.Second
	variable := fmt.Sprint("STOWAGE_TRASH_RETENTION=", retention)
	e := serveEmbedded(t, t.TempDir(), variable)
	admin, folder, restored := adminOf(t, e.Registry), filepath.Join(t.TempDir(), "backup"), t.TempDir()
	pushJar(t, e.Registry, "lib")
	admin.run("package delete main/maven g:lib")
	due := Must(time.Parse(time.RFC3339, admin.column("trash list main", "purge_at")[0]))(t)
	admin.run("backup " + folder + " --data-dir " + e.dir)
	Check(t, e.Process.Signal(syscall.SIGTERM))
	admin.run("restore "+folder+" --data-dir "+restored, "Tokens, roles, disabled principals and blocks are as they were then")

	Eventually(t, "the backup is older than trash_retention", func() bool { return time.Now().After(due) })
	e = serveEmbedded(t, restored, variable)
	admin = adminOf(t, e.Registry)
	admin.run("gc")
	admin.run("trash restore main/maven g:lib")
	wantJars(t, e.Registry, "lib")
}
