package npm_test

import (
	"net/http"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	. "github.com/stowage-registry/stowage/internal/testenv"
)

func testConfusion(s site) {
	for _, name := range []string{"secret", "@acme/secret"} {
		s.offer(s.upstream, name, "9.9.9")
	}
	s.publish("all", "secret", "1.0.0")
	for _, repository := range []string{"own", "all", "own"} {
		manifest := s.lists(repository+"/secret", "1.0.0").Versions["1.0.0"]
		Equal(s.t, "URL", manifest["dist"].(object)["tarball"], any(s.url(repository+"/secret/-/secret-1.0.0.tgz")))
		Equal(s.t, "by tag", JSON[object](s.get(repository+"/secret/latest").Want(http.StatusOK)), manifest)
		s.installs(manifest)
	}
	outsider := As(s.Token(s.t, "outsider", "reader:"+s.named("all"), "reader:"+s.named("cache")))
	for _, path := range []string{"secret/9.9.9", "secret/-/secret-9.9.9.tgz", "-/npm/v1/attestations/secret@9.9.9", "@acme/secret", "Secret"} {
		s.get("all/" + path).Want(http.StatusNotFound)
		s.get("all/"+path, outsider).Want(http.StatusNotFound)
	}
	Equal(s.t, "requests that name it", len(s.upstream.Requests("ecret")), 0)
}

// addSecond creates the virtual repository "both": own, cache, and then the upstream that it returns.
func (s site) addSecond() *Upstream {
	second := NewUpstream(s.t)
	s.CreateRemote(s.t, s.named("second"), v1.Format_FORMAT_NPM, &v1.RemoteSettings{UpstreamUrl: second.URL})
	s.CreateVirtual(s.t, s.named("both"), v1.Format_FORMAT_NPM,
		&v1.Member{Repository: s.named("own")}, &v1.Member{Repository: s.named("cache"), Trusted: true}, &v1.Member{Repository: s.named("second"), Trusted: true})
	return second
}

func testMerging(s site) {
	second := s.offer(s.addSecond(), "p", "2.0.0", "3.0.0", "4.0.0")
	second.tags["next"], second.tags["beta"] = "4.0.0", "4.0.0"
	second.put()
	first := s.offer(s.upstream, "p", "1.0.0+theirs", "2.0.0", "3.0.0")
	first.tags["next"] = "2.0.0"
	first.put()
	hosted := s.publish("own", "p", "1.0.0")

	s.serves("second/p/-/p-3.0.0.tgz", second.tarballs["3.0.0"])
	s.upstream.Handle(first.path("3.0.0"), nil)
	s.get("both/p/-/p-3.0.0.tgz").Want(http.StatusNotFound)
	merged := s.lists("both/p", "1.0.0", "2.0.0", "3.0.0", "4.0.0")
	Equal(s.t, "tags", merged.Tags, map[string]string{"latest": "1.0.0", "next": "2.0.0", "beta": "4.0.0"})
	s.upstream.Handle(first.path("2.0.0"), failWith(http.StatusInternalServerError))
	s.get("both/p/-/p-2.0.0.tgz").Want(http.StatusServiceUnavailable)
	s.upstream.Put(first.path("2.0.0"), first.tarballs["2.0.0"])
	for version, tarball := range map[string][]byte{"1.0.0": hosted, "2.0.0": first.tarballs["2.0.0"], "4.0.0": second.tarballs["4.0.0"]} {
		s.installs(merged.Versions[version])
		s.serves("both/p/-/p-"+version+".tgz", tarball)
		Equal(s.t, "manifest", JSON[object](s.get("both/p/"+version).Want(http.StatusOK)), merged.Versions[version])
	}

	// The first upstream's 2.0.0 stays in its cache, and the manifest is now the second's.
	s.offer(s.upstream, "p", "3.0.0")
	s.passTTL()
	s.publish("own", "p", "5.0.0")
	s.installs(s.lists("both/p", "1.0.0", "2.0.0", "3.0.0", "4.0.0", "5.0.0").Versions["2.0.0"])

	s.publish("own", "q", "1.0.0")
	s.upstream.Handle("/q", failWith(http.StatusInternalServerError))
	s.lists("both/q", "1.0.0")
	s.get("both/q/2.0.0").Want(http.StatusServiceUnavailable)
}

