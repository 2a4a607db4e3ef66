package e2e

import (
	"archive/tar"
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

// oddSite is the public virtual repository odd/all. Its upstream has the packages and compresses all
// that it sends. Before it come a bucket and a server that wants a login, which have nothing.
type oddSite struct {
	*Registry
	t        *testing.T
	format   v1.Format
	upstream *Upstream
	members  []*v1.Member
}

func newOddSite(t *testing.T, format v1.Format, later ...Quirk) *oddSite {
	// A client gives up before a hanging member is given up on.
	s := &oddSite{Registry: Start(t, Options{Binary: true, Settings: Settings{"upstream_timeout": "5m", "shutdown_timeout": "0s"}}), t: t, format: format}
	s.CreateRepository(t, &v1.CreateRepositoryRequest{Repository: "odd/own", Format: format, Public: true})
	s.members = []*v1.Member{{Repository: "odd/own", TakesPublishes: true}}
	s.addRemote("bucket", IsABucket)
	s.addRemote("login", Answers(http.StatusUnauthorized, ""))
	s.upstream = s.addRemote("cache", Compresses)
	for number, quirk := range later {
		s.addRemote(fmt.Sprint("later", number), quirk)
	}
	s.CreateRepository(t, &v1.CreateRepositoryRequest{
		Repository: "odd/all", Format: format, Kind: v1.RepositoryKind_REPOSITORY_KIND_VIRTUAL, Public: true, Virtual: &v1.VirtualSettings{Members: s.members},
	})
	return s
}

func (s *oddSite) addRemote(name string, quirk Quirk) *Upstream {
	upstream := NewUpstream(s.t)
	upstream.Behave(quirk)
	s.CreateRepository(s.t, &v1.CreateRepositoryRequest{
		Repository: "odd/" + name, Format: s.format, Kind: v1.RepositoryKind_REPOSITORY_KIND_REMOTE, Public: true,
		Remote: &v1.RemoteSettings{UpstreamUrl: upstream.URL},
	})
	s.members = append(s.members, &v1.Member{Repository: "odd/" + name})
	return upstream
}

// expire makes every cached index of odd/cache due from now on.
func (s *oddSite) expire() {
	NewShell(s.t, s.Registry).Run("stowage", "repo", "update", "odd/cache", "--metadata-ttl", "1ns")
}

// agree runs a client against both URLs, and returns the result, which must have the text.
func agree(t *testing.T, what, text, straight, through string, run func(url string) string) string {
	t.Helper()
	want := run(straight)
	if !strings.Contains(want, text) {
		t.Fatalf("%s, straight from the upstream, lacks %q:\n%.2000s", what, text, want)
	}
	Equal(t, what, run(through), want)
	return want
}

// signedPackages is an npm upstream that signs its versions as npm's registry does.
type signedPackages struct {
	*Upstream
	t   *testing.T
	key *ecdsa.PrivateKey
}

func newSignedPackages(t *testing.T, upstream *Upstream) signedPackages {
	key := Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
	public := base64.StdEncoding.EncodeToString(Must(x509.MarshalPKIXPublicKey(key.Public()))(t))
	upstream.Put("/-/npm/v1/keys", fmt.Appendf(nil, `{"keys":[{"expires":null,"keyid":"SHA256:test","keytype":"ecdsa-sha2-nistp256","key":%q}]}`, public))
	return signedPackages{upstream, t, key}
}

func (p signedPackages) offer(name string, versions ...string) {
	var manifests, dates []string
	for _, version := range versions {
		var archive bytes.Buffer
		files := tar.NewWriter(&archive)
		for _, file := range []string{"package.json", "index.js"} {
			content := npmProject(name, version, "", fmt.Sprintf("%q", name+" "+version))[file]
			Check(p.t, files.WriteHeader(&tar.Header{Name: "package/" + file, Mode: 0o644, Size: int64(len(content))}))
			Must(files.Write([]byte(content)))(p.t)
		}
		Check(p.t, files.Close())
		tarball, path := Gzip(archive.Bytes()), fmt.Sprintf("/%s/-/%[1]s-%s.tgz", name, version)
		p.Put(path, tarball)
		sum := sha512.Sum512(tarball)
		integrity := "sha512-" + base64.StdEncoding.EncodeToString(sum[:])
		signed := sha256.Sum256([]byte(name + "@" + version + ":" + integrity))
		signature := base64.StdEncoding.EncodeToString(Must(ecdsa.SignASN1(rand.Reader, p.key, signed[:]))(p.t))
		manifests = append(manifests, fmt.Sprintf(`%q:{"name":%q,"version":%[1]q,"dist":{"tarball":%[3]q,"integrity":%q,"signatures":[{"keyid":"SHA256:test","sig":%q}]}}`,
			version, name, p.URL+path, integrity, signature))
		dates = append(dates, fmt.Sprintf(`%q:"2020-01-01T00:00:00.000Z"`, version))
	}
	p.Put("/"+name, fmt.Appendf(nil, `{"name":%q,"dist-tags":{"latest":%q},"versions":{%s},"time":{%s}}`,
		name, versions[len(versions)-1], strings.Join(manifests, ","), strings.Join(dates, ",")), "Content-Type: application/json")
}

// withoutTUF has npm take its keys from the registry, as it does for any but its own, and keeps it from asking Sigstore first.
const withoutTUF = `
const Module = require("module"), load = Module._load;
const getTarget = async () => { throw Object.assign(new Error("none"), {code: "TUF_FIND_TARGET_ERROR"}); };
Module._load = (name, ...rest) => name === "@sigstore/tuf" ? {initTUF: async () => ({getTarget})} : load(name, ...rest);`

func TestNPMClientsAgreeWithTheUpstream(t *testing.T) {
	t.Parallel()
	Program(t, "pnpm", ".ci/install")
	for client, c := range map[string]struct {
		lockfile string
		frozen   []string
		// quirk is the one way with Content-Encoding that works straight: npm decodes a tarball, and pnpm does not.
		quirk Quirk
	}{
		"npm": {"package-lock.json", []string{"ci"}, Compresses},
		"pnpm": {"pnpm-lock.yaml", []string{"install", "--frozen-lockfile"}, Rewrites(func(r *http.Request, answer *httptest.ResponseRecorder) {
			if strings.HasSuffix(r.URL.Path, ".tgz") {
				answer.Header().Set("Content-Encoding", "gzip")
			}
		})},
	} {
		t.Run(client, func(t *testing.T) {
			t.Parallel()
			s := newOddSite(t, v1.Format_FORMAT_NPM, Hangs, Hangs)
			packages, straight, through := newSignedPackages(t, s.upstream), s.upstream.URL, s.URL+"/npm/odd/all"
			s.upstream.Behave(c.quirk)
			var project Shell
			install := func(lockfile string, command ...string) func(string) string {
				return func(url string) string {
					files := npmProject("app", "1.0.0", `"leaf":"^1.0.0"`, "0")
					if files[".npmrc"] = "registry=" + url + "/\n"; lockfile != "" {
						files[c.lockfile] = strings.ReplaceAll(lockfile, straight, url)
					}
					project = npmShell(t, s.Registry).In("app", files).With("npm_config_fetch_timeout=120000")
					project.Run(client, command...)
					return project.Run("node", "-p", `require("leaf")`)
				}
			}
			packages.offer("leaf", "1.0.0")
			agree(t, "a first install", "leaf 1.0.0", straight, through, install("", "install"))

			packages.offer("leaf", "1.0.0", "1.0.1")
			install("", "install")(straight)
			want := agree(t, "a lockfile that is newer than the cache", "leaf 1.0.1", straight, through, install(project.Read(c.lockfile), c.frozen...))

			s.expire()
			for _, quirk := range []Quirk{Answers(http.StatusOK, `{"versions":{"1.0.1":nul}}`), Answers(http.StatusServiceUnavailable, "")} {
				s.upstream.Behave(quirk)
				Equal(t, "an install after the upstream has gone bad", install("", "install")(through), want)
			}
		})
	}
}

func TestNPMAuditsSignaturesAsWithTheUpstream(t *testing.T) {
	t.Parallel()
	s := newOddSite(t, v1.Format_FORMAT_NPM)
	newSignedPackages(t, s.upstream).offer("leaf", "1.0.0")
	dependencies := `"leaf":"^1.0.0"`
	audit := func(url string) string {
		files := npmProject("app", "1.0.0", dependencies, "0")
		files[".npmrc"], files["preload.js"] = "registry="+url+"/\n", withoutTUF
		project := npmShell(t, s.Registry).In("app", files)
		project.Run("npm", "install")
		_, verdict, _ := strings.Cut(project.With("NODE_OPTIONS=--require ./preload.js").Run("npm", "audit", "signatures"), "\n")
		return verdict
	}
	want := agree(t, "the audit", "1 package has a verified registry signature", s.upstream.URL, s.URL+"/npm/odd/all", audit)
	Equal(t, "the audit through the remote repository", audit(s.URL+"/npm/odd/cache"), want)

	npmShell(t, s.Registry, "odd/all").In("ours", npmProject("ours", "1.0.0", "", "0")).Run("npm", "publish")
	dependencies += `,"ours":"^1.0.0"`
	Equal(t, "the audit with a hosted package", strings.TrimSpace(audit(s.URL+"/npm/odd/all")), "2 packages have verified registry signatures")
}

// installs returns a function that installs a package from a URL with an empty cache, and says what it got.
func (s *oddSite) installs(name string) func(url string) string {
	return func(url string) string {
		project := s.npmAt(url, "", npmProject("app", "1.0.0", "", "0"))
		project.Run("npm", "install", name)
		return project.Run("node", "-p", fmt.Sprintf("require(%q)", name))
	}
}

func (s *oddSite) npmAt(url, token string, files map[string]string) Shell {
	if files[".npmrc"] = "registry=" + url + "/\n"; token != "" {
		files[".npmrc"] += strings.TrimPrefix(url, "http:") + "/:_authToken=" + token + "\n"
	}
	return npmShell(s.t, s.Registry).In("project", files)
}

func TestADeadTarballHostCostsNPMOnlyItsOwnPackages(t *testing.T) {
	t.Parallel()
	s, dead := newOddSite(t, v1.Format_FORMAT_NPM), NewUpstream(t)
	dead.Fail(http.StatusServiceUnavailable)
	packages, straight, through := newSignedPackages(t, s.upstream), s.upstream.URL, s.URL+"/npm/odd/all"
	packages.offer("leaf", "1.0.0")
	var lost []string
	for number := range 8 { // More failures than open a breaker.
		lost = append(lost, fmt.Sprint("lost", number))
		s.upstream.Put("/"+lost[number], fmt.Appendf(nil, `{"name":%q,"dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":
			{"name":%[1]q,"version":"1.0.0","dist":{"tarball":"%s/%[1]s/-/%[1]s-1.0.0.tgz"}}}}`, lost[number], dead.URL))
	}
	for _, url := range []string{straight, through} {
		for _, name := range lost {
			s.npmAt(url, "", map[string]string{}).Fail("503", "npm", "pack", name)
		}
	}
	Equal(t, "the dead host was spared some requests", len(dead.Requests("")) < 2*len(lost), true)
	agree(t, "a package on a host that lives", "leaf 1.0.0", straight, through, s.installs("leaf"))
}

func TestAForkDoesNotTakeAPackageFromNPM(t *testing.T) {
	t.Parallel()
	s := newOddSite(t, v1.Format_FORMAT_NPM)
	straight, through := s.upstream.URL, s.URL+"/npm/odd/all"
	newSignedPackages(t, s.upstream).offer("debug", "1.0.0")
	s.installs("debug")(through)
	fork := s.npmAt(through, s.Token(t, "forker", "publisher:odd"), npmProject("debug", "2.0.0", "", `"fork"`))
	fork.Fail("have the name added to --merge or --reserve", "npm", "publish")
	agree(t, "the package after the refusal", "debug 1.0.0", straight, through, s.installs("debug"))

	NewShell(t, s.Registry).Run("stowage", "repo", "update", "odd/all", "--merge", "debug")
	fork.Run("npm", "publish")
	Equal(t, "the package after the way out", s.installs("debug")(through), "fork\n")
}

func TestNPMShowsWhyItFindsNothing(t *testing.T) {
	t.Parallel()
	s := newOddSite(t, v1.Format_FORMAT_NPM)
	straight, through, admin := s.upstream.URL, s.URL+"/npm/odd/all", NewShell(t, s.Registry)
	newSignedPackages(t, s.upstream).offer("leaf", "1.0.0")
	for _, member := range s.members {
		admin.Run("stowage", "repo", "update", member.GetRepository(), "--public=false")
	}
	s.npmAt(through, "", map[string]string{}).Fail("is public, but the members", "npm", "install", "leaf")
	reader := s.npmAt(through, s.Token(t, "newcomer", "reader:odd/all"), npmProject("app", "1.0.0", "", "0"))
	reader.Fail("odd/all has members that you cannot read", "npm", "install", "leaf")

	admin.Run("stowage", "grant", "set", "newcomer", "reader:odd/cache")
	reader.Run("npm", "install", "leaf")
	Equal(t, "the package with the role that was missing", reader.Run("node", "-p", `require("leaf")`), s.installs("leaf")(straight))
}

// offerOddMaven fills the upstream with org.odd, whose files have no .sha1 but for one that is wrong.
func offerOddMaven(t *testing.T, upstream *Upstream) {
	put := func(files map[string][]byte, rename ...string) {
		for path, content := range files {
			upstream.Put("/"+strings.NewReplacer(rename...).Replace(path), content)
		}
	}
	for _, version := range []string{"20010101", "2.4"} {
		put(mavenRelease(t, "odd", "org.odd", "dated", version, ""))
		put(mavenRelease(t, "odd", "org.odd", "unlisted", version, ""))
	}
	put(mavenRelease(t, "odd", "org.odd", "probed", "1.0", "<!-- do_not_remove: published-with-gradle-metadata -->"))
	// As on JitPack. Gradle looks for such a build in the snapshot's folder, and Maven in one of its own.
	built := mavenRelease(t, "odd", "org.odd", "built", "main-SNAPSHOT", "")
	put(built, "built-main-SNAPSHOT", "built-main-a1b2c3d4e5-1")
	put(built, "main-SNAPSHOT", "main-a1b2c3d4e5-1")
	put(mavenRelease(t, "odd", "org.odd", "missummed", "1.0", ""))
	put(map[string][]byte{
		"org/odd/missummed/1.0/missummed-1.0.jar.sha1": fmt.Appendf(nil, "%x", sha1.Sum(nil)),
		"org/odd/dated/maven-metadata.xml": []byte(`<metadata><versioning><latest>2.4</latest><release>2.4</release><versions>
			<version>20010101</version><version>2.4</version></versions><lastUpdated>20200101000000</lastUpdated></versioning></metadata>`),
		"org/odd/built/main-SNAPSHOT/maven-metadata.xml": []byte(`<metadata><versioning><snapshot><timestamp>a1b2c3d4e5</timestamp>
			<buildNumber>1</buildNumber></snapshot><lastUpdated>20200101000000</lastUpdated></versioning></metadata>`),
	})
	upstream.Put("/org/odd/unlisted/", []byte(`<html><a href="2.4/">2.4/</a><a href="20010101/">20010101/</a></html>`), "Content-Type: text/html")
}

// jarsBelow lists each with its digest.
func jarsBelow(t *testing.T, dir string) (list string) {
	Check(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".jar") {
			list += filepath.Base(path) + " " + Digest(Must(os.ReadFile(path))(t)) + "\n"
		}
		return err
	}))
	return list
}

