package maven_test

import (
	"encoding/base64"
	"net/http"
	"strings"
	"testing"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/testenv"
)

func TestFiles(t *testing.T) {
	cases{
		"every kind of file comes back as it went": func(t *testing.T, r repo) {
			for ending, mediaType := range map[string]string{
				".jar": "application/java-archive", "-sources.jar": "application/java-archive", "-bin.tar.gz": "application/gzip",
				".module": "application/json", ".jar.asc": "application/pgp-signature", ".pom.asc": "application/pgp-signature",
				".jar.sigstore.json": "application/json", "-site.html": "application/octet-stream",
			} {
				content := string(testenv.Bytes(ending, 100_000))
				r.store(lib("1.0", ending), content)
				r.store(lib("1.0", ending+".sha1"), sums(content)[".sha1"])
				reply := r.get(lib("1.0", ending), "Accept-Encoding: gzip").Want(http.StatusOK)
				testenv.Equal(t, ending, []string{testenv.Digest(reply.Body), reply.Header.Get("Content-Type"), reply.Header.Get("Content-Encoding")},
					[]string{testenv.Digest([]byte(content)), mediaType, ""})
			}
			r.store(lib("1.0", "-empty.txt"), "")
			testenv.Equal(t, "an empty file", r.read(lib("1.0", "-empty.txt")), "")
		},
		"a release takes the same bytes again and no others": func(t *testing.T, r repo) {
			r.deploy("1.0")
			r.deploy("1.0")
			r.put(lib("1.0", ".jar"), "other").Want(http.StatusConflict, "lib-1.0.jar", "cannot be overwritten")
			r.put(lib("1.0", ".pom"), parentPOM).Want(http.StatusConflict)
			testenv.Equal(t, "the jar", r.read(lib("1.0", ".jar")), "jar of 1.0")
		},
		"HEAD answers as GET does": func(t *testing.T, r repo) {
			r.deploy("1.0")
			for path, status := range map[string]int{
				lib("1.0", ".jar"): 200, lib("1.0", ".jar.sha512"): 200, libDir + "maven-metadata.xml": 200, libDir: 200,
				lib("1.0", ".module"): 404, lib("1.0", ".module.sha1"): 404, lib("2.0", ".jar"): 404, lib("2-SNAPSHOT", ".jar"): 404,
				"com/example/other/maven-metadata.xml": 404, "maven-metadata.xml": 404, libDir + "1.0/maven-metadata.xml": 404,
				".meta/prefixes.txt": 404, "archetype-catalog.xml": 404, "com.example/lib/1.0/lib-1.0.jar": 404,
			} {
				get, head := r.get(path).Want(status), r.send(http.MethodHead, path, "").Want(status)
				for _, varying := range []string{"Date", "Stowage-Request-Id"} {
					testenv.Equal(t, varying+" headers of "+path, len(head.Header[varying]), len(get.Header[varying]))
					get.Header.Del(varying)
					head.Header.Del(varying)
				}
				testenv.Equal(t, path, head.Header, get.Header)
			}
		},
		"ranges and conditions": func(t *testing.T, r repo) {
			r.deploy("1.0")
			testenv.Equal(t, "the part", string(r.get(lib("1.0", ".jar"), "Range: bytes=4-").Want(http.StatusPartialContent).Body), "of 1.0")
			for _, path := range []string{lib("1.0", ".jar"), libDir + "maven-metadata.xml"} {
				r.get(path, "If-None-Match: "+r.get(path).Header.Get("Etag")).Want(http.StatusNotModified)
			}
		},
		"doubled slashes collapse with no redirect": func(t *testing.T, r repo) {
			doubled := "/maven//" + strings.ReplaceAll(r.name+"//"+lib("1.0", ".jar"), "/", "//")
			r.Do(t, http.MethodPut, doubled, []byte("jar"), testenv.Anonymous).Want(http.StatusUnauthorized)
			r.Do(t, http.MethodPut, doubled, []byte("jar")).Want(http.StatusCreated)
			r.Do(t, http.MethodPut, "/"+doubled, []byte("jar")).Want(http.StatusCreated)
			testenv.Equal(t, "the jar", r.read("/"+lib("1.0", ".jar")), "jar")
		},
		"the longest version is published": func(t *testing.T, r repo) {
			version := strings.Repeat("m1", 120)
			r.deploy(version)
			testenv.Equal(t, "versions", r.metadata(libDir).Versions, []string{version})
		},
	}.run(t, nil)
}

