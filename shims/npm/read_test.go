package npm_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"maps"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/stowage-registry/stowage/internal/testenv"
)

func TestRead(t *testing.T) {
	eachTransport(t, nil, func(_ *testing.T, r registry) {
		r.publish("@s/p", "1.0.0", "1.1.0")
		r.run("the two forms", testForms)
		r.run("conditional requests and gzip", testConditions)
		r.run("tarballs", testTarballs)
		r.run("search", testSearch)
		r.run("one version", func(t *testing.T, r registry) {
			listed := r.packument("@s/p").Versions
			for path, version := range map[string]string{"@s/p/1.0.0": "1.0.0", "@s%2fp/v1.0.0": "1.0.0", "@s%2fp/latest": "1.1.0"} {
				testenv.Equal(t, path, testenv.JSON[object](r.get(path).Want(http.StatusOK)), listed[version])
			}
		})
		r.run("what is not there", func(t *testing.T, r registry) {
			for _, path := range []string{"none", "none/1.0.0", "@s/p/9.0.0", "@s/p/beta", "@s/p/-/p-9.0.0.tgz", "-/package/none/dist-tags"} {
				r.refused(r.get(path), http.StatusNotFound, "not found")
			}
			r.refused(r.get("@s/p/-/q-1.0.0.tgz"), http.StatusNotFound, "not a tarball of")
			r.refused(r.Do(t, http.MethodGet, "/npm/main/maven/p", nil), http.StatusNotFound, "main/maven")
			r.refused(r.Do(t, http.MethodGet, "/npm/main", nil), http.StatusNotFound, "NAMESPACE/REPOSITORY")
			r.refused(r.delete("@s/p"), http.StatusMethodNotAllowed, "GET, HEAD, PUT")
		})
	})
}

func TestExternalURL(t *testing.T) {
	eachTransport(t, testenv.Settings{"external_url": "https://packages.example/stowage/"}, func(_ *testing.T, r registry) {
		r.publish("@s/p", "1.0.0")
		r.get("@s/p").Want(http.StatusOK, `"https://packages.example/stowage/npm/main/npm/@s/p/-/p-1.0.0.tgz"`)
	})
}

func testForms(t *testing.T, r registry) {
	needed := object{
		"bin": object{"x": "x.js"}, "os": []any{"linux"}, "cpu": []any{"x64"}, "libc": []any{"glibc"}, "engines": object{"node": ">=8"},
		"deprecated": "old", "peerDependencies": object{"a": "1"}, "peerDependenciesMeta": object{"a": object{"optional": true}},
		"dependencies": object{"b": "1"}, "optionalDependencies": object{"c": "1"}, "bundleDependencies": []any{"b"},
	}
	release := newRelease("forms", "1.0.0")
	maps.Copy(release.manifest, needed)
	maps.Copy(release.manifest, object{"scripts": object{"postinstall": "true"}, "description": "words", "readme": "# Forms"})
	r.put("forms", release.document).Want(http.StatusCreated)
	next := newRelease("forms", "2.0.0")
	next.document["dist-tags"], next.manifest["readme"], next.manifest["scripts"] = object{"next": "2.0.0"}, "# Next", object{"test": "true"}
	r.put("forms", next.document).Want(http.StatusCreated)

	full, short := r.packument("forms"), r.packument("forms", abbreviated)
	maps.Copy(needed, object{"name": "forms", "version": "1.0.0", "hasInstallScript": true, "dist": full.Versions["1.0.0"]["dist"]})
	testenv.Equal(t, "abbreviated version", short.Versions["1.0.0"], needed)
	testenv.Equal(t, "hasInstallScript without one", short.Versions["2.0.0"]["hasInstallScript"], nil)
	testenv.Equal(t, "abbreviated tags", short.Tags, full.Tags)
	testenv.Equal(t, "description", full.Versions["1.0.0"]["description"], "words")
	testenv.Equal(t, "readme", full.Readme, "# Forms")
	testenv.Equal(t, "modified", short.Modified, full.Time["modified"])
	var previous time.Time
	for _, key := range []string{"created", "1.0.0", "2.0.0", "modified"} {
		at := testenv.Must(time.Parse(time.RFC3339, full.Time[key]))(t)
		if at.Before(previous) {
			t.Errorf("time.%s is out of order in %v", key, full.Time)
		}
		previous = at
	}

	reply := r.get("forms", abbreviated)
	testenv.Equal(t, "type", reply.Header.Get("Content-Type"), "application/vnd.npm.install-v1+json")
	testenv.Equal(t, "Vary", reply.Header["Vary"], []string{"Accept", "Accept-Encoding"})
	r.get("forms", "If-None-Match: "+reply.Header.Get("ETag")).Want(http.StatusOK, `"time"`)
	r.get("forms?write=true", abbreviated).Want(http.StatusOK, `"_rev"`)
}

