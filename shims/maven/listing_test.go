package maven_test

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/html"

	"github.com/stowage-registry/stowage/internal/testenv"
)

// links reads a listing as a browser does, and checks that each link is relative
// and leads where its text says.
func (r repo) links(directory string) (names []string) {
	r.t.Helper()
	for node := range testenv.Must(html.Parse(strings.NewReader(r.read(directory))))(r.t).Descendants() {
		if node.Type != html.ElementNode || slices.Contains([]string{"html", "head", "meta", "title", "body", "h1", "pre"}, node.Data) {
			continue
		}
		if node.Data != "a" || len(node.Attr) != 1 {
			r.t.Fatalf("the listing has <%s> with %v", node.Data, node.Attr)
		}
		target := testenv.Must(url.Parse(node.Attr[0].Val))(r.t)
		testenv.Equal(r.t, "the link's target", target.Path, node.FirstChild.Data)
		names = append(names, node.FirstChild.Data)
	}
	return names
}

func TestListing(t *testing.T) {
	cases{
		"every level": func(t *testing.T, r repo) {
			r.deploy("1.0")
			r.deploy("2-SNAPSHOT")
			for _, directory := range []string{libDir + "sub/", "com/example-two/a/", "com/example/lib.x/", "org/a/"} {
				r.store(directory+"1/file.txt", "text")
			}
			for directory, want := range map[string][]string{
				"":                     {"com/", "org/"},
				"com/":                 {"../", "example-two/", "example/"},
				"com/example/":         {"../", "lib.x/", "lib/"},
				libDir:                 {"../", "1.0/", "2-SNAPSHOT/", "maven-metadata.xml", "sub/"},
				libDir + "1.0/":        {"../", "lib-1.0.jar", "lib-1.0.pom"},
				libDir + "2-SNAPSHOT/": {"../", "lib-2-SNAPSHOT.jar", "lib-2-SNAPSHOT.pom", "maven-metadata.xml"},
			} {
				testenv.Equal(t, directory, r.links(directory), want)
			}
			for _, directory := range []string{"co/", "c_m/", "%25/", "com.example/", libDir + "3/"} {
				r.get(directory).Want(http.StatusNotFound)
			}
		},
		"a listing is no page of this origin": func(t *testing.T, r repo) {
			r.deploy("1.0")
			testenv.Equal(t, "policy", r.get(libDir).Want(http.StatusOK).Header.Get("Content-Security-Policy"), "sandbox")
		},
		"a directory without its slash is redirected": func(t *testing.T, r repo) {
			r.deploy("1.0")
			for path, want := range map[string]string{"": "maven/", "/com": "com/", "/com/example/lib": "lib/", "/com/example/lib/1.0": "1.0/"} {
				reply := r.Do(t, http.MethodGet, "/maven/"+r.name+path, nil).Want(http.StatusFound)
				testenv.Equal(t, path, reply.Header.Get("Location"), want)
			}
		},
		"hostile names stay text": func(t *testing.T, r repo) {
			for _, name := range []string{"<script>alert(1)", `" onclick="x`, "javascript:alert(1)", "a?b#c&amp;%41", "]]>ü"} {
				directory := "com/lib/" + url.PathEscape(name) + "/"
				r.store(directory+url.PathEscape("lib-"+name+".pom"), parentPOM)
				testenv.Equal(t, "files", r.links(directory), []string{"../", "lib-" + name + ".pom"})
				testenv.Equal(t, "metadata", r.metadata("com/lib/").Versions, []string{name})
				testenv.Equal(t, "entries", len(r.links("com/lib/")), 3)
				r.send(http.MethodDelete, directory, "").Want(http.StatusNoContent)
			}
		},
		"a plus is written as it is, for Ivy": func(_ *testing.T, r repo) {
			r.deploy("1.0+2")
			r.get(libDir).Want(http.StatusOK, `<a href="1.0+2/">1.0+2/</a>`)
		},
	}.run(t, nil)
}
