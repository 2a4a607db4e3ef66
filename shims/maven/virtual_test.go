package maven_test

import (
	"net/http"
	"testing"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/testenv"
)

// merged is a virtual repository of own, cache and the upstream that it returns, with both remotes trusted.
func (s site) merged() (repo, *testenv.Upstream) {
	second, upstream := s.addRemote("second")
	return s.addVirtual("merged",
		&v1.Member{Repository: s.own.name}, &v1.Member{Repository: s.cache.name, Trusted: true}, &v1.Member{Repository: second.name, Trusted: true}), upstream
}

func (r repo) pluginArtifacts(directory string) map[string]string {
	r.t.Helper()
	artifactOf := map[string]string{}
	for _, one := range r.checkedMetadata(directory).Plugins {
		artifactOf[one.Prefix] += one.Artifact
	}
	return artifactOf
}

func TestMerging(t *testing.T) {
	siteCases{
		"versions": func(s site) {
			merged, second := s.merged()
			offerLib(s.upstream, "1.0", "1.10")
			offerLib(second, "1.9", "1.10", "3-SNAPSHOT")
			offer(second, lib("1.10", ".jar"), "the second's")
			s.own.deploy("1.0")
			found := merged.lists("1.0", "1.9", "1.10", "3-SNAPSHOT")
			testenv.Equal(s.t, "latest and release", []string{found.Latest, found.Release}, []string{"3-SNAPSHOT", "1.10"})
			for version, content := range map[string]string{"1.0": "jar of 1.0", "1.9": "public 1.9", "1.10": "public 1.10"} {
				merged.serves(lib(version, ".jar"), content)
			}
			s.own.deploy("2.0")
			merged.lists("1.0", "1.9", "1.10", "2.0", "3-SNAPSHOT")
		},
		"plugin prefixes": func(s site) {
			const group = "org/codehaus/mojo/"
			offer(s.upstream, group+"maven-metadata.xml", pluginList(map[string]string{"exec": "exec-plugin", "both": "theirs"}))
			offer(s.upstream, group+"exec-plugin/maven-metadata.xml", versionList("1"))
			offer(s.upstream, group+"exec-plugin/1/exec-plugin-1.jar", "exec")
			s.all.store(group+"ours/1/ours-1.jar", "ours")
			s.all.store(group+"maven-metadata.xml", pluginList(map[string]string{"mine": "ours", "both": "ours"}))

			// One private plugin must not hide the rest of a public group.
			testenv.Equal(s.t, "versions", s.all.metadata(group+"exec-plugin/").Versions, []string{"1"})
			s.all.serves(group+"exec-plugin/1/exec-plugin-1.jar", "exec")
			testenv.Equal(s.t, "plugins", s.all.pluginArtifacts(group), map[string]string{"exec": "exec-plugin", "mine": "ours", "both": "theirs"})
			merged, _ := s.merged()
			testenv.Equal(s.t, "plugins", merged.pluginArtifacts(group), map[string]string{"exec": "exec-plugin", "mine": "ours", "both": "ours"})
		},
		"a snapshot comes from one member": func(s site) {
			merged, _ := s.merged()
			offerBuild(s.upstream, 9)
			testenv.Equal(s.t, "build", merged.checkedMetadata(libSnapshot).BuildNumber, 9)
			s.own.store(libSnapshot+"lib-1-20230101.120000-1.jar", "ours")
			testenv.Equal(s.t, "files", merged.checkedMetadata(libSnapshot).Files, []entry{{"", "jar", "1-20230101.120000-1"}})
			merged.serves(lib("1-SNAPSHOT", ".jar"), "ours")
		},
		"no partial list of prefixes": func(s site) {
			offer(s.upstream, ".meta/prefixes.txt", "## repository-prefixes/2.0\n/org\n")
			s.own.deploy("1.0")
			for _, r := range s.both() {
				r.refuses(".meta/prefixes.txt", http.StatusNotFound)
			}
		},
	}.run(t)
}

func TestDeployThroughAVirtualRepository(t *testing.T) {
	siteCases{
		"goes to the member": func(s site) {
			s.all.deploy("1.0")
			s.all.store(lib("1.0", ".jar.sha1"), sums("jar of 1.0")[".sha1"])
			s.all.put(lib("1.0", ".jar.md5"), sums("other")[".md5"]).Want(http.StatusBadRequest, "mismatch")
			s.all.store(libMetadata, versionList("1.0"))
			s.all.store(libMetadata+".sha1", sums("other")[".sha1"])
			s.all.put(lib("1.0", ".jar"), "other").Want(http.StatusConflict)
			for _, r := range []repo{s.own, s.all} {
				r.lists("1.0")
				r.serves(lib("1.0", ".jar"), "jar of 1.0")
			}
			s.all.send(http.MethodDelete, libDir+"1.0", "").Want(http.StatusNoContent)
			s.own.get(lib("1.0", ".jar")).Want(http.StatusNotFound)
		},
	}.run(t)
}