func testHiding(s site) {
	second := s.addSecond()
	s.offer(second, "p", "1.0.0", "2.0.0", "3.0.0", "4.0.0")
	s.offer(second, "evil", "1.0.0")
	first := s.offer(s.upstream, "p", "1.0.0", "2.0.0", "3.0.0")
	first.time["3.0.0"] = s.ago(0)
	first.put()
	s.setMinAge(day)
	s.block("p", "2.0.0 || 4.0.0")
	s.block("evil", "")

	Equal(s.t, "tags", s.lists("both/p", "1.0.0").Tags, map[string]string{"latest": "1.0.0"})
	for _, path := range []string{"p/-/p-2.0.0.tgz", "p/-/p-3.0.0.tgz", "p/-/p-4.0.0.tgz", "p/3.0.0", "evil", "evil/-/evil-1.0.0.tgz"} {
		s.get("both/" + path).Want(http.StatusForbidden)
	}
	s.publish("own", "evil", "0.1.0")
	s.installs(s.lists("both/evil", "0.1.0").Versions["0.1.0"])
}

func testWrites(s site) {
	s.publish("all", "p", "1.0.0")
	s.publish("all", "p", "2.0.0")
	s.do(http.MethodPut, "all/-/package/p/dist-tags/old", "1.0.0").Want(http.StatusOK)
	s.get("own/p/old").Want(http.StatusOK)
	s.do(http.MethodDelete, "all/-/package/p/dist-tags/old", nil).Want(http.StatusOK)
	s.get("all/p/old").Want(http.StatusNotFound)

	document := JSON[object](s.get("all/p?write=true").Want(http.StatusOK, s.url("all/p/-/")))
	document["versions"].(object)["1.0.0"].(object)["deprecated"] = "use 2"
	s.do(http.MethodPut, "all/p", document).Want(http.StatusOK)
	s.get("all/p/1.0.0").Want(http.StatusOK, "use 2")
	revision := JSON[packument](s.get("all/p?write=true").Want(http.StatusOK)).Rev
	s.do(http.MethodDelete, "all/p/-rev/"+revision, nil).Want(http.StatusOK)
	s.get("own/p").Want(http.StatusNotFound)
	s.get("cache/q?write=true").Want(http.StatusForbidden, "takes no writes")
}

func testSearchSources(s site) {
	for _, name := range []string{"tool", "tool-blocked", "tool-taken", "tool-browsed"} {
		s.offer(s.upstream, name, "9.9.9")
		if manifest := s.lists("all/"+name, "9.9.9").Versions["9.9.9"]; name != "tool-browsed" {
			s.installs(manifest)
		}
	}
	s.publish("all", "tool-taken", "1.0.0")
	s.publish("all", "a-tool", "1.0.0")
	s.block("tool-blocked", "")
	found := func(query string, headers ...string) (specs []string) {
		type reply struct {
			Objects []struct {
				Package struct{ Name, Version string }
			}
		}
		for _, match := range JSON[reply](s.get("all/-/v1/search?text=tool"+query, headers...).Want(http.StatusOK)).Objects {
			specs = append(specs, match.Package.Name+"@"+match.Package.Version)
		}
		return specs
	}
	Equal(s.t, "matches", found(""), []string{"tool@9.9.9", "a-tool@1.0.0", "tool-taken@1.0.0"})
	Equal(s.t, "a page", found("&from=1&size=1"), []string{"a-tool@1.0.0"})
	outsider := As(s.Token(s.t, "searcher", "reader:"+s.named("all"), "reader:"+s.named("cache")))
	Equal(s.t, "an outsider's matches", found("", outsider), []string{"tool@9.9.9"})
	Equal(s.t, "searches upstream", len(s.upstream.Requests("search")), 0)
}
