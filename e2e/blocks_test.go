package e2e

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/stowage-registry/stowage/client"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

func TestAHostedVersionCanBeTakenDown(t *testing.T) {
	t.Parallel()
	EachTransport(t, Options{}, func(t *testing.T, r *Registry) {
		admin, npm := adminOf(t, r), npmShell(t, r)
		publish := func(version string) Shell { return npm.In(version, npmProject("lib", version, "", "1")) }
		for _, version := range []string{"1.0.0", "2.0.0", "3.0.0"} {
			publish(version).Run("npm", "publish")
		}
		npm.Run("npm", "dist-tag", "add", "lib@2.0.0", "latest")
		npm.Run("npm", "dist-tag", "add", "lib@2.0.0", "lts")
		tarball := r.Do(t, "GET", npmPath+"lib/-/lib-2.0.0.tgz", nil).Want(200).Body
		r.Do(t, "GET", npmPath+"lib", nil).Want(200, `"latest":"2.0.0"`)

		admin.run("block add main/npm lib@2.0.0 --reason malware", "Blocked lib 2.0.0 (npm)", "main/npm lib 2.0.0 latest lts")
		r.Do(t, "GET", npmPath+"-/package/lib/dist-tags", nil).Want(200, `{"latest":"1.0.0"}`)
		r.Do(t, "GET", npmPath+"lib/latest", nil).Want(200, `"version":"1.0.0"`)
		Equal(t, "versions", admin.column("version list main/npm lib", "name"), []string{"1.0.0", "3.0.0"})
		npm.In("app", npmProject("app", "1.0.0", "", "1")).Fail("malware", "npm", "install", "lib@2.0.0")
		for _, path := range []string{"lib/-/lib-2.0.0.tgz", "lib/2.0.0", "lib/lts"} {
			r.Do(t, "GET", npmPath+path, nil).Want(403, "lib@2.0.0 is blocked in main/npm: malware")
		}
		byDigest := &v1.FileSelector{Package: "lib", By: &v1.FileSelector_Digest{Digest: Digest(tarball)}}
		_, err := r.Admin.Blobs.OpenFile(t.Context(), &v1.OpenFileRequest{Repository: "main/npm", File: byDigest})
		Equal(t, "a read by digest is blocked", client.HasReason(err, v1.ErrorReason_ERROR_REASON_BLOCKED), true)
		npm.Fail("malware", "npm", "dist-tag", "add", "lib@2.0.0", "next")

		// The bytes stay, for an admin who asks for them.
		admin.fail("download main/npm lib 2.0.0", "malware")
		admin.as(r.Token(t, "ci", "publisher:main")).fail("download main/npm lib 2.0.0 --include-blocked", "malware")
		admin.run("download main/npm lib 2.0.0 --include-blocked")
		Equal(t, "the evidence", admin.Read("lib-2.0.0.tgz"), string(tarball))

		// Unpublishing a neighbour leaves it, and neither its delete nor a purge lets it in again.
		asAdmin := "--//" + r.Host() + npmPath + ":_authToken=" + AdminToken
		npm.Run("npm", "unpublish", "lib@3.0.0", asAdmin)
		Equal(t, "stored", admin.column("version list main/npm lib --include-blocked", "name"), []string{"1.0.0", "2.0.0"})
		npm.Run("npm", "unpublish", "lib@2.0.0", asAdmin)
		Equal(t, "stored", admin.column("version list main/npm lib --include-blocked", "name"), []string{"1.0.0"})
		r.EmptyTrash(t, "main")
		publish("2.0.0").Fail("malware", "npm", "publish")

		admin.run("block add main/npm lib 1.x --reason also")
		r.Do(t, "GET", npmPath+"lib", nil).Want(403, "lib@1.x is blocked in main/npm: also")
		publish("4.0.0").Run("npm", "publish")
		admin.run("block remove main/npm lib 1.x")
		r.Do(t, "GET", npmPath+"lib", nil).Want(200, `"1.0.0":`, `"latest":"4.0.0"`)
	})
}

