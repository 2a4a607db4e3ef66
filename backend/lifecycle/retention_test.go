package lifecycle_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

const (
	versions = v1.RetentionTarget_RETENTION_TARGET_VERSIONS
	untagged = v1.RetentionTarget_RETENTION_TARGET_UNTAGGED
	builds   = v1.RetentionTarget_RETENTION_TARGET_BUILDS
)

func (r registry) setRules(repository string, rules ...*v1.RetentionRule) {
	r.t.Helper()
	Must(r.Admin.Lifecycle.SetRetention(r.t.Context(), &v1.SetRetentionRequest{Repository: repository, Policy: &v1.RetentionPolicy{Rules: rules}}))(r.t)
}

// outcome is a finished retention task, with its items in order.
type outcome struct {
	id    string
	items []string
	freed int64
}

func (r registry) outcomeOf(repository string, started Started) outcome {
	r.t.Helper()
	result := outcome{id: started.GetTask().GetId(), freed: r.Finish(r.t, started).GetFreedBytes()}
	request := &v1.ListRetentionItemsRequest{Repository: repository, TaskId: result.id, PageSize: 2}
	for item, err := range client.All(r.t.Context(), r.Admin.Lifecycle.ListRetentionItems, request, (*v1.ListRetentionItemsResponse).GetItems) {
		Check(r.t, err)
		result.items = append(result.items, strings.TrimSpace(item.GetVersion()+" "+item.GetBuild()))
	}
	slices.Sort(result.items)
	return result
}

func (r registry) preview(repository string) outcome {
	r.t.Helper()
	return r.outcomeOf(repository, Must(r.Admin.Lifecycle.PreviewRetention(r.t.Context(), &v1.PreviewRetentionRequest{Repository: repository}))(r.t))
}

func (r registry) apply(repository, preview string) outcome {
	r.t.Helper()
	return r.outcomeOf(repository, Must(r.Admin.Lifecycle.ApplyRetention(r.t.Context(), &v1.ApplyRetentionRequest{Repository: repository, PreviewTaskId: preview}))(r.t))
}

func digests(documents ...[]byte) (all []string) {
	for _, document := range documents {
		all = append(all, Digest(document))
	}
	slices.Sort(all)
	return all
}

// release pushes an index of two images, a signature of the index by its subject,
// and one of a child by cosign's tag.
func (r registry) release(tag string) [][]byte {
	r.t.Helper()
	amd, arm := r.push("", nil, "base", tag+"amd"), r.push("", nil, "base", tag+"arm")
	top := r.put(tag, index(amd, arm))
	return [][]byte{top, amd, arm, r.push("", top, tag+"referrer"), r.push(strings.Replace(Digest(arm), ":", "-", 1)+".sig", nil, tag+"cosign")}
}

func TestRetentionKeepsChildrenAndSignaturesAndFreesWhatItPromised(t *testing.T) {
	r := start(t, nil)
	pinned, old, matching, newest := r.release("v0"), r.release("v1"), r.release("stable"), r.release("v3")
	Must(r.Admin.Catalog.PinVersions(t.Context(), &v1.PinVersionsRequest{Repository: oci, Package: "app", Versions: digests(pinned[0])}))(t)
	r.publishNPM("1.0.0", "v1amd").Want(201)
	r.setRules(oci, &v1.RetentionRule{Target: versions, KeepNewest: 1, KeepMatching: []string{"sta*"}}, &v1.RetentionRule{Target: untagged})

	before, preview := r.space()[0], r.preview(oci)
	Equal(t, "items", preview.items, digests(old...))
	Equal(t, "promised: three layers of its own, and the manifests", preview.freed, int64(3*layerSize+len(slices.Concat(old...))))
	r.wantManifests(200, old...)

	applied := r.apply(oci, preview.id)
	Equal(t, "applied", [2]any{applied.items, applied.freed}, [2]any{preview.items, preview.freed})
	r.wantManifests(404, old...)
	Equal(t, "restored with the index", Must(r.restore(oci, "app", Digest(old[0])))(t), 5)
	Equal(t, "items while the index is pinned", r.apply(oci, "").items, nil)
	Must(r.Admin.Catalog.PinVersions(t.Context(), &v1.PinVersionsRequest{Repository: oci, Package: "app", Versions: digests(old[0]), Unpin: true}))(t)
	r.apply(oci, "")
	r.EmptyTrash(t, "main")
	Equal(t, "fall of the usage", before-r.space()[0], preview.freed)

	r.Collect(t, true)
	r.wantManifests(200, slices.Concat(pinned, matching, newest)...)
	r.wantLayers("base", "v0amd", "v0cosign", "stablearm", "v3referrer")
	r.Do(t, "GET", "/v2/main/oci/app/referrers/"+Digest(newest[2]), nil).Want(200, `"manifests":[]`)
}

