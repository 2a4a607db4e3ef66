package e2e

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

// publishWithField publishes a manifest with one field that does not compress.
func publishWithField(t *testing.T, r *Registry, name string, n int, field string, size int) Reply {
	t.Helper()
	text := base64.StdEncoding.EncodeToString(Bytes(fmt.Sprint(name, n), size/4*3))
	document := npmDocument(name, fmt.Sprint("1.0.", n), []byte("code"), fmt.Sprintf("%q:%q,", field, text), "latest")
	return Must(r.Try(t, "PUT", npmPath+name, document))(t)
}

func TestTheQuotaCountsMetadata(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{})
	admin := adminOf(t, r)
	metadata := func(scope string) int64 {
		return npmDecode[map[string]int64](t, admin.run("usage "+scope+" --json"))["metadata_bytes"]
	}
	admin.run("namespace set-quota main 1MiB")
	publishWithField(t, r, "lib", 1, "notes", 9<<20).Want(403, "quota exceeded")
	publishWithField(t, r, "lib", 1, "notes", 600<<10).Want(201)
	stored := int64(600<<10 + len(`{"notes":"","version":"1.0.1"}`))
	Equal(t, "metadata of the namespace and the repository", []int64{metadata("main"), metadata("main/npm")}, []int64{stored, stored})
	publishWithField(t, r, "lib", 2, "readme", 600<<10).Want(403, "quota exceeded")
	r.Do(t, "PUT", anyJar, Bytes("jar", 600<<10)).Want(403, "quota exceeded")

	deprecate := func(message string) error {
		_, err := r.Admin.Catalog.DeprecateVersions(t.Context(), &v1.DeprecateVersionsRequest{
			Repository: "main/npm", Package: "lib", Deprecations: []*v1.Deprecation{{Version: "1.0.1", Message: message}},
		})
		return err
	}
	Check(t, deprecate("use 2"))
	Equal(t, "metadata with a deprecation", metadata("main"), stored+5)
	admin.run("namespace set-quota main 1KiB")
	Equal(t, "a longer message is refused", strings.Contains(fmt.Sprint(deprecate("use 2 instead")), "quota exceeded"), true)
	Check(t, deprecate(""))

	admin.run("namespace set-quota main none")
	r.Do(t, "PUT", mavenRoot+"g/p/1/p-1.pom", []byte("<project><packaging>pom</packaging></project>")).Want(201)
	r.Do(t, "PUT", mavenRoot+"g/p/maven-metadata.xml",
		[]byte("<metadata><plugins><plugin><prefix>é</prefix><artifactId>a</artifactId></plugin></plugins></metadata>")).Want(201)
	admin.run("reconcile main", "are exact")
	admin.run("package delete main/npm lib")
	admin.run("package delete main/maven g:p")
	Equal(t, "the trash counts", metadata("main/npm"), stored)
	admin.run("trash empty main")
	Equal(t, "metadata after the purge", metadata("main"), 0)
}

func TestAnAcceptedPackumentStaysReadable(t *testing.T) {
	t.Parallel()
	// The defaults in small: dependencies are in both forms of a packument.
	settings := Settings{"max_parse_memory": "2MiB", "max_package_index_size": "2MiB", "render_cache_size": "1MiB"}
	EachTransport(t, Options{Settings: settings}, func(t *testing.T, r *Registry) {
		for n := range 12 {
			if reply := publishWithField(t, r, "lib", n, "dependencies", 280<<10); n < 7 {
				reply.Want(201)
			} else {
				reply.Want(413, "max_package_index_size")
			}
			// A packument has only one readme.
			publishWithField(t, r, "documented", n, "readme", 280<<10).Want(201)
		}
		r.Do(t, "GET", npmPath+"lib", nil).Want(200, `"latest":"1.0.6"`)
		r.Do(t, "GET", npmPath+"documented", nil).Want(200, `"latest":"1.0.11"`)

		admin := adminOf(t, r)
		admin.run("version delete main/npm lib 1.0.0")
		admin.run("trash empty main")
		publishWithField(t, r, "lib", 7, "dependencies", 280<<10).Want(201)
	})
}

func TestThePackumentsTagsHaveALimit(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{})
	tags := []string{`"latest":"1.0.0"`}
	for n := 1; n < 10_000; n++ {
		tags = append(tags, fmt.Sprintf(`"t%d":"1.0.0"`, n))
	}
	r.Do(t, "PUT", npmPath+"lib", fmt.Appendf(nil, `{"dist-tags":{%s},"versions":{"1.0.0":{}},"_attachments":{"a.tgz":{"data":"YQ=="}}}`,
		strings.Join(tags, ","))).Want(201)
	npmPublish(t, r, "lib", "2.0.0", []byte("code"), "", "t1")
	r.Do(t, "PUT", npmPath+"-/package/lib/dist-tags/more", []byte(`"1.0.0"`)).Want(413, "10000 tags")
}

func TestLatestFallsToTheHighestRelease(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{})
	admin := adminOf(t, r)
	for _, release := range [][2]string{{"0.9.0", "latest"}, {"1.0.0", "latest"}, {"1.1.0", "latest"}, {"2.0.0-rc.1", "next"}} {
		npmPublish(t, r, "lib", release[0], []byte(release[0]), "", release[1])
	}
	for _, step := range [][2]string{
		{"version delete main/npm lib 1.1.0", "1.0.0"},
		{"version delete main/npm lib 1.0.0 0.9.0", "2.0.0-rc.1"},
		{"trash restore main/npm lib 0.9.0", "0.9.0"},
		{"trash restore main/npm lib 1.1.0", "1.1.0"},
	} {
		admin.run(step[0])
		r.Do(t, "GET", npmPath+"lib", nil).Want(200, `"latest":"`+step[1]+`"`)
	}
}

func TestTheFirstDownloadOfACachedVersionCounts(t *testing.T) {
	t.Parallel()
	r, upstream := Start(t, Options{}), NewUpstream(t)
	admin := adminOf(t, r)
	tarball, index := Bytes("tarball", 200_000), emptyIndex("cached")
	upstream.Put("/lib", fmt.Appendf(nil, `{"name":"lib","versions":{"1.0.0":{"dist":{"tarball":"%s/lib.tgz"}}}}`, upstream.URL))
	upstream.Put("/lib.tgz", tarball)
	upstream.Put("/g/lib/1/lib-1.jar", []byte("classes"))
	upstream.Put("/lib/1/lib.bin", tarball)
	upstream.Put("/v2/team/lib/manifests/1", index, "Content-Type: application/vnd.oci.image.index.v1+json")
	for format, c := range map[string]struct{ path, pkg string }{
		"npm":     {"/npm/main/npm-cache/lib/-/lib-1.0.0.tgz", "lib"},
		"maven":   {"/maven/main/maven-cache/g/lib/1/lib-1.jar", "g:lib"},
		"generic": {"/generic/main/generic-cache/lib/1/lib.bin", "lib"},
		"oci":     {"/v2/main/oci-cache/team/lib/manifests/1", "team/lib"},
	} {
		repository := "main/" + format + "-cache"
		admin.run("repo create " + repository + " --kind remote --format " + format + " --upstream " + upstream.URL)
		r.Do(t, "GET", c.path, nil).Want(200)
		admin.run("reconcile main")
		version := Must(r.Admin.Catalog.ListVersions(t.Context(), &v1.ListVersionsRequest{Repository: repository, Package: c.pkg}))(t).GetVersions()[0]
		Equal(t, format+": downloads", version.GetDownloadsCount(), 1)
		Equal(t, format+": has a last use", version.GetLastUsedAt() != nil, true)
	}
}
