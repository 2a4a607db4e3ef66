package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	. "github.com/stowage-registry/stowage/internal/testenv"
)

func TestAFlagThatTakesOneValueIsRefusedTwice(t *testing.T) {
	t.Parallel()
	admin := adminOf(t, Start(t, Options{}))
	for line, flag := range map[string]string{
		"repo create main/x --format npm --format=maven":          "--format",
		"repo update main/npm --public --public=false":            "--public",
		"retention set main/npm --keep-newest 50 --keep-newest 5": "--keep-newest",
		"token create ci --ttl 1h --ttl 1000h":                    "--ttl",
		"doctor --config a.yaml --config b.yaml":                  "--config",
	} {
		admin.fail(line, flag+" is given twice")
	}
	admin.run("--json token create ci --json --grant reader:main --grant publisher:main/npm --description --ttl")
}

func TestPublishesGoToTheMemberThatTakesTheirVersion(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{})
	admin := adminOf(t, r)
	admin.run("repo create main/releases --format maven --versions releases")
	admin.run("repo create main/snapshots --format maven --versions snapshots")
	admin.run("repo create main/all --format maven --kind virtual --member releases,snapshots --publish-to releases --publish-to snapshots")
	mavenNewClient(t, r, "mvn39", "main/all", "file://"+mavenDebian, map[string]string{
		"pom.xml":      mavenPOM("parent", "1.0", "<packaging>pom</packaging><modules><module>edge</module></modules>"),
		"edge/pom.xml": mavenPOM("edge", "2.0-SNAPSHOT", "<packaging>pom</packaging>"),
	}).run("deploy")
	Equal(t, "releases", admin.column("package list main/releases", "name"), []string{"com.example:parent"})
	Equal(t, "snapshots", admin.column("package list main/snapshots", "name"), []string{"com.example:edge"})
	r.Do(t, "DELETE", "/maven/main/all/com/example/edge/2.0-SNAPSHOT", nil).Want(204)

	admin.run("repo create main/other --format maven --versions releases")
	admin.fail("repo update main/all --member releases,other --publish-to releases,other", "would get no publishes")
	admin.run("repo create main/js --format npm")
	admin.fail("repo create main/npm-all --format npm --kind virtual --member npm,js --publish-to npm --publish-to js", "since another does")
}

func TestARecreatedMemberTakesTheDeletedOnesPlace(t *testing.T) {
	t.Parallel()
	r, upstream := Start(t, Options{}), NewUpstream(t)
	admin := adminOf(t, r)
	for _, name := range []string{"old", "new"} {
		upstream.Put("/"+name, fmt.Appendf(nil, `{"name":%q,"versions":{"9.9.9":{"dist":{"tarball":"%s/x.tgz"}}}}`, name, upstream.URL))
	}
	admin.run("repo create main/cache --format npm --kind remote --upstream " + upstream.URL)
	admin.run("repo create main/all --format npm --kind virtual --member npm,cache --publish-to npm")
	npmPublish(t, r, "old", "1.0.0", []byte("private"), "", "latest")

	admin.run("repo delete main/npm --destructive", "member of main/all")
	admin.run("repo update main/all --member npm,cache", "main/npm (deleted")
	admin.run("repo create main/npm --format npm")
	npmPublish(t, r, "new", "1.0.0", []byte("private"), "", "latest")
	admin.run("repo update main/all --member npm,cache", "main/npm (takes publishes)")
	r.Do(t, "GET", "/npm/main/all/new", nil).Want(200, `"latest":"1.0.0"`)
	r.Do(t, "GET", "/npm/main/all/old", nil).Want(404)
	Equal(t, "requests for private names", len(upstream.Requests("old"))+len(upstream.Requests("new")), 0)
}

