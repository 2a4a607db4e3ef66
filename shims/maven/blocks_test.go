package maven_test

import (
	"net/http"
	"testing"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/testenv"
)

func TestBlocks(t *testing.T) {
	siteCases{
		"a range, cached or not": func(s site) {
			offerLib(s.upstream, "1.0", "2.0", "2.9", "2.10")
			s.all.lists("1.0", "2.0", "2.9", "2.10")
			for _, version := range []string{"1.0", "2.0"} {
				s.all.read(lib(version, ".jar"))
			}
			s.block("COM.example:lib", "[2.0,2.10)")
			for _, r := range s.both() {
				r.lists("1.0", "2.10")
				for _, path := range []string{lib("2.0", ".jar"), lib("2.9", ".pom"), lib("2.5-SNAPSHOT", ".jar"), libDir + "2.5-SNAPSHOT/maven-metadata.xml"} {
					r.refuses(path, http.StatusForbidden, blockReason)
				}
				testenv.Equal(s.t, "the listing", r.links(libDir), []string{"../", "1.0/"})
				r.get(libDir + "2.0/").Want(http.StatusNotFound)
			}
			testenv.Equal(s.t, "the status line", s.all.get(lib("2.0", ".jar")).Status, "403 com.example:lib:2.0 is blocked in "+s.cache.name+": "+blockReason)
			testenv.Equal(s.t, "requests for what is blocked", len(s.upstream.Requests("2.9"))+len(s.upstream.Requests("SNAPSHOT")), 0)
			s.all.serves(lib("2.10", ".jar"), "public 2.10")
			s.block("com.example:lib", "(,2.10]")
			s.all.refuses(libMetadata, http.StatusForbidden, blockReason)
		},
		"a whole package, or a range that cannot be read": func(s site) {
			s.block("org.evil:*", "")
			s.own.StoreUncheckedBlock(s.t, s.cache.name, &v1.Block{Package: "com.example:lib", Versions: "not a range", Reason: blockReason})
			for _, path := range []string{"org/evil/a/maven-metadata.xml", "org/evil/a/1/a-1.jar", libMetadata, lib("1.0", ".jar")} {
				s.all.refuses(path, http.StatusForbidden, blockReason)
			}
			testenv.Equal(s.t, "requests", len(s.upstream.Requests("evil"))+len(s.upstream.Requests("example")), 0)
		},
	}.run(t)
}
