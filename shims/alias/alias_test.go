package alias_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

func TestMain(m *testing.M) { Main(m) }

// withAliases runs a test once the aliases, as "HOST/PREFIX=REPOSITORY", apply.
func withAliases(t *testing.T, settings Settings, aliases []string, test func(*testing.T, *Registry)) {
	t.Helper()
	t.Parallel()
	for name, split := range map[string]bool{"in-process": false, "socket": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			clock := clockwork.NewFakeClockAt(time.Now())
			r := Start(t, Options{Settings: settings, Split: split, Clock: clock})
			for _, text := range aliases {
				from, repository, _ := strings.Cut(text, "=")
				host, _, _ := strings.Cut(from, "/")
				Must(r.Admin.Remotes.SetAlias(t.Context(), &v1.SetAliasRequest{
					Alias: &v1.Alias{Host: host, PathPrefix: from[len(host):], Repository: repository},
				}))(t)
			}
			clock.Advance(time.Second)
			test(t, r)
		})
	}
}

func publication(name string) []byte {
	return fmt.Appendf(nil, `{"name":%q,"versions":{"1.0.0":{"name":%[1]q,"version":"1.0.0"}},"_attachments":{"a.tgz":{"data":%q}}}`,
		name, base64.StdEncoding.EncodeToString([]byte("tarball")))
}

func TestNPMNamesItsTarballsByTheAliasThatWasAsked(t *testing.T) {
	aliases := []string{"old.test/repository/npm=main/npm", "npm.test=main/npm", "/artifactory/npm=main/npm"}
	withAliases(t, Settings{"external_url": "https://registry.test"}, aliases, func(t *testing.T, r *Registry) {
		r.Do(t, http.MethodPut, "/repository/npm/@s%2fp", publication("@s/p"), "Host: old.test").Want(http.StatusCreated)
		for _, way := range []struct{ host, prefix, origin string }{
			{"OLD.test:8443", "/repository/npm", "https://OLD.test:8443"},
			{"npm.test", "", "https://npm.test"},
			{"other.test", "/artifactory/npm", "https://registry.test"},
			{"old.test", "/npm/main/npm", "https://registry.test"},
		} {
			tarball := way.prefix + "/@s/p/-/p-1.0.0.tgz"
			r.Do(t, http.MethodGet, way.prefix+"/@s%2fp", nil, "Host: "+way.host).Want(http.StatusOK, `"`+way.origin+tarball+`"`)
			r.Do(t, http.MethodGet, tarball, nil, "Host: "+way.host).Want(http.StatusOK, "tarball")
			r.Do(t, http.MethodGet, tarball, nil, "Host: "+way.host, Anonymous).Want(http.StatusUnauthorized)
		}
		r.Do(t, http.MethodGet, "/repository/npm/@s%2fp", nil, "Host: other.test").Want(http.StatusNotFound)
		r.Do(t, http.MethodGet, "/artifactory/npm@s%2fp", nil).Want(http.StatusNotFound)
		r.Do(t, http.MethodGet, "/artifactory/npm/../maven/x", nil).Want(http.StatusBadRequest)
	})
}

func TestMavenDeploysAndResolvesUnderAPrefix(t *testing.T) {
	withAliases(t, nil, []string{"/libs=main/npm", "/libs/release=main/maven"}, func(t *testing.T, r *Registry) {
		r.Do(t, http.MethodPut, "//libs/release/g/a/1/a-1.jar", []byte("classes")).Want(http.StatusCreated)
		r.Do(t, http.MethodGet, "/libs/release/g/a/1/a-1.jar", nil).Want(http.StatusOK, "classes")
		r.Do(t, http.MethodGet, "/maven/main/maven/g/a/1/a-1.jar", nil).Want(http.StatusOK, "classes")
	})
}

func pushImage(t *testing.T, r *Registry, name, host string, tags ...string) {
	t.Helper()
	config := []byte("{}")
	location := r.Do(t, http.MethodPost, "/v2/"+name+"/blobs/uploads/", nil, host).Want(http.StatusAccepted).Header.Get("Location")
	Equal(t, "the session's folder", location[:strings.LastIndex(location, "/")], "/v2/"+name+"/blobs/uploads")
	r.Do(t, http.MethodPut, location+"?digest="+Digest(config), config, host).Want(http.StatusCreated)
	manifest := fmt.Appendf(nil, `{"schemaVersion":2,"mediaType":"application/vnd.oci.image.manifest.v1+json",
		"config":{"mediaType":"application/vnd.oci.empty.v1+json","digest":%q,"size":2},"layers":[]}`, Digest(config))
	for _, tag := range tags {
		r.Do(t, http.MethodPut, "/v2/"+name+"/manifests/"+tag, manifest, host).Want(http.StatusCreated)
	}
}