func TestABlockHoldsInItsScope(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{})
	admin := adminOf(t, r)
	path := func(repository, version string) string { return "/generic/" + repository + "/tool/" + version + "/a" }
	admin.run("block add * tool 1 --reason everywhere", "(generic) in *", "No stored version matches")
	admin.run("block add main pkg:generic/tool@2 --reason team")
	admin.run("namespace create other")
	admin.run("repo create main/files --format generic")
	admin.run("repo create other/files --format generic")
	admin.run("repo create main/all --format generic --kind virtual --member main/files --publish-to main/files")
	admin.run("block add main/all tool:3 --reason virtual")
	for repository, statuses := range map[string][3]int{"other/files": {403, 201, 201}, "main/files": {403, 403, 201}, "main/all": {403, 403, 403}} {
		for i, status := range statuses {
			r.Do(t, "PUT", path(repository, fmt.Sprint(i+1)), []byte("a")).Want(status)
		}
	}
	r.Do(t, "GET", path("main/files", "3"), nil).Want(200)
	r.Do(t, "GET", path("main/all", "3"), nil).Want(403, "tool 3 is blocked in main/all: virtual")
	r.Do(t, "GET", path("other/files", "1"), nil).Want(403, "tool 1 is blocked in this registry: everywhere")
	admin.fail("download main/all tool 3", "virtual")
	admin.fail("download main/all tool 3 a", "virtual")
	admin.run("download main/files tool 3")
	admin.fail("upload main/all tool 3 a", "virtual")
	Equal(t, "the blocks of main/files", admin.column("block list main/files", "scope"), []string{"*", "main"})
	Equal(t, "the blocks of other/files", admin.column("block list other/files", "reason"), []string{"everywhere"})

	team := admin.as(r.Token(t, "lead", "admin:other"))
	team.fail("block add * tool 4 --reason mine", "admin on the instance")
	team.fail("block remove other tool 1", "has no block")
	team.run("block add other tool 2,3 --format generic --reason mine", "other/files tool 2", "other/files tool 3")
	r.Do(t, "GET", "/generic/other/files/", nil).Want(200, `"packages":[]`)
	team.run("block remove other tool 2,3")
	r.Do(t, "GET", path("other/files", "2"), nil).Want(200)
}

func TestABlockedMavenVersionLeavesTheMetadata(t *testing.T) {
	t.Parallel()
	const metadata = mavenRoot + "evil/lib/maven-metadata.xml"
	r := Start(t, Options{})
	admin := adminOf(t, r)
	pom := func(version string) string { return mavenRoot + "evil/lib/" + version + "/lib-" + version + ".pom" }
	deploy := func(version string) Reply {
		return r.Do(t, "PUT", pom(version), []byte("<project><packaging>pom</packaging></project>"))
	}
	deploy("1.0").Want(201)
	r.Do(t, "GET", metadata, nil).Want(200)
	admin.run("block add * evil:lib:1.0 --reason malware", "main/maven evil:lib 1.0")
	for _, path := range []string{pom("1.0"), pom("1.0") + ".sha1"} {
		r.Do(t, "GET", path, nil).Want(403, "malware")
	}
	deploy("1.0.0").Want(403, "malware")
	// A refusal here would fail the deploy of the fix.
	r.Do(t, "GET", metadata, nil).Want(404)
	deploy("0.9").Want(201)
	r.Do(t, "GET", metadata, nil).Want(200, "<release>0.9<")
	admin.run("block remove * evil:lib:1.0")
	r.Do(t, "GET", metadata, nil).Want(200, "<release>1.0<")
	admin.run("block add main/maven evil:lib:1.0 --reason malware")
	r.Do(t, "DELETE", mavenRoot+"evil/lib/1.0", nil).Want(204)

	r.CreateVirtual(t, "main/all", v1.Format_FORMAT_MAVEN, &v1.Member{Repository: "main/maven", TakesPublishes: true})
	admin.run("block add main/all evil:lib:2.0 --reason virtual")
	r.Do(t, "PUT", "/maven/main/all/evil/lib/2.0/lib-2.0.jar", []byte("classes")).Want(403, "virtual")
}