func TestMavenAgreesWithTheUpstream(t *testing.T) {
	t.Parallel()
	s := newOddSite(t, v1.Format_FORMAT_MAVEN)
	offerOddMaven(t, s.upstream)
	s.upstream.Handle("*", http.FileServer(http.Dir(mavenDebian)).ServeHTTP)
	var dependencies string
	for artifact, version := range map[string]string{"dated": "RELEASE", "built": "main-SNAPSHOT", "missummed": "1.0"} {
		dependencies += mavenDependency("org.odd", artifact, version)
	}
	// Central's definition has no snapshots.
	const snapshots = "<repositories><repository><id>any</id><url>http://127.0.0.1:1</url></repository></repositories>"
	pom := mavenPOM("app", "1", strings.ReplaceAll(dependencies, "</dependencies><dependencies>", "")+snapshots)
	agree(t, "the jars", "dated-2.4.jar", s.upstream.URL, s.URL+"/maven/odd/all/", func(url string) string {
		if url == s.upstream.URL {
			user := mavenNewClient(t, s.Registry, "mvn39", "main/maven", url, map[string]string{"pom.xml": pom})
			user.Run("mvn39", user.args("compile")...)
			return jarsBelow(t, filepath.Join(user.Home, ".m2/repository/org/odd"))
		}
		user := mavenNewClient(t, s.Registry, "mvn39", "odd/all", url, map[string]string{"pom.xml": pom})
		refusal, _ := user.Command("mvn39", user.args("compile")...).CombinedOutput()
		command := regexp.MustCompile("`stowage (repo accept [^`]+)`").FindSubmatch(refusal)
		if command == nil {
			t.Fatalf("Maven shows no way past the wrong .sha1:\n%s", refusal)
		}
		user.Run("stowage", strings.Fields(string(command[1]))...)
		user.Run("mvn39", user.args("-U", "--strict-checksums", "compile")...)
		return jarsBelow(t, filepath.Join(user.Home, ".m2/repository/org/odd"))
	})
}

func TestGradleAgreesWithTheUpstream(t *testing.T) {
	t.Parallel()
	s := newOddSite(t, v1.Format_FORMAT_MAVEN)
	offerOddMaven(t, s.upstream)
	agree(t, "the jars", "unlisted-2.4.jar", s.upstream.URL, s.URL+"/maven/odd/all", func(url string) string {
		user := gradleShell(t, s.Registry, "", map[string]string{"settings.gradle": "", "build.gradle": fmt.Sprintf(`
repositories { maven { url = %q; allowInsecureProtocol = true; metadataSources { mavenPom(); artifact() } } }
configurations { odd }
dependencies { odd 'org.odd:probed:1.0', 'org.odd:built:main-SNAPSHOT', 'org.odd:unlisted:2.+', 'org.odd:dated:2.+' }
tasks.register('collect', Copy) { from configurations.odd; into 'resolved' }`, url)})
		user.Run("gradle", "collect")
		return jarsBelow(t, filepath.Join(user.Dir, "resolved"))
	})
}