func TestChecksums(t *testing.T) {
	cases{
		"all four are served though none was uploaded": func(t *testing.T, r repo) {
			for version, size := range map[string]int{"1": 10, "2": 100_000} {
				content := string(testenv.Bytes(version, size))
				r.store(lib(version, ".jar"), content)
				header := r.get(lib(version, ".jar")).Header
				for suffix, sum := range sums(content) {
					testenv.Equal(t, suffix, r.read(lib(version, ".jar"+suffix)), sum)
					if suffix != ".sha512" {
						testenv.Equal(t, "the header for "+suffix, header.Get("X-Checksum-"+suffix[1:]), sum)
					}
				}
			}
		},
		"an uploaded one is compared and never replaces ours": func(t *testing.T, r repo) {
			r.store(lib("1.0", ".jar"), "jar")
			r.store(lib("1.0", ".jar.sha1"), sums("jar")[".sha1"]) // Else a wrong one would take the file back.
			for suffix, wrong := range sums("other") {
				right := sums("jar")[suffix]
				r.put(lib("1.0", ".jar"+suffix), wrong).Want(http.StatusBadRequest, "checksum mismatch", wrong, right)
				r.store(lib("1.0", ".jar"+suffix), strings.ToUpper(right)+"  lib-1.0.jar\n")
				testenv.Equal(t, suffix, r.read(lib("1.0", ".jar"+suffix)), right)
			}
		},
		"one may come ahead of its file": func(t *testing.T, r repo) {
			r.store(lib("1.0", ".jar.sha1"), sums("other")[".sha1"])
			r.get(lib("1.0", ".jar.sha1")).Want(http.StatusNotFound)
			r.wantEmpty()
			r.store(lib("1.0", ".jar"), "jar")
			testenv.Equal(t, "the checksum", r.read(lib("1.0", ".jar.sha1")), sums("jar")[".sha1"])
		},
		"a wrong one in a header stores nothing": func(_ *testing.T, r repo) {
			for suffix, wrong := range sums("other") {
				r.put(lib("1.0", ".jar"), "jar", "X-Checksum-"+suffix[1:]+": "+wrong).Want(http.StatusBadRequest, wrong)
			}
			r.put(lib("1.0", ".jar"), "jar", "X-Checksum-Sha1: nonsense").Want(http.StatusBadRequest, "hex")
			r.wantEmpty()
			for suffix, right := range sums("jar") {
				r.put(lib("1.0", ".jar"), "jar", "X-Checksum-"+suffix[1:]+": "+strings.ToUpper(right)).Want(http.StatusCreated)
			}
		},
	}.run(t, nil)
}

func TestAccess(t *testing.T) {
	cases{
		"every path challenges a request with no credentials": func(t *testing.T, r repo) {
			r.deploy("1.0")
			for _, path := range []string{
				lib("1.0", ".jar"), lib("1.0", ".jar.sha1"), lib("9", ".jar"), libDir + "maven-metadata.xml", libDir + "maven-metadata.xml.md5",
				"", libDir, "com", "a.b/c.d/", "maven-metadata.xml", ".meta/prefixes.txt",
			} {
				for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodPut, http.MethodDelete} {
					reply := r.send(method, path, "", testenv.Anonymous).Want(http.StatusUnauthorized)
					testenv.Equal(t, method+" "+path, reply.Header.Get("WWW-Authenticate"), `Basic realm="Stowage"`)
				}
			}
		},
		"the challenge comes instead of 100 Continue": func(t *testing.T, r repo) {
			for _, path := range []string{lib("1.0", ".jar"), lib("1.0", ".pom"), lib("1.0", ".jar.sha1"), libDir + "maven-metadata.xml"} {
				r.DoRaw(t, http.MethodPut, r.root+path, nil, false, testenv.Anonymous, "Expect: 100-continue", "Content-Length: 100").
					Want(http.StatusUnauthorized)
			}
		},
		"an accepted upload always gets 100 Continue": func(t *testing.T, r repo) {
			for _, path := range []string{lib("1.0", ".jar.sha1"), libDir + "maven-metadata.xml.sha1", libDir + "maven-metadata.xml.asc"} {
				r.DoRaw(t, http.MethodPut, r.root+path, nil, false, "Expect: 100-continue", "Content-Length: 40").Want(http.StatusContinue)
			}
		},
		"roles": func(t *testing.T, r repo) {
			basic := func(role string) string {
				return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("anyone:"+r.Token(t, role, role+":"+r.name)))
			}
			reader, publisher := basic("reader"), basic("publisher")
			r.put(lib("1.0", ".jar"), "jar", reader).Want(http.StatusForbidden)
			r.put(libDir+"maven-metadata.xml", "<metadata/>", reader).Want(http.StatusForbidden)
			r.put(lib("1.0", ".jar"), "jar", publisher).Want(http.StatusCreated)
			r.get(lib("1.0", ".jar"), reader).Want(http.StatusOK)
			r.get(lib("1.0", ".module"), reader).Want(http.StatusNotFound)
			r.get(lib("1.0", ".jar"), testenv.As("wrong")).Want(http.StatusUnauthorized)
			r.send(http.MethodDelete, libDir+"1.0", "", publisher).Want(http.StatusForbidden)
		},
		"a public repository is read by anyone": func(t *testing.T, r repo) {
			testenv.Must(r.Admin.Repositories.UpdateRepository(t.Context(), &v1.UpdateRepositoryRequest{Repository: r.name, Public: new(true)}))(t)
			r.deploy("1.0")
			for path, status := range map[string]int{lib("1.0", ".jar.sha512"): 200, libDir + "maven-metadata.xml": 200, "": 200, lib("2", ".jar"): 404} {
				r.get(path, testenv.Anonymous).Want(status)
			}
			r.put(lib("2.0", ".jar"), "jar", testenv.Anonymous).Want(http.StatusUnauthorized)
		},
		"a path with no repository": func(t *testing.T, r repo) {
			r.Do(t, http.MethodGet, "/maven/main/", nil).Want(http.StatusNotFound, "NAMESPACE/REPOSITORY")
		},
	}.run(t, nil)
}
