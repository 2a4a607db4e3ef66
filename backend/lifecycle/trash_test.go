package lifecycle_test

import (
	"encoding/base64"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stowage-registry/stowage/backend/repository"
	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

func (r registry) publishNPM(version, content string) Reply {
	r.t.Helper()
	r.clock.Advance(time.Second)
	return r.Do(r.t, "PUT", "/npm/main/npm/p", fmt.Appendf(nil, `{"name":"p","dist-tags":{"latest":%q},"versions":{%[1]q:{}},"_attachments":{"a.tgz":{"data":%q}}}`,
		version, base64.StdEncoding.EncodeToString(layer(content))))
}

func (r registry) unpublish(versions ...string) {
	r.t.Helper()
	r.clock.Advance(time.Second)
	Must(r.Admin.Catalog.DeleteVersions(r.t.Context(), &v1.DeleteVersionsRequest{Repository: npm, Package: "p", Versions: versions}))(r.t)
}

func (r registry) trash(scope string) (items []string) {
	r.t.Helper()
	for item, err := range client.All(r.t.Context(), r.Admin.Lifecycle.ListTrash, &v1.ListTrashRequest{Scope: scope, PageSize: 1}, (*v1.ListTrashResponse).GetItems) {
		Check(r.t, err)
		items = append(items, path.Join(item.GetRepository(), item.GetPackage(), item.GetVersion(), item.GetBuild()))
	}
	return items
}

func TestAVersionComesBackWithItsTags(t *testing.T) {
	r := start(t, nil)
	wantTags := func(want map[string]string) {
		t.Helper()
		Equal(t, "tags", JSON[struct {
			Tags map[string]string `json:"dist-tags"`
		}](r.Do(t, "GET", "/npm/main/npm/p", nil).Want(200)).Tags, want)
	}
	for _, version := range []string{"1.0.0", "9.0.0", "2.0.0", "3.0.0"} {
		r.publishNPM(version, version).Want(201)
	}
	Must(r.Admin.Catalog.SetTag(t.Context(), &v1.SetTagRequest{Repository: npm, Package: "p", Tag: "beta", Version: "2.0.0"}))(t)
	r.unpublish("3.0.0", "9.0.0")
	r.unpublish("2.0.0")
	wantTags(map[string]string{"latest": "1.0.0"})

	Equal(t, "restored", Must(r.restore(npm, "p", "2.0.0", "1.0.0"))(t), 1)
	wantTags(map[string]string{"latest": "2.0.0", "beta": "2.0.0"})
	Must(r.restore(npm, "p", "3.0.0"))(t)
	Must(r.restore(npm, "p", "9.0.0"))(t)
	wantTags(map[string]string{"latest": "3.0.0", "beta": "2.0.0"})
	Equal(t, "tarball", r.Do(t, "GET", "/npm/main/npm/p/-/p-3.0.0.tgz", nil).Want(200).Body, layer("3.0.0"))

	r.unpublish("3.0.0")
	r.publishNPM("2.1.0", "2.1.0").Want(201)
	Must(r.restore(npm, "p", "3.0.0"))(t)
	wantTags(map[string]string{"latest": "2.1.0", "beta": "2.0.0"})
	wantReason(t, errorOf(r.restore(npm, "p", "4.0.0")), "NOT_FOUND", "not in the trash")
}

func TestAPackageComesBackAsItWasOrVersionByVersion(t *testing.T) {
	r := start(t, nil)
	for _, version := range []string{"1.0.0", "2.0.0", "3.0.0"} {
		r.publishNPM(version, version).Want(201)
	}
	r.unpublish("1.0.0")
	r.deletePackage(npm, "p")
	Equal(t, "trash", r.trash("main"), []string{"main/npm/p", "main/npm/p/1.0.0"})
	Equal(t, "restored", Must(r.restore(npm, "p"))(t), 2)
	wantReason(t, errorOf(r.restore(npm, "p")), "INVALID_ARGUMENT", "name those to restore")

	r.deletePackage(npm, "p")
	Equal(t, "restored alone", Must(r.restore(npm, "p", "2.0.0"))(t), 1)
	r.Do(t, "GET", "/npm/main/npm/p", nil).Want(200, `"latest":"2.0.0"`)
	Equal(t, "trash", r.trash(npm), []string{"main/npm/p/3.0.0", "main/npm/p/1.0.0"})
	all := Must(r.Admin.Lifecycle.RestorePackage(t.Context(), &v1.RestorePackageRequest{Repository: npm, Package: "p", AllVersions: true}))(t)
	Equal(t, "restored with all", all.GetRestoredVersions(), 2)
	Equal(t, "stored", r.Stored(t, npm), [2]int64{3, 3 * layerSize})
}

func TestAnIndexComesBackWholeOrNotAtAll(t *testing.T) {
	r := start(t, nil)
	child := r.push("", nil, "a", "b")
	top := r.put("v1", index(child))
	r.remove(top, child)
	r.Do(t, "DELETE", blobPath("a"), nil).Want(202)
	r.Do(t, "GET", blobPath("a"), nil).Want(404)

	Equal(t, "restored", Must(r.restore(oci, "app", Digest(top)))(t), 2)
	r.Do(t, "GET", manifestPath("v1"), nil).Want(200)
	r.wantManifests(200, child)
	r.wantLayers("a", "b")

	// As if a purge had stopped between the two.
	r.remove(top, child)
	r.sql(`UPDATE versions SET deleted_at = deleted_at + interval '1 day' WHERE name = $1 RETURNING 1`, Digest(top))
	r.EmptyTrash(t, oci)
	wantReason(t, errorOf(r.restore(oci, "app", Digest(top))), "MISSING_REFERENCE", "has been purged")
}

func (r registry) sql(statement string, args ...any) []int {
	r.t.Helper()
	return Column[int](r.t, r.DatabaseURL(), statement, args...)
}

func TestARepositoryComesBackWithItsGrants(t *testing.T) {
	r := start(t, nil)
	reader := As(r.Token(t, "reader", "reader:"+oci))
	r.push("v1", nil, "a")
	r.deleteRepository(oci)
	r.CreateRepository(t, &v1.CreateRepositoryRequest{Repository: oci, Format: v1.Format_FORMAT_OCI})
	Equal(t, "the namespace's trash", r.trash("main"), []string{oci})
	Equal(t, "the successor's trash", r.trash(oci), nil)
	Equal(t, "purged through the successor", r.EmptyTrash(t, oci), &v1.TaskCounts{})

	request := &v1.RestoreRepositoryRequest{Repository: oci}
	wantReason(t, errorOf(r.Admin.Lifecycle.RestoreRepository(t.Context(), request)), "ALREADY_EXISTS", "another name")
	request.NewName = "old"
	Equal(t, "restored", Must(r.Admin.Lifecycle.RestoreRepository(t.Context(), request))(t).GetRestoredVersions(), 1)
	r.Do(t, "GET", "/v2/main/old/app/manifests/v1", nil, reader).Want(200)
	wantReason(t, errorOf(r.Admin.Lifecycle.RestoreRepository(t.Context(), request)), "NOT_FOUND", "not in the trash")
}

func TestDeletedBytesLeaveTheUsageAndThenTheStoreOnSchedule(t *testing.T) {
	r := start(t, Settings{"lifecycle_interval": "100ms", "trash_retention": "48h", "gc_grace": "24h"})
	// Puts off the daily sweep, which could take the second copy of "kept" for a stray.
	r.sql(`UPDATE instance SET swept_at = '2031-01-01' RETURNING 1`)
	r.publishNPM("1.0.0", "old").Want(201)
	r.publishNPM("2.0.0", "kept").Want(201)
	r.unpublish("1.0.0")

	// The publish takes the clock to the last second before the purge is due.
	r.clock.Advance(2*day - 2*time.Second)
	r.publishNPM("1.0.0", "other").Want(409)
	r.Collect(t, false)
	Equal(t, "space in the trash", r.space(), [3]int64{2 * layerSize, layerSize, 0})
	r.clock.Advance(time.Second)
	Eventually(t, "the version is purged", func() bool { return r.space() == [3]int64{layerSize, 0, layerSize} })
	r.publishNPM("1.0.0", "kept").Want(201)

	r.clock.Advance(day - 2*time.Second)
	r.Collect(t, false)
	Equal(t, "objects within the grace", len(r.Objects(t)), 2)
	r.clock.Advance(time.Second)
	Eventually(t, "the object is deleted", func() bool { return r.space() == [3]int64{layerSize, 0, 0} })
	r.WantOnlyReferenced(t)
}

func TestAPurgeReportsWhatItRemovedAndKeepsWhatIsShared(t *testing.T) {
	r := start(t, nil)
	r.publishNPM("1.0.0", "shared").Want(201)
	image := r.push("v1", nil, "shared", "own")
	r.upload("leased")
	r.deleteRepository(oci)
	freed := int64(2*layerSize + len(image))
	Equal(t, "space", r.space(), [3]int64{layerSize + freed, freed, 0})

	Equal(t, "purged", r.EmptyTrash(t, "main"), &v1.TaskCounts{Repositories: 1, Packages: 1, Versions: 1, Files: 4, FreedBytes: freed})
	Equal(t, "purged again", r.EmptyTrash(t, "main"), &v1.TaskCounts{})
	Equal(t, "collected within the grace", r.Collect(t, false), &v1.TaskCounts{})
	Equal(t, "space", r.space(), [3]int64{layerSize, 0, freed})
	Equal(t, "collected", r.Collect(t, true), &v1.TaskCounts{Blobs: 3, BlobBytes: freed, Objects: 2, ObjectBytes: 2 * layerSize})
	r.WantOnlyReferenced(t)

	// Some 30,000 bytes for two seconds round to one byte-day.
	r.clock.Advance(3 * day)
	history := Must(r.Admin.Usage.ListUsageHistory(t.Context(), &v1.ListUsageHistoryRequest{FirstDay: "2030-01-01", LastDay: "2030-12-31"}))(t).GetRecords()
	Equal(t, "the purged repository's history", history[len(history)-1].GetDays(), []*v1.UsageDay{{Day: "2030-03-01", ByteDays: new(int64(1)), ClosingBytes: new(int64(0))}})

	r.deleteRepository(npm)
	r.deleteRepository(maven)
	remove := &v1.DeleteNamespaceRequest{Namespace: "main"}
	wantReason(t, errorOf(r.Admin.Namespaces.DeleteNamespace(t.Context(), remove)), "IN_USE", "in the trash")
	r.EmptyTrash(t, "main")
	Must(r.Admin.Namespaces.DeleteNamespace(t.Context(), remove))(t)
	r.Collect(t, true)
	Equal(t, "objects of a deleted namespace", r.Objects(t), nil)
}

// seedVersions gives the package app more versions than one purge takes.
func (r registry) seedVersions() {
	r.t.Helper()
	r.push("v1", nil, "a")
	r.sql(`WITH added AS (
		INSERT INTO versions (namespace_id, package_id, name, alias, sort_key, metadata, description, keywords, deprecation, publisher,
		                      created_revision, changed_revision, published_at)
		SELECT namespace_id, id, n, '', '', '', '', '{}', '', '', 1, 1, now() FROM packages, generate_series(1, 1500) n RETURNING 1)
		UPDATE packages SET version_count = version_count + (SELECT count(*) FROM added) RETURNING 1`)
	Must(r.Admin.Usage.ReconcileNamespace(r.t.Context(), &v1.ReconcileNamespaceRequest{Namespace: "main"}))(r.t)
}

func TestWhileAPurgeIsHalfDoneOthersGoOnAndNothingIsRestored(t *testing.T) {
	t.Parallel()
	for _, deleted := range []string{"package", "repository"} {
		t.Run(deleted, func(t *testing.T) {
			// With no workers, the test takes the purge's steps itself.
			r := start(t, Settings{"role": "backend"})
			r.URL = Start(t, Options{Settings: Settings{"role": "shims", "backend_url": r.BackendURL}}).URL
			r.seedVersions()
			r.publishNPM("1.0.0", "a").Want(201)
			restore := func() error { return errorOf(r.restore(oci, "app")) }
			if deleted == "package" {
				r.deletePackage(oci, "app")
			} else {
				r.deleteRepository(oci)
				restore = func() error {
					return errorOf(r.Admin.Lifecycle.RestoreRepository(t.Context(), &v1.RestoreRepositoryRequest{Repository: oci}))
				}
			}
			step := func() (versions int64) {
				purged, _, err := r.Backend.Catalog.Purge(t.Context(), repository.Extent{}, r.clock.Now(), r.Backend.Policy.RecordBlockedDigests)
				Equal(t, "error", err, nil)
				return purged.Versions
			}
			Equal(t, "versions of one step", step(), 1000)
			wantReason(t, restore(), "NOT_FOUND", "being purged")

			release, stepped := Hold(t, r.DatabaseURL(), `SELECT FROM versions WHERE name = '1' FOR UPDATE`), make(chan int64)
			go func() { stepped <- step() }()
			AwaitBlocked(t, r.DatabaseURL(), 1)
			Equal(t, "tarball with a blob that the purge holds", r.Do(t, "GET", "/npm/main/npm/p/-/p-1.0.0.tgz", nil).Want(200).Body, layer("a"))
			r.publishNPM("2.0.0", "b").Want(201)
			release()
			Equal(t, "versions of the next", <-stepped, 501)
		})
	}
}

func TestOnlyAFileThatAVersionCanSpareIsDeleted(t *testing.T) {
	r := start(t, nil)
	remove := func(repository, pkg, version string, files ...string) error {
		return errorOf(r.Admin.Catalog.DeleteFiles(t.Context(), &v1.DeleteFilesRequest{Repository: repository, Package: pkg, Version: version, Names: files}))
	}
	for _, file := range []string{"a-1.jar", "a-1-sources.jar"} {
		r.Do(t, "PUT", "/maven/main/maven/g/a/1/"+file, layer(file)).Want(201)
	}
	wantReason(t, remove(maven, "g:a", "1", "a-1.jar", "none"), "NOT_FOUND", "none")
	wantReason(t, remove(maven, "g:a", "1", "a-1.jar", "a-1-sources.jar"), "IN_USE", "no file left")
	Check(t, remove(maven, "g:a", "1", "a-1-sources.jar"))
	r.Do(t, "GET", "/maven/main/maven/g/a/1/a-1-sources.jar", nil).Want(404)
	Equal(t, "space", r.space(), [3]int64{2 * layerSize, layerSize, 0})

	image := r.push("v1", nil, "a", "b")
	wantReason(t, remove(oci, "app", Digest(image), Digest(layer("b"))), "IN_USE", "cannot do without")
}

func TestATaskIsSeenOnlyByAnAdminOfItsScope(t *testing.T) {
	r := start(t, nil)
	task := Must(r.Admin.Lifecycle.EmptyTrash(t.Context(), &v1.EmptyTrashRequest{Scope: oci}))(t).GetTask()
	for grant, sees := range map[string]bool{"admin:" + oci: true, "admin:" + npm: false, "publisher:main": false} {
		api := r.Client(t, r.Token(t, path.Base(strings.ReplaceAll(grant, ":", "-")), grant))
		Equal(t, grant+" sees it", errorOf(api.Lifecycle.GetTask(t.Context(), &v1.GetTaskRequest{Id: task.GetId()})) == nil, sees)
	}
	wantReason(t, errorOf(r.Admin.Lifecycle.ListRetentionItems(t.Context(), &v1.ListRetentionItemsRequest{Repository: npm, TaskId: task.GetId()})), "NOT_FOUND", "task")
}

func TestARestoreLeavesInTheTrashWhatAnEarlierDeleteTook(t *testing.T) {
	r := start(t, nil)
	const dir = "/maven/main/maven/g/a/1-SNAPSHOT/"
	for _, file := range []string{"a-1-SNAPSHOT-old.jar", "a-1-SNAPSHOT.jar"} {
		r.Do(t, "PUT", dir+file, layer(file)).Want(201)
		r.clock.Advance(time.Second)
		r.Do(t, "DELETE", dir, nil).Want(204)
	}
	Must(r.restore(maven, "g:a", "1-SNAPSHOT"))(t)
	r.Do(t, "GET", dir+"a-1-SNAPSHOT.jar", nil).Want(200)
	r.Do(t, "GET", dir+"a-1-SNAPSHOT-old.jar", nil).Want(404)
}

func TestPagesOfTheTrashPartWhatWasDeletedAtOneMoment(t *testing.T) {
	r := start(t, nil)
	for _, version := range []string{"1.0.0", "2.0.0", "3.0.0"} {
		r.publishNPM(version, version).Want(201)
	}
	r.unpublish("1.0.0", "2.0.0")
	Must(r.Admin.Catalog.DeletePackage(t.Context(), &v1.DeletePackageRequest{Repository: npm, Package: "p"}))(t)
	for _, repository := range []string{oci, maven} {
		Must(r.Admin.Repositories.DeleteRepository(t.Context(), &v1.DeleteRepositoryRequest{Repository: repository}))(t)
	}
	Equal(t, "trash", slices.Sorted(slices.Values(r.trash("main"))), []string{maven, "main/npm/p", "main/npm/p/1.0.0", "main/npm/p/2.0.0", oci})
	wantReason(t, errorOf(r.Admin.Lifecycle.ListTrash(t.Context(), &v1.ListTrashRequest{Scope: "main", PageToken: "eA"})), "INVALID_ARGUMENT", "page_token")
}
