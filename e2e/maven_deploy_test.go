package e2e

import (
	"bytes"
	"crypto/md5"
	"crypto/sha1"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"

	. "github.com/stowage-registry/stowage/internal/testenv"
)

func sha1Of(text string) []byte { return fmt.Appendf(nil, "%x", sha1.Sum([]byte(text))) }

func metadataOf(version string) []byte {
	return fmt.Appendf(nil, "<metadata><versioning><release>%s</release><versions><version>%[1]s</version></versions></versioning></metadata>", version)
}

func TestAFileWhoseChecksumFailsIsTakenBack(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{})
	ci := As(r.Token(t, "ci", "publisher:main"))
	for artifact, first := range map[string]string{"alone": "", "with-pom": ".pom"} {
		stem := fmt.Sprintf("%sg/%s/1/%[2]s-1", mavenRoot, artifact)
		metadata := mavenRoot + "g/" + artifact + "/maven-metadata.xml"
		if first != "" {
			r.Do(t, "PUT", stem+first, []byte("<project/>"), ci).Want(201)
		}
		r.Do(t, "PUT", stem+".jar", []byte("cl@sses"), ci).Want(201)
		r.Do(t, "PUT", stem+".jar.sha1", sha1Of("classes"), ci).Want(400, "taken back")
		r.Do(t, "GET", stem+".jar", nil).Want(404)
		r.Do(t, "GET", stem+".jar.sha1", nil).Want(404)

		// Maven goes on after a refused checksum.
		r.Do(t, "PUT", stem+".pom", []byte("<project/>"), ci).Want(201)
		r.Do(t, "PUT", metadata, metadataOf("1"), ci).Want(400, artifact+"-1.jar", "deploy again")
		r.Do(t, "PUT", metadata, bytes.Replace(metadataOf("1"), []byte("<release>1"), []byte("<release>2"), 1), ci).Want(400, "deploy again")
		r.Do(t, "PUT", metadata, metadataOf("1")).Want(201)
		r.Do(t, "GET", metadata, nil).Want(404)

		r.Do(t, "PUT", stem+".jar", []byte("classes"), ci).Want(201)
		r.Do(t, "PUT", stem+".jar.sha1", sha1Of("classes"), ci).Want(201)
		r.Do(t, "PUT", metadata, metadataOf("1"), ci).Want(201)
		r.Do(t, "GET", stem+".jar", nil).Want(200, "classes")
		r.Do(t, "GET", metadata, nil).Want(200, "<release>1<")
	}
}

func TestALaterChecksumCannotRemoveAnEstablishedFile(t *testing.T) {
	t.Parallel()
	clock := clockwork.NewFakeClockAt(time.Now())
	r := Start(t, Options{Clock: clock})
	ci, other := As(r.Token(t, "ci", "publisher:main")), As(r.Token(t, "other", "publisher:main"))
	for name, c := range map[string]struct {
		header, sender string
		then           func(jar string)
	}{
		"by-a-checksum": {"", ci, func(jar string) {
			r.Do(t, "PUT", jar+".md5", fmt.Appendf(nil, "%x", md5.Sum([]byte("classes"))), ci).Want(201)
		}},
		"by-a-header": {"X-Checksum-Sha1: " + string(sha1Of("classes")), ci, func(string) {}},
		"by-the-metadata": {"", ci, func(string) {
			r.Do(t, "PUT", mavenRoot+"g/by-the-metadata/maven-metadata.xml", metadataOf("1"), ci).Want(201)
		}},
		"by-a-refused-upload": {"", ci, func(jar string) { r.Do(t, "PUT", jar, []byte("something else"), ci).Want(409) }},
		"by-the-same-upload":  {"", ci, func(jar string) { r.Do(t, "PUT", jar, []byte("classes"), ci).Want(201) }},
		"by-a-pin":            {"", ci, func(string) { adminOf(t, r).run("version pin main/maven g:by-a-pin 1") }},
		"by-time":             {"", ci, func(string) { clock.Advance(11 * time.Minute) }},
		"of-another":          {"", other, func(string) {}},
	} {
		jar, headers := jarNamed(name), []string{ci}
		if c.header != "" {
			headers = append(headers, c.header)
		}
		r.Do(t, "PUT", jar, []byte("classes"), headers...).Want(201)
		c.then(jar)
		r.Do(t, "PUT", jar+".sha1", sha1Of("something else"), c.sender).Want(400, "checksum mismatch")
		r.Do(t, "GET", jar, nil).Want(200, "classes")
		r.Do(t, "PUT", jar, []byte("something else"), c.sender).Want(409)
	}
}

