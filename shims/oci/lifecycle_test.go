package oci_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/testenv"
)

func TestDeletes(t *testing.T) {
	cases{
		"a tag goes alone": func(_ *testing.T, i image) {
			pushed := i.push("a", indexOf())
			i.push("b", indexOf())
			i.delete("manifests/a").Want(http.StatusAccepted)
			i.refused(i.get("manifests/a"), http.StatusNotFound, "MANIFEST_UNKNOWN")
			i.refused(i.delete("manifests/a"), http.StatusNotFound, "MANIFEST_UNKNOWN")
			i.serves(manifestPath(pushed), pushed.Digest)
			i.wantTags("b")
		},
		"what is in use names its user": func(_ *testing.T, i image) {
			layer := i.blob([]byte("layer"))
			child := i.push("", i.manifest(layer))
			parent := i.push("latest", indexOf(child))
			i.refused(i.delete(blobPath(layer)), http.StatusConflict, "DENIED", child.Digest.String())
			i.refused(i.delete(manifestPath(child)), http.StatusConflict, "DENIED", parent.Digest.String())
			for _, path := range []string{manifestPath(parent), manifestPath(child), blobPath(layer)} {
				i.get(path).Want(http.StatusOK)
				i.delete(path).Want(http.StatusAccepted)
				i.get(path).Want(http.StatusNotFound)
				i.delete(path).Want(http.StatusNotFound)
			}
			i.refused(i.put("latest", indexOf(child)), http.StatusBadRequest, "MANIFEST_BLOB_UNKNOWN")
		},
		"a push revives a manifest, without its old tags": func(_ *testing.T, i image) {
			layer := i.blob(testenv.Bytes("layer", large))
			manifest := i.manifest(layer)
			pushed := i.push("old", manifest)
			i.delete(manifestPath(pushed)).Want(http.StatusAccepted)
			i.wantTags()
			i.get("manifests/old").Want(http.StatusNotFound)
			i.get(blobPath(pushed)).Want(http.StatusNotFound)
			i.push("new", manifest)
			i.wantTags("new")
			i.serves(manifestPath(pushed), pushed.Digest)
			i.serves(blobPath(layer), layer.Digest)
		},
		"a deleted layer must be pushed again": func(_ *testing.T, i image) {
			content := testenv.Bytes("layer", large)
			layer := i.blob(content)
			manifest := i.manifest(layer)
			i.delete(manifestPath(i.push("latest", manifest))).Want(http.StatusAccepted)
			i.delete(blobPath(layer)).Want(http.StatusAccepted)
			i.head(blobPath(layer)).Want(http.StatusNotFound)
			i.mount(layer.Digest, "").Want(http.StatusAccepted)
			i.refused(i.put("latest", manifest), http.StatusBadRequest, "MANIFEST_BLOB_UNKNOWN")
			i.blob(content)
			i.push("latest", manifest)
			i.serves(blobPath(layer), layer.Digest)
			i.delete(blobPath(layer)).Want(http.StatusConflict)
		},
		"a deleted image can be pushed again": func(t *testing.T, i image) {
			manifest := i.manifest()
			pushed := i.push("latest", manifest)
			testenv.Must(i.Admin.Catalog.DeletePackage(t.Context(), &v1.DeletePackageRequest{Repository: i.repository, Package: i.name}))(t)
			for _, path := range []string{"manifests/latest", "tags/list", blobPath(manifest.Config)} {
				i.get(path).Want(http.StatusNotFound)
			}
			i.push("again", i.manifest())
			i.serves("manifests/again", pushed.Digest)
			i.wantTags("again")
		},
	}.run(t, testenv.Options{})
}

func (i image) wantLease(when string, blob ocispec.Descriptor, want bool) {
	i.t.Helper()
	opened := testenv.Must(i.Admin.Blobs.OpenFile(i.t.Context(), &v1.OpenFileRequest{
		Repository: i.repository, MetadataOnly: true,
		File: &v1.FileSelector{Package: i.name, By: &v1.FileSelector_Digest{Digest: blob.Digest.String()}},
	}))(i.t)
	testenv.Equal(i.t, "a recent lease "+when, !opened.GetLeaseAdvised(), want)
}

