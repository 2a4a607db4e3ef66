package maven_test

import (
	"net/http"
	"testing"

	"github.com/stowage-registry/stowage/internal/testenv"
)

const (
	snapshotDir = libDir + "1.0-SNAPSHOT/"
	build1      = "1.0-20240101.100000-1"
	build2      = "1.0-20240102.100000-2"
)

// build uploads files of one build, each holding its own name.
func (r repo) build(value string, endings ...string) {
	r.t.Helper()
	for _, ending := range endings {
		r.store(snapshotDir+"lib-"+value+ending, "<project>"+value+ending+"</project>")
	}
}

func (r repo) wantNewestJar(value string) {
	r.t.Helper()
	jar := "<project>" + value + ".jar</project>"
	testenv.Equal(r.t, "the plain name", r.read(lib("1.0-SNAPSHOT", ".jar")), jar)
	testenv.Equal(r.t, "its checksum", r.read(lib("1.0-SNAPSHOT", ".jar.sha1")), sums(jar)[".sha1"])
}

func TestSnapshots(t *testing.T) {
	cases{
		"classifiers keep their own builds": func(t *testing.T, r repo) {
			r.build(build1, ".jar", ".pom", "-linux.jar", "-mac.jar")
			r.build(build2, "-mac.jar")
			testenv.Equal(t, "metadata", r.metadata(snapshotDir), metadata{
				Group: "com.example", Artifact: "lib", Version: "1.0-SNAPSHOT", Timestamp: "20240102.100000", BuildNumber: 2,
				Files: []entry{{"", "jar", build1}, {"", "pom", build1}, {"linux", "jar", build1}, {"mac", "jar", build2}},
			})
			testenv.Equal(t, "versions", r.metadata(libDir).Versions, []string{"1.0-SNAPSHOT"})
			r.get(snapshotDir + "lib-" + build1 + "-mac.jar").Want(http.StatusOK)
		},
		"an artifact with a dot in its name": func(t *testing.T, r repo) {
			const directory = "org/acme/core_2.13/1.0-SNAPSHOT/"
			for _, ending := range []string{".jar", ".pom"} {
				r.store(directory+"core_2.13-"+build1+ending, jarPOM)
			}
			for _, name := range []string{directory + "maven-metadata.xml", "org/acme/core_2.13/maven-metadata.xml"} {
				r.store(name, versionList("1.0-SNAPSHOT"))
				r.store(name+".sha1", sums(versionList("1.0-SNAPSHOT"))[".sha1"])
			}
			testenv.Equal(t, "files", r.checkedMetadata(directory).Files, []entry{{"", "jar", build1}, {"", "pom", build1}})
			testenv.Equal(t, "versions", r.metadata("org/acme/core_2.13/").Versions, []string{"1.0-SNAPSHOT"})
			r.get("org/acme/core_2.13/2.0-SNAPSHOT/maven-metadata.xml").Want(http.StatusNotFound)
		},
		"classifiers and extensions with dots": func(t *testing.T, r repo) {
			r.build(build1, ".tar.gz", "-bin.tar.gz", "-bin.tar.gz.asc", "-jdk1.8.jar", "-jdk1.8.jar.sigstore.json", "-linux.x86_64.7z")
			testenv.Equal(t, "files", r.metadata(snapshotDir).Files, []entry{
				{"", "tar.gz", build1}, {"bin", "tar.gz", build1}, {"bin", "tar.gz.asc", build1},
				{"jdk1.8", "jar", build1}, {"jdk1.8", "jar.sigstore.json", build1}, {"linux.x86_64", "7z", build1},
			})
		},
		"an old build uploaded late stays old": func(_ *testing.T, r repo) {
			r.build("1.0-20240101.100000-10", ".jar")
			r.build("1.0-20240101.100000-9", ".jar")
			r.wantNewestJar("1.0-20240101.100000-10")
		},
		"a client's wrong clock does not pin its build": func(t *testing.T, r repo) {
			r.build("1.0-20990101.100000-1", ".jar")
			r.build(build2, ".jar")
			r.wantNewestJar(build2)
			testenv.Equal(t, "the build number", r.metadata(snapshotDir).BuildNumber, 2)
		},
		"the plain name finds only its own file": func(_ *testing.T, r repo) {
			r.build(build1, ".jar")
			r.wantNewestJar(build1)
			for _, name := range []string{"other-1.0-SNAPSHOT.jar", "lib-1.0-SNAPSHOT-sources.jar", "lib-1.0-SNAPSHOT.war", "lib-" + build2 + ".jar"} {
				r.get(snapshotDir + name).Want(http.StatusNotFound)
			}
		},
		"plain names are overwritten and listed": func(t *testing.T, r repo) {
			r.deploy("1.0-SNAPSHOT")
			for _, content := range []string{"second", "third"} {
				r.store(lib("1.0-SNAPSHOT", ".jar"), content)
				r.store(lib("1.0-SNAPSHOT", ".jar.sha512"), sums(content)[".sha512"])
				testenv.Equal(t, "the jar", r.read(lib("1.0-SNAPSHOT", ".jar")), content)
			}
			testenv.Equal(t, "versions", r.metadata(libDir).Versions, []string{"1.0-SNAPSHOT"})
			testenv.Equal(t, "metadata", r.metadata(snapshotDir), metadata{
				Group: "com.example", Artifact: "lib", Version: "1.0-SNAPSHOT", Files: []entry{{"", "jar", "1.0-SNAPSHOT"}, {"", "pom", "1.0-SNAPSHOT"}},
			})
		},
		"the last style to deploy wins and the count goes on": func(t *testing.T, r repo) {
			r.build(build1, ".jar")
			r.build("1.0-SNAPSHOT", ".jar")
			testenv.Equal(t, "metadata", r.metadata(snapshotDir), metadata{
				Group: "com.example", Artifact: "lib", Version: "1.0-SNAPSHOT", BuildNumber: 1, Files: []entry{{"", "jar", "1.0-SNAPSHOT"}},
			})
			r.build(build2, ".jar")
			testenv.Equal(t, "files", r.metadata(snapshotDir).Files, []entry{{"", "jar", build2}})
		},
		"a version that is only SNAPSHOT": func(t *testing.T, r repo) {
			r.store(libDir+"SNAPSHOT/lib-20240101.100000-1.pom", parentPOM)
			testenv.Equal(t, "files", r.metadata(libDir+"SNAPSHOT/").Files, []entry{{"", "pom", "20240101.100000-1"}})
		},
	}.run(t, nil)
}