func TestADamagedSnapshotGivesWayToTheOneThatItOverwrote(t *testing.T) {
	t.Parallel()
	const jar = mavenRoot + "g/a/1-SNAPSHOT/a-1-SNAPSHOT.jar"
	r := Start(t, Options{})
	r.Do(t, "PUT", jar, []byte("monday")).Want(201)
	r.Do(t, "PUT", jar, []byte("tu#sday")).Want(201)
	r.Do(t, "PUT", jar+".sha1", sha1Of("tuesday")).Want(400, "taken back")
	r.Do(t, "PUT", jar+".sha1", sha1Of("tuesday")).Want(400, "stays")
	r.Do(t, "GET", jar, nil).Want(200, "monday")
}

func TestMavenFailsADeployWhoseJarWasDamaged(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{})
	proxy := NewFaultProxy(t, r.URL)
	proxy.Inject("lib-1.0.jar", func(w http.ResponseWriter, request *http.Request, forward http.Handler) {
		body, _ := io.ReadAll(request.Body)
		request.Body = io.NopCloser(bytes.NewReader(bytes.Replace(body, []byte("PK"), []byte("pk"), 1)))
		forward.ServeHTTP(w, request)
	})
	author := mavenNewClient(t, &Registry{URL: proxy.URL, BackendURL: r.URL}, "mvn39", "main/maven", "file://"+mavenDebian, map[string]string{
		"pom.xml": mavenPOM("lib", "1.0", ""), "src/main/java/Lib.java": "public class Lib {}",
	})
	// With the credentials sent at once, the first request is the one that is stored.
	const preemptive = "-Daether.connector.http.preemptiveAuth=true"
	author.Fail("Failed to deploy metadata", "mvn39", author.args("deploy", preemptive)...)
	author.run("deploy", preemptive)
	stored := r.Do(t, "GET", mavenRoot+"com/example/lib/1.0/lib-1.0.jar", nil).Want(200).Body
	Equal(t, "the jar", Digest(stored), Digest([]byte(author.Read("target/lib-1.0.jar"))))
}

func TestAVersionWithNoMainFileIsListedOnceItsDeployHasEnded(t *testing.T) {
	t.Parallel()
	const artifact = mavenRoot + "g/native/"
	r := Start(t, Options{})
	for _, version := range []string{"1", "2", "3-SNAPSHOT"} {
		r.Do(t, "PUT", artifact+version+"/native-"+version+".pom", []byte("<project/>")).Want(201)
		r.Do(t, "PUT", artifact+version+"/native-"+version+"-linux.jar", []byte(version)).Want(201)
	}
	r.Do(t, "GET", artifact+"maven-metadata.xml", nil).Want(404)
	r.Do(t, "PUT", artifact+"maven-metadata.xml", metadataOf("1")).Want(201)
	r.Do(t, "PUT", artifact+"3-SNAPSHOT/maven-metadata.xml", []byte("<metadata/>")).Want(201)
	listed := string(r.Do(t, "GET", artifact+"maven-metadata.xml", nil).Want(200, "<release>1<", "<latest>3-SNAPSHOT<").Body)
	Equal(t, "the deploy under way is listed", strings.Contains(listed, "<version>2<"), false)

	// It stays listed without one of its jars. A version that had a main file needs that.
	r.Do(t, "PUT", artifact+"2/native-2.jar", []byte("main")).Want(201)
	r.Do(t, "PUT", artifact+"maven-metadata.xml", metadataOf("2")).Want(201)
	adminOf(t, r).run("file delete main/maven g:native 1 native-1-linux.jar")
	adminOf(t, r).run("file delete main/maven g:native 2 native-2.jar")
	r.Do(t, "GET", artifact+"maven-metadata.xml", nil).Want(200, "<release>1<")
}