func TestApplyingAPreviewTrashesNothingOutsideItNorWhatIsWantedSince(t *testing.T) {
	r := start(t, nil)
	var images [][]byte
	for i := range 5 {
		images = append(images, r.push(fmt.Sprint("v", i), nil, fmt.Sprint(i)))
	}
	r.clock.Advance(2 * day)
	r.setRules(oci, &v1.RetentionRule{Target: versions, KeepNewest: 1, KeepUsedWithin: durationpb.New(day)})
	preview := r.preview(oci)
	Equal(t, "previewed", preview.items, digests(images[:4]...))

	r.Do(t, "HEAD", manifestPath("v0"), nil).Want(200)
	Must(r.Admin.Catalog.PinVersions(t.Context(), &v1.PinVersionsRequest{Repository: oci, Package: "app", Versions: digests(images[1])}))(t)
	r.put("bundle", index(images[2]))
	Equal(t, "applied", r.apply(oci, preview.id).items, digests(images[3]))
	Equal(t, "left for a later run", r.preview(oci).items, digests(images[4]))

	apply := &v1.ApplyRetentionRequest{Repository: npm, PreviewTaskId: preview.id}
	wantReason(t, errorOf(r.Admin.Lifecycle.ApplyRetention(t.Context(), apply)), "NOT_FOUND", "task")
}

func TestOldSnapshotBuildsGoAndCanComeBack(t *testing.T) {
	r := start(t, nil)
	const dir = "/maven/main/maven/g/a/1-SNAPSHOT/"
	build := func(n int) string { return fmt.Sprintf("20300301.00000%d-%[1]d", n) }
	for n := 1; n <= 4; n++ {
		r.clock.Advance(time.Second)
		r.Do(t, "PUT", dir+"a-1-"+build(n)+".jar", layer(build(n))).Want(201)
		r.Do(t, "PUT", dir+"a-1-"+build(n)+".pom", []byte("<project/>")).Want(201)
	}
	r.setRules(maven, &v1.RetentionRule{Target: builds, KeepNewest: 2})
	preview := r.preview(maven)
	Equal(t, "previewed", [2]any{preview.items, preview.freed}, [2]any{[]string{"1-SNAPSHOT " + build(1), "1-SNAPSHOT " + build(2)}, int64(2 * layerSize)})
	r.apply(maven, preview.id)
	r.Do(t, "GET", dir+"a-1-"+build(2)+".jar", nil).Want(404)
	r.Do(t, "GET", dir+"maven-metadata.xml", nil).Want(200, build(4))

	r.clock.Advance(time.Second)
	r.Do(t, "DELETE", dir, nil).Want(204)
	Must(r.restore(maven, "g:a", "1-SNAPSHOT"))(t)
	Equal(t, "trash", r.trash(maven), []string{"main/maven/g:a/1-SNAPSHOT/" + build(2), "main/maven/g:a/1-SNAPSHOT/" + build(1)})
	Must(r.Admin.Lifecycle.RestorePackage(t.Context(), &v1.RestorePackageRequest{Repository: maven, Package: "g:a", Versions: []string{"1-SNAPSHOT"}, Build: build(2)}))(t)
	Equal(t, "purged", r.EmptyTrash(t, maven), &v1.TaskCounts{Files: 2, FreedBytes: layerSize})
	Equal(t, "restored build", r.Do(t, "GET", dir+"a-1-"+build(2)+".jar", nil).Want(200).Body, layer(build(2)))
}

func TestLatestAndImmutableTagsAreKept(t *testing.T) {
	r := start(t, nil)
	for _, version := range []string{"1.0.0", "2.0.0", "3.0.0"} {
		r.publishNPM(version, version).Want(201)
	}
	Must(r.Admin.Catalog.SetTag(t.Context(), &v1.SetTagRequest{Repository: npm, Package: "p", Tag: "lts", Version: "1.0.0"}))(t)
	Must(r.Admin.Repositories.UpdateRepository(t.Context(), &v1.UpdateRepositoryRequest{
		Repository: npm, Policy: &v1.RepositoryPolicy{RequiredTag: "latest", ImmutableTags: []string{"lts"}},
	}))(t)
	r.setRules(npm, &v1.RetentionRule{Target: versions, Versions: []string{"*"}})
	Equal(t, "applied", r.apply(npm, "").items, []string{"2.0.0"})
}

func TestScheduledRetentionWaitsAnIntervalAndSparesAPushUnderWay(t *testing.T) {
	r := start(t, Settings{"lifecycle_interval": "100ms", "retention_interval": "6h"})
	old, kept := r.push("v1", nil, "1"), r.push("v2", nil, "2")
	r.setRules(oci, &v1.RetentionRule{Target: versions, KeepNewest: 1})
	r.clock.Advance(6*time.Hour - time.Minute)
	child := r.push("", nil, "3")
	Check(t, r.Backend.Lifecycle.Schedule(t.Context()))
	Equal(t, "tasks before the interval", r.sql(`SELECT 1 FROM tasks`), nil)

	r.clock.Advance(time.Minute)
	Eventually(t, "the rules have run", func() bool { return len(r.sql(`SELECT 1 FROM tasks WHERE finished_at IS NOT NULL`)) == 1 })
	r.wantManifests(404, old)
	r.wantManifests(200, kept, r.put("v3", index(child)))
}

func TestASignatureThatIsTaggedAfterItsPushStaysWithItsImage(t *testing.T) {
	r := start(t, nil)
	image, signature := r.push("v1", nil, "image"), r.push("", nil, "signature")
	r.put(strings.Replace(Digest(image), ":", "-", 1)+".sig", signature)
	r.setRules(oci, &v1.RetentionRule{Target: versions, KeepNewest: 1})
	Equal(t, "applied", r.apply(oci, "").items, nil)
}