func TestAnImageKeepsItsOldName(t *testing.T) {
	withAliases(t, nil, []string{"images.test/v2=main/oci"}, func(t *testing.T, r *Registry) {
		const host = "Host: images.test"
		pushImage(t, r, "team/deep/app", host, "1", "2")
		r.Do(t, http.MethodGet, "/v2/main/oci/team/deep/app/manifests/1", nil).Want(http.StatusOK)

		page := r.Do(t, http.MethodGet, "/v2/team/deep/app/tags/list?n=1", nil, host).Want(http.StatusOK, `"name":"team/deep/app"`)
		Equal(t, "the next page", page.Header.Get("Link"), `</v2/team/deep/app/tags/list?last=1&n=1>; rel="next"`)
		challenge := r.Do(t, http.MethodGet, "/v2/team/deep/app/manifests/1", nil, host, Anonymous).Want(http.StatusUnauthorized).Header.Get("WWW-Authenticate")
		Equal(t, "the challenge", challenge, `Bearer realm="http://images.test/v2/token",service="stowage",scope="repository:team/deep/app:pull"`)
		r.Do(t, http.MethodGet, "/v2/token", nil, host).Want(http.StatusOK, AdminToken)
		r.Do(t, http.MethodGet, "/v2/", nil, host).Want(http.StatusOK)
	})
}

func TestTheBareV2IsAMirrorAndHidesNoRepository(t *testing.T) {
	withAliases(t, nil, []string{"/v2=main/oci"}, func(t *testing.T, r *Registry) {
		r.CreateRepository(t, &v1.CreateRepositoryRequest{Repository: "team/images", Format: v1.Format_FORMAT_OCI})
		pushImage(t, r, "main/oci/library/alpine", "Host:", "3")
		pushImage(t, r, "team/images/app", "Host:", "1")
		r.Do(t, http.MethodGet, "/v2/library/alpine/manifests/3?ns=docker.io", nil).Want(http.StatusOK)
		Equal(t, "images in team/images", r.Stored(t, "team/images")[0], 1)
	})
}

func TestAnAliasOfAWholeHostLeavesTheAPI(t *testing.T) {
	t.Parallel()
	clock := clockwork.NewFakeClockAt(time.Now())
	r := Start(t, Options{Clock: clock})
	r.Do(t, http.MethodPut, "/npm/main/npm/p", publication("p")).Want(http.StatusCreated)
	Must(r.Admin.Remotes.SetAlias(t.Context(), &v1.SetAliasRequest{Alias: &v1.Alias{Host: "127.0.0.1", Repository: "main/npm"}}))(t)
	clock.Advance(time.Second)
	r.Do(t, http.MethodGet, "/p", nil).Want(http.StatusOK)

	r.Do(t, http.MethodPost, "/stowage.v1.RemoteService/DeleteAlias", []byte(`{"host":"127.0.0.1"}`), "Content-Type: application/json").Want(http.StatusOK)
	clock.Advance(time.Second)
	r.Do(t, http.MethodGet, "/p", nil).Want(http.StatusNotFound)
}

func TestShimsWithoutTheKeyFetchNothing(t *testing.T) {
	t.Parallel()
	backend, upstream := Start(t, Options{}), NewUpstream(t)
	backend.CreateRemote(t, "main/cache", v1.Format_FORMAT_MAVEN, &v1.RemoteSettings{UpstreamUrl: upstream.URL})
	backend.Do(t, http.MethodPut, "/maven/main/maven/g/a/1/a-1.jar", []byte("ours")).Want(http.StatusCreated)
	reader := As(backend.Token(t, "reader", "reader:main"))

	for key, status := range map[string]int{"": http.StatusForbidden, strings.Repeat("x", 32): http.StatusForbidden, ShimKey: http.StatusOK} {
		front := Start(t, Options{Settings: Settings{"role": "shims", "backend_url": backend.URL, "shim_key": key}})
		front.Do(t, http.MethodGet, "/maven/main/maven/g/a/1/a-1.jar", nil, reader).Want(http.StatusOK, "ours")
		uncached := fmt.Sprintf("/g/a/%d/a-%[1]d.jar", len(key))
		upstream.Put(uncached, []byte("classes"))
		front.Do(t, http.MethodGet, "/maven/main/cache"+uncached, nil, reader).
			Want(status, map[int]string{http.StatusForbidden: "shim_key", http.StatusOK: "classes"}[status])
	}
}