func TestABlockedIndexCoversWhatNoOtherNeeds(t *testing.T) {
	t.Parallel()
	const cart, indexType = "/v2/main/images/shop/cart/", "application/vnd.oci.image.index.v1+json"
	r := Start(t, Options{})
	admin := adminOf(t, r)
	admin.run("repo create main/images --format oci --immutable-tags *")
	describe := func(mediaType string, content []byte) string {
		return fmt.Sprintf(`{"mediaType":%q,"digest":%q,"size":%d}`, mediaType, Digest(content), len(content))
	}
	upload := func(layer string) string {
		r.Do(t, "POST", cart+"blobs/uploads/?digest="+Digest([]byte(layer)), []byte(layer)).Want(201)
		return describe("application/octet-stream", []byte(layer))
	}
	image := func(layer string) []byte {
		manifest := fmt.Appendf(nil, `{"schemaVersion":2,"config":%s,"layers":[%s]}`, upload("base"), upload(layer))
		r.Do(t, "PUT", cart+"manifests/"+Digest(manifest), manifest).Want(201)
		return manifest
	}
	index := func(children ...[]byte) []byte {
		var described []string
		for _, child := range children {
			described = append(described, describe("application/vnd.oci.image.manifest.v1+json", child))
		}
		return fmt.Appendf(nil, `{"schemaVersion":2,"mediaType":%q,"manifests":[%s]}`, indexType, strings.Join(described, ","))
	}
	want := func(status int, contents ...[]byte) {
		t.Helper()
		for _, content := range contents {
			r.Do(t, "GET", cart+"blobs/"+Digest(content), nil).Want(status)
			if content[0] == '{' {
				r.Do(t, "GET", cart+"manifests/"+Digest(content), nil).Want(status)
			}
		}
	}
	bad, good := image("bad"), image("good")
	first := index(bad, good)
	r.Do(t, "PUT", cart+"manifests/1", first).Want(201)

	admin.run("block add main/images shop/cart:1 --reason malware", Digest(first), Digest(bad), Digest(good))
	r.Do(t, "GET", cart+"manifests/1", nil).Want(403, "shop/cart:1 is blocked")
	want(403, first, bad, good, []byte("bad"), []byte("base"))
	r.Do(t, "PUT", cart+"manifests/again", first).Want(403, "malware")
	r.Do(t, "POST", "/v2/main/images/other/blobs/uploads/?from=main/images/shop/cart&mount="+Digest([]byte("bad")), nil).Want(202)

	// The fix shares an image with it, which the pusher must be asked to send again.
	r.Do(t, "HEAD", cart+"blobs/"+Digest([]byte("base")), nil).Want(404)
	upload("bad") // As a job that runs again does, before its manifest is refused.
	want(403, []byte("bad"))
	second := index(image("good"), image("fixed"))
	r.Do(t, "PUT", cart+"manifests/2", second).Want(201)
	want(200, second, good, []byte("good"), []byte("base"))
	want(403, first, bad, []byte("bad"))
	r.Do(t, "GET", cart+"tags/list", nil).Want(200, `"tags":["2"]`)
}

func TestABlockOfATagOutlivesAPurge(t *testing.T) {
	t.Parallel()
	const stored = "/v2/main/images/shop/cart/"
	manifest := fmt.Appendf(nil, `{"schemaVersion":2,"config":{"mediaType":"application/octet-stream","digest":%q,"size":3},"layers":[]}`,
		Digest([]byte("bad")))
	for _, one := range []struct{ deleted, scope, through string }{
		{"tag", "main/images", "main/images"},
		{"tag", "main/all", "main/all"},
		{"manifest", "*", "main/images"},
		{"package", "main", "main/images"},
	} {
		t.Run(one.deleted+" in "+one.scope, func(t *testing.T) {
			t.Parallel()
			r := Start(t, Options{})
			admin, cart := adminOf(t, r), "/v2/"+one.through+"/shop/cart/"
			admin.run("repo create main/images --format oci")
			r.CreateVirtual(t, "main/all", v1.Format_FORMAT_OCI, &v1.Member{Repository: "main/images", TakesPublishes: true})
			push := func(reference string) Reply {
				r.Do(t, "POST", cart+"blobs/uploads/?digest="+Digest([]byte("bad")), []byte("bad")).Want(201)
				return r.Do(t, "PUT", cart+"manifests/"+reference, manifest)
			}
			wantRefused := func() {
				t.Helper()
				r.Do(t, "GET", cart+"manifests/"+Digest(manifest), nil).Want(403, "shop/cart:1 is blocked", "malware")
			}
			push("1").Want(201)
			block := one.scope + " shop/cart:1 --format oci"
			admin.run("block add " + block + " --reason malware")
			switch one.deleted {
			case "tag":
				r.Do(t, "DELETE", stored+"manifests/1", nil).Want(202)
			case "manifest":
				r.Do(t, "DELETE", stored+"manifests/"+Digest(manifest), nil).Want(202)
			case "package":
				Must(r.Admin.Catalog.DeletePackage(t.Context(), &v1.DeletePackageRequest{Repository: "main/images", Package: "shop/cart"}))(t)
			}
			wantRefused()
			purged := r.EmptyTrash(t, "main")
			Equal(t, "purged tags and versions", purged.GetTags()+purged.GetVersions(), 1)
			wantRefused()

			// A new reason, like an upload, makes the backend judge the package anew.
			admin.run("block add " + block + " --reason still-malware")
			wantRefused()
			for _, reference := range []string{"1", "2", Digest(manifest)} {
				push(reference).Want(403, "malware")
			}
			wantRefused()

			admin.run("block remove " + block)
			push("2").Want(201)
			// The tag 1 names nothing now, so a new block of it covers nothing.
			admin.run("block add " + block + " --reason again")
			r.Do(t, "GET", cart+"manifests/"+Digest(manifest), nil).Want(200)
		})
	}
}

