package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

func TestEveryGrowingWriteStopsAtTheReserve(t *testing.T) {
	t.Parallel()
	const versions = 300
	r := serveEmbedded(t, smallDisk(t, "120m")).Registry
	admin, api := adminOf(t, r), r.Client(t, AdminToken)
	for n := range versions {
		npmPublish(t, r, "large", fmt.Sprint("1.0.", n), fmt.Append(nil, n), "", "latest")
	}
	for n := 0; r.Do(t, "PUT", fmt.Sprintf("%sg/fill/%d/fill-%[2]d.jar", mavenRoot, n), Bytes(fmt.Sprint(n), 2<<20)).StatusCode == http.StatusCreated; {
		n++
	}

	// What the refused upload has left free may take a few rounds. Each alone is 1 MiB.
	refusals := 0
	for round := range 40 {
		request := &v1.DeprecateVersionsRequest{Repository: "main/npm", Package: "large"}
		for n := range versions {
			message := fmt.Sprintf("%x", Bytes(fmt.Sprint(round, n), 2000))
			request.Deprecations = append(request.Deprecations, &v1.Deprecation{Version: fmt.Sprint("1.0.", n), Message: message})
		}
		if _, err := api.Catalog.DeprecateVersions(t.Context(), request); err != nil {
			if refusals++; !strings.Contains(client.Message(err), "min_free_space") {
				t.Fatalf("round %d: %v", round, err)
			}
		}
	}
	if refusals < 35 {
		t.Errorf("only %d of the deprecations were refused", refusals)
	}

	r.Do(t, "GET", npmPath+"large", nil).Want(http.StatusOK)
	admin.run("package delete main/npm large")
	admin.run("package delete main/maven g:fill")
	admin.run("trash empty main")
	admin.run("gc --now --yes")
	pushJar(t, r, "afterwards")
}

func TestBelowTheReserveOnlyWhatAddsNoContentGoesOn(t *testing.T) {
	t.Parallel()
	e := serveEmbedded(t, t.TempDir())
	npmPublish(t, e.Registry, "lib", "1.0.0", []byte("code"), "", "next")
	Check(t, e.Process.Signal(syscall.SIGTERM))

	e = serveEmbedded(t, e.dir, "STOWAGE_MIN_FREE_SPACE=1000TiB")
	admin := adminOf(t, e.Registry)
	admin.fail("tag set main/npm lib stable 1.0.0", "min_free_space")
	admin.fail("version pin main/npm lib 1.0.0", "min_free_space")
	e.Do(t, "PUT", mavenRoot+"g/maven-metadata.xml",
		[]byte("<metadata><plugins><plugin><prefix>p</prefix><artifactId>a</artifactId></plugin></plugins></metadata>")).Want(507)
	admin.run("token create cleaner --grant admin:main")
	admin.run("version unpin main/npm lib 1.0.0")
	admin.run("tag delete main/npm lib next")
	admin.run("version delete main/npm lib 1.0.0")
	admin.run("trash empty main")
}