func TestPrivateNames(t *testing.T) {
	siteCases{
		"are never asked of the upstream": func(s site) {
			offerLib(s.upstream, "1.0", "9.9.9")
			build := offerBuild(s.upstream, 1)
			s.all.deploy("1.0")
			outsider := s.reader(s.all, s.cache)
			wantAbsent := func(paths []string, headers ...string) {
				for _, path := range paths {
					for _, suffix := range []string{"", ".sha1", ".sha512", ".asc"} {
						s.all.get(path+suffix, headers...).Want(http.StatusNotFound)
						s.all.send(http.MethodHead, path+suffix, "", headers...).Want(http.StatusNotFound)
					}
				}
			}
			theirs := []string{
				lib("9.9.9", ".jar"), lib("9.9.9", ".pom"), lib("1.0", "-sources.jar"), lib("1-SNAPSHOT", ".jar"), build, libSnapshotIndex,
				libDir + "9.9.9/maven-metadata.xml", libDir + "9/maven-metadata.xml", libDir + "9.9.9", "com/example/LIB/9.9.9/LIB-9.9.9.jar",
				"com.example/lib/9.9.9/lib-9.9.9.jar",
			}
			ours := []string{lib("1.0", ".jar"), libMetadata}
			s.all.lists("1.0")
			s.all.serves(lib("1.0", ".jar"), "jar of 1.0")
			wantAbsent(theirs)
			wantAbsent(append(theirs, ours...), outsider)
			testenv.Must(s.own.Admin.Catalog.DeletePackage(s.t.Context(), &v1.DeletePackageRequest{Repository: s.own.name, Package: "com.example:lib"}))(s.t)
			wantAbsent(append(theirs, ours...))
			testenv.Equal(s.t, "requests", len(s.upstream.Requests("example")), 0)

			testenv.Must(s.own.Admin.Remotes.ReleaseName(s.t.Context(), &v1.ReleaseNameRequest{Repository: s.own.name, Package: "com.example:lib"}))(s.t)
			s.all.lists("1.0", "9.9.9")
		},
		"are not served from what was cached before": func(s site) {
			offerLib(s.upstream, "9.9.9")
			s.all.lists("9.9.9")
			s.all.serves(lib("9.9.9", ".jar"), "public 9.9.9")
			s.all.deploy("1.0")
			s.all.lists("1.0")
			s.all.refuses(lib("9.9.9", ".jar"), http.StatusNotFound)
			testenv.Equal(s.t, "the listing", s.all.links(libDir), []string{"../", "1.0/", "maven-metadata.xml"})
			s.all.get(libDir + "9.9.9/").Want(http.StatusNotFound)
		},
		"leave a group below them alone": func(s site) {
			s.all.deploy("1.0")
			offer(s.upstream, libDir+"extras/1/extras-1.jar", "extras")
			offer(s.upstream, libDir+"extras/maven-metadata.xml", versionList("1"))
			s.all.serves(libDir+"extras/1/extras-1.jar", "extras")
			testenv.Equal(s.t, "versions", s.all.metadata(libDir+"extras/").Versions, []string{"1"})
		},
		"may be merged by a rule": func(s site) {
			forked := s.own.beside("forked")
			forked.CreateRepository(s.t, &v1.CreateRepositoryRequest{
				Repository: forked.name, Format: v1.Format_FORMAT_MAVEN, Kind: v1.RepositoryKind_REPOSITORY_KIND_VIRTUAL,
				Virtual: &v1.VirtualSettings{Members: []*v1.Member{{Repository: s.own.name}, {Repository: s.cache.name}}, MergedNames: []string{"com.example:*"}},
			})
			offerLib(s.upstream, "1.0")
			s.own.deploy("1.0-ours")
			forked.lists("1.0", "1.0-ours")
			forked.serves(lib("1.0", ".jar"), "public 1.0")

			// This one's metadata has the path of a version of com.example:secret, which the rule covers.
			s.own.store("com/example/secret/3d/1/3d-1.jar", "ours")
			forked.refuses("com/example/secret/3d/maven-metadata.xml", http.StatusNotFound)
			testenv.Equal(s.t, "requests", len(s.upstream.Requests("secret")), 0)
		},
		"can be reserved": func(s site) {
			s.upstream.Put("*", []byte(versionList("9.9.9")))
			for _, path := range []string{"a/9.9.9/a-9.9.9.jar", "a/maven-metadata.xml", "a/1-SNAPSHOT/maven-metadata.xml", "maven-metadata.xml"} {
				s.all.refuses("com/acme/"+path, http.StatusNotFound)
			}
			testenv.Equal(s.t, "requests", len(s.upstream.Requests("acme")), 0)

			team := newRepo(s.t, s.own.Registry)
			company := s.addVirtual("company",
				&v1.Member{Repository: s.own.name, TakesPublishes: true}, &v1.Member{Repository: team.name, ReservedNames: []string{"com.team:*"}})
			author := testenv.As(s.own.Token(s.t, "author", "reader:"+company.name, "publisher:"+team.name))
			company.put("com/team/a/1/a-1.jar", "team's", author).Want(http.StatusCreated)
			company.put("com/team/maven-metadata.xml", pluginList(map[string]string{"a": "a"}), author).Want(http.StatusCreated)
			team.serves("com/team/a/1/a-1.jar", "team's")
			testenv.Equal(s.t, "plugins", company.pluginArtifacts("com/team/"), map[string]string{"a": "a"})
			s.own.wantEmpty()
		},
	}.run(t)
}

func TestFoldersAreListedWithTheCallersRights(t *testing.T) {
	siteCases{"of each member": func(s site) {
		merged, _ := s.merged()
		offerLib(s.upstream, "2.0")
		s.own.deploy("1.0")
		merged.read(lib("2.0", ".jar"))
		merged.get(libDir+"2.0/", s.reader(merged, s.own)).Want(http.StatusNotFound)
		merged.get(libDir+"1.0/", s.reader(merged, s.cache)).Want(http.StatusNotFound)
		merged.get(".meta/prefixes.txt", testenv.Anonymous).Want(http.StatusUnauthorized)
	}}.run(t)
}