func TestALayerOfABlockedImageComesFromAMemberThatNeedsIt(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{})
	admin := adminOf(t, r)
	for _, name := range []string{"staging", "releases"} {
		admin.run("repo create main/" + name + " --format oci")
		var described []any
		for _, layer := range []string{"base", name} {
			r.Do(t, "POST", "/v2/main/"+name+"/cart/blobs/uploads/?digest="+Digest([]byte(layer)), []byte(layer)).Want(201)
			described = append(described, fmt.Sprintf(`{"mediaType":"application/octet-stream","digest":%q,"size":%d}`, Digest([]byte(layer)), len(layer)))
		}
		r.Do(t, "PUT", "/v2/main/"+name+"/cart/manifests/"+name, fmt.Appendf(nil, `{"schemaVersion":2,"config":%s,"layers":[%s]}`, described...)).Want(201)
	}
	r.CreateVirtual(t, "main/all", v1.Format_FORMAT_OCI, &v1.Member{Repository: "main/staging"}, &v1.Member{Repository: "main/releases"})
	admin.run("block add main/staging cart:staging --reason malware")
	for layer, status := range map[string]int{"base": 200, "releases": 200, "staging": 403} {
		r.Do(t, "GET", "/v2/main/all/cart/blobs/"+Digest([]byte(layer)), nil).Want(status)
	}

	// The admin of a virtual repository learns nothing of members that it cannot read.
	output := admin.as(r.Token(t, "lead", "admin:main/all", "reader:main/releases")).run("block add main/all * --reason all", "main/releases")
	Equal(t, "it names the other member", strings.Contains(output, "staging"), false)
}

func TestReadersGetWhatACacheServes(t *testing.T) {
	t.Parallel()
	r, upstream := Start(t, Options{}), NewUpstream(t)
	upstream.Put("/tool/1/a", []byte("public"))
	r.CreateRemote(t, "main/cache", v1.Format_FORMAT_GENERIC, &v1.RemoteSettings{UpstreamUrl: upstream.URL})
	r.CreateVirtual(t, "main/all", v1.Format_FORMAT_GENERIC, &v1.Member{Repository: "main/cache"})
	admin := adminOf(t, r)
	reader := admin.as(r.Token(t, "dev", "reader:main"))
	reader.fail("download main/all tool 1 a", "has not cached")
	r.Do(t, "GET", "/generic/main/all/tool/1/a", nil).Want(200)
	Eventually(t, "the file is cached", func() bool { return r.Stored(t, "main/cache")[0] == 1 })
	reader.run("download main/all tool 1")
	Equal(t, "the file", reader.Read("a"), "public")
	Equal(t, "packages", reader.column("package list main/cache", "name"), []string{"tool"})

	admin.run("repo update main/cache --min-age 72h")
	reader.fail("download main/cache tool 1 a -o b", "minimum age")
	Equal(t, "packages", reader.column("package list main/cache", "name"), nil)
}

func TestABlockedSnapshotIsNotReadByItsDigest(t *testing.T) {
	t.Parallel()
	const jar = "/g/a/1-SNAPSHOT/a-1-SNAPSHOT.jar"
	r, upstream := Start(t, Options{}), NewUpstream(t)
	upstream.Put(jar, []byte("classes"))
	r.CreateRemote(t, "main/cache", v1.Format_FORMAT_MAVEN, &v1.RemoteSettings{UpstreamUrl: upstream.URL})
	r.Do(t, "GET", "/maven/main/cache"+jar, nil).Want(200)
	reads := func() bool {
		file := &v1.FileSelector{Package: "g:a", By: &v1.FileSelector_Digest{Digest: Digest([]byte("classes"))}}
		_, err := r.Admin.Blobs.OpenFile(t.Context(), &v1.OpenFileRequest{Repository: "main/cache", File: file})
		return err == nil
	}
	Eventually(t, "it is cached", reads)
	adminOf(t, r).run("block add main/cache g:a:1-SNAPSHOT --reason malware")
	r.Do(t, "GET", "/maven/main/cache"+jar, nil).Want(403)
	Equal(t, "it is read by digest", reads(), false)
}