func testConditions(t *testing.T, r registry) {
	r.publish("cached", "1.0.0")
	for i, c := range [][2]string{{"cached", "Accept: application/json"}, {"cached", abbreviated}, {"cached/latest", "Accept: */*"}} {
		path, accept := c[0], c[1]
		plain := r.get(path, accept).Want(http.StatusOK)
		known := "If-None-Match: " + plain.Header.Get("ETag")
		r.get(path, accept, known).Want(http.StatusNotModified)
		r.get(path, accept, known, testenv.Anonymous).Want(http.StatusUnauthorized)
		head := r.Do(t, http.MethodHead, root+path, nil, accept).Want(http.StatusOK)
		testenv.Equal(t, "HEAD's length", head.Header.Get("Content-Length"), strconv.Itoa(len(plain.Body)))

		packed := r.get(path, accept, "Accept-Encoding: br, gzip")
		testenv.Equal(t, "Content-Encoding", packed.Header.Get("Content-Encoding"), "gzip")
		testenv.Equal(t, "unpacked", testenv.Must(io.ReadAll(testenv.Must(gzip.NewReader(bytes.NewReader(packed.Body)))(t)))(t), plain.Body)
		testenv.Equal(t, "with gzip refused", r.get(path, accept, "Accept-Encoding: gzip;q=0").Body, plain.Body)

		version := "2.0." + strconv.Itoa(i)
		r.publish("cached", version)
		r.get(path, accept, known).Want(http.StatusOK, version)
	}
}

func testTarballs(t *testing.T, r registry) {
	for name, size := range map[string]int{"inline": 100, "stored": 300_000} {
		content, path := testenv.Bytes(name, size), name+"/-/"+name+"-1.0.0.tgz"
		r.put(name, releaseOf(name, "1.0.0", content).document).Want(http.StatusCreated)
		whole := r.get(path, "Accept-Encoding: gzip").Want(http.StatusOK)
		testenv.Equal(t, "content", testenv.Digest(whole.Body), testenv.Digest(content))
		testenv.Equal(t, "Content-Encoding", whole.Header.Get("Content-Encoding"), "")
		testenv.Equal(t, "HEAD's length", r.Do(t, http.MethodHead, root+path, nil).Want(http.StatusOK).ContentLength, int64(size))
		etag := whole.Header.Get("ETag")
		r.get(path, "If-None-Match: "+etag).Want(http.StatusNotModified)
		for spec, want := range map[string][]byte{"10-19": content[10:20], "-5": content[size-5:], strconv.Itoa(size-7) + "-": content[size-7:]} {
			testenv.Equal(t, spec, r.get(path, "Range: bytes="+spec, "If-Range: "+etag).Want(http.StatusPartialContent).Body, want)
		}
		r.get(path, "Range: bytes=0-1", `If-Range: "other"`).Want(http.StatusOK)
		r.refused(r.get(path, "Range: bytes="+strconv.Itoa(size)+"-"), http.StatusRequestedRangeNotSatisfiable, "range")
	}
}

func testSearch(t *testing.T, r registry) {
	for name, fields := range map[string]object{
		"anvil": {"description": "Holds a Widget"}, "@shop/blue-widget": {}, "widget": {}, "bolt": {"keywords": []string{"widget", "steel"}},
	} {
		release := newRelease(name, "1.0.0")
		maps.Copy(release.manifest, fields)
		r.put(name, release.document).Want(http.StatusCreated)
	}
	for query, want := range map[string][]string{
		"widget": {"widget", "@shop/blue-widget", "anvil", "bolt"}, "WIDGET&from=1&size=2": {"@shop/blue-widget", "anvil"},
		"widget+steel": {"bolt"}, "keywords:steel&size=-1&from=x": {"bolt"}, "scope:shop": {"@shop/blue-widget"},
		"widget&from=99": nil, "%25": nil, "w_dget": nil, "%00%ff": nil,
	} {
		var names []string
		for _, found := range testenv.JSON[struct{ Objects []struct{ Package object } }](r.get("-/v1/search?text=" + query).Want(http.StatusOK)).Objects {
			names = append(names, found.Package["name"].(string))
		}
		testenv.Equal(t, query, names, want)
	}
	r.get("-/v1/search?text=widget&size=1").Want(http.StatusOK, `"total":4`, `"version":"1.0.0"`)
}