func TestLeases(t *testing.T) {
	for name, split := range map[string]bool{"in-process": false, "socket": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			clock := clockwork.NewFakeClockAt(time.Now())
			i := newImage(t, testenv.Start(t, testenv.Options{Split: split, Clock: clock}), "team", "oci")
			reader, publisher, layer := i.asRole("reader"), i.asRole("publisher"), i.blob([]byte("layer"))
			i.wantLease("after an upload", layer, true)
			i.named("other").mount(layer.Digest, "").Want(http.StatusCreated)
			i.named("other").wantLease("after a mount", layer, true)

			i.push("latest", i.manifest(layer))
			i.wantLease("once a manifest uses it", layer, false)
			i.named("other").wantLease("of another image", layer, true)
			reader.head(blobPath(layer)).Want(http.StatusOK)
			publisher.get(blobPath(layer)).Want(http.StatusOK)
			i.wantLease("after a pull", layer, false)
			publisher.head(blobPath(layer)).Want(http.StatusOK)
			i.wantLease("after a publisher's HEAD", layer, true)

			clock.Advance(59 * time.Minute)
			publisher.head(blobPath(layer)).Want(http.StatusOK)
			clock.Advance(2 * time.Minute)
			i.wantLease("after a HEAD that came too soon to renew it", layer, false)
			publisher.head(blobPath(layer)).Want(http.StatusOK)
			i.wantLease("after a later HEAD", layer, true)
		})
	}
}

func TestUsage(t *testing.T) {
	cases{"each operation moves its counters": func(t *testing.T, i image) {
		type counters struct{ Artifacts, Size, Components, Deduplicated int64 }
		var want counters
		moved := func(operation string, by counters) {
			t.Helper()
			want = counters{want.Artifacts + by.Artifacts, want.Size + by.Size, want.Components + by.Components, want.Deduplicated + by.Deduplicated}
			stored := i.Stored(t, i.repository)
			usage := testenv.Must(i.Admin.Usage.GetNamespaceUsage(t.Context(), &v1.GetNamespaceUsageRequest{Namespace: i.namespace}))(t)
			testenv.Equal(t, operation, counters{stored[0], stored[1], usage.GetComponentsCount(), usage.GetDeduplicatedSizeBytes()}, want)
		}
		content := testenv.Bytes("layer", large)
		i.do(http.MethodPatch, i.begin(""), content).Want(http.StatusAccepted)
		moved("an open session", counters{})
		layer := i.blob(content)
		moved("an upload", counters{Size: large, Deduplicated: large})
		i.blob(content)
		i.named("other").blob(content)
		moved("the same bytes again", counters{})
		base := i.beside("base").blob(testenv.Bytes("base", small))
		moved("an upload to another repository", counters{Deduplicated: small})
		i.mount(base.Digest, "").Want(http.StatusCreated)
		moved("a mount", counters{Size: small})

		manifest := i.manifest(layer)
		pushed := i.push("a", manifest)
		moved("a config and a manifest", counters{1, 2 + pushed.Size, 1, 2 + pushed.Size})
		i.push("b", manifest)
		i.delete("manifests/a").Want(http.StatusAccepted)
		i.head(blobPath(layer)).Want(http.StatusOK)
		moved("tags and a lease", counters{})
		i.delete(manifestPath(pushed)).Want(http.StatusAccepted)
		moved("a manifest's delete", counters{Artifacts: -1})
		i.delete(blobPath(manifest.Config)).Want(http.StatusAccepted)
		moved("the delete of a blob that the trash keeps", counters{})
		i.push("a", i.manifest(layer))
		moved("a revival", counters{Artifacts: 1})

		i.delete(blobPath(base)).Want(http.StatusAccepted)
		moved("the repository's last use", counters{Size: -small})
		i.delete("/v2/" + i.namespace + "/base/app/" + blobPath(base)).Want(http.StatusAccepted)
		moved("the namespace's last use", counters{Deduplicated: -small})
	}}.run(t, testenv.Options{})
}
