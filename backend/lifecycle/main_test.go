package lifecycle_test

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

func TestMain(m *testing.M) { Main(m) }

const (
	oci, npm, maven = "main/oci", "main/npm", "main/maven"
	// layerSize is too much for a row, so that each layer is an object.
	layerSize = 10_000
	day       = 24 * time.Hour
)

// registry has a clock that moves only when the test says.
type registry struct {
	*Registry
	t     *testing.T
	clock *clockwork.FakeClock
}

func start(t *testing.T, more Settings) registry {
	t.Helper()
	t.Parallel()
	clock := clockwork.NewFakeClockAt(time.Date(2030, 3, 1, 0, 0, 0, 0, time.UTC))
	settings := Settings{"lifecycle_interval": "1h", "log_level": "error"}
	maps.Copy(settings, more)
	return registry{Start(t, Options{Clock: clock, Settings: settings}), t, clock}
}

func layer(name string) []byte { return Bytes(name, layerSize) }

func descriptor(mediaType string, content []byte) string {
	return fmt.Sprintf(`{"mediaType":%q,"digest":%q,"size":%d}`, mediaType, Digest(content), len(content))
}

const manifestType = "application/vnd.oci.image.manifest.v1+json"

// manifest uses its first layer as the config. The subject may be nil.
func manifest(subject []byte, layers ...string) []byte {
	var described []string
	for _, name := range layers {
		described = append(described, descriptor("application/octet-stream", layer(name)))
	}
	about := ""
	if subject != nil {
		about = `,"subject":` + descriptor(manifestType, subject)
	}
	return fmt.Appendf(nil, `{"schemaVersion":2,"mediaType":%q,"config":%s,"layers":[%s]%s}`, manifestType, described[0], strings.Join(described[1:], ","), about)
}

func index(children ...[]byte) []byte {
	var described []string
	for _, child := range children {
		described = append(described, descriptor(manifestType, child))
	}
	return fmt.Appendf(nil, `{"schemaVersion":2,"mediaType":"application/vnd.oci.image.index.v1+json","manifests":[%s]}`, strings.Join(described, ","))
}

func blobPath(name string) string { return "/v2/main/oci/app/blobs/" + Digest(layer(name)) }

func manifestPath(reference string) string { return "/v2/main/oci/app/manifests/" + reference }

func (r registry) upload(name string) {
	r.t.Helper()
	r.Do(r.t, "POST", "/v2/main/oci/app/blobs/uploads/?digest="+Digest(layer(name)), layer(name)).Want(201)
}

// put pushes a manifest a second after the last, by digest if the tag is empty.
func (r registry) put(tag string, document []byte) []byte {
	r.t.Helper()
	r.clock.Advance(time.Second)
	if tag == "" {
		tag = Digest(document)
	}
	r.Do(r.t, "PUT", manifestPath(tag), document).Want(201)
	return document
}

// push skips the layers that the registry has, as clients do.
func (r registry) push(tag string, subject []byte, layers ...string) []byte {
	r.t.Helper()
	for _, name := range layers {
		if r.Do(r.t, "HEAD", blobPath(name), nil).StatusCode == http.StatusNotFound {
			r.upload(name)
		}
	}
	return r.put(tag, manifest(subject, layers...))
}

func (r registry) remove(documents ...[]byte) {
	r.t.Helper()
	for _, document := range documents {
		r.clock.Advance(time.Second)
		r.Do(r.t, "DELETE", manifestPath(Digest(document)), nil).Want(202)
	}
}

func (r registry) wantManifests(status int, documents ...[]byte) {
	r.t.Helper()
	for _, document := range documents {
		r.Do(r.t, "GET", manifestPath(Digest(document)), nil).Want(status)
	}
}

func (r registry) wantLayers(names ...string) {
	r.t.Helper()
	for _, name := range names {
		Equal(r.t, "digest of layer "+name, Digest(r.Do(r.t, "GET", blobPath(name), nil).Want(200).Body), Digest(layer(name)))
	}
}

func (r registry) restore(repository, pkg string, versions ...string) (int64, error) {
	restored, err := r.Admin.Lifecycle.RestorePackage(r.t.Context(), &v1.RestorePackageRequest{Repository: repository, Package: pkg, Versions: versions})
	return restored.GetRestoredVersions(), err
}

func (r registry) deletePackage(repository, pkg string) {
	r.t.Helper()
	r.clock.Advance(time.Second)
	Must(r.Admin.Catalog.DeletePackage(r.t.Context(), &v1.DeletePackageRequest{Repository: repository, Package: pkg}))(r.t)
}

func (r registry) deleteRepository(repository string) {
	r.t.Helper()
	r.clock.Advance(time.Second)
	Must(r.Admin.Repositories.DeleteRepository(r.t.Context(), &v1.DeleteRepositoryRequest{Repository: repository, Destructive: true}))(r.t)
}

// Collect lets the jobs that delete uploads' leftovers finish first. A sweep that
// got ahead of one would take its object for a stray, and count it.
func (r registry) Collect(tb testing.TB, skipGrace bool) *v1.TaskCounts {
	tb.Helper()
	Eventually(tb, "the uploads' leftovers are deleted", func() bool {
		return Column[int](tb, r.DatabaseURL(), `SELECT count(*) FROM river_job WHERE kind = 'delete_object' AND state NOT IN ('completed', 'scheduled')`)[0] == 0
	})
	return r.Registry.Collect(tb, skipGrace)
}

// space returns the usage, the bytes in the trash and those awaiting collection.
func (r registry) space() [3]int64 {
	r.t.Helper()
	usage := Must(r.Admin.Usage.GetNamespaceUsage(r.t.Context(), &v1.GetNamespaceUsageRequest{Namespace: "main", IncludeReclaimable: true}))(r.t)
	return [3]int64{usage.GetDeduplicatedSizeBytes(), usage.GetTrashBytes(), usage.GetAwaitingCollectionBytes()}
}

func wantReason(t *testing.T, err error, reason, text string) {
	t.Helper()
	if got := client.ErrorInfo(err).GetReason().String(); got != "ERROR_REASON_"+reason || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %s (%v), want %s with %q", got, err, reason, text)
	}
}

func errorOf[T any](_ T, err error) error { return err }
