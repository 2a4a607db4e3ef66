package e2e

import (
	"crypto/sha1"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stowage-registry/stowage/app/localpg"
	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

func emptyIndex(note string) []byte {
	return fmt.Appendf(nil, `{"schemaVersion":2,"mediaType":"application/vnd.oci.image.index.v1+json",`+
		`"manifests":[],"annotations":{"note":%q}}`, note)
}

// Each round reads what the last one has left in the reader's caches.
func TestAReadOnAnotherReplicaSeesEveryWrite(t *testing.T) {
	t.Parallel()
	const rounds, roundsPerPackage = 1000, 50
	here := Start(t, Options{})
	there := Start(t, Options{Split: true, Settings: here.Settings})
	for name, round := range map[string]func(t *testing.T, n int){
		"an npm version": func(t *testing.T, n int) {
			name, version := fmt.Sprint("lib", n/roundsPerPackage), fmt.Sprint("1.0.", n)
			npmPublish(t, here, name, version, []byte(version), "", "latest")
			there.Do(t, "GET", "/npm/main/npm/"+name, nil).Want(200, `"latest":"`+version+`"`)
		},
		"a Maven version": func(t *testing.T, n int) {
			name := fmt.Sprint("lib", n/roundsPerPackage)
			pom := fmt.Sprintf("%sg/%s/%d/%[2]s-%[3]d.pom", mavenRoot, name, n)
			here.Do(t, "PUT", pom, []byte("<project><packaging>pom</packaging></project>")).Want(201)
			metadata := mavenRoot + "g/" + name + "/maven-metadata.xml"
			text := here.Do(t, "GET", metadata, nil).Want(200, fmt.Sprintf("<release>%d<", n)).Body
			there.Do(t, "GET", metadata+".sha1", nil).Want(200, fmt.Sprintf("%x", sha1.Sum(text)))
		},
		"a tag": func(t *testing.T, n int) {
			const tag = "/v2/main/oci/app/manifests/stable"
			index := emptyIndex(fmt.Sprint(n))
			here.Do(t, "PUT", tag, index).Want(201)
			there.Do(t, "GET", tag, nil).Want(200, string(index))
		},
		"a revocation": func(t *testing.T, _ int) {
			token := Must(here.Admin.Auth.CreateToken(t.Context(), &v1.CreateTokenRequest{Principal: "ci"}))(t)
			there.Do(t, "GET", "/v2/", nil, As(token.GetSecret())).Want(200)
			Must(here.Admin.Auth.RevokeToken(t.Context(), &v1.RevokeTokenRequest{Id: token.GetToken().GetId()}))(t)
			there.Do(t, "GET", "/v2/", nil, As(token.GetSecret())).Want(401, "revoked")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for n := range rounds {
				round(t, n)
			}
		})
	}
}

func TestAnotherReplicaEnforcesANewRuleAtOnce(t *testing.T) {
	t.Parallel()
	const jar = "/maven/main/cache/g/a/1/a-1.jar"
	here, upstream := Start(t, Options{}), NewUpstream(t)
	there := Start(t, Options{Split: true, Settings: here.Settings})
	upstream.Put("/g/a/1/a-1.jar", []byte("classes"))
	here.CreateRemote(t, "main/cache", v1.Format_FORMAT_MAVEN, &v1.RemoteSettings{UpstreamUrl: upstream.URL})
	admin, reader := NewShell(t, here), As(here.Token(t, "ci", "reader:main"))
	for _, step := range []struct {
		command []string
		caller  string
		status  int
	}{
		{[]string{"repo", "update", "main/cache", "--public"}, Anonymous, 200},
		{[]string{"repo", "update", "main/cache", "--public=false"}, Anonymous, 401},
		{[]string{"block", "add", "main/cache", "g:a", "--reason", "malware"}, reader, 403},
		{[]string{"block", "remove", "main/cache", "g:a"}, reader, 200},
		{[]string{"principal", "disable", "ci"}, reader, 401},
		{[]string{"principal", "enable", "ci"}, reader, 200},
		{[]string{"grant", "remove", "ci", "main"}, reader, 403},
		{[]string{"repo", "delete", "main/cache", "--destructive"}, As(AdminToken), 404},
	} {
		there.Do(t, "GET", jar, nil, step.caller)
		admin.Run("stowage", step.command...)
		there.Do(t, "GET", jar, nil, step.caller).Want(step.status)
	}
}

