package maven_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/testenv"
)

const (
	day         = 24 * time.Hour
	metadataTTL = 5 * time.Minute
	libMetadata = libDir + "maven-metadata.xml"
	blockReason = "steals tokens"
)

// site has a hosted repository, a remote one, and a virtual one that asks the
// remote first and reserves the group com.acme for the hosted.
type site struct {
	own, cache, all repo
	t               *testing.T
	upstream        *testenv.Upstream
	// clock is set only by runTimed.
	clock *clockwork.FakeClock
}

func newSite(own repo) site {
	s := site{own: own, t: own.t}
	s.cache, s.upstream = s.addRemote("cache")
	s.all = s.addVirtual("all", &v1.Member{Repository: s.cache.name},
		&v1.Member{Repository: own.name, TakesPublishes: true, ReservedNames: []string{"com.acme:*"}})
	return s
}

type siteCases map[string]func(site)

var quiet = testenv.Settings{"log_level": "error"}

func (c siteCases) run(t *testing.T) {
	t.Helper()
	all := cases{}
	for name, test := range c {
		all[name] = func(_ *testing.T, r repo) { test(newSite(r)) }
	}
	all.run(t, quiet)
}

// runTimed gives each transport a clock of its own, which EachTransport cannot.
func (c siteCases) runTimed(t *testing.T) {
	t.Helper()
	t.Parallel()
	for transport, split := range map[string]bool{"in-process": false, "socket": true} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			clock := clockwork.NewFakeClockAt(time.Now().Truncate(time.Second))
			registry := testenv.Start(t, testenv.Options{Split: split, Clock: clock, Settings: quiet})
			for name, test := range c {
				t.Run(name, func(t *testing.T) {
					s := newSite(newRepo(t, registry))
					s.clock = clock
					test(s)
				})
			}
		})
	}
}

// beside names a repository in the same namespace.
func (r repo) beside(name string) repo {
	namespace, _, _ := strings.Cut(r.name, "/")
	r.name = namespace + "/" + name
	r.root = "/maven/" + r.name + "/"
	return r
}

func (s site) addRemote(name string) (repo, *testenv.Upstream) {
	r, upstream := s.own.beside(name), testenv.NewUpstream(s.t)
	r.CreateRemote(s.t, r.name, v1.Format_FORMAT_MAVEN, &v1.RemoteSettings{UpstreamUrl: upstream.URL})
	return r, upstream
}

func (s site) addVirtual(name string, members ...*v1.Member) repo {
	r := s.own.beside(name)
	r.CreateVirtual(s.t, r.name, v1.Format_FORMAT_MAVEN, members...)
	return r
}

// both are the two ways to the upstream.
func (s site) both() []repo { return []repo{s.cache, s.all} }

func (s site) passTTL() { s.clock.Advance(metadataTTL + time.Second) }

func (s site) block(pkg, versions string) {
	s.t.Helper()
	testenv.Must(s.own.Admin.Remotes.SetBlock(s.t.Context(), &v1.SetBlockRequest{
		Repository: s.cache.name, Block: &v1.Block{Package: pkg, Versions: versions, Reason: blockReason},
	}))(s.t)
}

func (s site) setMinAge(age time.Duration, exceptions ...string) {
	s.t.Helper()
	testenv.Must(s.own.Admin.Repositories.UpdateRepository(s.t.Context(), &v1.UpdateRepositoryRequest{
		Repository: s.cache.name, Remote: &v1.RemoteSettings{UpstreamUrl: s.upstream.URL, MinAge: durationpb.New(age), MinAgeExceptions: exceptions},
	}))(s.t)
}

// reader is the header of a new principal who can read only these.
func (s site) reader(of ...repo) string {
	var grants []string
	for _, r := range of {
		grants = append(grants, "reader:"+r.name)
	}
	return testenv.As(s.own.Token(s.t, fmt.Sprint("reader", repos.Add(1)), grants...))
}

// asked counts the upstream's requests for exactly this path.
func (s site) asked(path string) int { return len(s.upstream.Requests("/" + path + "?")) }

// offer puts a file and its .sha1 on an upstream.
func offer(upstream *testenv.Upstream, path, content string, headers ...string) {
	upstream.Put("/"+path, []byte(content), headers...)
	upstream.Put("/"+path+".sha1", []byte(sums(content)[".sha1"]+"  a name\n"))
}

// offerLib puts versions of com.example:lib on an upstream, and lists only those.
func offerLib(upstream *testenv.Upstream, versions ...string) {
	for _, version := range versions {
		offer(upstream, lib(version, ".jar"), "public "+version)
		offer(upstream, lib(version, ".pom"), jarPOM)
	}
	offer(upstream, libMetadata, versionList(versions...))
}

func versionList(versions ...string) string {
	return "<metadata><versioning><versions><version>" + strings.Join(versions, "</version><version>") + "</version></versions></versioning></metadata>"
}

func pluginList(artifactOf map[string]string) string {
	var text strings.Builder
	for prefix, artifact := range artifactOf {
		fmt.Fprintf(&text, "<plugin><prefix>%s</prefix><artifactId>%s</artifactId></plugin>", prefix, artifact)
	}
	return "<metadata><plugins>" + text.String() + "</plugins></metadata>"
}

const (
	libSnapshot      = libDir + "1-SNAPSHOT/"
	libSnapshotIndex = libSnapshot + "maven-metadata.xml"
)

// offerBuild puts one build of com.example:lib:1-SNAPSHOT on an upstream, and returns its jar's path.
func offerBuild(upstream *testenv.Upstream, number int, headers ...string) string {
	value := fmt.Sprint("1-20240101.120000-", number)
	offer(upstream, libSnapshot+"lib-"+value+".jar", fmt.Sprint("build ", number), headers...)
	offer(upstream, libSnapshot+"lib-"+value+".pom", jarPOM, headers...)
	offer(upstream, libSnapshotIndex, fmt.Sprintf(`<metadata><versioning>
<snapshot><timestamp>20240101.120000</timestamp><buildNumber>%d</buildNumber></snapshot><snapshotVersions>
<snapshotVersion><extension>jar</extension><value>%s</value></snapshotVersion>
<snapshotVersion><extension>pom</extension><value>%[2]s</value></snapshotVersion>
<snapshotVersion><extension>zip</extension><value>../../other</value></snapshotVersion>
</snapshotVersions></versioning></metadata>`, number, value))
	return libSnapshot + "lib-" + value + ".jar"
}

// serves wants the content, and every checksum of it.
func (r repo) serves(path, content string) {
	r.t.Helper()
	testenv.Equal(r.t, "digest of "+path, testenv.Digest([]byte(r.read(path))), testenv.Digest([]byte(content)))
	for suffix, sum := range sums(content) {
		testenv.Equal(r.t, path+suffix, r.read(path+suffix), sum)
	}
}

// checkedMetadata wants the checksums to be those of the text that is served.
func (r repo) checkedMetadata(directory string) metadata {
	r.t.Helper()
	r.serves(directory+"maven-metadata.xml", r.read(directory+"maven-metadata.xml"))
	return r.metadata(directory)
}

func (r repo) lists(versions ...string) metadata {
	r.t.Helper()
	found := r.checkedMetadata(libDir)
	testenv.Equal(r.t, "versions in "+r.name, found.Versions, versions)
	return found
}

// refuses wants one answer to a GET and a HEAD of the file, and to a GET of its .sha1.
func (r repo) refuses(path string, status int, texts ...string) {
	r.t.Helper()
	r.get(path).Want(status, texts...)
	r.get(path+".sha1").Want(status, texts...)
	r.send(http.MethodHead, path, "").Want(status)
}
