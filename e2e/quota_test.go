package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"sync"
	"testing"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

// quotaUpload adds one blob, in a package of its own.
type quotaUpload struct {
	repository, pkg string
	method, path    string
	body            []byte
}

func newQuotaUpload(n, size int) quotaUpload {
	name := fmt.Sprint("p", n)
	content := Bytes(name, size)
	switch n % 3 {
	case 0:
		return quotaUpload{"main/npm", name, "PUT", npmPath + name, plainPublish(name, "1.0.0", content)}
	case 1:
		return quotaUpload{"main/maven", "g:" + name, "PUT", mavenRoot + "g/" + name + "/1/" + name + "-1.jar", content}
	default:
		return quotaUpload{"main/oci", name, "POST", "/v2/main/oci/" + name + "/blobs/uploads/?digest=" + Digest(content), content}
	}
}

func setMainQuota(tb testing.TB, r *Registry, quota int64) {
	tb.Helper()
	Must(r.Admin.Namespaces.SetQuota(tb.Context(), &v1.SetQuotaRequest{Namespace: "main", QuotaBytes: &quota}))(tb)
}

func mainUsage(tb testing.TB, r *Registry) *v1.GetNamespaceUsageResponse {
	tb.Helper()
	return Must(r.Admin.Usage.GetNamespaceUsage(tb.Context(), &v1.GetNamespaceUsageRequest{Namespace: "main"}))(tb)
}

// raceForQuota sends all uploads at once, and returns those that were accepted.
func raceForQuota(t *testing.T, replicas []*Registry, count, size int) (winners []quotaUpload) {
	var mu sync.Mutex
	var senders sync.WaitGroup
	start := make(chan struct{})
	for n := range count {
		upload := newQuotaUpload(n, size)
		senders.Go(func() {
			<-start
			reply, err := replicas[n%len(replicas)].Try(t, upload.method, upload.path, bytes.NewReader(upload.body))
			switch {
			case err != nil:
				t.Errorf("%s: %v", upload.path, err)
			case reply.StatusCode == http.StatusCreated:
				mu.Lock()
				defer mu.Unlock()
				winners = append(winners, upload)
			case reply.StatusCode != http.StatusForbidden || !bytes.Contains(reply.Body, []byte("quota exceeded")):
				t.Errorf("%s: got %s: %s", upload.path, reply.Status, reply.Body)
			}
		})
	}
	close(start)
	senders.Wait()
	return winners
}

func TestAQuotaHoldsAcrossReplicasAndClientsShowIt(t *testing.T) {
	t.Parallel()
	const attempts, room, size = 200, 50, 80 << 10
	// The gate has a slot for each, so that only the quota refuses.
	r := Start(t, Options{Binary: true, Settings: Settings{"max_concurrent_upload_sessions": fmt.Sprint(attempts)}})
	replicas := []*Registry{r, Start(t, Options{Binary: true, Settings: r.Settings})}
	// The quota counts npm's manifests too. They get less room than one more upload needs.
	setMainQuota(t, r, room*size+size/2)

	winners := raceForQuota(t, replicas, attempts, size)
	if len(winners) != room {
		t.Fatalf("%d uploads were accepted, want %d", len(winners), room)
	}
	for _, replica := range replicas {
		Equal(t, "bytes used", mainUsage(t, replica).GetDeduplicatedSizeBytes(), room*size)
	}

	// A lower limit and some trash make the message's three figures differ.
	setMainQuota(t, r, 3584<<10)
	Must(r.Admin.Catalog.DeletePackage(t.Context(), &v1.DeletePackageRequest{Repository: winners[0].repository, Package: winners[0].pkg}))(t)
	const message = "quota exceeded: namespace main uses 3.9 MiB of its 3.5 MiB, with 80 KiB in the trash"
	t.Run("npm", func(t *testing.T) {
		npmShell(t, r).In("late", npmProject("late", "1.0.0", "", `"late"`)).Fail(message, "npm", "publish")
	})
	t.Run("maven", func(t *testing.T) {
		author := mavenNewClient(t, r, "mvn39", "main/maven", "file://"+mavenDebian, map[string]string{
			"pom.xml": mavenPOM("late", "1.0", "<packaging>pom</packaging>"),
		})
		author.Fail(message, "mvn39", author.args("deploy")...)
	})
	t.Run("crane", func(t *testing.T) {
		shell := ociShell(t, "crane")
		ociLogin(t, r, shell, ociCraneLogin)
		ociWriteImage(t, shell, "image", "amd64")
		shell.Fail(message, "crane", "push", "image", r.Host()+"/main/oci/late")
	})
	Equal(t, "bytes used after the refusals", mainUsage(t, r).GetDeduplicatedSizeBytes(), room*size)
}