// primaryAndStandby returns the URL of each, and one that names both.
func primaryAndStandby(t *testing.T) (primary, standby, both string) {
	t.Helper()
	EmptyDatabaseURL(t) // Without an installed PostgreSQL, a start would download one.
	start := func(dir string, options ...string) *localpg.Server {
		return Must(localpg.Start(t.Context(), localpg.Config{
			Dir: dir, Log: slog.New(slog.DiscardHandler), Options: append(options, "fsync=off"),
		}))(t)
	}
	first, second := filepath.Join(t.TempDir(), "postgres"), filepath.Join(t.TempDir(), "postgres")
	Check(t, start(first).Stop())
	NewShell(t, nil).Run("cp", "-a", first, second)
	Check(t, os.WriteFile(filepath.Join(second, "standby.signal"), nil, 0o644))

	leader := start(first, "synchronous_standby_names=*")
	t.Cleanup(func() { Check(t, leader.Stop()) })
	follower := start(second, "primary_conninfo="+leader.URL("postgres"))
	t.Cleanup(func() { Check(t, follower.Stop()) })

	primary, standby = leader.URL("postgres"), follower.URL("postgres")
	options := Must(url.Parse(primary))(t).Query()
	options.Set("host", options.Get("host")+","+Must(url.Parse(standby))(t).Query().Get("host"))
	return primary, standby, "postgres:///postgres?" + options.Encode()
}

func TestPoolsLeaveADemotedServer(t *testing.T) {
	t.Parallel()
	primary, standby, both := primaryAndStandby(t)
	r := Start(t, Options{Settings: Settings{"database_url": both, "log_level": "error"}})
	pushJar(t, r, "before")
	wantJars(t, r, "before")

	// The old primary keeps its connections, and takes no more writes.
	Column[bool](t, primary, `ALTER SYSTEM SET default_transaction_read_only = on`)
	Column[bool](t, primary, `SELECT pg_reload_conf()`)
	Eventually(t, "the primary is demoted", func() bool {
		return Column[string](t, primary, `SHOW default_transaction_read_only`)[0] == "on"
	})
	for range 20 {
		refusal := r.Do(t, "PUT", jarNamed("during"), []byte("classes")).Want(503, "database is unavailable")
		Equal(t, "it says when to retry", refusal.Header.Get("Retry-After") != "", true)
	}
	r.Do(t, "GET", "/readyz", nil).Want(503, "database")

	Equal(t, "promoted", Column[bool](t, standby, `SELECT pg_promote()`), []bool{true})
	r.Do(t, "GET", "/readyz", nil).Want(200)
	pushJar(t, r, "after")
	wantJars(t, r, "before", "after")
	Equal(t, "packages on the new primary", Column[string](t, standby, `SELECT name FROM packages ORDER BY 1`),
		[]string{"g:after", "g:before"})
}

// BenchmarkReadsOnTwoReplicas compares two replicas of this release with two of 0.1,
// which answered from their caches without asking the database what had changed.
func BenchmarkReadsOnTwoReplicas(b *testing.B) {
	const clients, turns, turn = 32, 5, 2 * time.Second
	paths := map[string]string{
		"manifest": "/v2/main/oci/app/manifests/v1", "packument": "/npm/main/npm/lib", "jar": jarNamed("lib"),
	}
	start := func(program string) (replicas []*Registry) {
		settings := Settings{
			"listen": "127.0.0.1:0", "admin_token": AdminToken, "data_dir": b.TempDir(), "database_url": EmptyDatabaseURL(b),
		}
		for range 2 {
			replicas = append(replicas, &Registry{URL: ServeProgram(b, program, settings).URL})
		}
		r := replicas[0]
		r.Do(b, "PUT", paths["manifest"], emptyIndex("read")).Want(201)
		r.Do(b, "PUT", paths["jar"], Bytes("jar", 64<<10)).Want(201)
		Must(r.Try(b, "PUT", paths["packument"], npmDocument("lib", "1.0.0", []byte("code"), "", "latest")))(b).Want(201)
		return replicas
	}
	read := func(b *testing.B, replicas []*Registry, path string) float64 {
		var reads atomic.Int64
		var running sync.WaitGroup
		deadline := time.Now().Add(turn)
		for client := range clients {
			running.Go(func() {
				for ; time.Now().Before(deadline); reads.Add(1) {
					reply, err := replicas[client%2].Try(b, "GET", path, http.NoBody, "Accept-Encoding: gzip")
					if err != nil || reply.StatusCode != http.StatusOK {
						b.Errorf("a read failed: %v, %s", err, reply.Body)
						return
					}
				}
			})
		}
		running.Wait()
		return float64(reads.Load()) / turn.Seconds()
	}
	before, now := start(ReleaseBinary(b, release01)), start(Binary(b))
	for name, path := range paths {
		b.Run(name, func(b *testing.B) {
			var old, current float64
			for range turns {
				old, current = old+read(b, before, path)/turns, current+read(b, now, path)/turns
			}
			b.ReportMetric(old, "reads/s-in-0.1")
			b.ReportMetric(current, "reads/s")
			b.ReportMetric(current/old, "ratio")
			b.ReportMetric(0, "ns/op")
		})
	}
}