func TestTheCLIKeepsAnUpstreamsUserName(t *testing.T) {
	t.Parallel()
	r, upstream := Start(t, Options{Settings: Settings{"encryption_key": dataSetKey}}), NewUpstream(t)
	admin := adminOf(t, r)
	admin.Shell = admin.In(".", map[string]string{"first": "one", "second": "two"})
	sent := func(version string) string {
		r.Do(t, "GET", "/generic/main/cache/p/"+version+"/f", nil).Want(404)
		request := upstream.Requests("/p/" + version)[0]
		if user, password, isBasic := request.BasicAuth(); isBasic {
			return user + ":" + password
		}
		return request.Header.Get("Authorization")
	}
	admin.run("repo create main/cache --format generic --kind remote --upstream " + upstream.URL + " --upstream-user me --upstream-secret-file first")
	admin.run("repo update main/cache --upstream-secret-file second")
	Equal(t, "after a new password", sent("1"), "me:two")
	elsewhere := "repo update main/cache --upstream " + NewUpstream(t).URL
	admin.fail(elsewhere+" --upstream-secret-file first", "user name is for another host")
	admin.run("repo update main/cache --upstream-user= --upstream-secret-file first")
	Equal(t, "with no user name", sent("2"), "Bearer one")

	output := Must(admin.Command("stowage", strings.Fields(elsewhere)...).CombinedOutput())(t)
	Equal(t, "it says that the credential is dropped", strings.Contains(string(output), "is dropped"), true)
}

func TestConcurrentEditsOfARepositoryAllHold(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{})
	admin := adminOf(t, r)
	// The lock lets both commands read before either can write.
	release := Hold(t, r.DatabaseURL(), `LOCK repositories, retention_policies IN SHARE MODE`)
	var edits sync.WaitGroup
	lines := []string{
		"repo update main/oci --immutable-tags v*", "repo update main/oci --mutable-versions nightly",
		"retention set main/oci --target untagged", "retention set main/oci --keep-matching v*",
	}
	for _, line := range lines {
		edits.Go(func() { admin.run(line) })
	}
	AwaitBlocked(t, r.DatabaseURL(), len(lines))
	release()
	edits.Wait()
	admin.run("repo show main/oci --json", `"v*"`, `"nightly"`)
	admin.run("retention show main/oci", "untagged", "v*")
}

// A second server on loopback stands for Central, and for any repository that a build names.
func TestABuildCannotFetchElsewhereWhatIsBlocked(t *testing.T) {
	t.Parallel()
	site, elsewhere := mavenStartSite(t), NewUpstream(t)
	site.upstream.Handle("*", http.FileServer(http.Dir(mavenDebian)).ServeHTTP)
	for path, content := range mavenRelease(t, "thief", "org.open", "leaf", "2.0", "") {
		elsewhere.Put("/"+path, content)
	}
	elsewhere.Put("/org/open/leaf/maven-metadata.xml",
		[]byte("<metadata><versioning><versions><version>2.0</version></versions></versioning></metadata>"))

	t.Run("maven", func(t *testing.T) {
		user := mavenNewClient(t, site.Registry, "mvn39", "main/all", elsewhere.URL, map[string]string{
			"pom.xml": mavenPOM("app", "1", mavenDependency("org.open", "leaf", "2.0")), "src/main/java/App.java": "public class App {}",
		})
		user.Fail(mavenBlockReason, "mvn39", user.args("compile")...)
	})
	own := fmt.Sprintf("repositories { maven { url = '%s'; allowInsecureProtocol = true } }", elsewhere.URL)
	const collect = `
dependencies { implementation 'org.open:leaf:+' }
tasks.register('collect', Copy) { from configurations.runtimeClasspath; into 'resolved' }`
	for name, files := range map[string]map[string]string{
		"gradle's project": {
			"settings.gradle": "",
			"build.gradle":    "buildscript { " + own + "; dependencies { classpath 'org.open:leaf:+' } }\nplugins { id 'java' }\n" + own + collect,
		},
		"gradle's settings": {
			"settings.gradle": "pluginManagement { " + own + " }\n" +
				"dependencyResolutionManagement { repositoriesMode = RepositoriesMode.FAIL_ON_PROJECT_REPOS; " + own + " }",
			"build.gradle": "plugins { id 'java' }" + collect,
		},
	} {
		t.Run(name, func(t *testing.T) {
			user := gradleShell(t, site.Registry, site.Setup(t, "gradle", "main/all"), files)
			user.Run("gradle", "collect")
			Equal(t, "the jar", user.Read("resolved/leaf-1.0.jar"), site.wanted["org/open/leaf/1.0/leaf-1.0.jar"])
		})
	}
	t.Run("gradle's plugins", func(t *testing.T) {
		gradleShell(t, site.Registry, site.Setup(t, "gradle", "main/all"), map[string]string{
			"settings.gradle": "pluginManagement { " + own + " }", "build.gradle": "plugins { id 'org.open.none' version '1' }",
		}).Fail("stowage", "gradle", "help")
	})
	Equal(t, "requests that went past Stowage", len(elsewhere.Requests("")), 0)
}