func TestUncheckedBlocksAreMarkedAndCanBeRemoved(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{})
	admin := adminOf(t, r)
	for _, block := range [][2]string{{"a@4.0.0", ""}, {"b", "4.1.1,4.1.2"}, {"c", "latest"}, {"d", "1.x"}} {
		r.StoreUncheckedBlock(t, "main/npm", &v1.Block{Package: block[0], Versions: block[1], Reason: "old"})
	}
	Equal(t, "problems", admin.column("block list main/npm", "problem"), []string{
		"never matches: no package can have this name", "never matches: no version can be in this range",
		"blocks every version, since its range cannot be read", "",
	})
	admin.run("block add main/npm a@4.0.0 --reason new")
	for _, block := range []string{"a@4.0.0", "b 4.1.1,4.1.2", "c latest", "d 1.x"} {
		admin.run("block remove main/npm " + block)
	}
	Equal(t, "what is left", admin.column("block list main/npm", "reason"), []string{"new"})
}

func TestBlocksAreListedInPagesOrWhole(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{})
	Column[int](t, r.DatabaseURL(), `
		INSERT INTO blocks (format, package, versions, reason)
		SELECT $1, 'lib' || n, '', 'malware' FROM generate_series(1, 1100) n RETURNING shard`, int32(v1.Format_FORMAT_NPM))
	// These come first, and differ only in their scope or format.
	for _, scope := range []string{"*", "main", "main/npm"} {
		adminOf(t, r).run("block add " + scope + " a 1.0.0 --reason malware")
	}
	describe := func(blocks []*v1.Block) (lines []string) {
		for _, block := range blocks {
			lines = append(lines, fmt.Sprintln(block.GetPackage(), block.GetVersions(), block.GetScope(), block.GetFormat()))
		}
		return lines
	}
	whole := Must(r.Admin.Remotes.ListBlocks(t.Context(), &v1.ListBlocksRequest{Repository: "main"}))(t)
	want := describe(whole.GetBlocks())
	Equal(t, "stored blocks", Column[int](t, r.DatabaseURL(), "SELECT count(*) FROM blocks"), []int{len(want)})
	Equal(t, "the token of the whole list", whole.GetNextPageToken(), "")
	Equal(t, "all pages", describe(Must(client.Collect(r.Admin.AllBlocks(t.Context(), "main")))(t)), want)

	request := &v1.ListBlocksRequest{Repository: "main", PageSize: 1}
	for i := range 20 {
		page := Must(r.Admin.Remotes.ListBlocks(t.Context(), request))(t)
		Equal(t, "a page", describe(page.GetBlocks()), want[i:i+1])
		request.PageToken = page.GetNextPageToken()
	}
	for _, key := range []string{"nonsense", `"\x00" "" "" 1`} {
		request.PageToken = base64.RawURLEncoding.EncodeToString([]byte(key))
		_, err := r.Admin.Remotes.ListBlocks(t.Context(), request)
		Equal(t, "a bad token is refused", client.HasReason(err, v1.ErrorReason_ERROR_REASON_INVALID_ARGUMENT), true)
	}
}

// BenchmarkReadsAmongBlocks reads a file with so many blocks of other packages in force. A twentieth are patterns.
func BenchmarkReadsAmongBlocks(b *testing.B) {
	for _, count := range []int{0, 100_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			r := Start(b, Options{})
			r.Do(b, "PUT", jarNamed("a"), []byte("classes")).Want(201)
			Column[int](b, r.DatabaseURL(), `
				INSERT INTO blocks (format, package, versions, reason, shard)
				SELECT $1, 'g:lib' || n || CASE WHEN n % 20 = 0 THEN '-*' ELSE '' END, '[1,2)', 'malware',
				       CASE WHEN n % 20 = 0 THEN 0 ELSE 1 + n % 256 END
				FROM generate_series(1, $2::integer) n RETURNING shard`, int32(v1.Format_FORMAT_MAVEN), count)
			r.Do(b, "GET", jarNamed("a"), nil).Want(200)
			for b.Loop() {
				r.Do(b, "GET", jarNamed("a"), nil).Want(200)
			}
		})
	}
}
